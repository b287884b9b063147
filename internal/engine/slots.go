package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/throttle"
)

// slotRetention is how long a task keeps its reserved slot without sending.
const slotRetention = 10 * time.Millisecond

// sharedSlots is a supervised engine's use of the limit on requests in flight.
//
// A write is claimed only with a reserved slot, because a crash puts claimed writes in doubt. A task
// that then waits for its quota, a credential source or a lookup loses the slot, and acquires another
// before it sends. Each read acquires its own.
type sharedSlots struct {
	account  *throttle.SlotAccount
	notifier *notifier
	// readerCount is the number of callers that are waiting for a read.
	readerCount atomic.Int32
}

func (s *sharedSlots) callerCount() int {
	return len(s.notifier.waitedRefs()) + int(s.readerCount.Load())
}

// AcquireSlot implements apiclient.Slots.
func (s *sharedSlots) AcquireSlot(ctx context.Context, isCallerWaiting bool) (release func(), err error) {
	var readerCount int32
	if isCallerWaiting {
		readerCount = 1
	}
	s.readerCount.Add(readerCount)
	// A caller's write may still have its reserved slot while its checks read.
	if err := s.account.Acquire(ctx, 2*s.callerCount()); err != nil {
		s.readerCount.Add(-readerCount)
		return nil, err
	}
	return func() {
		s.readerCount.Add(-readerCount)
		s.account.Release()
	}, nil
}

// limitCycle reserves slots, and returns a copy of c in which no more than those appear to be free.
// It runs inside the transaction, so that no slot is held while the store's lock is awaited.
func (s *sharedSlots) limitCycle(tx *transaction, c *cycle) *cycle {
	concurrency, queuedCount := tx.meta.Throttle.Breaker.LimitConcurrency(tx.env.Concurrency), len(tx.dirty)
	for _, size := range tx.meta.PartitionSizes {
		queuedCount += size
	}
	// With at least one, the cycle after that task finds any writes that queuedCount missed.
	c.reservation = s.account.Reserve(min(concurrency-c.inFlightCount, max(queuedCount, 1)), s.callerCount())
	limited := *c
	limited.inFlightCount, limited.mayPreclaim = max(c.inFlightCount, concurrency-c.reservation.Count), false
	return &limited
}

// settleCycle frees the slots that a cycle has not used.
func (s *sharedSlots) settleCycle(c *cycle, tx *transaction, commitErr error) {
	if commitErr != nil {
		s.account.Settle(throttle.Reservation{Count: c.reservation.Count}, 0)
		return
	}
	s.account.Settle(c.reservation, len(tx.effects.tasks))
}

// taskSlot is the slot that was reserved for a task. It is nil in an engine with no supervisor.
type taskSlot struct {
	slots  *sharedSlots
	expiry *time.Timer
	isHeld bool
}

func (s *sharedSlots) newTaskSlot() *taskSlot {
	if s == nil {
		return nil
	}
	return &taskSlot{slots: s, expiry: time.AfterFunc(slotRetention, s.account.Release)}
}

// hold keeps the slot until release, or waits for another if it has expired. It fails if ctx ends.
func (t *taskSlot) hold(ctx context.Context) (isHeld bool) {
	if t == nil {
		return true
	}
	t.isHeld = t.expiry.Stop()
	if !t.isHeld {
		t.isHeld = t.slots.account.Acquire(ctx, t.slots.callerCount()) == nil
	}
	return t.isHeld
}

// release may be called more than once.
func (t *taskSlot) release() {
	if t == nil {
		return
	}
	isReserved := t.expiry.Stop()
	if isReserved || t.isHeld {
		t.isHeld = false
		t.slots.account.Release()
	}
}
