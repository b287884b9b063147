package throttle

import (
	"context"
	"testing"
)

// backlog always wants more slots, and uses each one that it gets.
type backlog struct {
	account   *SlotAccount
	heldCount int
	isGranted bool
}

func newBacklog(pool *SlotPool) *backlog {
	b := new(backlog)
	b.account = pool.NewAccount(func() { b.isGranted = true })
	b.claim()
	return b
}

func (b *backlog) claim() {
	r := b.account.Reserve(1000, 0)
	b.heldCount, b.isGranted = b.heldCount+r.Count, false
	b.account.Settle(r, r.Count)
}

func TestSlotPool_SharesEquallyAndKeepsHeadroom(t *testing.T) {
	pool := NewSlotPool(16)
	first, second := newBacklog(pool), newBacklog(pool)
	if first.heldCount != 12 || second.heldCount != 1 {
		t.Fatalf("the backlogs hold %d and %d slots, expected 12 and 1", first.heldCount, second.heldCount)
	}
	for range 20 {
		first.account.Release()
		first.heldCount--
		for _, b := range []*backlog{first, second} {
			if b.isGranted {
				b.claim()
			}
		}
	}
	if first.heldCount+second.heldCount != 12 || first.heldCount < 5 || second.heldCount < 5 {
		t.Errorf("the backlogs hold %d and %d slots, expected about 6 each", first.heldCount, second.heldCount)
	}
	for range 10 {
		newBacklog(pool)
	}
	if r := pool.NewAccount(nil).Reserve(5, 5); r.Count != 2 {
		t.Errorf("waiting callers got %d slots, expected the last 2", r.Count)
	}
}

func TestSlotAccount_CanceledAcquireLeaksNothing(t *testing.T) {
	pool := NewSlotPool(1)
	account := pool.NewAccount(nil)
	if err := account.Acquire(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := account.Acquire(ctx, 2); err == nil {
		t.Error("acquired a second slot of one")
	}
	account.Release()
	if pool.usedCount != 0 || len(pool.waiters) != 0 {
		t.Errorf("%d slots are used, with %d waiters", pool.usedCount, len(pool.waiters))
	}
}
