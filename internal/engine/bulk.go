package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// bulkDefaultStates has the actions that can be applied in bulk, and the states that each selects
// if the filter has none.
var bulkDefaultStates = map[outbox.Action][]outbox.State{
	outbox.ActionRetry:             {outbox.Rejected},
	outbox.ActionCancel:            {outbox.Rejected, outbox.Queued},
	outbox.ActionResolveApplied:    {outbox.Unknown},
	outbox.ActionResolveNotApplied: {outbox.Unknown},
}

func checkBulkAction(action outbox.Action) error {
	if bulkDefaultStates[action] == nil {
		return outbox.Invalid("action", fmt.Sprintf("must be retry, cancel, resolve_applied or resolve_not_applied, got %q", action))
	}
	return nil
}

// newPlannedWrite omits the record's version, which also changes with a retry delay or a blocker.
func newPlannedWrite(r *record.Record) outbox.PlannedWrite {
	return outbox.PlannedWrite{Ref: r.Ref, Revision: fmt.Sprintf("%d.%x.%x.%s", r.State, r.Outcome, int64(r.AcceptedAt), r.Problem.SuggestedID)}
}

// bulkRun previews or applies a plan, one chunk of writes in each transaction. Both use the checks
// of a single decision.
type bulkRun struct {
	engine     *Engine
	plan       *outbox.BulkPlan
	dependents dependentIndex
	// previewedRefs has, in a preview, the writes that earlier steps would have changed, and
	// previewedIDs the ids that they would have taken. Both are nil when the plan is applied.
	previewedRefs, previewedIDs map[string]bool
	// plannedDependents is the set of the plan's Dependents, when it is applied.
	plannedDependents map[outbox.PlannedWrite]bool
}

func (b *bulkRun) isPreview() bool { return b.previewedRefs != nil }

// PreviewBulk selects writes by filter and checks the action on each. It changes nothing.
func (e *Engine) PreviewBulk(ctx context.Context, action outbox.Action, filter outbox.Filter, decision outbox.Decision) (outbox.BulkPlan, error) {
	if err := checkBulkAction(action); err != nil {
		return outbox.BulkPlan{}, err
	}
	if len(filter.States) == 0 {
		filter.States = bulkDefaultStates[action]
	}
	var selected []outbox.PlannedWrite
	numbers := map[string]uint64{}
	next, err := e.visitMatches(ctx, filter, func(r *record.Record) error {
		if numbers[r.Ref] == 0 {
			w := newPlannedWrite(r)
			w.Ref = strings.Clone(w.Ref) // a ref is a slice of its whole record
			selected, numbers[w.Ref] = append(selected, w), r.Number
		}
		return nil
	})
	if err != nil {
		return outbox.BulkPlan{}, err
	}
	// A write is retried after the writes whose ids it needs, and cancelled before them.
	slices.SortFunc(selected, func(a, b outbox.PlannedWrite) int { return cmp.Compare(numbers[a.Ref], numbers[b.Ref]) })
	if action == outbox.ActionCancel {
		slices.Reverse(selected)
	}
	plan := outbox.BulkPlan{Action: action, Decision: decision}
	run := &bulkRun{engine: e, plan: &plan, previewedRefs: map[string]bool{}, previewedIDs: map[string]bool{}}
	for chunk := range slices.Chunk(selected, pageSize) {
		if err := run.updateOwners(ctx); err != nil {
			return outbox.BulkPlan{}, err
		}
		err := e.view(ctx, func(tx *transaction) error {
			plan.Refusals = append(plan.Refusals, run.runChunk(tx, chunk).Refusals...)
			return ctx.Err()
		})
		if err != nil {
			return outbox.BulkPlan{}, err
		}
	}
	if next.isAtEnd() {
		return plan, nil
	}
	err = e.view(ctx, func(tx *transaction) error {
		if remainingCount := countPossibleMatches(tx.meta, &filter) - len(selected); remainingCount > 0 {
			plan.Next, plan.RemainingCount = next.String(), remainingCount
		}
		return nil
	})
	return plan, err
}

// ApplyBulk applies a plan to the writes that have not changed since its preview. After an error,
// the result counts the chunks that are known to be committed.
func (e *Engine) ApplyBulk(ctx context.Context, plan outbox.BulkPlan) (total outbox.BulkResult, err error) {
	if err := checkBulkAction(plan.Action); err != nil {
		return total, err
	}
	plannedDependents := map[outbox.PlannedWrite]bool{}
	for _, w := range plan.Dependents {
		plannedDependents[w] = true
	}
	run := &bulkRun{engine: e, plan: &plan, plannedDependents: plannedDependents}
	for chunk := range slices.Chunk(plan.Writes, pageSize) {
		result, err := run.commitChunk(ctx, chunk)
		if err != nil {
			return total, err
		}
		total.AppliedCount += result.AppliedCount
		total.Refusals = append(total.Refusals, result.Refusals...)
	}
	return total, nil
}

func (b *bulkRun) updateOwners(ctx context.Context) error {
	if b.plan.Action != outbox.ActionResolveApplied {
		return nil
	}
	return b.engine.updateOwners(ctx, "any id")
}

// commitChunk first updates the in-memory indexes, so that the commit does not delay other writes.
func (b *bulkRun) commitChunk(ctx context.Context, chunk []outbox.PlannedWrite) (outbox.BulkResult, error) {
	e := b.engine
	err := b.updateOwners(ctx)
	if err == nil && b.plan.Action == outbox.ActionCancel {
		err = e.view(ctx, func(tx *transaction) error {
			if tx.meta.UnresolvedCount > 0 {
				b.dependents.update(tx, loadPlanned(tx, chunk))
			}
			return nil
		})
	}
	if err != nil {
		return outbox.BulkResult{}, err
	}
	defer e.dispatcher.workers.preclaims.suspend()()
	var result outbox.BulkResult
	err = e.commit(ctx, "", nil, func(tx *transaction) error {
		result = b.runChunk(tx, chunk)
		tx.notifyWaiters()
		return nil
	})
	if err != nil {
		return outbox.BulkResult{}, err
	}
	return result, nil
}

// loadPlanned returns the record of each write, or nil where there is none.
func loadPlanned(tx *transaction, chunk []outbox.PlannedWrite) []*record.Record {
	refs := make([]string, len(chunk))
	for i, w := range chunk {
		refs[i] = w.Ref
	}
	tx.prefetch(refs)
	records := make([]*record.Record, len(chunk))
	for i, ref := range refs {
		records[i] = tx.get(ref)
	}
	return records
}

func (b *bulkRun) runChunk(tx *transaction, chunk []outbox.PlannedWrite) (result outbox.BulkResult) {
	records := loadPlanned(tx, chunk)
	step := b.newStep(decider{tx, b.plan.Decision}, slices.DeleteFunc(slices.Clone(records), func(r *record.Record) bool { return r == nil }))
	for i, r := range records {
		var changed []*record.Record
		var err error
		switch {
		case r == nil || r.IsGroup():
			err = noSuchRefError(chunk[i].Ref)
		case b.previewedRefs[r.Ref]: // it is a dependent of an earlier write
		case newPlannedWrite(r) != chunk[i]:
			err = wrongStateError(r, "it changed after the preview")
		default:
			changed, err = step(r)
		}
		if err != nil {
			result.Refusals = append(result.Refusals, newRefusal(chunk[i].Ref, err))
			continue
		}
		result.AppliedCount += len(changed)
		if b.isPreview() && len(changed) > 0 {
			b.addToPlan(chunk[i], changed[1:])
		}
	}
	return result
}

func (b *bulkRun) addToPlan(w outbox.PlannedWrite, dependents []*record.Record) {
	b.plan.Writes, b.previewedRefs[w.Ref] = append(b.plan.Writes, w), true
	for _, r := range dependents {
		b.plan.Dependents, b.previewedRefs[r.Ref] = append(b.plan.Dependents, newPlannedWrite(r)), true
	}
}

func newRefusal(ref string, err error) outbox.Refusal {
	if e, found := errors.AsType[*outbox.Error](err); found && e.Ref == ref {
		e.Ref = ""
	}
	return outbox.Refusal{Ref: ref, Reason: err.Error()}
}

// bulkStep checks one write, and changes it unless this is a preview. It returns that write, and then
// any others that change with it.
type bulkStep func(*record.Record) (changed []*record.Record, err error)

// newStep reads what the checks of all records need, so that a step usually needs no round trip.
func (b *bulkRun) newStep(d decider, records []*record.Record) bulkStep {
	switch b.plan.Action {
	case outbox.ActionCancel:
		return b.newCancelStep(d, records)
	case outbox.ActionRetry:
		return b.newRetryStep(d, records)
	}
	return b.newResolveStep(d, records)
}

func (b *bulkRun) newCancelStep(d decider, records []*record.Record) bulkStep {
	b.dependents.update(d.transaction, records)
	return func(r *record.Record) ([]*record.Record, error) {
		writes := []*record.Record{r}
		dependents := slices.DeleteFunc(b.dependents.find(d.transaction, writes), func(r *record.Record) bool { return b.previewedRefs[r.Ref] })
		selected, err := d.checkCancel(writes, dependents)
		if err != nil || b.isPreview() {
			return selected, err
		}
		for _, dependent := range dependents {
			if !b.plannedDependents[newPlannedWrite(dependent)] {
				return nil, wrongStateError(r, fmt.Sprintf("%q needs its id, and was added or changed after the preview", dependent.Ref))
			}
		}
		d.applyCancel(selected)
		return selected, nil
	}
}

func (b *bulkRun) newRetryStep(d decider, records []*record.Record) bulkStep {
	ordering{d.transaction}.prefetchDependencies(records)
	plan := d.newRetryPlan(records)
	plan.findRehearsed = func(ref string) *record.Record {
		if !b.previewedRefs[ref] {
			return nil
		}
		return asQueued(d.get(ref))
	}
	return func(r *record.Record) ([]*record.Record, error) {
		selected, err := d.checkRetry([]*record.Record{r}, plan)
		if err == nil && !b.isPreview() {
			d.applyRetry(selected)
		}
		return selected, err
	}
}

func (b *bulkRun) newResolveStep(d decider, records []*record.Record) bulkStep {
	isApplied, owners := b.plan.Action == outbox.ActionResolveApplied, &b.engine.owners
	var mayBeOwned map[string]bool
	if isApplied {
		mayBeOwned = findOwnedIDs(d.transaction, owners, records)
	}
	return func(r *record.Record) ([]*record.Record, error) {
		finding := outbox.Finding{State: outbox.Rejected, Why: d.decision.Why, Actor: d.decision.Actor}
		if isApplied {
			finding.State, finding.ID = outbox.Delivered, r.Problem.SuggestedID
		}
		id := record.NormalizeID(finding.ID)
		err := checkResolvable(r, finding)
		switch {
		case isApplied && id == "" && r.State == outbox.Unknown && r.Success.NeedsID:
			err = wrongStateError(r, "it has no suggested id; resolve it singly, with the id of the resource that it created")
		case err != nil || id == "":
		case b.previewedIDs[id]:
			err = wrongStateError(r, "another selected write has the same suggested id")
		case mayBeOwned[id]:
			err = owners.checkUnowned(d.transaction, id, r)
		}
		switch {
		case err != nil:
			return nil, err
		case b.isPreview():
			b.previewedIDs[id] = true
		default:
			err = transitions{d.transaction}.resolve(r, finding, "resolved")
		}
		if isApplied {
			mayBeOwned[id] = true
		}
		return []*record.Record{r}, err
	}
}

// findOwnedIDs returns a set that has every suggested id of records that a write may own.
func findOwnedIDs(tx *transaction, owners *ownerIndex, records []*record.Record) map[string]bool {
	ids := map[string]bool{}
	owners.mu.Lock()
	lastOutcome := owners.lastOutcome
	for _, r := range records {
		ids[record.NormalizeID(r.Problem.SuggestedID)] = len(owners.outcomes[hashID(r.Problem.SuggestedID)]) > 0
	}
	owners.mu.Unlock()
	for r := range tx.all(record.Settled().Above(lastOutcome)) {
		ids[record.NormalizeID(r.ID)] = true
	}
	return ids
}
