package engine

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// longWait is the Retry-After beyond which an operator is needed.
	longWait = 24 * time.Hour
	// interruptedDelay keeps an interrupted write from being claimed again before its cancellation commits.
	interruptedDelay = time.Second
	// A failed reconciliation is repeated after firstCheckDelay, doubling up to maxCheckDelay.
	firstCheckDelay, maxCheckDelay = 5 * time.Second, time.Hour
	maxSchoolKeys                  = 16
)

// completer stores the results of tasks.
type completer struct{ *transaction }

// completeTask stores the result of t. It ignores the result if the record's lease id or fencing
// token has changed since the task was claimed.
func (c completer) completeTask(t *task) {
	r := c.get(t.record.Ref)
	if r == nil || r.LeaseID != t.lease.id || r.FencingToken != t.fencingToken {
		return
	}
	c.edit(r)
	r.LeaseID = ""
	switch {
	case !t.isCheck:
		c.completeAttempt(t, r)
	case t.outcome.result == resultWithheld: // the check is still due
	case r.State == outbox.Delivered:
		c.completeConfirmation(t, r)
	default:
		c.completeReconciliation(t, r)
	}
}

func (c completer) completeAttempt(t *task, r *record.Record) {
	o, states := &t.outcome, transitions(c)
	c.addNoteOnce(r, t.preflight.Note)
	if !t.wasSent && o.result != resultUnsent && o.result != resultDenied {
		r.AttemptCount--
	}
	if o.result == resultPreflight {
		if r.Doubt.EffectLookup == record.LookupNone { // a lookup after a 500 does not show that writes work again
			c.meta.Throttle.Breaker.RecordSuccess()
		}
		c.applyPreflight(r, &t.preflight)
		return
	}
	if o.result != resultWithheld {
		c.updateThrottles(t, r)
		r.Problem = o.problem
		event := record.Event{At: c.now, Attempt: true, What: string(o.result), Status: o.status}
		if o.result != resultApplied {
			event.Why = o.problem.Summary()
		}
		if last := len(r.History) - 1; o.result == resultLookupFailed && last >= 0 && r.History[last].What == event.What {
			r.History = r.History[:last] // a run of these must not push out the attempts that were sent
		}
		r.AddEvent(event)
	}

	switch {
	case o.state == outbox.Delivered:
		c.deliver(r, t)
	case o.state == outbox.Rejected:
		states.settle(r, outbox.Rejected)
	case o.state == outbox.Unknown:
		states.makeUnknown(r, o.result == resultInDoubt)
	case o.state == outbox.Sending || r.Doubt.Confirmed:
		replayWindow(c).confirmDoubt(r)
		r.Doubt.EffectLookup = max(r.Doubt.EffectLookup, o.effectLookup)
		r.DuplicateChecked = r.DuplicateChecked || t.wasSent
		c.scheduleRetry(t, r)
	default:
		states.unclaim(r)
		if o.needsNewKey {
			r.IdempotencyKey = newIdempotencyKey()
		}
		c.scheduleRetry(t, r)
	}
}

func (c completer) addNoteOnce(r *record.Record, note record.Event) (isNew bool) {
	isNew = note.What != "" && !slices.ContainsFunc(r.History, func(e record.Event) bool { return e.What == note.What && e.At >= r.AcceptedAt })
	if isNew {
		c.addEvent(r, note.What, sanitize(note.Why))
	}
	return isNew
}

func (c completer) deliver(r *record.Record, t *task) {
	r.ID, r.Location, r.Resource, r.Differences = t.outcome.id, t.location, t.outcome.resource, t.differences
	if r.Confirm {
		r.Check = record.CheckFirst
	}
	transitions(c).settle(r, outbox.Delivered)
	c.addSchoolKey(t.key.fingerprint)
}

func (c completer) addSchoolKey(fingerprint string) {
	if keys := c.meta.SchoolKeys; !slices.Contains(keys, fingerprint) {
		c.meta.SchoolKeys = slices.Concat(keys[max(len(keys)+1-maxSchoolKeys, 0):], []string{fingerprint})
	}
}

func (c completer) applyPreflight(r *record.Record, p *PreflightResult) {
	states := transitions(c)
	switch {
	case p.Replacement != nil:
		retention(c).storeFieldDigests(r) // the resource will have all the submitted values
		r.Request, r.IdempotencyKey = *p.Replacement, newIdempotencyKey()
		r.KeepFields = false
		states.unclaim(r)
	case p.State == outbox.Delivered:
		r.ID, r.Resource, r.Problem = p.ID, p.Resource, outbox.Problem{}
		states.settle(r, outbox.Delivered)
	case p.State == outbox.Unknown:
		c.meta.Throttle.Breaker.ProbesAreCostly = c.meta.Throttle.Breaker.FailureCount > 0
		states.setProblem(r, p.Problem)
		states.makeUnknown(r, false)
	default:
		states.refuse(r, p.Problem)
	}
}

// scheduleRetry sets when a write that is still pending is next due.
func (c completer) scheduleRetry(t *task, r *record.Record) {
	o := &t.outcome
	switch {
	case t.interrupted != nil:
		r.NotBefore = c.now.Add(interruptedDelay)
		return
	case o.result == resultWithheld || o.result == resultThrottled: // it keeps its position; the API key waits
		return
	case o.result == resultUnsent: // not this write's fault: the circuit breaker sets the rate
		r.NotBefore, r.FailingSince, r.Escalated = c.now.Add(throttle.Backoff(1)), 0, false
		return
	}
	r.FailureCount++
	r.NotBefore = escalator(c).recordFailure(t, r)
	if o.retryAfter > 0 {
		jitter := rand.N(min(o.retryAfter/20, time.Second) + 1)
		if retryAt := c.now.Add(o.retryAfter + jitter); !r.Escalated || retryAt > r.NotBefore {
			r.NotBefore, r.HasRetryAfter, r.HasLongWait = retryAt, true, o.retryAfter > longWait
		}
	}
	if r.HasLongWait {
		c.queueLog(logEntry{message: "the server's Retry-After for a write is over a day", record: r, delay: o.retryAfter, fix: "waqar status"})
	}
}

// updateThrottles feeds the result of an attempt to the circuit breaker, auth pause and rate limiter.
func (c completer) updateThrottles(t *task, r *record.Record) {
	o, throttles, fingerprint := &t.outcome, &c.meta.Throttle, t.key.fingerprint
	breaker := &throttles.Breaker
	isServerFailure := o.result.isFailure() && o.result != resultInProgress
	switch {
	case t.interrupted != nil && o.result == resultUnsent, o.result == resultLookupFailed && o.status == http.StatusTooManyRequests:
		return
	case o.result == resultUnsent:
		breaker.RecordFailure(c.now)
		return
	case !isServerFailure || (o.isBlocked && t.isAPIReachable):
		breaker.RecordSuccess()
	case r.CountedInGeneration != breaker.Generation+1: // one write that keeps failing is no outage
		r.CountedInGeneration = breaker.Generation + 1
		breaker.RecordFailure(c.now)
	}

	sentAt := t.claimedAt
	if t.preflight.Duration > throttle.SendSlack {
		sentAt = sentAt.Add(t.preflight.Duration)
		throttles.UpdateLimiter(fingerprint, func(l *throttle.RateLimiter) { l.RecordDelay(t.claimedAt, sentAt) })
	}
	switch {
	case o.status == http.StatusServiceUnavailable && o.retryAfter > 0:
		throttles.RetryAt = max(throttles.RetryAt, c.now.Add(o.retryAfter))
	case isServerFailure:
		breaker.ProbesAreCostly = breaker.ProbesAreCostly || o.state == outbox.Unknown
	case o.result == resultThrottled:
		c.recordRateLimit(fingerprint, sentAt, o.retryAfter)
	case o.result == resultDenied:
		c.recordDenial(t, r)
	default:
		throttles.Pauses.RecordSuccess(t.claimedAt, fingerprint, r.Scope)
		limiter := throttles.Limiters[fingerprint]
		limiter.RecordAccepted(c.now, sentAt, t.serverSecond)
		throttles.Limiters[fingerprint] = limiter
	}
}

func (c completer) recordDenial(t *task, r *record.Record) {
	pauses, status := c.meta.Throttle.Pauses, t.outcome.status
	if c.env.profile.storesDenials && r.Doubt.Confirmed && r.Problem.Status == status && !pauses.HasDenial(t.key.fingerprint, r.Scope, status) {
		return // other writes have succeeded since, so this is a replay of the stored denial
	}
	isNew := pauses.RecordDenial(c.now, t.key.fingerprint, r.Scope, status, t.outcome.retryAfter)
	c.meta.DenialCount++
	c.notifyWaiters()
	switch {
	case isNew && status == http.StatusNotFound:
		c.queueLog(logEntry{message: "the API key appears to belong to another school: nothing is sent under it", fix: "waqar status"})
	case isNew:
		c.queueLog(logEntry{message: "the server refused the API key: writes are paused, and none is dropped", scope: r.Scope, status: status})
	}
}

// recordRateLimit stores a 429.
func (c completer) recordRateLimit(fingerprint string, sentAt clock.Timestamp, retryAfter time.Duration) {
	c.meta.Throttle.UpdateLimiter(fingerprint, func(l *throttle.RateLimiter) { l.RecordRefused(c.now, sentAt, retryAfter) })
	if retryAfter > longWait {
		c.queueLog(logEntry{message: "the server's Retry-After for every request is over a day", delay: retryAfter, fix: "waqar status"})
	}
}

func (c completer) recordRead(event readEvent) {
	if event.isRefused {
		c.recordRateLimit(event.keyFingerprint, c.now, event.retryAfter)
		return
	}
	c.meta.Throttle.UpdateLimiter(event.keyFingerprint, func(l *throttle.RateLimiter) { l.RecordSend(c.now, c.env.Quota) })
}

func (c completer) completeConfirmation(t *task, r *record.Record) {
	switch {
	case t.checkErr != nil:
		r.Confirmation = outbox.Unconfirmed
	case len(t.differences) > 0:
		r.Confirmation = outbox.Contradicted
		r.Differences = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Differences, t.differences))))
		c.queueLog(logEntry{message: "a delivered write reads back differently", record: r})
	default:
		r.Confirmation = outbox.Confirmed
	}
	r.Check = record.CheckNone
	transitions(c).settle(r, outbox.Delivered)
}

func (c completer) completeReconciliation(t *task, r *record.Record) {
	found := &t.reconciliation
	if isNew := c.addNoteOnce(r, found.Note); isNew {
		c.queueLog(logEntry{message: "the reconciler failed or its finding was refused; the write's history has the cause", record: r, fix: "waqar status"})
	}
	if t.checkErr == nil && found.State != 0 {
		err := transitions(c).resolve(r, found.Finding, "reconciled")
		if err == nil {
			return
		}
		c.addNoteOnce(r, record.Event{What: EventReconcileFailed, Why: err.Error()})
	}
	if found.SuggestedID != "" {
		r.Problem.SuggestedID = found.SuggestedID
	}
	wasFirst := r.Check == record.CheckFirst
	r.Check = record.CheckNone
	if wasFirst {
		transitions(c).settle(r, outbox.Unknown)
	}
	if IsTransient(t.checkErr) {
		r.Check = record.CheckRetry
		r.FailureCount++
		r.NotBefore = c.now.Add(throttle.Exponential(r.FailureCount, firstCheckDelay, maxCheckDelay))
	}
}

// IsTransient reports whether a failed read may succeed if it is repeated later.
func IsTransient(err error) bool {
	return err != nil && !errors.Is(err, outbox.ErrAuth) && !errors.Is(err, apiclient.ErrRefused) && !errors.Is(err, outbox.ErrInvalid)
}
