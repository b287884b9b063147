package client

import (
	"context"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/outbox"
)

// Erasure is the result of [Client.EraseStudent] or [Client.PreviewErasure]. See [outbox.Erasure].
type Erasure = outbox.Erasure

// BlockedErasure is a write that cannot be erased yet, with the step that clears it. See
// [outbox.BlockedErasure].
type BlockedErasure = outbox.BlockedErasure

// EraseStudent erases a student's data from the outbox: the requests, responses and digests of every
// write that mentions the student by ref or by id, attendance rows and recitations included. It
// cancels those that were never applied, and compacts a file. Other writes continue meanwhile.
//
// The erasure is complete only if the error is nil and Blocked is empty. It is safe to repeat. It
// changes nothing in Waqar; Remains lists the copies that it cannot reach.
//
// A tombstone then refuses every write that mentions the student with [ErrErased], until
// [Client.LiftTombstone]. A ref that names no student gives [ErrNoSuchRef].
func (c *Client) EraseStudent(ctx context.Context, student ID) (Erasure, error) {
	return c.erase(ctx, student, false)
}

// PreviewErasure returns what [Client.EraseStudent] would do, and changes no write.
func (c *Client) PreviewErasure(ctx context.Context, student ID) (Erasure, error) {
	return c.erase(ctx, student, true)
}

func (c *Client) erase(ctx context.Context, student ID, dryRun bool) (Erasure, error) {
	key, err := domain.NewStudentKey(student)
	if err != nil {
		return Erasure{}, err
	}
	return c.engine.Erase(ctx, key, dryRun)
}

// LiftTombstone accepts writes that mention an erased student again. It restores no data. The error
// matches [ErrNoSuchRef] if the student has no tombstone.
func (c *Client) LiftTombstone(ctx context.Context, student ID) error {
	key, err := domain.NewStudentKey(student)
	if err != nil {
		return err
	}
	return c.engine.LiftTombstone(ctx, key)
}
