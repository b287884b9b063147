package engine

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

// task is the work on one claimed write outside any transaction: an attempt, or a check by reading.
type task struct {
	// These are set by the scheduler and the dispatcher. record and committed are read-only.
	isCheck        bool
	record         *record.Record
	committed      *record.Metadata
	fencingToken   uint64
	lease          *lease
	key            apiKey
	claimedAt      clock.Timestamp
	claimedAtLocal localTime // from before the commit
	committedAt    time.Time // the same for all the tasks of a commit
	windowLeft     time.Duration
	isPreclaimed   bool
	generation     uint64

	// These let a cancellation interrupt the task. cancel and interrupted are guarded by workerPool.mu.
	isSending   atomic.Bool
	exposure    apiclient.Exposure
	cancel      context.CancelFunc
	interrupted chan struct{}

	// slot is used by the worker only.
	slot *taskSlot

	// These are the result.
	outcome   attemptOutcome
	preflight PreflightResult
	// wasSent is false if the attempt ended before the write's own request.
	wasSent bool
	// isAPIReachable is the result of a probe, which is made only if wasProbed.
	wasProbed, isAPIReachable bool
	// serverSecond is the response's Date.
	serverSecond   int64
	location       string
	differences    []string
	reconciliation Reconciliation
	checkErr       error
}

// worker executes tasks.
type worker struct{ *workerPool }

func (w worker) executeTask(ctx context.Context, t *task) {
	switch {
	case w.preclaims.isRevoked(t):
		t.outcome.result = resultWithheld
	case t.isCheck:
		w.check(ctx, t)
	default:
		w.attempt(ctx, t)
	}
}

func (w worker) check(ctx context.Context, t *task) {
	t.slot.release() // each read acquires its own
	switch r := t.record; {
	case r.State == outbox.Delivered:
		t.differences, t.checkErr = w.env.domain.Confirm(ctx, r)
	case len(r.Placeholders) == 0:
		t.reconciliation, t.checkErr = w.env.domain.Reconcile(ctx, r)
	}
	if t.checkErr != nil && ctx.Err() != nil {
		t.outcome.result = resultWithheld
	}
}

func (w worker) attempt(ctx context.Context, t *task) {
	t.outcome.result = resultWithheld
	if !w.isKeyCurrent(ctx, t) {
		return
	}
	maySend := w.runPreflight(ctx, t)
	maySend = maySend && t.slot.hold(ctx)
	t.isSending.Store(true)
	if maySend && w.isClaimValid(t) && ctx.Err() == nil {
		w.send(ctx, t)
	}
	t.slot.release()
	result := t.outcome.result
	if result != resultApplied && result != resultRefused && result != resultPreflight {
		w.preclaims.revoke()
	}
	isDueToEscalate := result.isFailure() && isEscalationDue(t.record, t.claimedAt)
	if t.outcome.isBlocked || isDueToEscalate {
		t.wasProbed, t.isAPIReachable = true, w.env.api.IsReachable(ctx, w.newProbe(t))
	}
}

// isKeyCurrent reports whether the credential source still returns the key that the write was claimed under.
func (w worker) isKeyCurrent(ctx context.Context, t *task) bool {
	if w.env.api.HasStaticKey() || (t.key.hasChanged && time.Since(t.key.fetchedAt) <= newKeyTrust) {
		return true
	}
	key, err := w.env.api.FetchAPIKey(ctx, t.record.Scope)
	if key != t.key.value && ctx.Err() == nil {
		w.onKeyFetched(t.record.Scope, key, err)
	}
	return key == t.key.value
}

// isClaimValid is the last check before sending: the process may have stalled since the claim.
func (w worker) isClaimValid(t *task) bool {
	hasLease := !w.env.store.isShared() || t.lease.renewedAt.Load().elapsed(w.env) < w.env.Lease
	return hasLease && !w.preclaims.isRevoked(t) && t.claimedAtLocal.elapsed(w.env) < t.windowLeft
}

// runPreflight sets the task's outcome if the write must not be sent now.
func (w worker) runPreflight(ctx context.Context, t *task) (maySend bool) {
	r, start := t.record, time.Now()
	// committedAt is after the claim, so a converted time errs late, which costs at most a read.
	toLocal := func(at clock.Timestamp) time.Time { return t.committedAt.Add(at.Sub(t.claimedAt)) }
	var err error
	t.preflight, err = w.env.domain.Preflight(ctx, Attempt{
		Write: r, APIKey: t.key.value, IsSchoolKey: slices.Contains(t.committed.SchoolKeys, t.key.fingerprint),
		AcceptedAt: toLocal(r.AcceptedAt), LastAttemptAt: toLocal(r.LastAttemptAt()), PendingCount: t.committed.PendingCount(),
	})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		t.outcome = classifyPreflightError(err)
	case t.preflight.State != 0 || t.preflight.Replacement != nil:
		t.outcome.result = resultPreflight
	case time.Since(start) > throttle.SendSlack: // writes that waited for one listing must not leave in a burst
		err = w.quota.WaitToRead(ctx, t.key.value)
		return err == nil
	default:
		return true
	}
	return false
}

func classifyPreflightError(err error) attemptOutcome {
	outcome := attemptOutcome{result: resultLookupFailed, problem: outbox.Problem{Message: "a check before sending failed: " + err.Error()}}
	if retryAfter, found := errors.AsType[*apiclient.RetryAfterError](err); found {
		outcome.retryAfter = retryAfter.Delay
	}
	readErr, isReadError := errors.AsType[*outbox.Error](err)
	if isReadError {
		outcome.status = readErr.Status
	}
	switch {
	case errors.Is(err, ErrWrongSchool):
		outcome.result, outcome.status, outcome.problem.Message = resultDenied, http.StatusNotFound, err.Error()
	case errors.Is(err, apiclient.ErrUnsent):
		outcome.result, outcome.problem = resultUnsent, readErr.Problem
	case outcome.status == http.StatusUnauthorized:
		outcome.result, outcome.problem = resultDenied, readErr.Problem
	}
	return outcome
}

func (w worker) send(ctx context.Context, t *task) {
	r := t.record
	request := apiclient.Request{Method: r.Method, Target: r.Target, Body: r.Body, IdempotencyKey: r.IdempotencyKey,
		AuthHeader: r.AuthHeader, AuthPrefix: r.AuthPrefix, APIKey: t.key.value}
	if len(r.Headers) > 0 {
		request.Header = http.Header{}
		for _, h := range r.Headers {
			request.Header.Set(h.Name, h.Value)
		}
	}
	if w.env.Observer != nil {
		var end func()
		request.Traceparent, end = w.observe(t)
		defer end()
	}
	response := w.env.api.Send(ctx, request, &t.exposure)
	redactor := apiclient.Redactor{r.IdempotencyKey, t.key.value}
	t.wasSent, t.outcome = true, classifyResponse(&w.env.profile, r, response, w.env.Now(), redactor)
	if response.Status != 0 {
		t.serverSecond = w.env.api.Clock.ObserveDate(response.Date, t.outcome.result != resultInDoubt && response.Body != "" && response.Body[0] != '<')
	}
	if t.outcome.result != resultApplied {
		return
	}
	if response.Status == http.StatusOK {
		t.differences = w.env.domain.Differences(&r.Request, t.outcome.resource)
	}
	t.outcome.resource, t.location = redactor.Data(t.outcome.resource), sanitize(redactor.Data(response.Location))
}

// observe reports the start of an attempt to the observer, and returns the function that reports its end.
func (w worker) observe(t *task) (traceparent string, end func()) {
	call := func(fn func()) {
		if panicked := callback.CatchPanic(fn); panicked {
			logEntry{message: "the observer panicked; the write is not affected", record: t.record}.write(w.env.Logger)
		}
	}
	address, port := w.env.api.ServerAddress()
	r, report := t.record, func(outbox.AttemptEnd) {}
	call(func() {
		report = w.env.Observer.Attempt(outbox.AttemptStart{
			Write: r.Number, Operation: r.Operation, Method: r.Method, Attempt: r.AttemptCount, Link: r.TraceLink,
			School: w.env.School, ServerAddress: address, ServerPort: port, SetTraceparent: func(value string) { traceparent = value },
		})
	})
	return traceparent, func() {
		call(func() { report(outbox.AttemptEnd{Status: t.outcome.status, Result: string(t.outcome.result)}) })
	}
}

// sanitize makes text safe to store and to show in a terminal.
func sanitize(text string) string { return apiclient.Redactor{}.Text(text) }
