package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
)

// storeCounters counts the outbox's transactions. An update that changes nothing is not a commit.
type storeCounters struct{ transactions, commits atomic.Int64 }

type countingStore struct {
	outbox.Store
	*storeCounters
}

func (t countingStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	t.transactions.Add(1)
	var tx changeTrackingTx
	err := t.Store.Update(ctx, func(inner outbox.Tx) error {
		tx.Tx = inner
		return fn(&tx)
	})
	if tx.changed {
		t.commits.Add(1)
	}
	return err
}

func (t countingStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	t.transactions.Add(1)
	return t.Store.View(ctx, fn)
}

type countingSharedStore struct {
	countingStore
	shared outbox.SharedStore
}

func (t countingSharedStore) Changes() <-chan struct{} { return t.shared.Changes() }

type changeTrackingTx struct {
	outbox.Tx
	changed bool
}

func (w *changeTrackingTx) Put(rows []outbox.Row) error {
	w.changed = w.changed || len(rows) > 0
	return w.Tx.Put(rows)
}

func (w *changeTrackingTx) SetMeta(meta []byte) error {
	w.changed = true
	return w.Tx.SetMeta(meta)
}

func (t *storeCounters) wrapStore(s store) store {
	open := s.open
	s.open = func(location string) (outbox.Store, error) {
		opened, err := open(location)
		if shared, isShared := opened.(outbox.SharedStore); isShared {
			return countingSharedStore{countingStore{opened, t}, shared}, err
		}
		return countingStore{opened, t}, err
	}
	return s
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
	}
}

const (
	perWriteColumn    = "commits per write, 1 caller"
	idleCommitsColumn = "idle: commits"
	idlePollsColumn   = "idle: transactions of any kind"
)

func benchmarkCommits(b *bench) error {
	// The idle time is longer than a lease, so that a lease renewal or expiry would be counted.
	writes, idle, results := b.scaleSize(500), time.Duration(b.scaleSize(12_000))*time.Millisecond, samples{}
	var trials []trial
	for _, s := range b.stores() {
		trials = append(trials, trial{cellName(s.name, perWriteColumn), func() (perWrite float64, err error) {
			var t storeCounters
			err = s.withLocation(func(location string) error {
				return b.withClient(t.wrapStore(s), location, func(c *client.Client) error {
					// The first write also records the credential.
					err := b.createStudents(c, 1, 0, 1)
					t.commits.Store(0)
					if err := errors.Join(err, b.createStudents(c, 1, 1, 1+writes)); err != nil {
						return err
					}
					b.sleep(200 * time.Millisecond)
					perWrite = float64(t.commits.Swap(0)) / float64(writes)
					t.transactions.Store(0)
					b.sleep(idle)
					results.add(cellName(s.name, idleCommitsColumn), float64(t.commits.Load()))
					results.add(cellName(s.name, idlePollsColumn), float64(t.transactions.Load()))
					return nil
				})
			})
			return perWrite, err
		}})
	}
	if err := b.runTrials(1, results, trials); err != nil {
		return err
	}
	b.printTable("Commits", fmt.Sprintf("One run each, counted between the engine and its store: %s send-and-wait calls after a first one, "+
		"then %v idle. The PostgreSQL store's poll, once per second, is not counted.", formatCount(writes), idle),
		results.buildTable([]string{onBolt, onPostgres}, []string{perWriteColumn, idleCommitsColumn, idlePollsColumn}))
	b.recordTarget("bbolt, 1 waiting caller, commits per write", results.median(cellName(onBolt, perWriteColumn)), atMost, 2, "")
	b.recordTarget("Idle on bbolt, commits", results.median(cellName(onBolt, idleCommitsColumn)), atMost, 0, "")
	b.recordTarget("Idle on bbolt, polls", results.median(cellName(onBolt, idlePollsColumn)), atMost, 0, "")
	b.recordTarget("Idle on PostgreSQL, commits", results.median(cellName(onPostgres, idleCommitsColumn)), atMost, 0, "")
	return nil
}
