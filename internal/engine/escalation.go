package engine

import (
	"net/http"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/internal/throttle"
)

const (
	// escalationDelay is how long a write may keep failing, or an API key stay refused or missing,
	// before an operator is needed.
	escalationDelay = 15 * time.Minute
	// minFailuresToEscalate keeps two failures around a long shutdown from counting as a run.
	minFailuresToEscalate = 3
	maxEscalatedBackoff   = time.Hour
)

// escalator decides when a write that keeps failing needs an operator.
//
// An outage alone is not escalated, since it ends without one. So when a write has failed for
// escalationDelay, its worker probes the API with a GET. If the API responds, the write is escalated:
// it is counted in Status, logged once, and retried ever more rarely. If not, the delay starts again.
type escalator struct{ *transaction }

func isEscalationDue(r *record.Record, now clock.Timestamp) bool {
	return !r.Escalated && r.FailingSince != 0 && r.FailureCount >= minFailuresToEscalate && now >= r.FailingSince.Add(escalationDelay)
}

// recordFailure updates a write's run of failures, and returns when it is next due.
func (e escalator) recordFailure(t *task, r *record.Record) clock.Timestamp {
	o := &t.outcome
	isGatewayError := o.status == http.StatusBadGateway || o.status == http.StatusServiceUnavailable || o.status == http.StatusGatewayTimeout
	isOutage := !t.isAPIReachable || (isGatewayError && e.meta.Throttle.Breaker.IsOpen())
	shouldEscalate := t.wasProbed && !isOutage
	if o.result == resultDenied {
		// A pause has its own escalation. Without one, the server is replaying this write's stored denial.
		shouldEscalate = !e.meta.Throttle.Pauses.HasDenial(t.key.fingerprint, r.Scope, o.status)
	}
	isDue := isEscalationDue(r, t.claimedAt)
	switch {
	case isDue && shouldEscalate:
		r.Escalated = true
		e.queueLog(newWriteLogEntry(r, "a write has been failing for 15 minutes although the API is reachable"))
	case r.Escalated:
		e.notifyWaiters()
	case r.FailingSince == 0, isDue && (t.wasProbed || o.result == resultDenied):
		r.FailingSince = e.now
	}
	if r.Escalated {
		// The backoff grows with the length of the run.
		return e.now.Add(throttle.Jitter(min(e.now.Sub(r.FailingSince)/2, maxEscalatedBackoff)))
	}
	retryAt := e.now.Add(throttle.Backoff(r.FailureCount))
	if deadline := r.FailingSince.Add(escalationDelay); deadline > e.now {
		return min(retryAt, deadline)
	}
	return retryAt
}

// forEachKeyProblem calls visit for each scope whose writes wait because its API key is refused or
// missing, with the time since when, and the status of the refusal or 0.
func forEachKeyProblem(m *record.Metadata, visit func(scope string, since clock.Timestamp, status int)) {
	if len(m.Throttle.Pauses)+len(m.MissingKeys) == 0 {
		return
	}
	for p := range m.PartitionSizes {
		pause, isPaused := m.Throttle.Pauses.Find(m.CurrentKeys[p.Scope], p.Scope)
		switch {
		case p.Kind == record.PartitionCheck:
		case m.MissingKeys[p.Scope] != 0:
			visit(p.Scope, m.MissingKeys[p.Scope], 0)
		case isPaused && !pause.IsWrongSchool():
			visit(p.Scope, pause.Since, pause.Status)
		}
	}
}

// nextEscalation returns when the next problem with an API key needs an operator, or 0.
func nextEscalation(tx *transaction) (next clock.Timestamp) {
	forEachKeyProblem(tx.meta, func(_ string, since clock.Timestamp, _ int) {
		if at := since.Add(escalationDelay); at > tx.now && (next == 0 || at < next) {
			next = at
		}
	})
	return next
}

// escalationLog logs each lasting problem with an API key once in each process.
type escalationLog struct {
	// loggedSince has, for each scope, the start of the problem that was last logged.
	loggedSince map[string]clock.Timestamp
}

// update returns the entries to log after a committed transaction.
func (l *escalationLog) update(tx *transaction) (entries []logEntry) {
	forEachKeyProblem(tx.meta, func(scope string, since clock.Timestamp, status int) {
		if tx.now < since.Add(escalationDelay) || l.loggedSince[scope] == since {
			return
		}
		if l.loggedSince == nil {
			l.loggedSince = map[string]clock.Timestamp{}
		}
		l.loggedSince[scope] = since
		entry := logEntry{message: "the API key has been refused for 15 minutes: fix the key or its scopes", scope: scope, status: status, fix: "waqar doctor"}
		if status == 0 {
			entry.message = "the credential source has returned no key for 15 minutes"
		}
		entries = append(entries, entry)
	})
	return entries
}
