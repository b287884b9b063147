package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// commitTimeout bounds a transaction on a store that is reached over a network.
	commitTimeout = 30 * time.Second
	// untilWoken is the delay of a dispatcher that has nothing scheduled.
	untilWoken time.Duration = math.MaxInt64
	// maxSleep bounds the delay from a monotonic clock that stood still while the machine slept.
	maxSleep = 24 * time.Hour
	// maxStoreRetryDelay bounds the delay between cycles while the store is unavailable.
	maxStoreRetryDelay = time.Second
)

// dispatcher is the one goroutine that changes the store.
//
// It repeats a commit cycle: it takes everything that is waiting in the inbox, runs one transaction
// for all of it (see [cycle]), and then applies the transaction's effects. A lone write costs two
// commits; under load each commit serves all that arrived during the previous one, and all that the
// [batcher] waits for. An idle dispatcher sleeps until its next deadline.
//
// Invariants:
//   - A caller is acknowledged, and a request is sent, only after the commit that records it.
//   - The result of a task stays in finished until a commit has stored it.
//   - After a commit with no known result, the lease is abandoned: writes that it may have claimed
//     are put in doubt when the lease is reaped.
//   - Only this goroutine uses the fields below "Owned by run". Others go through the inbox.
type dispatcher struct {
	env      *environment
	notifier *notifier
	inbox    *inbox
	workers  *workerPool
	done     chan struct{}
	// unavailable is the store's error while commits keep failing.
	unavailable atomic.Pointer[error]
	compactor   compactor
	suspender   suspender

	// Owned by run.
	finished          []*task
	readEvents        []readEvent
	keys              keyCache
	lease             *lease
	buffers           buffers
	batcher           batcher
	escalations       escalationLog
	storeFailureCount int
	failure           error
}

func newDispatcher(env *environment, notifier *notifier) *dispatcher {
	d := &dispatcher{env: env, notifier: notifier, inbox: &inbox{wake: make(chan struct{}, 1)}, done: make(chan struct{}), keys: newKeyCache(env)}
	d.compactor.env, d.compactor.inbox = env, d.inbox
	d.inbox.resume = func() { go d.run() }
	d.workers = newWorkerPool(env, d.inbox)
	d.workers.onKeyFetched = func(scope, key string, err error) { d.inbox.post(func() { d.keys.update(scope, key, err) }) }
	d.workers.quota = &readQuota{env: env, notifier: notifier, report: func(event readEvent) {
		if event.isRefused {
			d.workers.preclaims.revoke()
		}
		d.inbox.post(func() { d.readEvents = append(d.readEvents, event) })
	}}
	return d
}

func (d *dispatcher) run() {
	if isSuspended := d.runCycles(); !isSuspended {
		close(d.done)
	}
}

func (d *dispatcher) runCycles() (isSuspended bool) {
	var changes <-chan struct{}
	if d.env.store.isShared() {
		changes = d.env.store.shared.Changes()
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		isIdle := false
		select {
		case <-d.inbox.wake:
		case <-changes:
		case <-timer.C:
			isIdle = d.suspender.isTimingIdle
		}
		d.suspender.isIdle.Store(isIdle)
		if hasPreclaims := d.workers.inFlightCount > d.env.Concurrency; hasPreclaims {
			d.batcher.waitForResults(d.inbox, d.env.Concurrency)
		}
		delay, err := d.runCycle()
		if err != nil {
			d.fail(err)
			return false
		}
		if d.isDrained() {
			return false
		}
		if d.env.Supervisor != nil {
			delay, isSuspended = d.suspendIfIdle(delay)
			if isSuspended {
				return true
			}
		}
		timer.Stop()
		if delay != untilWoken {
			timer.Reset(min(delay, maxSleep))
		}
	}
}

// stop ends run and the workers, and returns the failure that stopped the dispatcher earlier, if any.
func (d *dispatcher) stop() error {
	defer d.workers.preclaims.suspend()()
	if wasSuspended := d.inbox.takeSuspension(); wasSuspended { // there is nothing to store
		d.inbox.fail(outbox.ErrClosed)
		close(d.done)
	}
	d.inbox.stop(outbox.ErrClosed)
	d.workers.stopProbes()
	grace := time.AfterFunc(d.env.CloseGrace, d.workers.stopSending)
	<-d.done
	grace.Stop()
	d.workers.close()
	return d.failure
}

// isDrained reports whether the engine is closing, and nothing is left that could be stored.
func (d *dispatcher) isDrained() bool {
	return d.workers.inFlightCount == 0 && !d.compactor.isRunning.Load() &&
		(len(d.finished) == 0 || d.storeFailureCount > 1) && d.inbox.isStoppedAndEmpty()
}

func (d *dispatcher) unavailableCause() error {
	if err := d.unavailable.Load(); err != nil {
		return *err
	}
	return nil
}

// collectEvents takes in what the workers have reported, and returns the pre-claim generation that
// this cycle's tasks carry. That is read first, so a task is revoked by any failure that the cycle
// does not see.
func (d *dispatcher) collectEvents() (generation uint64) {
	generation = d.workers.preclaims.generation.Load()
	previousCount := len(d.finished)
	var callbacks []func()
	d.finished, callbacks = d.inbox.takeEvents(d.finished)
	for _, callback := range callbacks {
		callback()
	}
	d.workers.inFlightCount -= len(d.finished) - previousCount
	d.finished = append(d.finished, d.workers.takeRevoked(generation)...)
	return generation
}

// runCycle makes one commit, and returns the delay until the next. An error stops the engine.
func (d *dispatcher) runCycle() (time.Duration, error) {
	generation := d.collectEvents()
	requests, delay := d.inbox.takeRequests()
	isClosing := d.inbox.stopCause() != nil
	c := &cycle{
		requests: requests, finished: d.finished, readEvents: d.readEvents,
		previous: d.notifier.latest().Metadata, waitedRefs: d.notifier.waitedRefs,
		keys: &d.keys, lease: d.lease, inFlightCount: d.workers.inFlightCount,
		mayPreclaim: d.workers.preclaims.isAllowed(), maySend: !d.env.Passive && !isClosing,
	}
	start := readLocalTime(d.env)
	tx, err := d.commit(c)
	if d.env.slots != nil {
		d.env.slots.settleCycle(c, tx, err)
	}
	if err != nil {
		return d.handleCommitError(err, requests, isClosing)
	}
	if d.unavailable.Swap(nil) != nil {
		logEntry{isInfo: true, message: "the outbox's store is available again"}.write(d.env.Logger)
	}
	if tx.hasPutRows {
		d.batcher.recordCommit(time.Since(start.monotonic))
	}
	d.applyEffects(tx, start, generation)
	clear(d.finished)
	d.finished, d.readEvents, d.storeFailureCount = d.finished[:0], nil, 0
	if tx.effects.skippedRequests {
		d.inbox.pushFront(requests)
		return 0, nil
	}
	for _, r := range requests {
		if r.err != nil && r.mayHaveCommitted { // it may have been refused because of its own first commit
			r.err = maybeStoredError(r.ref, outbox.ErrUnavailable)
		}
		r.finish(r.err)
	}
	if c.maySend {
		delay = min(delay, d.compactor.compactIfDue(tx.meta, tx.now))
	}
	if wakeAt := tx.effects.wakeAt; wakeAt != 0 {
		delay = min(delay, max(wakeAt.Sub(tx.now)-time.Since(start.monotonic), 0))
	}
	return delay, nil
}

func (d *dispatcher) commit(c *cycle) (*transaction, error) {
	ctx, store, refs := context.Background(), d.env.store, c.refs()
	if store.isShared() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, commitTimeout)
		defer cancel()
	}
	if store.prefetcher != nil {
		store.prefetcher.PrefetchNext(refs)
	}
	defer d.buffers.reset()
	d.buffers.offerRecords(d.finished)
	return runTransaction(ctx, d.env, store.Update, modeUpdate, func(tx *transaction) error {
		tx.buffers = &d.buffers
		c.run(tx, refs)
		return nil
	})
}

func (d *dispatcher) applyEffects(tx *transaction, start localTime, generation uint64) {
	effects := &tx.effects
	if effects.dropLease {
		d.lease = nil
	}
	if effects.lease != nil {
		d.lease = effects.lease
		d.lease.renewedAt.Store(&start)
	}
	if !isUnthrottled(tx) { // another replica may have started a throttle
		d.workers.preclaims.revoke()
	}
	committedAt := time.Now()
	for _, t := range effects.tasks {
		t.claimedAtLocal, t.committedAt, t.generation = start, committedAt, generation
		d.workers.enqueue(t)
	}
	d.keys.markRecorded(effects.scopesRecorded)
	for _, scope := range d.keys.startFetches(effects.scopesToFetch) {
		d.workers.fetchKeyInBackground(scope)
	}
	if effects.dateProbe != nil {
		d.workers.probeDateInBackground(effects.dateProbe)
	}
	escalations := d.escalations.update(tx)
	for _, entry := range append(effects.logEntries, escalations...) {
		entry.write(d.env.Logger)
	}
	d.notifier.publish(tx)
	if len(escalations) > 0 {
		d.notifier.wakeAll()
	}
}

// handleCommitError fails or requeues the requests of a failed commit. It returns the delay until
// the next cycle, or an error if the engine must stop.
func (d *dispatcher) handleCommitError(err error, requests []*commitRequest, isClosing bool) (time.Duration, error) {
	isContended, isUnavailable := errors.Is(err, outbox.ErrContended), errors.Is(err, outbox.ErrUnavailable)
	var retries []*commitRequest
	for _, r := range requests {
		switch {
		case isContended && isClosing:
			r.finish(r.abandonedError(outbox.ErrClosed))
		case isContended && len(requests) == 1: // it is the cause, so the others go first
			r.retryAt = time.Now().Add(throttle.Backoff(1))
			d.inbox.pushBack(r)
		case isContended:
			r.retryAt = time.Now()
			retries = append(retries, r)
		case isUnavailable && !r.mayHaveCommitted && d.storeFailureCount == 0: // it may be one stale connection
			r.mayHaveCommitted = true
			retries = append(retries, r)
		case errors.Is(err, outbox.ErrDamaged), errors.Is(err, outbox.ErrEncryptionKey):
			r.finish(r.abandonedError(err))
		default:
			r.finish(maybeStoredError(r.ref, err))
		}
	}
	d.inbox.pushFront(retries)
	switch {
	case isContended && len(requests) > 0:
		return 0, nil
	case isContended:
		return throttle.Backoff(1), nil
	case !isUnavailable:
		return 0, err
	}
	d.lease = nil
	d.storeFailureCount++
	if d.storeFailureCount == 1 {
		return 0, nil
	}
	if d.unavailable.Swap(&err) == nil {
		logEntry{message: "the outbox's store is unavailable; retrying", cause: err.Error()}.write(d.env.Logger)
	}
	return min(throttle.Backoff(d.storeFailureCount-1), maxStoreRetryDelay), nil
}

// fail stops the engine. After such a failure the store's contents are not known, so nothing more
// is sent or stored until it has been opened again.
func (d *dispatcher) fail(cause error) {
	callback.CatchPanic(func() {
		d.env.Logger.Error("waqar: the outbox has stopped; close and reopen it once the cause is fixed", "error", cause.Error())
	})
	d.failure = fmt.Errorf("the outbox has stopped and must be reopened: %w", cause)
	d.inbox.fail(d.failure)
	d.workers.stopSending()
	if d.env.Supervisor != nil {
		d.env.Supervisor.OnFailure(cause)
	}
}
