package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

func (e *Engine) useFile(use func(outbox.FileStore) error) error {
	store := e.env.store
	if store.file == nil {
		return outbox.NewError("this store is not a file: use the database's own tools", errors.ErrUnsupported)
	}
	if err := e.dispatcher.inbox.stopCause(); err != nil {
		return err
	}
	return store.use(func() error { return use(store.file) })
}

// Verify checks the checksum of every record, and authenticates each one that is encrypted.
func (e *Engine) Verify(ctx context.Context) error {
	if err := e.verifyChecksums(ctx); err != nil || e.env.keyring == nil {
		return err
	}
	for cursor, hasMore := "", true; hasMore; {
		err := e.view(ctx, func(tx *transaction) error {
			_, canScanRefs := tx.store.(outbox.RefScanner)
			hasMore = canScanRefs && len(readByRef(tx, &cursor)) == pageSize
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) verifyChecksums(ctx context.Context) error {
	if store := e.env.store; store.verifier != nil {
		return store.use(func() error { return store.verifier.Verify(ctx) })
	}
	for _, err := range e.List(ctx) {
		if err != nil {
			return err
		}
	}
	return nil
}

// Backup writes a copy of a live file to a new path. The copy is stamped as a backup, so however
// it is put back, opening it restores it safely.
func (e *Engine) Backup(path string) error {
	// These are read before the copy, so that doubt never starts too late.
	wall, serverTime := e.env.Now().UnixNano(), e.env.api.Clock.Now()
	return e.useFile(func(file outbox.FileStore) error {
		return file.Backup(path, func(data []byte) ([]byte, error) {
			return e.env.keyring.EditMetadata(data, func(m *record.Metadata) {
				m.BackupAt, m.BackupServerTime = clock.Timestamp(wall).Add(m.ClockOffset), cmp.Or(serverTime, wall)
			})
		})
	})
}

// AcknowledgeRestore records that an operator knows that the refs accepted after the backup are
// gone, and releases the new creates.
func (e *Engine) AcknowledgeRestore(ctx context.Context, decision outbox.Decision) error {
	return e.commit(ctx, "", nil, func(tx *transaction) error {
		if tx.meta.RestoredTo == 0 {
			return outbox.NewError("no restore is waiting to be acknowledged", outbox.ErrWrongState)
		}
		tx.meta.RestoredTo = 0
		clear(tx.meta.Baselines) // the next ones include what was created after the backup
		tx.notifyWaiters()
		for r := range tx.all(record.BlockedOnRestore()) {
			decider{tx, decision}.recordDecision(r, "restore_acknowledged")
			r.BlockedOnRestore = false
		}
		return nil
	})
}

// restorer handles a store that has gone back to an earlier state. Any write that was pending then
// may have been sent since, so each is put in doubt from that time.
type restorer struct{ *transaction }

// detectRollback starts a restore if the store has lost commits that this process has seen, as
// after a database restore or a failover.
func (s restorer) detectRollback(previous *record.Metadata) {
	m := s.meta
	if m.Secret != previous.Secret {
		abortIf(errors.New("the store has been replaced by another outbox while it was open"))
	}
	if m.LastNumber >= previous.LastNumber && m.LastOutcome >= previous.LastOutcome && m.CommittedAt >= previous.CommittedAt {
		return
	}
	// Subscribers' cursors and logged numbers must not be reused.
	m.LastNumber, m.LastOutcome = max(m.LastNumber, previous.LastNumber), max(m.LastOutcome, previous.LastOutcome)
	m.NotifyCount = max(m.NotifyCount, previous.NotifyCount) + 1
	if m.RollbackDetectedAt > previous.RollbackDetectedAt { // another replica has already handled it
		return
	}
	m.RollbackDetectedAt, m.BackupAt, m.RestoreCursor = s.now, m.CommittedAt, 0
	m.BackupServerTime = cmp.Or(s.env.api.Clock.Now(), m.WallTime(s.now).UnixNano()) - int64(s.now.Sub(m.CommittedAt))
	s.queueLog(restoreLogEntry)
}

// restorePage processes a page of the pending writes. It is safe to interrupt.
func (s restorer) restorePage() (hasMore bool) {
	m := s.meta
	if m.BackupAt == 0 {
		return false
	}
	leases{transaction: s.transaction}.reapAll()
	page := s.scanOne(record.Pending().Above(m.RestoreCursor).First(largePageSize))
	for _, r := range page {
		m.RestoreCursor = r.Number
		s.restoreWrite(r)
	}
	ordering(s).unblockDependents()
	if len(page) < largePageSize {
		m.RestoredTo, m.BackupAt, m.BackupServerTime, m.RestoreCursor = m.BackupAt, 0, 0, 0
	}
	return m.BackupAt != 0
}

func (s restorer) restoreWrite(r *record.Record) {
	m, profile := s.meta, &s.env.profile
	abandon := func(message string) {
		transitions(s).abandon(r, outbox.Problem{Code: outbox.CodeRestoredWithoutKey, Message: message})
	}
	switch {
	case profile.storesDenials && !r.Doubt.Confirmed && !r.Repeatable:
		abandon("it may have been delivered since the backup, under a new key that a 401 or 403 gave it")
	case !profile.replaysAllWrites && !r.Creates && !r.Finalizes:
		abandon("the server would apply it again, and a write accepted after the backup may have superseded it")
	case r.State == outbox.Queued:
		s.addEvent(r, "restored", "")
		fingerprint := m.CurrentKeys[r.Scope]
		r.State, r.BlockedOnRestore = outbox.Sending, false
		r.Doubt = record.Doubt{Since: m.BackupAt, ServerTime: m.BackupServerTime, KeyFingerprint: fingerprint, AnyKey: fingerprint == "", Restored: true}
		replayWindow(s).confirmDoubt(r)
	default:
		s.edit(r)
		r.Doubt.Restored = true
	}
}
