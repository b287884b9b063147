package client_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// scanCountingStore counts the scans in its read transactions.
type scanCountingStore struct {
	*bolt.Store
	scans atomic.Int64
}

type scanCountingTx struct {
	outbox.Tx
	scans *atomic.Int64
}

func (s *scanCountingStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.View(ctx, func(tx outbox.Tx) error { return fn(scanCountingTx{tx, &s.scans}) })
}

func (t scanCountingTx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	t.scans.Add(1)
	return t.Tx.Scan(ranges)
}

func TestOrdering_BlockedChainIsScannedOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	const chainLength = 4000
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.closeClient()
		file, err := bolt.Open(env.path)
		env.requireNoError(err)
		store := &scanCountingStore{Store: file}
		env.client, err = client.OpenStore(env.server.URL, env.key, store, env.clientOptions()...)
		env.requireNoError(err)

		env.server.Inject(waqartest.Status(422).On("createStudent"))
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "rejected", maryam)), client.ErrUnprocessable)
		session, student := env.createSession("lesson"), env.addStudent()
		b := env.client.Batch("chain")
		b.PutAttendance(session, newAttendance(client.Ref("rejected"), client.Late))
		for i := 1; i < chainLength; i++ {
			b.CreateRecitation(session, newRecitation(student, 1+i%7))
		}
		env.requireNoError(errorOf(b.Enqueue(env.ctx)))
		env.advanceTime(0)

		before, listedCount := store.scans.Load(), 0
		for receipt, err := range env.client.Writes.List(env.ctx, client.Queued) {
			env.requireNoError(err)
			requireEqual(env, "cause", receipt.Hold.Cause, "rejected")
			listedCount++
		}
		requireEqual(env, "listed", listedCount, chainLength)
		if scans := store.scans.Load() - before; scans > 2*chainLength {
			env.Fatalf("listing %d writes took %d scans", chainLength, scans)
		}

		env.server.Offline()
		env.requireNoError(errorOf(env.client.Writes.Cancel(env.ctx, "chain/1", client.Decision{})))
		requireEqual(env, "cause", env.requireHold("chain/"+strconv.Itoa(chainLength), client.Queued, "behind").Cause, "")
	})
}
