package engine

import (
	"slices"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// transitions moves writes between states, keeping the combinations that [record.Record] lists.
type transitions struct{ *transaction }

// settle gives a write an outcome.
func (t transitions) settle(r *record.Record, state outbox.State) {
	t.edit(r)
	r.State, r.SettledAt = state, t.now
	r.LeaseID, r.BlockedOn, r.BlockedOnRestore, r.Started, r.Doubt = "", "", false, false, record.Doubt{}
	r.NotBefore, r.HasRetryAfter, r.HasLongWait = 0, false, false
	r.FailureCount, r.FailingSince, r.Escalated, r.DuplicateChecked = 0, 0, false, false
	t.meta.LastOutcome++
	r.Outcome = t.meta.LastOutcome
	t.transitioned = append(t.transitioned, r)
	if r.IsResolved() && t.meta.PruneAt == 0 {
		t.meta.PruneAt = retention(t).pruneTime(r)
	}
	if !r.IsFinal() {
		return
	}
	t.effects.settled = append(t.effects.settled, r)
	switch state {
	case outbox.Rejected: // not by queueLog, since the notifier wakes only the callers that this can affect
		t.effects.logEntries = append(t.effects.logEntries, newWriteLogEntry(r, "a write was rejected: correct or cancel it"))
	case outbox.Unknown:
		t.queueLog(newWriteLogEntry(r, "it is unknown whether a write was applied: an operator must resolve it"))
	}
}

// makeUnknown ends a write's replays, and schedules its reconciliation for when no attempt can
// still be running.
func (t transitions) makeUnknown(r *record.Record, mayStillRun bool) {
	t.edit(r)
	r.Check = record.CheckFirst
	t.settle(r, outbox.Unknown)
	switch lastAttemptAt := r.LastAttemptAt(); {
	case !r.Creates && slices.ContainsFunc(r.History, isAbandonedAttempt):
		// A read that settles it releases the later writes, which that attempt could still overwrite.
		r.NotBefore = lastAttemptAt.Add(2 * t.env.AttemptTimeout)
	case mayStillRun && lastAttemptAt != 0:
		r.NotBefore = lastAttemptAt.Add(t.env.AttemptTimeout)
	}
}

// isAbandonedAttempt reports whether the client stopped waiting for an attempt that the server was processing.
func isAbandonedAttempt(e record.Event) bool {
	return e.What == string(resultInProgress) || (e.What == string(resultInDoubt) && e.Status == 0 && e.Why != apiclient.BrokenConnection)
}

func (t transitions) setProblem(r *record.Record, problem outbox.Problem) {
	t.addEvent(r, problem.Code, "")
	r.Problem = problem
}

// abandon makes a write in doubt unknown, for a problem that the SDK detected.
func (t transitions) abandon(r *record.Record, problem outbox.Problem) {
	t.setProblem(r, problem)
	t.makeUnknown(r, true)
}

// refuse settles a write that the SDK will not send: as rejected, or as unknown if it is in doubt.
func (t transitions) refuse(r *record.Record, problem outbox.Problem) {
	if r.Doubt.Confirmed {
		t.abandon(r, problem)
		return
	}
	t.setProblem(r, problem)
	t.settle(r, outbox.Rejected)
}

// unclaim returns a write to the queue after a claim that added no doubt.
func (t transitions) unclaim(r *record.Record) {
	t.edit(r)
	r.State, r.Started, r.Doubt = outbox.Queued, false, record.Doubt{}
	t.transitioned = append(t.transitioned, r)
}

// requeue queues a write that was certainly not applied again, at its old position.
func (t transitions) requeue(r *record.Record, idempotencyKey, what, why string) {
	t.addEvent(r, what, why)
	r.State, r.IdempotencyKey, r.AcceptedAt, r.SettledAt, r.Outcome = outbox.Queued, idempotencyKey, t.now, 0, 0
	r.Problem, r.Erased = outbox.Problem{}, false
	t.transitioned = append(t.transitioned, r)
}

// annotateLastEvent adds an operator's name and reason to the event that a decision has just added.
func annotateLastEvent(r *record.Record, actor, why string) {
	event := &r.History[len(r.History)-1]
	event.Actor, event.Why = sanitize(actor), sanitize(why)
}

func checkResolvable(r *record.Record, finding outbox.Finding) error {
	isApplied := finding.State == outbox.Delivered
	switch {
	case r.State == outbox.Sending:
		return wrongStateError(r, "a replay could still apply it; stop its replays first")
	case r.State != outbox.Unknown:
		return wrongStateError(r, "only an unknown write can be resolved")
	case !isApplied && finding.State != outbox.Rejected:
		return outbox.Invalid("finding", "must be applied or not applied").WithRef(r.Ref)
	case isApplied && !isUsableID(finding.ID) && (finding.ID != "" || r.Success.NeedsID):
		return outbox.Invalid("id", "is required: the id of the resource that the write created").WithRef(r.Ref)
	}
	return nil
}

// resolve settles an unknown write by a finding. source is "resolved" or "reconciled".
func (t transitions) resolve(r *record.Record, finding outbox.Finding, source string) error {
	if err := checkResolvable(r, finding); err != nil {
		return err
	}
	t.edit(r)
	r.Check, r.Problem = record.CheckNone, outbox.Problem{}
	what := source + "_applied"
	if finding.State == outbox.Delivered {
		r.ID = finding.ID
	} else {
		what, r.Problem = source+"_not_applied", outbox.Problem{Code: outbox.CodeDeclaredNotApplied, Message: "it was declared not applied"}
	}
	t.addEvent(r, what, "")
	annotateLastEvent(r, finding.Actor, finding.Why)
	t.settle(r, finding.State)
	return nil
}
