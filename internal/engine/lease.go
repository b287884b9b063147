package engine

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// localTime is a moment on both of this machine's clocks. The monotonic clock stands still while
// the machine sleeps, and the wall clock can be set back.
type localTime struct{ monotonic, wall time.Time }

func readLocalTime(env *environment) localTime { return localTime{time.Now(), env.Now().Round(0)} }

func (t localTime) elapsed(env *environment) time.Duration {
	return max(time.Since(t.monotonic), env.Now().Sub(t.wall))
}

// lease is this process's handle on an entry of Metadata.Leases.
type lease struct {
	id string
	// renewedAt is from before the commit that last renewed the lease.
	renewedAt atomic.Pointer[localTime]
}

// leases decides which process owns the writes that are in flight.
//
// A process claims writes under one lease, and renews it every third of its term. When a lease
// expires, any process reaps it: its writes go into doubt and become due again. In a store that is
// not shared, every other lease belongs to a process that has ended, so no term applies.
//
// Invariants:
//   - A lease that has been reaped is never taken again; the process takes a new id.
//   - A result counts only if its lease id and fencing token are still the record's.
//   - A worker sends only within the term, measured from before the last renewal. A process that
//     stalls after that check can still send late; the idempotency key covers that.
type leases struct {
	*transaction
	// current is the dispatcher's lease before this transaction, or nil.
	current *lease
}

// renew takes or extends this process's lease.
func (l leases) renew() *lease {
	if l.effects.lease != nil {
		return l.effects.lease
	}
	own := l.current
	if own == nil || l.meta.Leases[own.id].ExpiresAt == 0 {
		own = &lease{id: newRandomID()}
	}
	entry := l.meta.Leases[own.id]
	entry.ExpiresAt = l.now.Add(l.env.Lease)
	l.meta.Leases[own.id], l.effects.lease = entry, own
	return own
}

func (l leases) isOwn(id string) bool {
	return (l.effects.lease != nil && id == l.effects.lease.id) || (l.current != nil && id == l.current.id)
}

// renewIfDue keeps this process's lease through slow requests, and schedules the expiry of the others.
func (l leases) renewIfDue() {
	if !l.env.store.isShared() {
		return
	}
	interval := l.env.Lease / 3
	for id, entry := range l.meta.Leases {
		renewAt := entry.ExpiresAt.Add(-2 * interval)
		switch {
		case entry.TaskCount == 0:
		case !l.isOwn(id):
			l.wakeAt(entry.ExpiresAt)
		case renewAt > l.now:
			l.wakeAt(renewAt)
		default:
			l.renew()
			l.wakeAt(l.now.Add(interval))
		}
	}
}

// reapExpired reaps the leases of processes that have ended. In a store that is not shared, a lease
// that this process abandoned is reaped only once its tasks have finished; until then isWaiting is true.
func (l leases) reapExpired(hasTasksInFlight bool) (isWaiting bool) {
	isShared := l.env.store.isShared()
	for id, entry := range l.meta.Leases {
		switch {
		case l.isOwn(id), isShared && entry.ExpiresAt > l.now:
		case !isShared && hasTasksInFlight:
			isWaiting = true
		default:
			l.reap(id)
		}
	}
	return isWaiting
}

func (l leases) reapAll() {
	for id := range l.meta.Leases {
		l.reap(id)
	}
}

func (l leases) reap(id string) {
	for _, r := range l.scanOne(record.InFlight(id)) {
		l.edit(r)
		r.LeaseID = ""
		if r.State == outbox.Sending {
			replayWindow{l.transaction}.confirmDoubt(r)
			r.AddEvent(record.Event{At: l.now, Attempt: true, What: string(resultInDoubt), Why: "the process that was sending it stopped"})
		}
	}
	l.flush()
	delete(l.meta.Leases, id)
}

func (l leases) deleteIdle() {
	maps.DeleteFunc(l.meta.Leases, func(_ string, entry record.Lease) bool { return entry.TaskCount == 0 })
}
