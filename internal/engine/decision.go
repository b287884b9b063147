package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// decider applies an operator's decision to the writes of one ref. Each method checks everything
// that can refuse the decision before it changes anything.
type decider struct {
	*transaction
	decision outbox.Decision
}

// recordDecision adds the decision to a write's history.
func (d decider) recordDecision(r *record.Record, what string) {
	d.addEvent(r, what, "")
	annotateLastEvent(r, d.decision.Actor, d.decision.Why)
}

// decide applies a decision to a write, or to the writes of a group, and returns its receipt.
func (e *Engine) decide(ctx context.Context, ref string, decision outbox.Decision, apply func(decider, []*record.Record) error) (outbox.Receipt, error) {
	defer e.dispatcher.workers.preclaims.suspend()()
	var receipt outbox.Receipt
	err := e.commit(ctx, ref, []string{ref}, func(tx *transaction) error {
		r := tx.get(ref)
		if r == nil {
			return noSuchRefError(ref)
		}
		if err := apply(decider{tx, decision}, tx.leaves(r)); err != nil {
			return err
		}
		receipt = newHoldResolver(tx, nil).receipt(r)
		tx.notifyWaiters()
		return nil
	})
	if err != nil {
		return outbox.Receipt{}, err
	}
	return receipt, nil
}

// selectWrites returns the writes that a decision applies to. If there are none, it reports the first.
func selectWrites(writes []*record.Record, advice string, applies func(*record.Record) bool) ([]*record.Record, error) {
	selected := slices.DeleteFunc(slices.Clone(writes), func(r *record.Record) bool { return !applies(r) })
	if len(selected) == 0 {
		return nil, wrongStateError(writes[0], advice)
	}
	return selected, nil
}

// Cancel withdraws a queued or rejected write, or all such writes of a group. It interrupts a first
// attempt in this process that has sent nothing yet.
func (e *Engine) Cancel(ctx context.Context, ref string, decision outbox.Decision) (outbox.Receipt, error) {
	for {
		var inFlightRefs []string
		receipt, err := e.decide(ctx, ref, decision, func(d decider, writes []*record.Record) error {
			inFlightRefs = nil
			for _, r := range writes {
				if r.State == outbox.Sending && !r.Doubt.Confirmed {
					inFlightRefs = append(inFlightRefs, r.Ref)
				}
			}
			return d.cancel(writes)
		})
		if !errors.Is(err, outbox.ErrWrongState) {
			return receipt, err
		}
		if wasInterrupted := e.dispatcher.workers.interruptUnsent(inFlightRefs); !wasInterrupted {
			return receipt, err
		}
	}
}

func (d decider) cancel(writes []*record.Record) error {
	if len(writes) == 1 && writes[0].Bound && writes[0].Operation != bindOperation {
		return nil // binding it has already withdrawn the create
	}
	var index dependentIndex
	undelivered := slices.DeleteFunc(slices.Clone(writes), func(r *record.Record) bool { return r.State == outbox.Delivered })
	index.update(d.transaction, undelivered)
	selected, err := d.checkCancel(writes, index.find(d.transaction, undelivered))
	d.applyCancel(selected)
	return err
}

// checkCancel returns the writes that a cancellation changes, given those that need their ids.
func (d decider) checkCancel(writes, dependents []*record.Record) ([]*record.Record, error) {
	const advice = "only a write that was certainly not applied can be cancelled; one in doubt must be stopped and resolved"
	selected, err := selectWrites(writes, advice, func(r *record.Record) bool { return r.State != outbox.Delivered })
	if err != nil {
		return nil, err
	}
	if len(dependents) > 0 && !d.decision.WithDependents {
		return nil, wrongStateError(selected[0], fmt.Sprintf("%d other writes need its id, %q among them; cancel them with it, or correct it", len(dependents), dependents[0].Ref))
	}
	for _, r := range selected {
		if r.State == outbox.Sending || r.State == outbox.Unknown {
			return nil, wrongStateError(r, advice)
		}
	}
	return append(selected, dependents...), nil
}

func (d decider) applyCancel(writes []*record.Record) {
	for _, r := range writes {
		if r.State != outbox.Cancelled {
			transitions{d.transaction}.settle(r, outbox.Cancelled)
			d.recordDecision(r, "cancelled")
		}
	}
}

// Retry queues a rejected or cancelled write again, unchanged, at its old position and with a new key.
func (e *Engine) Retry(ctx context.Context, ref string, decision outbox.Decision) (outbox.Receipt, error) {
	return e.decide(ctx, ref, decision, decider.retry)
}

func (d decider) retry(writes []*record.Record) error {
	selected, err := d.checkRetry(writes, d.newRetryPlan(writes))
	d.applyRetry(selected)
	return err
}

// retryPlan holds what the checks of several retries share.
type retryPlan struct {
	insertPlan
	// isIndependent has the writes that need no id and that no sent write follows.
	isIndependent map[*record.Record]bool
}

// newRetryPlan finds the independent writes in one round trip, where checking each would take two.
func (d decider) newRetryPlan(writes []*record.Record) *retryPlan {
	plan := &retryPlan{insertPlan{transaction: d.transaction}, map[*record.Record]bool{}}
	var ranges []record.Range
	var owners []*record.Record
	for _, r := range writes {
		plan.isIndependent[r] = len(r.Placeholders) == 0
		if !r.OrderingKey.IsZero() && !r.Creates {
			for _, later := range sentAfter(r.OrderingKey, r.Number) {
				ranges, owners = append(ranges, later.First(1)), append(owners, r)
			}
		}
	}
	for i, found := range d.scan(ranges...) {
		if len(found) > 0 {
			plan.isIndependent[owners[i]] = false
		}
	}
	return plan
}

// asQueued returns a copy of r as it would be after a retry.
func asQueued(r *record.Record) *record.Record {
	queued := new(*r)
	queued.State = outbox.Queued
	return queued
}

// checkRetry returns the writes that a retry changes.
func (d decider) checkRetry(writes []*record.Record, plan *retryPlan) ([]*record.Record, error) {
	selected, err := selectWrites(writes, "only a rejected or cancelled write can be retried; an unknown one must be resolved first", (*record.Record).IsCorrectable)
	if err != nil {
		return nil, err
	}
	plan.planned, plan.addedBytes = map[string]*record.Record{}, 0
	for _, r := range selected {
		switch {
		case r.Erased:
			err = wrongStateError(r, "its body has been erased; submit it again under a new ref")
		case r.Problem.Status == http.StatusUnprocessableEntity && !d.decision.Despite422:
			err = wrongStateError(r, "the server responded with 422, so it must not be repeated unchanged; submit a correction under the same ref")
		case !plan.isIndependent[r]:
			err = plan.checkQueueable(r.Ref, r.Request, r)
		}
		if err != nil {
			return nil, err
		}
		plan.planned[r.Ref] = asQueued(r)
		plan.addedBytes += r.Size() - r.PendingBytes()
	}
	if err := (inserter{d.transaction}).checkCapacity(plan.addedBytes); err != nil {
		return nil, err
	}
	return selected, nil
}

func (d decider) applyRetry(writes []*record.Record) {
	what := "retried"
	if d.decision.Force {
		what = EventForced
	}
	for _, r := range writes {
		d.insertedBytes += r.Size() - r.PendingBytes()
		transitions{d.transaction}.requeue(r, newIdempotencyKey(), what, "")
		annotateLastEvent(r, d.decision.Actor, d.decision.Why)
		r.DuplicateChecked = d.decision.Force
		ordering{d.transaction}.resolvePlaceholders(&r.Request)
	}
}

// Stop ends the replays of a sending write between two attempts, which makes it unknown.
func (e *Engine) Stop(ctx context.Context, ref string, decision outbox.Decision) (outbox.Receipt, error) {
	return e.decide(ctx, ref, decision, decider.stop)
}

func (d decider) stop(writes []*record.Record) error {
	selected, err := selectWrites(writes, "only a sending write has replays to stop", func(r *record.Record) bool { return r.State == outbox.Sending })
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(selected, func(r *record.Record) bool { return r.LeaseID != "" }); i >= 0 {
		return wrongStateError(selected[i], "a request is in flight; try again when it has ended")
	}
	for _, r := range selected {
		transitions{d.transaction}.abandon(r, outbox.Problem{Code: outbox.CodeReplaysStopped, Message: "an operator stopped its replays"})
		annotateLastEvent(r, d.decision.Actor, d.decision.Why)
	}
	return nil
}

// Resolve settles an unknown write by what an operator has found. The id of an applied create must
// not belong to another write.
func (e *Engine) Resolve(ctx context.Context, ref string, finding outbox.Finding) (outbox.Receipt, error) {
	if err := e.updateOwners(ctx, finding.ID); err != nil {
		return outbox.Receipt{}, err
	}
	return e.decide(ctx, ref, outbox.Decision{}, func(d decider, writes []*record.Record) error {
		r := writes[0]
		if r.Ref != ref {
			return outbox.Invalid("ref", "names a group: resolve its parts singly").WithRef(ref)
		}
		if r.State == outbox.Unknown && r.Success.NeedsID {
			if err := e.owners.checkUnowned(d.transaction, finding.ID, r); err != nil {
				return err
			}
		}
		return transitions{d.transaction}.resolve(r, finding, "resolved")
	})
}

// LiftWait makes a pending write due now, whatever Retry-After, backoff or pause it is waiting for.
// For an unknown write it repeats the reconciliation.
func (e *Engine) LiftWait(ctx context.Context, ref string, decision outbox.Decision) (outbox.Receipt, error) {
	return e.decide(ctx, ref, decision, decider.liftWait)
}

func (d decider) liftWait(writes []*record.Record) error {
	selected, err := selectWrites(writes, "it is not waiting", func(r *record.Record) bool { return r.State.Pending() || r.State == outbox.Unknown })
	for _, r := range selected {
		d.recordDecision(r, "wait_lifted")
		if r.State == outbox.Unknown {
			r.NotBefore, r.Check = 0, record.CheckFirst
			continue
		}
		r.NotBefore, r.HasRetryAfter, r.HasLongWait, r.Urgent = 0, false, false, true
		fingerprint := d.meta.CurrentKeys[r.Scope]
		d.meta.Throttle.LiftWaits(d.now, fingerprint, r.Scope)
		if pause, _ := d.meta.Throttle.Pauses.Find(fingerprint, r.Scope); pause.IsWrongSchool() && d.decision.Force {
			completer{d.transaction}.addSchoolKey(fingerprint)
		}
	}
	return err
}
