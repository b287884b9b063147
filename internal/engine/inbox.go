package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// commitGrace is how long a caller whose context has ended still waits for the result of its commit.
const commitGrace = 5 * time.Second

// commitRequest is a caller's change to the store.
type commitRequest struct {
	ref  string
	refs []string
	run  func(*transaction) error
	err  error
	done chan struct{}
	// mayHaveCommitted is set once a commit that included the request has ended with no known result.
	mayHaveCommitted bool
	// retryAt is set once the request has been in a contended transaction. It then commits alone.
	retryAt time.Time
}

func (r *commitRequest) finish(err error) {
	r.err = err
	close(r.done)
}

func (r *commitRequest) commitsAlone() bool { return !r.retryAt.IsZero() }

// abandonedError is the error of a request that is not part of any running commit.
func (r *commitRequest) abandonedError(cause error) error {
	if r.mayHaveCommitted {
		return maybeStoredError(r.ref, cause)
	}
	return notStoredError(r.ref, cause)
}

// inbox is the only way in which other goroutines reach the dispatcher.
type inbox struct {
	wake chan struct{}
	// resume starts the dispatcher's goroutine again; see [suspender].
	resume      func()
	isSuspended atomic.Bool

	mu        sync.Mutex
	requests  []*commitRequest
	finished  []*task
	callbacks []func()
	// stopped is why no more requests are accepted, or nil.
	stopped error
	// lastWasAlone keeps requests that commit alone from getting two cycles in a row.
	lastWasAlone bool
}

func (in *inbox) wakeDispatcher() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
	if wasSuspended := in.takeSuspension(); wasSuspended {
		in.resume()
	}
}

// takeSuspension reports whether the dispatcher was suspended. The caller then has its role.
func (in *inbox) takeSuspension() bool {
	return in.isSuspended.Load() && in.isSuspended.CompareAndSwap(true, false)
}

// update runs fn under the lock and wakes the dispatcher.
func (in *inbox) update(fn func()) {
	in.mu.Lock()
	fn()
	in.mu.Unlock()
	in.wakeDispatcher()
}

// submit queues a request and waits for its commit.
func (in *inbox) submit(ctx context.Context, r *commitRequest) error {
	err := ctx.Err()
	in.update(func() {
		err = cmp.Or(err, in.stopped)
		if err == nil {
			in.requests = append(in.requests, r)
		}
	})
	if err != nil {
		return notStoredError(r.ref, err)
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
	}
	if in.withdraw(r) {
		return r.abandonedError(ctx.Err())
	}
	select {
	case <-r.done:
		return r.err
	case <-time.After(commitGrace):
		return maybeStoredError(r.ref, ctx.Err())
	}
}

func (in *inbox) withdraw(r *commitRequest) (wasQueued bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	i := slices.Index(in.requests, r)
	if i >= 0 {
		in.requests = slices.Delete(in.requests, i, i+1)
	}
	return i >= 0
}

func (in *inbox) pushBack(r *commitRequest) {
	in.update(func() { in.requests = append(in.requests, r) })
}

func (in *inbox) pushFront(requests []*commitRequest) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requests = append(requests, in.requests...)
}

func (in *inbox) addFinished(t *task) { in.update(func() { in.finished = append(in.finished, t) }) }

// post runs fn on the dispatcher's goroutine before the next cycle.
func (in *inbox) post(fn func()) { in.update(func() { in.callbacks = append(in.callbacks, fn) }) }

// stop refuses new requests from now on.
func (in *inbox) stop(cause error) { in.update(func() { in.stopped = cmp.Or(in.stopped, cause) }) }

// fail stops the inbox and fails the requests in it.
func (in *inbox) fail(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range in.requests {
		r.finish(r.abandonedError(cause))
	}
	in.stopped, in.requests = cause, nil
}

func (in *inbox) isBatchReady(finishedCount int) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.requests) > 0 || len(in.finished) >= finishedCount
}

func (in *inbox) stopCause() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.stopped
}

func (in *inbox) isStoppedAndEmpty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.stopped != nil && len(in.requests) == 0
}

// takeEvents appends the finished tasks to finished, and returns them with the posted callbacks.
func (in *inbox) takeEvents(finished []*task) ([]*task, []func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	finished, callbacks := append(finished, in.finished...), in.callbacks
	clear(in.finished)
	in.finished, in.callbacks = in.finished[:0], nil
	return finished, callbacks
}

// takeRequests returns the requests for one cycle, and when the next of the others is due.
func (in *inbox) takeRequests() (requests []*commitRequest, next time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	next = untilWoken
	var kept []*commitRequest
	for _, r := range in.requests {
		var delay time.Duration
		fits := len(requests) == 0 || !requests[0].commitsAlone()
		if r.commitsAlone() {
			delay = max(time.Until(r.retryAt), 0)
			fits = delay == 0 && len(requests) == 0 && !in.lastWasAlone
		}
		if fits {
			requests = append(requests, r)
		} else {
			kept, next = append(kept, r), min(next, delay)
		}
	}
	in.requests, in.lastWasAlone = kept, len(requests) > 0 && requests[0].commitsAlone()
	return requests, next
}
