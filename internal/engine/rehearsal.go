package engine

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Rehearsal checks writes against the store and against each other, and stores nothing. It keeps
// about 50 bytes for each new write, so that a long input can be checked in chunks. It is not safe
// for concurrent use.
type Rehearsal struct {
	engine     *Engine
	accepted   map[refHash]rehearsedWrite
	shapes     []writeShape
	addedBytes int
}

type refHash [12]byte

func hashRef(ref string) refHash {
	sum := sha256.Sum256([]byte(ref))
	return refHash(sum[:len(refHash{})])
}

type rehearsedWrite struct {
	digest     [digestBytes]byte
	shapeIndex uint16
}

// writeShape is what a later write needs to know about an earlier one.
type writeShape struct {
	resourceKind     string
	state            outbox.State
	givesID, mayWait bool
}

// Rehearse starts a rehearsal.
func (e *Engine) Rehearse() *Rehearsal {
	return &Rehearsal{engine: e, accepted: map[refHash]rehearsedWrite{}}
}

// Try previews writes as if all that were tried before had been stored. Its own error is about the
// store, and matches [outbox.ErrFull] if the writes so far would not fit.
func (r *Rehearsal) Try(ctx context.Context, writes []Write) ([]outbox.Preview, error) {
	previews := make([]outbox.Preview, len(writes))
	validated := make([]*validatedWrite, len(writes))
	var refs []string
	for i := range writes {
		validated[i], previews[i].Err = validateWrite(r.engine.env, &writes[i], "")
		if previews[i].Err == nil {
			refs = validated[i].appendRefs(refs)
		}
	}
	err := r.engine.view(ctx, func(tx *transaction) error {
		tx.prefetch(refs)
		plan := insertPlan{transaction: tx, findRehearsed: r.find}
		for i, w := range validated {
			if previews[i].Err == nil {
				previews[i] = r.preview(&plan, w)
			}
		}
		r.addedBytes += plan.addedBytes
		return inserter{tx}.checkCapacity(r.addedBytes)
	})
	return previews, err
}

func (r *Rehearsal) preview(plan *insertPlan, w *validatedWrite) outbox.Preview {
	clear(plan.planned)
	plan.steps, plan.correctionCount = plan.steps[:0], 0
	if err := plan.add(w); err != nil {
		return outbox.Preview{Err: err}
	}
	for _, step := range plan.steps {
		r.remember(step)
	}
	preview := outbox.Preview{Joins: len(plan.steps) == 0, Corrects: plan.correctionCount > 0}
	if stored := plan.get(w.Ref); preview.Joins && stored != nil {
		preview.Cancelled = slices.ContainsFunc(plan.leaves(stored), func(leaf *record.Record) bool { return leaf.State == outbox.Cancelled })
	}
	return preview
}

func (r *Rehearsal) remember(w *record.Record) {
	shape := writeShape{w.ResourceKind, w.State, w.Success.NeedsID, mayWait(w)}
	i := slices.Index(r.shapes, shape)
	if i < 0 {
		i, r.shapes = len(r.shapes), append(r.shapes, shape)
	}
	r.accepted[hashRef(w.Ref)] = rehearsedWrite{[digestBytes]byte([]byte(w.Digest)), uint16(i)}
}

func (r *Rehearsal) find(ref string) *record.Record {
	entry, found := r.accepted[hashRef(ref)]
	if !found {
		return nil
	}
	shape := r.shapes[entry.shapeIndex]
	stub := &record.Record{Ref: ref, Digest: string(entry.digest[:]), State: shape.state}
	stub.ResourceKind, stub.Success.NeedsID = shape.resourceKind, shape.givesID
	if shape.mayWait {
		stub.OrderingKey.Kind = "unspecified"
	}
	return stub
}
