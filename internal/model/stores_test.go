package model

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

type storeOpener func(c *crash, now func() time.Time) (outbox.Store, error)

// crash fails every commit once armed, so that the outbox stops and records nothing more.
type crash struct {
	mu                 sync.Mutex
	armed, afterCommit bool
}

func (c *crash) arm(afterCommit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed, c.afterCommit = true, afterCommit
}

func (c *crash) update(ctx context.Context, store outbox.Store, fn func(outbox.Tx) error) error {
	c.mu.Lock()
	armed, afterCommit := c.armed, c.afterCommit
	c.mu.Unlock()
	switch {
	case !armed:
		return store.Update(ctx, fn)
	case afterCommit:
		_ = store.Update(ctx, fn)
	}
	return errors.New("crashed")
}

type boltStore struct {
	*bolt.Store
	crash *crash
}

func (f boltStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return f.crash.update(ctx, f.Store, fn)
}

func newBoltOpener(path string) storeOpener {
	return func(c *crash, _ func() time.Time) (outbox.Store, error) {
		store, err := bolt.Open(path)
		return boltStore{store, c}, err
	}
}

// postgresStore is the real store, with the fake clock replacing the database's.
type postgresStore struct {
	*postgres.Store
	crash *crash
	now   func() time.Time
}

type clockedTx struct {
	outbox.Tx
	now time.Time
}

func (tx clockedTx) Now() time.Time { return tx.now }

func (tx clockedTx) ScanRefs(from, to string, limit int) ([][]byte, error) {
	return tx.Tx.(outbox.RefScanner).ScanRefs(from, to, limit)
}

func (d postgresStore) withClock(fn func(outbox.Tx) error) func(outbox.Tx) error {
	return func(tx outbox.Tx) error { return fn(clockedTx{tx, d.now()}) }
}

func (d postgresStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return d.crash.update(ctx, d.Store, d.withClock(fn))
}

func (d postgresStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return d.Store.View(ctx, d.withClock(fn))
}

func newPostgresOpener(url string) storeOpener {
	return func(c *crash, now func() time.Time) (outbox.Store, error) {
		store, err := postgres.Open(context.Background(), url, postgres.WithoutListen(), postgres.PollEvery(time.Hour))
		return postgresStore{store, c, now}, err
	}
}
