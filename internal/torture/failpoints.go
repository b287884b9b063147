//go:build unix

package main

import (
	"context"

	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/outbox"
)

// failpointStore adds the file store's commit failpoints to a shared store.
type failpointStore struct{ outbox.SharedStore }

func (s failpointStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	var tx putRecorder
	err := s.SharedStore.Update(ctx, func(inner outbox.Tx) error {
		tx.Tx = inner
		err := fn(&tx)
		if err == nil && tx.hasPut {
			failpoint.Reach(string(beforeCommit))
		}
		return err
	})
	if err == nil && tx.hasPut {
		failpoint.Reach(string(afterCommit))
	}
	return err
}

func (s failpointStore) WaitForTransactions(ctx context.Context) error {
	return s.SharedStore.(outbox.StagingStore).WaitForTransactions(ctx)
}

// failpointDatabase adds the failpoints to each school of a PostgreSQL database.
type failpointDatabase struct{ outbox.Database }

func (d failpointDatabase) OpenSchool(ctx context.Context, label string) (outbox.Store, error) {
	store, err := d.Database.OpenSchool(ctx, label)
	if err != nil {
		return nil, err
	}
	return failpointStore{store.(outbox.SharedStore)}, nil
}

type putRecorder struct {
	outbox.Tx
	hasPut bool
}

func (w *putRecorder) ScanRefs(from, to string, limit int) ([][]byte, error) {
	return w.Tx.(outbox.RefScanner).ScanRefs(from, to, limit)
}

func (w *putRecorder) Put(rows []outbox.Row) error {
	w.hasPut = w.hasPut || len(rows) > 0
	return w.Tx.Put(rows)
}
