package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const compactionRetryDelay = time.Hour

// requestCompaction records that a file's free pages will hold erased values.
func requestCompaction(tx *transaction) {
	if tx.env.store.file != nil {
		tx.meta.NeedsCompaction = true
		tx.meta.ErasureCount++
	}
}

// compactor rewrites a file after values have been erased. Commits continue meanwhile.
type compactor struct {
	env   *environment
	inbox *inbox
	// notBefore delays the dispatcher's own compaction after an attempt, until its result is stored.
	notBefore atomic.Pointer[time.Time]
	// isRunning keeps a closing dispatcher waiting for the result. Otherwise a process that never
	// runs for long would compact each time that it starts.
	isRunning atomic.Bool
}

func (c *compactor) postpone() { c.notBefore.Store(new(time.Now().Add(compactionRetryDelay))) }

// compactIfDue runs on the dispatcher's goroutine, and returns when it should be called again.
func (c *compactor) compactIfDue(m *record.Metadata, now clock.Timestamp) time.Duration {
	isPruning := m.PruneAt != 0 && m.PruneAt <= now
	if !m.NeedsCompaction || c.env.store.file == nil || isPruning || c.isRunning.Load() {
		return untilWoken
	}
	if notBefore := c.notBefore.Load(); notBefore != nil && time.Now().Before(*notBefore) {
		return time.Until(*notBefore)
	}
	c.postpone()
	c.isRunning.Store(true)
	go func() {
		err := c.env.store.use(c.env.store.file.Compact)
		c.inbox.update(func() {
			c.inbox.requests = append(c.inbox.requests, &commitRequest{run: recordCompaction(m.ErasureCount, err), done: make(chan struct{})})
			c.isRunning.Store(false)
		})
	}()
	return compactionRetryDelay
}

// recordCompaction returns the commit request that stores the result of a compaction, which began
// at erasureCount. A value that was erased during the copy may be in the new file's free pages.
func recordCompaction(erasureCount uint64, err error) func(*transaction) error {
	return func(tx *transaction) error {
		switch {
		case err == nil:
			tx.meta.NeedsCompaction, tx.meta.CompactionError = tx.meta.NeedsCompaction && tx.meta.ErasureCount != erasureCount, ""
			tx.meta.Encryption.AwaitsCompaction = tx.meta.Encryption.AwaitsCompaction && tx.meta.NeedsCompaction
		case tx.meta.NeedsCompaction && tx.meta.CompactionError == "":
			tx.queueLog(logEntry{message: "the outbox could not be compacted, so erased bodies are still in its file", cause: err.Error(), fix: "waqar compact"})
			tx.meta.CompactionError = sanitize(err.Error())
		}
		return nil
	}
}

// Compact erases what is due to be erased, and rewrites a file without it.
func (e *Engine) Compact(ctx context.Context) error {
	e.dispatcher.compactor.postpone()
	if err := e.commitPages(ctx, func(tx *transaction) (bool, error) { return retention{tx}.prunePage(true), nil }); err != nil {
		return err
	}
	return e.compactFile(ctx)
}

// compactFile does nothing if the store is not a file.
func (e *Engine) compactFile(ctx context.Context) error {
	if e.env.store.file == nil {
		return nil
	}
	e.dispatcher.compactor.postpone()
	erasureCount := e.notifier.latest().ErasureCount
	err := e.useFile(outbox.FileStore.Compact)
	return errors.Join(err, e.commit(ctx, "", nil, recordCompaction(erasureCount, err)))
}

// commitPages runs step in one commit cycle after another, until it has no more to do.
func (e *Engine) commitPages(ctx context.Context, step func(*transaction) (hasMore bool, err error)) error {
	for hasMore := true; hasMore; {
		err := e.commit(ctx, "", nil, func(tx *transaction) (err error) {
			hasMore, err = step(tx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
