package engine

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// ordering decides which writes wait for which.
//
// A write waits for the writes whose ids it needs, and for the earlier writes with its ordering
// key, which are those to the same student or session. A waiting write is blocked on one other
// write, and leaves the queue until that one changes state, so a long backlog costs nothing.
//
// Invariants:
//   - At most one write of an ordering key is active: started, unknown or being checked.
//   - A rejected write blocks only the writes that need its id, and a later write that finalizes.
//   - A correction keeps its number, and is never sent if it would overwrite a later write that has
//     been sent.
//   - A key that names a ref is replaced by the id in the transaction that delivers the ref, so
//     writes by ref and by id share one order.
//   - Placeholders are resolved before the first attempt, so every attempt has the same bytes.
type ordering struct{ *transaction }

// resolvePlaceholders substitutes the ids that are known by now. request must be a copy, or belong
// to a record that is being edited.
func (o ordering) resolvePlaceholders(request *record.Request) {
	if len(request.Placeholders) == 0 {
		return
	}
	var unresolved []record.Placeholder
	resolveIn := func(text string, inBody bool) string {
		var out strings.Builder
		copied := 0
		for _, p := range request.Placeholders {
			if p.InBody != inBody {
				continue
			}
			out.WriteString(text[copied:p.Start])
			copied = p.End
			if source := o.get(p.Ref); source != nil && source.State == outbox.Delivered {
				out.WriteString(encodeID(source.ID, p))
				continue
			}
			start := out.Len()
			out.WriteString(text[p.Start:p.End])
			p.Start, p.End = start, out.Len()
			unresolved = append(unresolved, p)
		}
		return out.String() + text[copied:]
	}
	request.Target = resolveIn(request.Target, false)
	request.Body = resolveIn(request.Body, true)
	request.Placeholders = unresolved
	if key := request.OrderingKey; key.Ref != "" {
		if source := o.get(key.Ref); source != nil && source.State == outbox.Delivered {
			request.OrderingKey = record.OrderingKeyOf(key.Kind, source.ID)
		}
	}
}

func encodeID(id string, p record.Placeholder) string {
	switch {
	case !p.InBody: // this escaping is valid in a path and in a query
		return strings.ReplaceAll(url.QueryEscape(id), "+", "%20")
	case p.Integer && strings.Trim(id, "0123456789") == "" && json.Valid([]byte(id)):
		return id
	}
	quoted, _ := json.Marshal(id)
	return string(quoted)
}

// neighbors are the writes with the same ordering key that decide whether a write may start. Each
// list has at most one.
type neighbors struct {
	previous, active, rejectedBefore, deliveredAfter []*record.Record
}

// findNeighbors reads the neighbors of several writes in one round trip.
func (o ordering) findNeighbors(records []*record.Record) map[*record.Record]neighbors {
	var ranges []record.Range
	var ordered []*record.Record
	for _, r := range records {
		key := r.OrderingKey
		if key.IsZero() || r.Started || !r.State.Pending() {
			continue
		}
		ordered = append(ordered, r)
		ranges = append(ranges, record.WaitingBefore(key, r.Number).First(1), record.Ordered(key, record.PositionActive).First(1),
			record.Ordered(key, record.PositionDelivered).Above(r.Number).First(1))
		if r.Finalizes {
			ranges = append(ranges, record.Ordered(key, record.PositionRejected).Below(r.Number).First(1))
		}
	}
	if len(ordered) == 0 {
		return nil
	}
	found := o.scan(ranges...)
	all := make(map[*record.Record]neighbors, len(ordered))
	for _, r := range ordered {
		n := neighbors{previous: found[0], active: found[1], deliveredAfter: found[2]}
		found = found[3:]
		if r.Finalizes {
			n.rejectedBefore, found = found[0], found[1:]
		}
		all[r] = n
	}
	return all
}

// findBlocker returns the write that r must wait for, or nil. Among its dependencies, one that needs
// an operator comes first, and then the latest, which is likely to be delivered last.
func (o ordering) findBlocker(r *record.Record, n neighbors) *record.Record {
	var latest *record.Record
	for _, p := range r.Placeholders {
		dependency := o.get(p.Ref)
		switch {
		case dependency == nil:
			abortIf(record.Corrupt("a write needs a ref that is missing"))
		case dependency.State == outbox.Delivered:
		case !dependency.State.Pending():
			return dependency
		case latest == nil || dependency.Number > latest.Number:
			latest = dependency
		}
	}
	if latest != nil {
		return latest
	}
	for _, found := range [][]*record.Record{n.previous, n.active, n.rejectedBefore} {
		if len(found) > 0 {
			return found[0]
		}
	}
	return nil
}

// sentAfter selects the writes with an ordering key that follow number and may have been applied.
func sentAfter(key record.OrderingKey, number uint64) []record.Range {
	return []record.Range{record.Ordered(key, record.PositionActive).Above(number), record.Ordered(key, record.PositionDelivered).Above(number)}
}

// findOverlap returns a write in ranges that sets something that request sets, or nil.
func (o ordering) findOverlap(request *record.Request, ranges []record.Range) *record.Record {
	if request.OrderingKey.IsZero() || request.Creates {
		return nil
	}
	for _, r := range ranges {
		for later := range o.all(r) {
			if o.env.domain.Overwrites(request, &later.Request) {
				return later
			}
		}
	}
	return nil
}

// blockOn takes r out of the queue until blocker changes state.
func (o ordering) blockOn(r, blocker *record.Record) {
	o.edit(r)
	notifyIfStuck(o.transaction, blocker)
	r.BlockedOn = blocker.Ref
	if !r.Urgent {
		return
	}
	// What an urgent write waits for must not queue behind the backlog either.
	for _, ref := range r.AppendDependencies([]string{blocker.Ref}) {
		if dependency := o.get(ref); dependency.State.Pending() && !dependency.Urgent {
			o.edit(dependency)
			dependency.Urgent, dependency.BlockedOn = true, ""
			o.wakeAt(o.now)
		}
	}
}

// unblockDependents requeues what is blocked on the writes that have changed state, and moves the
// writes that are ordered by a newly delivered ref to its id.
func (o ordering) unblockDependents() {
	if len(o.transitioned) == 0 {
		return
	}
	for _, r := range o.transitioned {
		withdrawSuperseded(o.transaction, r)
	}
	hasBlocked, hasUnresolvedRefs := o.meta.BlockedCount > 0, o.meta.UnresolvedCount > 0
	for _, r := range o.dirty {
		hasBlocked, hasUnresolvedRefs = hasBlocked || r.BlockedOn != "", hasUnresolvedRefs || len(r.Placeholders) > 0
	}
	var ranges []record.Range
	for _, r := range o.transitioned {
		if hasBlocked {
			ranges = append(ranges, record.BlockedOn(r.Ref))
		}
		if hasUnresolvedRefs && r.State == outbox.Delivered && r.ResourceKind != "" {
			ranges = append(ranges, record.Ordered(record.OrderingKey{Kind: r.ResourceKind, Ref: r.Ref}, record.PositionAny))
		}
	}
	o.transitioned = o.transitioned[:0]
	var unblocked, reordered []*record.Record
	for i, found := range o.scan(ranges...) {
		if ranges[i].Index == outbox.ByLine {
			reordered = append(reordered, found...)
		} else {
			unblocked = append(unblocked, found...)
		}
	}
	o.prefetchDependencies(reordered)
	for _, r := range reordered {
		o.edit(r)
		o.resolvePlaceholders(&r.Request)
	}
	for _, r := range unblocked {
		o.edit(r)
		r.BlockedOn = ""
		notifyIfStuck(o.transaction, r)
		o.wakeAt(o.now)
	}
}

func (o ordering) prefetchDependencies(records []*record.Record) {
	var refs []string
	for _, r := range records {
		refs = r.AppendDependencies(refs)
	}
	o.prefetch(refs)
}
