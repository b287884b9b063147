package engine

import (
	"context"

	"github.com/waqargo/waqar-go/internal/record"
)

// A baseline is an opaque blob in which the domain records what the school had before this outbox
// wrote to it. It is stored once, and discarded when a restore is acknowledged.

// BaselineVersion returns a number that changes with the named baseline, or 0 if none is stored.
func (e *Engine) BaselineVersion(name string) int { return e.notifier.latest().Baselines[name] }

func getBlob(tx *transaction, name string) *record.Record {
	ref := record.BlobRef(name)
	if tx.records[ref] == nil {
		tx.fetch([]string{ref})
	}
	return tx.records[ref]
}

// LoadBaseline returns the named baseline. version is 0 if none is stored.
func (e *Engine) LoadBaseline(ctx context.Context, name string) (data string, version int, err error) {
	err = e.view(ctx, func(tx *transaction) error {
		version = tx.meta.Baselines[name]
		if version == 0 {
			return nil
		}
		blob := getBlob(tx, name)
		if blob == nil {
			return record.Corrupt("a baseline is missing")
		}
		data = blob.Body
		return nil
	})
	return data, version, err
}

// StoreBaseline stores the named baseline, unless another replica has done so first.
func (e *Engine) StoreBaseline(ctx context.Context, name, data string) error {
	return e.commit(ctx, "", nil, func(tx *transaction) error {
		if tx.meta.Baselines[name] != 0 {
			return nil
		}
		blob := getBlob(tx, name)
		if blob == nil {
			blob = &record.Record{Ref: record.BlobRef(name)}
			inserter{tx}.insertRecord(blob)
		}
		tx.edit(blob)
		blob.Body, tx.meta.Baselines[name] = data, int(blob.Version)+1
		return nil
	})
}
