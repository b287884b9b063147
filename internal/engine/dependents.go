package engine

import (
	"maps"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// dependentIndex finds the writes that need the id of another. No stored index has that relation, so
// it is built from the writes with placeholders, once for any number of cancellations.
//
// An entry may be stale, so each is checked against its record.
type dependentIndex struct {
	// refs maps a ref to the refs of the writes with a placeholder for it.
	refs map[string]map[string]bool
	// lastNumber is the last write that the index covers. It is 0 until the index is built.
	lastNumber uint64
}

func (x *dependentIndex) add(r *record.Record) {
	if x.refs == nil {
		x.refs = map[string]map[string]bool{}
	}
	for _, p := range r.Placeholders {
		if x.refs[p.Ref] == nil {
			x.refs[p.Ref] = map[string]bool{}
		}
		x.refs[p.Ref][r.Ref] = true
	}
}

// update makes the index current for writes, and loads their dependents.
func (x *dependentIndex) update(tx *transaction, writes []*record.Record) {
	writes = slices.DeleteFunc(slices.Clone(writes), func(r *record.Record) bool { return r == nil || !r.Success.NeedsID })
	tx.flush()
	if len(writes) == 0 || tx.meta.UnresolvedCount == 0 {
		return
	}
	if x.lastNumber == 0 {
		x.build(tx)
	} else {
		// A correction keeps its old number, so it is found by what blocks it.
		ranges := []record.Range{record.Unresolved().Above(x.lastNumber)}
		for _, r := range writes {
			ranges = append(ranges, record.BlockedOn(r.Ref))
		}
		for _, r := range slices.Concat(tx.scan(ranges...)...) {
			x.add(r)
		}
	}
	if tx.mode == modeView { // an update may be rolled back, and its numbers used again
		x.lastNumber = tx.meta.LastNumber
	}
	var refs []string
	for _, r := range writes {
		refs = slices.AppendSeq(refs, maps.Keys(x.refs[r.Ref]))
	}
	tx.prefetch(refs)
}

// build stops once it has found as many writes as the metadata counts, which is usually before the
// rejected ones.
func (x *dependentIndex) build(tx *transaction) {
	remainingCount := tx.meta.UnresolvedCount
	for _, candidates := range []record.Range{record.Unresolved(), record.Rejected()} {
		for r := range tx.all(candidates) {
			if len(r.Placeholders) > 0 {
				x.add(r)
				remainingCount--
			}
			if remainingCount == 0 {
				return
			}
		}
	}
}

// find returns the other queued or rejected writes that need the id of one of writes, directly or not.
func (x *dependentIndex) find(tx *transaction, writes []*record.Record) (found []*record.Record) {
	isSeen := map[*record.Record]bool{}
	for _, r := range writes {
		isSeen[r] = true
	}
	for queue := slices.Clip(writes); len(queue) > 0; queue = queue[1:] {
		ref := queue[0].Ref
		for _, dependentRef := range slices.Sorted(maps.Keys(x.refs[ref])) {
			r := tx.get(dependentRef)
			if r == nil || isSeen[r] || (r.State != outbox.Queued && r.State != outbox.Rejected) || !slices.Contains(r.AppendDependencies(nil), ref) {
				continue
			}
			isSeen[r], found, queue = true, append(found, r), append(queue, r)
		}
	}
	return found
}
