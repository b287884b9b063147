package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/waqargo/waqar-go/internal/encryption"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

var errConcurrentRekey = outbox.NewError("another rekey of this outbox has begun; run this one again when that has ended", outbox.ErrWrongState)

// Rekey encrypts every record with a new data key, or completes the rekey that is in progress.
//
// Its first commit stores the new key. Every transaction reads the key from the metadata, so from
// then on all processes encrypt with it, and can read both. A caller's transaction that began
// earlier may still stage a record under the previous key, so Rekey waits for those to end. It then
// rewrites the records a page at a time, and discards the previous key with the last page.
func (e *Engine) Rekey(ctx context.Context) error {
	if e.env.keyring == nil {
		return fmt.Errorf("%w: rekeying needs a key", outbox.ErrEncryptionKey)
	}
	key, err := e.startRekey(ctx)
	if err != nil {
		return err
	}
	failpoint.Reach("rekey:started")
	if store := e.env.store.staging; store != nil {
		if err := store.WaitForTransactions(ctx); err != nil {
			return fmt.Errorf("waiting for the database's open transactions to end: %w", err)
		}
	}
	err = e.commitPages(ctx, func(tx *transaction) (bool, error) {
		if !tx.encrypted.HasKey(key) {
			return false, errConcurrentRekey
		}
		defer failpoint.Reach("rekey:page")
		return rekeyPage(tx), nil
	})
	if err != nil {
		return err
	}
	failpoint.Reach("rekey:rewritten")
	return e.compactFile(ctx)
}

// startRekey returns the new data key. An interrupted rekey keeps its key, which is wrapped again in
// case the wrapper's current key has changed.
func (e *Engine) startRekey(ctx context.Context) (*encryption.DataKey, error) {
	key, isResumed := encryption.NewDataKey(), false
	err := e.view(ctx, func(tx *transaction) error {
		if _, canScanRefs := tx.store.(outbox.RefScanner); !canScanRefs || (tx.env.store.isShared() && tx.env.store.staging == nil) {
			return outbox.NewError("rekeying needs outbox.RefScanner and, in a shared store, outbox.StagingStore", errors.ErrUnsupported)
		}
		isResumed = tx.meta.Encryption.IsRekeying
		if isResumed {
			key = tx.encrypted.Key()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	wrapped, err := e.env.keyring.Wrap(ctx, key)
	if err != nil {
		return nil, err
	}
	return key, e.commit(ctx, "", nil, func(tx *transaction) error {
		if (isResumed || tx.meta.Encryption.IsRekeying) && !tx.encrypted.HasKey(key) {
			return errConcurrentRekey
		}
		tx.encrypted.SetKey(wrapped, &tx.meta.Encryption)
		tx.notifyWaiters() // the wrapped key is stored only if the metadata changes
		return nil
	})
}

// readByRef returns a page of all records, internal ones included, and advances cursor past it.
func readByRef(tx *transaction, cursor *string) (page []*record.Record) {
	for _, data := range valueOrAbort(tx.store.(outbox.RefScanner).ScanRefs(*cursor, "\xff", pageSize)) { // UTF-8 has no byte 0xff
		r := valueOrAbort(record.Decode(data))
		if r.Ref < *cursor {
			abortIf(record.Corrupt("a ref leads to another write's record"))
		}
		page, *cursor = append(page, r), r.Ref+"\x00"
	}
	return page
}

func rekeyPage(tx *transaction) (hasMore bool) {
	state := &tx.meta.Encryption
	if !state.IsRekeying {
		return false
	}
	tx.flush()
	page := readByRef(tx, &state.RekeyCursor)
	for _, r := range page {
		// This cycle has adopted what was staged under the previous key, so the rest has the new one.
		if !r.Staged {
			tx.edit(tx.register(r))
		}
	}
	tx.flush()
	if len(page) < pageSize {
		requestCompaction(tx)
		*state = record.Encryption{IsEnabled: true, AwaitsCompaction: tx.meta.NeedsCompaction}
	}
	return state.IsRekeying
}
