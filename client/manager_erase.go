package client

import (
	"context"
	"fmt"
	"time"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/outbox"
)

// EraseSchoolOptions configures [Manager.EraseSchool].
type EraseSchoolOptions struct {
	// DiscardUndelivered also erases an outbox that has pending writes, or that cannot be read.
	// Those writes are lost.
	DiscardUndelivered bool
}

// EraseSchool is [Manager.RemoveSchool], and then deletes the school's outbox: its file, or its rows.
// It needs no encryption key, and is safe to repeat. By default it fails with [ErrPending] if the
// school has pending writes. Backups and Waqar's own data remain.
//
// First make getSchoolConfig return [ErrUnknownSchool] in every replica, since [Manager.Client] would
// otherwise create an empty outbox. In PostgreSQL it waits for the transactions that are open in the
// database, so do not call it inside one.
func (m *Manager) EraseSchool(ctx context.Context, label string, options EraseSchoolOptions) error {
	checkDelivered := func() error {
		if options.DiscardUndelivered {
			return nil
		}
		return m.checkNothingPending(ctx, label)
	}
	// The first check leaves a refused school running, and the second covers writes accepted since.
	if err := checkDelivered(); err != nil {
		return err
	}
	if err := m.RemoveSchool(ctx, label); err != nil {
		return err
	}
	if err := checkDelivered(); err != nil {
		return err
	}
	return m.database.EraseSchool(ctx, label)
}

func (m *Manager) checkNothingPending(ctx context.Context, label string) error {
	schools, err := m.database.ReadSummaries(ctx, label)
	if err != nil || len(schools) == 0 {
		return err
	}
	summary, err := engine.Summarize(schools[0], time.Now())
	if err != nil {
		return err
	}
	if schools[0].HasStaged || summary.Status.Queued+summary.Status.Sending > 0 {
		return outbox.NewError(fmt.Sprintf("the school has writes that are %v: flush it first, or set DiscardUndelivered", ErrPending), ErrPending)
	}
	return nil
}
