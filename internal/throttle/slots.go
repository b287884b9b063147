package throttle

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// headroomDivisor sizes the two bands of slots that a backlog cannot use; see [SlotPool].
const headroomDivisor = 8

// SlotPool shares one limit on requests in flight among accounts, one for each school.
//
// A free slot goes to a waiting caller first, and otherwise to the account that holds the fewest.
// The last eighth of the slots is only for callers, and the eighth before it only for callers and
// for accounts that hold none, so neither has to wait for another account's slow requests.
type SlotPool struct {
	mu                         sync.Mutex
	limit, headroom, usedCount int
	// waiters is in arrival order. Whenever mu is free, none of them is eligible for a slot.
	waiters []*slotWaiter
}

// NewSlotPool returns a pool of limit slots. limit must be positive.
func NewSlotPool(limit int) *SlotPool {
	return &SlotPool{limit: limit, headroom: (limit + headroomDivisor - 1) / headroomDivisor}
}

// SlotAccount is one school's use of a [SlotPool]. It is safe for concurrent use.
type SlotAccount struct {
	pool *SlotPool
	// onGrant is called with pool.mu held, when a slot has been reserved for a later Reserve.
	onGrant func()

	// These are guarded by pool.mu. usedCount includes reservedCount.
	usedCount, reservedCount int
	reservation              *slotWaiter
}

type slotWaiter struct {
	account *SlotAccount
	// callerCount is how many of the account's slots may be taken with a caller's priority.
	callerCount int
	// granted is nil for a reservation.
	granted chan struct{}
}

// NewAccount returns an account. onGrant must not block or use the pool.
func (p *SlotPool) NewAccount(onGrant func()) *SlotAccount {
	return &SlotAccount{pool: p, onGrant: onGrant}
}

func (w *slotWaiter) isForCaller() bool { return w.account.usedCount < w.callerCount }

// rank is lower for the waiter that goes first. A request precedes a reservation, because its
// write is already claimed.
func (w *slotWaiter) rank() int {
	switch {
	case w.isForCaller():
		return 0
	case w.granted != nil:
		return 1
	}
	return 2
}

func (p *SlotPool) isEligible(w *slotWaiter) bool {
	ceiling := p.limit - 2*p.headroom
	switch {
	case w.isForCaller():
		ceiling = p.limit
	case w.account.usedCount == 0:
		ceiling = p.limit - p.headroom
	}
	return p.usedCount < max(ceiling, 1)
}

func (a *SlotAccount) addUsed(count int) {
	a.usedCount += count
	a.pool.usedCount += count
}

func (p *SlotPool) removeWaiter(w *slotWaiter) (wasWaiting bool) {
	i := slices.Index(p.waiters, w)
	if i >= 0 {
		p.waiters = slices.Delete(p.waiters, i, i+1)
	}
	return i >= 0
}

func (p *SlotPool) grantFreeSlots() {
	for {
		var next *slotWaiter
		for _, w := range p.waiters {
			if p.isEligible(w) && (next == nil || cmp.Or(w.rank()-next.rank(), w.account.usedCount-next.account.usedCount) < 0) {
				next = w
			}
		}
		if next == nil {
			return
		}
		p.removeWaiter(next)
		next.account.addUsed(1)
		if next.granted != nil {
			close(next.granted)
		} else {
			next.account.reservedCount++
			next.account.reservation = nil
			next.account.onGrant()
		}
	}
}

// Acquire waits for one slot, which must be passed to [SlotAccount.Release]. callerCount is how
// many callers are waiting for this account's requests.
func (a *SlotAccount) Acquire(ctx context.Context, callerCount int) error {
	p, w := a.pool, &slotWaiter{account: a, callerCount: callerCount, granted: make(chan struct{})}
	p.mu.Lock()
	p.waiters = append(p.waiters, w)
	p.grantFreeSlots()
	p.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	wasWaiting := p.removeWaiter(w)
	p.mu.Unlock()
	if !wasWaiting {
		a.Release()
	}
	return ctx.Err()
}

// Release frees one slot.
func (a *SlotAccount) Release() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.addUsed(-1)
	a.pool.grantFreeSlots()
}

// Reservation is the slots that one commit cycle may claim writes for.
type Reservation struct {
	// Count may be less than the count requested.
	Count                       int
	requestedCount, callerCount int
}

// Reserve takes up to count slots without waiting. The result must be passed to [SlotAccount.Settle].
func (a *SlotAccount) Reserve(count, callerCount int) Reservation {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	r := Reservation{Count: a.reservedCount, requestedCount: count, callerCount: callerCount}
	a.reservedCount = 0
	for w := (&slotWaiter{account: a, callerCount: callerCount}); r.Count < count && a.pool.isEligible(w); r.Count++ {
		a.addUsed(1)
	}
	return r
}

// Settle keeps claimedCount of r's slots, each of which must be passed to [SlotAccount.Release], and
// frees the others. If r was too small, onGrant is called once another slot has been reserved.
func (a *SlotAccount) Settle(r Reservation, claimedCount int) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	a.addUsed(claimedCount - r.Count)
	switch needsMore := claimedCount >= r.Count && r.Count < r.requestedCount; {
	case !needsMore:
		p.removeWaiter(a.reservation)
		a.addUsed(-a.reservedCount)
		a.reservation, a.reservedCount = nil, 0
	case a.reservation != nil:
		a.reservation.callerCount = r.callerCount
	case a.reservedCount == 0:
		a.reservation = &slotWaiter{account: a, callerCount: r.callerCount}
		p.waiters = append(p.waiters, a.reservation)
	}
	p.grantFreeSlots()
}
