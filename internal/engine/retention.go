package engine

import (
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// pruneInterval spaces the rounds of pruning, since each ends in a compaction.
	pruneInterval = 24 * time.Hour
	// pruneDelay lets one round erase all the writes that were settled at about the same time.
	pruneDelay = time.Hour
	// lockedRetryDelay is how long pruning waits for a caller's transaction that holds a record.
	lockedRetryDelay = time.Minute
)

// retention erases the bodies and keys of resolved writes once their replay window has passed.
type retention struct{ *transaction }

func (t retention) pruneTime(r *record.Record) clock.Timestamp {
	return r.SettledAt.Add(t.env.profile.ReplayWindow + pruneDelay)
}

// prunePage erases one page, if a round is due or isForced.
func (t retention) prunePage(isForced bool) (hasMore bool) {
	m := t.meta
	if m.PruneAt == 0 || (m.PruneAt > t.now && !isForced) {
		return false
	}
	page := t.scanOne(record.Settled().Above(m.PrunedOutcome).First(largePageSize))
	for _, r := range page {
		if r.SettledAt.Add(t.env.profile.ReplayWindow) > t.now {
			m.PruneAt = max(t.pruneTime(r), t.now.Add(pruneInterval))
			return false
		}
		if r.State == outbox.Cancelled && t.isLockedByCaller(r) {
			m.PruneAt = t.now.Add(lockedRetryDelay)
			return false
		}
		// An unresolved write gets a later outcome when it is resolved, and is pruned then.
		m.PrunedOutcome = r.Outcome
		if r.IsResolved() && r.Check == record.CheckNone && !r.Erased {
			t.erase(r)
			requestCompaction(t.transaction)
		}
	}
	if len(page) < largePageSize {
		m.PruneAt = 0
	}
	return m.PruneAt != 0
}

// isLockedByCaller reports whether a caller's open transaction is correcting a settled write.
// Changing it would fail every commit until that transaction ends.
func (t retention) isLockedByCaller(r *record.Record) bool {
	if !t.env.store.isShared() {
		return false
	}
	only := record.Settled().Above(r.Outcome - 1)
	only.To = only.After(r).From
	return len(t.scanOne(only.First(1).ForUpdate())) == 0
}

// storeFieldDigests lets the digests of a write's members outlive its body.
func (t retention) storeFieldDigests(r *record.Record) {
	t.edit(r)
	if !r.KeepFields {
		return
	}
	r.FieldDigests = nil
	for name, digest := range fieldDigests(t.env, r) {
		r.FieldDigests = append(r.FieldDigests, record.FieldDigest{Name: name, Digest: digest})
	}
}

// erase keeps only the ref, the digests, the id and the history without its reasons.
func (t retention) erase(r *record.Record) {
	t.storeFieldDigests(r)
	r.Request = record.Request{Operation: r.Operation, Method: r.Method, OrderingKey: r.OrderingKey, ResourceKind: r.ResourceKind,
		Creates: r.Creates, Success: record.SuccessCriteria{NeedsID: r.Success.NeedsID}}
	r.IdempotencyKey, r.TraceLink, r.Resource, r.Location, r.Problem, r.Erased = "", "", "", "", outbox.Problem{}, true
	for i := range r.History {
		r.History[i].Why = ""
	}
}
