package engine

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// snapshot is the read-only metadata after a commit cycle.
type snapshot struct {
	*record.Metadata
	takenAt      clock.Timestamp
	takenAtLocal time.Time
	// superseded is closed when there is a newer snapshot.
	superseded chan struct{}
}

func (s *snapshot) now() clock.Timestamp { return s.takenAt.Add(time.Since(s.takenAtLocal)) }

// waiter is a caller who waits for one write.
type waiter struct {
	ref string
	// isBehind means that the write may be waiting for another, whose rejection would end the wait.
	// If it comes to wait for a rejected write later, [notifyIfStuck] notifies every waiter.
	isBehind bool
	// notifications has the write's final receipt, or nil if the caller should reread the write. A
	// full channel already wakes its caller, so sends never block.
	notifications chan *outbox.Receipt
}

func (w waiter) notify(receipt *outbox.Receipt) {
	select {
	case w.notifications <- receipt:
	default:
	}
}

// notifier publishes the result of each commit cycle to the callers in this process.
type notifier struct {
	current atomic.Pointer[snapshot]

	mu      sync.Mutex
	waiters map[string][]waiter
}

func (n *notifier) latest() *snapshot { return n.current.Load() }

func (n *notifier) publish(tx *transaction) {
	previous := n.current.Swap(&snapshot{tx.meta, tx.now, time.Now(), make(chan struct{})})
	if previous == nil {
		return
	}
	close(previous.superseded)
	n.mu.Lock()
	for _, r := range tx.effects.settled {
		for _, w := range n.waiters[r.Ref] {
			if r.IsFinal() {
				w.notify(new(newReceipt(tx.meta, r)))
			}
		}
	}
	n.mu.Unlock()
	// The count shows the rejections in other processes.
	hasRejection := previous.StateCounts[outbox.Rejected] != tx.meta.StateCounts[outbox.Rejected] ||
		slices.ContainsFunc(tx.effects.settled, func(r *record.Record) bool { return r.State == outbox.Rejected })
	switch {
	case previous.NotifyCount != tx.meta.NotifyCount:
		n.wakeAll()
	case hasRejection:
		n.wakeIf(func(w waiter) bool { return w.isBehind })
	}
}

func (n *notifier) wakeAll() { n.wakeIf(func(waiter) bool { return true }) }

func (n *notifier) wakeIf(isAffected func(waiter) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, waiters := range n.waiters {
		for _, w := range waiters {
			if isAffected(w) {
				w.notify(nil)
			}
		}
	}
}

func (n *notifier) addWaiter(ref string, isBehind bool) waiter {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiters == nil {
		n.waiters = map[string][]waiter{}
	}
	w := waiter{ref, isBehind, make(chan *outbox.Receipt, 1)}
	n.waiters[ref] = append(n.waiters[ref], w)
	return w
}

func (n *notifier) removeWaiter(w waiter) {
	n.mu.Lock()
	defer n.mu.Unlock()
	others := slices.DeleteFunc(n.waiters[w.ref], func(other waiter) bool { return other == w })
	if len(others) > 0 {
		n.waiters[w.ref] = others
	} else {
		delete(n.waiters, w.ref)
	}
}

func (n *notifier) waitedRefs() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.waiters))
}
