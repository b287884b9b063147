package engine

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// ownerIndex finds the write that created, or is bound to, a server id.
//
// It is needed only after a fault or for a decision, so it is not stored: a stored index on random
// ids would cost every create a page write. It is built from the settled writes on first use, and
// extended on each later use.
type ownerIndex struct {
	mu sync.Mutex
	// lastOutcome is the outcome up to which the index is complete.
	lastOutcome uint64
	// outcomes maps the hash of an id to the outcomes of its writes, which are read to confirm a match.
	outcomes map[uint64][]uint64
}

var ownerSeed = maphash.MakeSeed()

func hashID(id string) uint64 { return maphash.String(ownerSeed, record.NormalizeID(id)) }

func ownsID(r *record.Record) bool { return r.State == outbox.Delivered && r.Success.NeedsID }

// updateOwners brings the index up to date, unless id is empty.
func (e *Engine) updateOwners(ctx context.Context, id string) error {
	index := &e.owners
	for hasMore := id != ""; hasMore; {
		index.mu.Lock()
		after := index.lastOutcome
		index.mu.Unlock()
		var page []*record.Record
		err := e.view(ctx, func(tx *transaction) error {
			page = tx.scanOne(record.Settled().Above(after).First(largePageSize))
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		index.add(page)
		hasMore = len(page) == largePageSize
	}
	return nil
}

func (x *ownerIndex) add(page []*record.Record) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.outcomes == nil {
		x.outcomes = map[uint64][]uint64{}
	}
	for _, r := range page {
		if ownsID(r) && r.Outcome > x.lastOutcome {
			x.outcomes[hashID(r.ID)] = append(x.outcomes[hashID(r.ID)], r.Outcome)
		}
		x.lastOutcome = max(x.lastOutcome, r.Outcome)
	}
}

// find returns a write other than except that owns id, or nil. It also reads the outcomes that are
// newer than the index, so it is exact within tx.
func (x *ownerIndex) find(tx *transaction, id, exceptRef string) *record.Record {
	x.mu.Lock()
	ranges := []record.Range{record.Settled().Above(x.lastOutcome)}
	for _, outcome := range x.outcomes[hashID(id)] {
		ranges = append(ranges, record.Settled().Above(outcome-1).First(1))
	}
	x.mu.Unlock()
	for _, found := range tx.scan(ranges...) {
		for _, r := range found {
			if ownsID(r) && r.Ref != exceptRef && record.NormalizeID(r.ID) == record.NormalizeID(id) {
				return r
			}
		}
	}
	return nil
}

func (x *ownerIndex) checkUnowned(tx *transaction, id string, r *record.Record) error {
	if id == "" {
		return nil
	}
	// Ids from another document may be unique only within one operation.
	if owner := x.find(tx, id, r.Ref); owner != nil && owner.ResourceKind == r.ResourceKind && (r.ResourceKind != "" || owner.Operation == r.Operation) {
		return outbox.Invalid("id", fmt.Sprintf("already belongs to write %q", owner.Ref)).WithRef(r.Ref)
	}
	return nil
}

// CheckUnowned returns an error if a write other than r owns id.
func (e *Engine) CheckUnowned(ctx context.Context, id string, r *record.Record) error {
	if err := e.updateOwners(ctx, id); err != nil {
		return err
	}
	return e.view(ctx, func(tx *transaction) error { return e.owners.checkUnowned(tx, id, r) })
}

// SelectUnowned returns the ids that no write of this outbox has created or is bound to.
func (e *Engine) SelectUnowned(ctx context.Context, ids []string) (unowned []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	if err := e.updateOwners(ctx, ids[0]); err != nil {
		return nil, err
	}
	err = e.view(ctx, func(tx *transaction) error {
		for _, id := range ids {
			if e.owners.find(tx, id, "") == nil {
				unowned = append(unowned, id)
			}
		}
		return nil
	})
	return unowned, err
}

// SampleDelivered returns some of the earliest and latest delivered writes.
func (e *Engine) SampleDelivered(ctx context.Context) (sample []*record.Record, err error) {
	err = e.view(ctx, func(tx *transaction) error {
		latest := record.Settled().Above(max(tx.meta.LastOutcome, 2*pageSize) - pageSize)
		for _, page := range tx.scan(record.Settled().First(pageSize), latest.First(pageSize)) {
			for _, r := range page {
				if r.State == outbox.Delivered {
					sample = append(sample, r)
				}
			}
		}
		return nil
	})
	return sample, err
}

// LastNumber returns the number of the last write that this process has seen accepted.
func (e *Engine) LastNumber() uint64 { return e.notifier.latest().LastNumber }

// RestoreEpoch changes when the store is restored while open, and when a restore is acknowledged.
// What was read from the server before that may lack the effects of writes that the store has lost.
type RestoreEpoch [2]clock.Timestamp

// RestoreEpoch returns the current epoch.
func (e *Engine) RestoreEpoch() RestoreEpoch {
	latest := e.notifier.latest()
	return RestoreEpoch{latest.RollbackDetectedAt, latest.RestoredTo}
}

// VisitInDoubt calls visit with each write that is unknown or in confirmed doubt, inside a transaction.
func (e *Engine) VisitInDoubt(ctx context.Context, visit func(*record.Record)) error {
	return e.view(ctx, func(tx *transaction) error {
		for _, writes := range []record.Range{record.Unknown(), record.InDoubt()} {
			for r := range tx.all(writes) {
				visit(r)
			}
		}
		return nil
	})
}
