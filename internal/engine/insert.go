package engine

import (
	"fmt"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// inserter stores submissions.
type inserter struct{ *transaction }

func (in inserter) checkCapacity(addedBytes int) error {
	pending, limit := in.meta.PendingBytes+in.insertedBytes, in.env.MaxPendingBytes
	if addedBytes > 0 && pending+addedBytes > limit {
		return outbox.NewError(fmt.Sprintf("%v: %d bytes are pending, and %d more would exceed the limit of %d; %v",
			outbox.ErrFull, pending, addedBytes, limit, outbox.ErrNotStored), outbox.ErrFull, outbox.ErrNotStored)
	}
	return nil
}

// insertWrite stores a write or a group, all or nothing, and returns its receipt.
func (in inserter) insertWrite(w *validatedWrite, isUrgent bool) (outbox.Receipt, error) {
	plan := insertPlan{transaction: in.transaction}
	if err := plan.add(w); err != nil {
		return outbox.Receipt{}, err
	}
	if err := in.checkCapacity(plan.addedBytes); err != nil {
		return outbox.Receipt{}, err
	}
	in.applyPlan(&plan, isUrgent)
	return in.submissionReceipt(w, plan.planned), nil
}

func (in inserter) applyPlan(plan *insertPlan, isUrgent bool) {
	for _, step := range plan.steps {
		r := in.get(step.Ref)
		switch {
		case r == nil:
			r = step
			in.insertRecord(r)
		case r.IsGroup():
			in.edit(r)
			r.Digest, r.Parts = step.Digest, step.Parts
		default:
			transitions(in).requeue(r, step.IdempotencyKey, "corrected", "")
			r.Digest, r.Request, r.TraceLink, r.FieldDigests = step.Digest, step.Request, step.TraceLink, nil
			r.BlockedOn, r.DuplicateChecked = "", false
			resourceIndex(in).invalidate(r)
		}
		r.Urgent = isUrgent
		ordering(in).resolvePlaceholders(&r.Request)
	}
	in.insertedBytes += plan.addedBytes
}

func (in inserter) insertRecord(r *record.Record) {
	r.AcceptedAt = in.now
	in.edit(r)
	in.assignNumber(r)
}

func (in inserter) assignNumber(r *record.Record) {
	if in.mode == modeUpdate && r.Number == 0 {
		in.meta.LastNumber++
		r.Number = in.meta.LastNumber
	}
}

// submissionReceipt describes w after it has been inserted. stored has the refs that were not deduplicated.
func (in inserter) submissionReceipt(w *validatedWrite, stored map[string]*record.Record) outbox.Receipt {
	if w.Ref != "" {
		return buildReceipt(in.transaction, in.get(w.Ref), func(r *record.Record, receipt *outbox.Receipt) {
			receipt.Joined = stored[r.Ref] == nil
		})
	}
	parts := make([]outbox.Receipt, len(w.parts))
	for i, part := range w.parts {
		parts[i] = in.submissionReceipt(part, stored)
	}
	return withParts(outbox.Receipt{Joined: len(stored) == 0}, parts)
}

// adoptStaged numbers a page of the records that callers' transactions have committed, in commit
// order. Nothing is inserted or claimed while there may be more, so no later write overtakes them.
func (in inserter) adoptStaged() {
	page := in.scanOne(record.Staged().First(largePageSize))
	in.hasMoreStaged = len(page) == largePageSize
	for _, r := range page {
		in.edit(r)
		r.Staged = false
		if r.Number != 0 { // a correction
			in.transitioned = append(in.transitioned, r)
			resourceIndex(in).invalidate(r)
		}
		in.assignNumber(r)
	}
	ordering(in).prefetchDependencies(page)
	for _, r := range page {
		ordering(in).resolvePlaceholders(&r.Request)
		adoptSupersession(in.transaction, r)
		eraseIfTombstoned(in.transaction, r)
	}
}

// abortOnStagedCorrection restarts the cycle if a caller's transaction has committed a correction
// during it. Until that is adopted, the write is missing from the ordering index.
func (in inserter) abortOnStagedCorrection() {
	for _, r := range in.scanOne(record.Staged()) {
		if r.Number != 0 {
			abortIf(outbox.ErrContended)
		}
	}
}
