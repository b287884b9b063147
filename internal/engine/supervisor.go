package engine

import (
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/throttle"
)

// Supervisor connects an engine to the manager of many. Its functions are called on the dispatcher's
// goroutine, and must not wait for the engine.
type Supervisor struct {
	// Slots limits the requests in flight of all the manager's engines.
	Slots *throttle.SlotPool
	// IdleTimeout is how long the engine has nothing to do before it is suspended.
	IdleTimeout time.Duration
	// OnSuspend may refuse the suspension. If hasDeadline, [Engine.Wake] must be called after delay.
	OnSuspend func(delay time.Duration, hasDeadline, hasPendingWrites bool) (maySuspend bool)
	// OnFailure is called when a store's error stops the engine.
	OnFailure func(error)
}

// suspender ends the goroutines of a supervised engine that has been idle for its idle timeout.
//
// Invariants:
//   - Whoever changes inbox.isSuspended from true to false takes over the dispatcher's role.
//   - isIdle is set before the last cycle reads the store, so [Engine.Wake] may ignore a change
//     while it is false: that cycle, or an earlier one, sees the change.
type suspender struct {
	isIdle atomic.Bool
	// isTimingIdle means that the dispatcher's timer is set to the idle timeout.
	isTimingIdle bool
}

// Wake runs a commit cycle in an idle engine, because its store may have changed or its deadline has passed.
func (e *Engine) Wake() {
	if e.dispatcher.suspender.isIdle.Load() {
		e.dispatcher.inbox.wakeDispatcher()
	}
}

// suspendIfIdle follows a cycle that returned delay. It returns the delay until the next cycle, or
// true if the dispatcher's goroutine must end without using d again.
func (d *dispatcher) suspendIfIdle(delay time.Duration) (next time.Duration, isSuspended bool) {
	supervisor, s := d.env.Supervisor, &d.suspender
	s.isTimingIdle = delay > supervisor.IdleTimeout && d.workers.inFlightCount+len(d.finished)+d.storeFailureCount == 0
	if !s.isTimingIdle {
		return delay, false
	}
	d.workers.stopWorkers() // at once, since their stacks are much of an engine's memory
	if !s.isIdle.Load() {
		return supervisor.IdleTimeout, false
	}
	maySuspend := supervisor.OnSuspend(delay, delay != untilWoken, d.notifier.latest().PendingCount() > 0)
	if !maySuspend {
		return supervisor.IdleTimeout, false
	}
	d.buffers, d.finished, s.isTimingIdle = buffers{}, nil, false
	d.inbox.isSuspended.Store(true)
	if len(d.inbox.wake) > 0 { // it was signaled before isSuspended was set
		d.inbox.wakeDispatcher()
	}
	return 0, true
}
