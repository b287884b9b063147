package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// fieldDigests returns the digests of the items that a write sets, also after its body is erased.
func fieldDigests(env *environment, r *record.Record) map[string]string {
	if r.KeepFields {
		return env.domain.DigestItems(&r.Request)
	}
	digests := make(map[string]string, len(r.FieldDigests))
	for _, f := range r.FieldDigests {
		digests[f.Name] = f.Digest
	}
	return digests
}

// Change is a copy of one write, with every id that is known substituted, and the digests of its items.
type Change struct {
	record.Record
	Fields map[string]string
}

// Subject is a resource with the writes to it.
type Subject struct {
	Ref string
	// History has the write named Ref, and then the other writes to the resource that it creates, in
	// the order accepted and without the cancelled ones. It is empty if Ref is new.
	History []*Change
	Edit

	// head counts the edits of the subject. Its Parts are the records that the last edit left staged,
	// which no index finds. It is nil before the first edit.
	head       *record.Record
	stagedRefs []string
}

// Revision is a number that differs for each stored edit of the subject, for making unique refs.
func (s *Subject) Revision() uint64 {
	if s.head == nil {
		return 1
	}
	return s.head.Version + 1
}

func headRef(ref string) string { return record.BlobRef("sync/" + ref) }

// Snapshot reads the store inside one transaction. It must not be retained.
type Snapshot struct{ tx *transaction }

// ReadSubject calls read with the subject named ref, or returns an error that matches [outbox.ErrNoSuchRef].
func (e *Engine) ReadSubject(ctx context.Context, ref string, read func(*Snapshot, *Subject) error) error {
	return e.viewAdopted(ctx, func(tx *transaction) error {
		snapshot := &Snapshot{tx}
		subject := snapshot.loadSubjects([]string{ref})[0]
		if len(subject.History) == 0 {
			return noSuchRefError(ref)
		}
		return read(snapshot, subject)
	})
}

// IsStaging reports whether this is a caller's transaction, during which a queued write can be sent.
func (s *Snapshot) IsStaging() bool { return s.tx.mode == modeStage }

// LastOutcome returns the position of the latest outcome.
func (s *Snapshot) LastOutcome() uint64 { return s.tx.meta.LastOutcome }

// Prefetch reads refs in one round trip.
func (s *Snapshot) Prefetch(refs []string) { s.tx.prefetch(refs) }

// Receipt describes a write of a subject's history.
func (s *Snapshot) Receipt(ref string) outbox.Receipt {
	r := s.tx.get(ref)
	if r.Staged || !r.State.Pending() {
		return newReceipt(s.tx.meta, r)
	}
	return newHoldResolver(s.tx, nil).receipt(r)
}

// DescribeBadRef returns why a placeholder cannot stand in a new write, or "".
func (s *Snapshot) DescribeBadRef(placeholder record.Placeholder) string {
	return (&insertPlan{transaction: s.tx}).describeBadDependency("", placeholder, nil)
}

// DigestItems returns what [Change.Fields] would be for request.
func (s *Snapshot) DigestItems(request record.Request) map[string]string {
	ordering{s.tx}.resolvePlaceholders(&request)
	return s.tx.env.domain.DigestItems(&request)
}

func (s *Snapshot) newChange(r *record.Record) *Change {
	change := &Change{Record: *r}
	ordering{s.tx}.resolvePlaceholders(&change.Request)
	change.Fields = fieldDigests(s.tx.env, &change.Record)
	return change
}

// fetchUnchecked is prefetch for refs that may name internal records.
func fetchUnchecked(tx *transaction, refs []string) {
	var missing []string
	for _, ref := range refs {
		if _, isKnown := tx.records[ref]; !isKnown {
			tx.records[ref] = nil
			missing = append(missing, ref)
		}
	}
	tx.fetch(missing)
}

func (s *Snapshot) loadSubjects(refs []string) []*Subject {
	tx := s.tx
	ordering{tx}.unblockDependents() // it moves writes to the id of a create delivered in this cycle
	tx.prefetch(refs)
	subjects := make([]*Subject, len(refs))
	var existing []*Subject
	var headRefs, partRefs []string
	var ranges []record.Range
	for i, ref := range refs {
		subjects[i] = &Subject{Ref: ref}
		if checkRef(ref) != nil || tx.get(ref) == nil {
			continue
		}
		create := tx.get(ref)
		key := record.OrderingKey{Kind: create.ResourceKind, Ref: ref}
		if create.State == outbox.Delivered {
			key = record.OrderingKeyOf(create.ResourceKind, create.ID)
		}
		existing, headRefs = append(existing, subjects[i]), append(headRefs, headRef(ref))
		ranges = append(ranges, record.Ordered(key, record.PositionAny))
	}
	fetchUnchecked(tx, headRefs)
	for i, subject := range existing {
		subject.head = tx.records[headRefs[i]]
		if subject.head != nil {
			partRefs = append(partRefs, subject.head.Parts...)
		}
	}
	fetchUnchecked(tx, partRefs)
	indexed := tx.scan(ranges...)
	s.abortOnDelivery(existing)
	ordering{tx}.prefetchDependencies(slices.Concat(indexed...))
	for i, subject := range existing {
		s.buildHistory(subject, indexed[i])
	}
	return subjects
}

// abortOnDelivery restarts a caller's transaction, whose reads share no snapshot, if a subject was
// delivered before the scan: its writes had then moved to another ordering key.
func (s *Snapshot) abortOnDelivery(subjects []*Subject) {
	var refs []string
	for _, subject := range subjects {
		if s.IsStaging() && s.tx.get(subject.Ref).State != outbox.Delivered {
			refs = append(refs, subject.Ref)
		}
	}
	if len(refs) == 0 {
		return
	}
	for _, data := range valueOrAbort(s.tx.store.Get(refs)) {
		if valueOrAbort(record.Decode(data)).State == outbox.Delivered {
			abortIf(outbox.ErrContended)
		}
	}
}

func (s *Snapshot) buildHistory(subject *Subject, writes []*record.Record) {
	var withdrawn []string
	for _, ref := range cmp.Or(subject.head, &record.Record{}).Parts {
		r := s.tx.records[ref]
		if r == nil || !r.Staged {
			continue
		}
		subject.stagedRefs, withdrawn = append(subject.stagedRefs, ref), append(withdrawn, r.Supersedes...)
		if !r.IsGroup() && !slices.Contains(writes, r) {
			writes = append(writes, r)
		}
	}
	// A new staged write has number 0, which the subtraction sorts last.
	slices.SortStableFunc(writes, func(a, b *record.Record) int { return cmp.Compare(a.Number-1, b.Number-1) })
	subject.History = append(subject.History, s.newChange(s.tx.get(subject.Ref)))
	for _, r := range writes {
		isWithdrawn := r.IsUnsent() && slices.Contains(withdrawn, r.Ref)
		if r.Ref != subject.Ref && r.State != outbox.Cancelled && !isWithdrawn {
			subject.History = append(subject.History, s.newChange(r))
		}
	}
}

// FieldDigestBytes is the length of the digest of an item that is not null.
const FieldDigestBytes = fieldDigestBytes
