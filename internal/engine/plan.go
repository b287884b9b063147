package engine

import (
	"fmt"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// insertPlan decides what a submission would store before anything is changed, so that a refused
// submission leaves no trace.
type insertPlan struct {
	*transaction
	// findRehearsed finds the writes that a rehearsal has already accepted. It may be nil.
	findRehearsed func(ref string) *record.Record
	// replacesQueued lets a write replace a queued one as it would a rejected one.
	replacesQueued bool
	planned        map[string]*record.Record
	// steps are the records to store, in order.
	steps           []*record.Record
	correctionCount int
	addedBytes      int
}

func (p *insertPlan) find(ref string) *record.Record {
	if r := p.planned[ref]; r != nil {
		return r
	}
	if p.findRehearsed != nil {
		if r := p.findRehearsed(ref); r != nil {
			return r
		}
	}
	return p.get(ref)
}

// add plans a write: it is deduplicated, inserted, or stored as the correction of an earlier one.
func (p *insertPlan) add(w *validatedWrite) error {
	if w.Ref == "" {
		return p.addParts(w)
	}
	old := p.find(w.Ref)
	if old != nil && old.Digest == w.digest {
		return p.addRespellings(w)
	}
	// An exported write has ids in place of its refs, and so another digest. Unedited, it corrects nothing.
	if old != nil && !old.IsGroup() && old.IsCorrectable() && p.isSameRequest(old, w) {
		return nil
	}
	r := w.newRecord()
	if err := (tombstones{p.transaction}).check(r); err != nil {
		return err
	}
	var err error
	if old == nil {
		err = checkNewRef(w.Ref, w.OrderingKey.Ref)
	} else {
		err = p.checkReplaceable(old, r)
	}
	if err != nil {
		return err
	}
	if err := p.addParts(w); err != nil {
		return err
	}
	return p.addStep(r, old)
}

func (p *insertPlan) addParts(w *validatedWrite) error {
	for _, part := range w.parts {
		if err := p.add(part); err != nil {
			return err
		}
	}
	return nil
}

// addRespellings handles a write whose content equals the stored one's. If that was rejected and
// this one has other bytes, such as 2 for 2.0, it is a correction: the server may tell them apart.
func (p *insertPlan) addRespellings(w *validatedWrite) error {
	for _, part := range w.parts {
		if err := p.addRespellings(part); err != nil {
			return err
		}
	}
	old := p.find(w.Ref)
	if old == nil || old.State != outbox.Rejected || old.Digest != w.digest || old.Operation != w.Operation || p.isSameRequest(old, w) {
		return nil
	}
	return p.addStep(w.newRecord(), old)
}

// isSameRequest reports whether w would send the same bytes as old, once known ids replace their refs.
func (p *insertPlan) isSameRequest(old *record.Record, w *validatedWrite) bool {
	stored, submitted := old.Request, w.Request
	ordering{p.transaction}.resolvePlaceholders(&stored)
	ordering{p.transaction}.resolvePlaceholders(&submitted)
	return stored.Method == submitted.Method && stored.Target == submitted.Target && stored.Body == submitted.Body &&
		slices.Equal(stored.Headers, submitted.Headers) && slices.Equal(stored.AppendDependencies(nil), submitted.AppendDependencies(nil))
}

func (p *insertPlan) addStep(r, old *record.Record) error {
	if !r.IsGroup() {
		if err := p.checkQueueable(r.Ref, r.Request, old); err != nil {
			return err
		}
		p.addedBytes += r.Size()
		if old != nil {
			p.addedBytes -= old.PendingBytes()
			p.correctionCount++
		}
	}
	if p.planned[r.Ref] != nil {
		return refConflictError(r, "is used twice in one batch")
	}
	if p.planned == nil {
		p.planned = map[string]*record.Record{}
	}
	p.planned[r.Ref], p.steps = r, append(p.steps, r)
	return nil
}

func (p *insertPlan) checkReplaceable(old, r *record.Record) error {
	switch {
	case old.Version == 0:
		return refConflictError(old, "is used earlier in the same input with other content")
	case old.IsGroup() && !r.IsGroup():
		return refConflictError(old, fmt.Sprintf("names a group of %d writes: correct its parts singly, or use a new ref", len(old.Parts)))
	case !old.IsGroup() && !old.IsCorrectable() && (!p.replacesQueued || !old.IsUnsent()):
		return refConflictError(old, fmt.Sprintf("already names a %s write with other content: use a new ref for a new write", old.State))
	case !old.IsGroup() && (r.IsGroup() || old.ResourceKind != r.ResourceKind || old.Success.NeedsID != r.Success.NeedsID):
		return refConflictError(old, "names another kind of write, or one that needed no splitting: cancel that one and use a new ref")
	case slices.Equal(old.Parts, r.Parts):
		return nil
	case slices.ContainsFunc(p.leaves(old), func(leaf *record.Record) bool { return leaf.State != outbox.Cancelled }):
		return refConflictError(old, fmt.Sprintf("already names a group of %d other writes: use a new ref", len(old.Parts)))
	}
	return nil
}

// checkQueueable checks a request that is new, or that replaces old.
func (p *insertPlan) checkQueueable(ref string, request record.Request, old *record.Record) error {
	for _, placeholder := range request.Placeholders {
		if cause := p.describeBadDependency(ref, placeholder, old); cause != "" {
			return outbox.Invalid("@ref", fmt.Sprintf("%q %s", placeholder.Ref, cause)).WithRef(ref)
		}
	}
	// A caller's transaction may be unable to scan. There the scheduler's check before the first send stands alone.
	if old == nil || p.mode == modeStage {
		return nil
	}
	order := ordering{p.transaction}
	order.resolvePlaceholders(&request)
	if later := order.findOverlap(&request, sentAfter(request.OrderingKey, old.Number)); later != nil {
		return wrongStateError(old, fmt.Sprintf("sending it now would overwrite %q, which came later and has been sent; cancel it and submit a new write", later.Ref), outbox.ErrNotStored)
	}
	return nil
}

func (p *insertPlan) describeBadDependency(ref string, placeholder record.Placeholder, old *record.Record) string {
	dependency := p.find(placeholder.Ref)
	switch {
	case dependency == nil || placeholder.Ref == ref:
		return "names no earlier write"
	case !dependency.Success.NeedsID:
		return "names a write that gives no id"
	case placeholder.ResourceKind != "" && dependency.ResourceKind != placeholder.ResourceKind:
		return "does not name a " + placeholder.ResourceKind
	case dependency.State == outbox.Cancelled:
		return "names a cancelled write"
	case old != nil && dependency.State != outbox.Delivered && (dependency.Number == 0 || dependency.Number > old.Number) && mayWait(dependency):
		return "names a later write, which may itself be waiting for this one"
	}
	return ""
}

// mayWait reports whether a write can be blocked by another.
func mayWait(r *record.Record) bool { return !r.OrderingKey.IsZero() || len(r.Placeholders) > 0 }
