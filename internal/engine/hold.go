package engine

import (
	"cmp"
	"hash/crc32"
	"strings"
	"sync"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// mayHaveStuckWrites is false if nothing in the outbox can be stuck, so no cause needs to be found.
func mayHaveStuckWrites(m *record.Metadata, now clock.Timestamp) bool {
	for p := range m.PartitionSizes {
		if m.NeedsOtherKey(p) {
			return true
		}
	}
	return m.FailedCount()+m.LongWaitCount+m.EscalatedCount+len(m.Throttle.Pauses)+len(m.MissingKeys) > 0 ||
		m.RestoredTo != 0 || m.IsPaused() || m.Throttle.HasRetryAfterBeyond(now, longWait)
}

// notifyIfStuck is for a write that other writes have just come to depend on. It may have been
// stuck since before their callers last read them.
func notifyIfStuck(tx *transaction, r *record.Record) {
	if !mayHaveStuckWrites(tx.meta, tx.now) {
		return
	}
	if hold := ownHold(tx.meta, tx.now, r); !r.State.Pending() || r.IsBlocked() || (hold != nil && hold.NeedsPerson) {
		tx.notifyWaiters()
	}
}

func holdUntil(m *record.Metadata, now clock.Timestamp, reason outbox.Reason, until clock.Timestamp) *outbox.Hold {
	return &outbox.Hold{Reason: reason, Until: m.WallTime(max(until, now)), NeedsPerson: until > now.Add(longWait)}
}

// partitionHold returns what stops a whole partition under its current API key, or nil.
func partitionHold(m *record.Metadata, now clock.Timestamp, p record.Partition) *outbox.Hold {
	fingerprint, throttles := m.CurrentKeys[p.Scope], &m.Throttle
	pause, isPaused := throttles.Pauses.Find(fingerprint, p.Scope)
	switch {
	case p.Kind == record.PartitionCheck:
		return nil
	case m.NeedsOtherKey(p):
		return &outbox.Hold{Reason: outbox.HoldCredential, NeedsPerson: true}
	case m.IsPaused():
		return &outbox.Hold{Reason: outbox.HoldOperatorPause, NeedsPerson: true}
	case m.MissingKeys[p.Scope] != 0:
		return &outbox.Hold{Reason: outbox.HoldNoKey, NeedsPerson: now.Sub(m.MissingKeys[p.Scope]) >= escalationDelay}
	case throttles.Limiters[fingerprint].HoldUntil > now:
		return holdUntil(m, now, outbox.HoldQuota, throttles.Limiters[fingerprint].HoldUntil)
	case isPaused && pause.IsWrongSchool():
		return &outbox.Hold{Reason: outbox.HoldWrongSchool, NeedsPerson: true, Denied: true}
	case isPaused:
		hold := holdUntil(m, now, outbox.HoldPaused, pause.OpensAt())
		hold.Denied, hold.NeedsPerson = true, hold.NeedsPerson || now.Sub(pause.Since) >= escalationDelay
		return hold
	case throttles.RetryAt > now:
		return holdUntil(m, now, outbox.HoldRetryAfter, throttles.RetryAt)
	case throttles.Breaker.IsOpen():
		return holdUntil(m, now, outbox.HoldOutage, nextProbeAt(m, p))
	}
	return nil
}

// ownHold returns what a write waits for, apart from other writes, or nil.
func ownHold(m *record.Metadata, now clock.Timestamp, r *record.Record) *outbox.Hold {
	switch {
	case r.Check == record.CheckFirst:
		return &outbox.Hold{Reason: outbox.HoldChecking, Until: m.WallTime(r.NotBefore)}
	case !r.State.Pending():
		return nil
	case r.Creates && !r.Doubt.Confirmed && !r.Started && m.RestoredTo != 0:
		return &outbox.Hold{Reason: outbox.HoldRestore, NeedsPerson: true}
	case r.LeaseID != "":
		return &outbox.Hold{Reason: outbox.HoldInFlight}
	}
	hold := partitionHold(m, now, r.SendPartition())
	switch {
	case hold != nil && hold.NeedsPerson:
	case isAwaitingOperator(m, now, r):
		return &outbox.Hold{Reason: outbox.HoldFailing, Until: m.WallTime(max(r.NotBefore, now)), NeedsPerson: true}
	case r.NotBefore <= now:
	case r.HasRetryAfter && (hold == nil || r.HasLongWait || hold.Reason == outbox.HoldRetryAfter):
		return holdUntil(m, now, outbox.HoldRetryAfter, max(r.NotBefore, m.Throttle.RetryAt))
	case hold == nil:
		return holdUntil(m, now, outbox.HoldBackoff, r.NotBefore)
	}
	return hold
}

// isAwaitingOperator reports whether a write is escalated and is not about to be tried again.
func isAwaitingOperator(m *record.Metadata, now clock.Timestamp, r *record.Record) bool {
	return r.Escalated && (r.NotBefore > now || m.Throttle.Breaker.IsOpen())
}

// holdResolver finds what writes are waiting for, following chains of blocked writes to their roots.
type holdResolver struct {
	*transaction
	// cache may be nil. It is only valid for committed states, so an updating transaction has none.
	cache *chainCache
	holds map[*record.Record]*outbox.Hold
	// roots has the root of each blocked write that has been visited.
	roots map[string]string
}

func newHoldResolver(tx *transaction, cache *chainCache) *holdResolver {
	return &holdResolver{transaction: tx, cache: cache, holds: map[*record.Record]*outbox.Hold{}, roots: map[string]string{}}
}

// receipt describes a record with its hold.
func (h *holdResolver) receipt(r *record.Record) outbox.Receipt {
	return buildReceipt(h.transaction, r, func(r *record.Record, receipt *outbox.Receipt) {
		if !r.IsGroup() {
			receipt.Hold = h.resolve(r)
		}
	})
}

func (h *holdResolver) findBlocker(r *record.Record) *record.Record {
	if !r.State.Pending() || r.Started || r.Staged {
		return nil
	}
	order, records := ordering{h.transaction}, []*record.Record{r}
	order.prefetchDependencies(records)
	return order.findBlocker(r, order.findNeighbors(records)[r])
}

// resolve returns what a write is waiting for, or nil if it is settled or only waits for a free slot.
func (h *holdResolver) resolve(r *record.Record) *outbox.Hold {
	// Walk up to the write that waits for no other, then copy its hold back down.
	var chain []*record.Record
	current := r
	for {
		if _, isKnown := h.holds[current]; isKnown {
			break
		}
		blocker := h.findBlocker(current)
		if blocker == nil {
			h.holds[current] = ownHold(h.meta, h.now, current)
			break
		}
		h.holds[current] = &outbox.Hold{Reason: outbox.HoldBehind, Ref: blocker.Ref}
		if !mayHaveStuckWrites(h.meta, h.now) {
			return h.holds[r]
		}
		chain, current = append(chain, current), blocker
		if root := h.cache.findRoot(h.meta, blocker.Ref); root != "" {
			current = cmp.Or(h.get(root), blocker)
		}
	}
	rootRef := cmp.Or(h.roots[current.Ref], current.Ref)
	root := cmp.Or(h.holds[current], &outbox.Hold{NeedsPerson: current.State == outbox.Rejected || current.State == outbox.Unknown})
	for _, blocked := range chain {
		h.roots[blocked.Ref] = rootRef
		if hold := h.holds[blocked]; root.NeedsPerson || root.Denied {
			hold.NeedsPerson, hold.Denied, hold.Cause = root.NeedsPerson, root.Denied, rootRef
		}
	}
	return h.holds[r]
}

// chainSampleRate is the share of refs that a chainCache keeps, as a divisor.
const chainSampleRate = 32

// chainCache remembers the roots of some blocked writes, so that reading a long chain page by page,
// in any order, does not walk it again for each page.
type chainCache struct {
	mu      sync.Mutex
	version chainVersion
	roots   map[string]string
}

// chainVersion changes whenever a chain can: when a write is settled or queued again.
type chainVersion struct {
	lastOutcome    uint64
	unappliedCount int
}

func chainVersionOf(m *record.Metadata) chainVersion {
	return chainVersion{m.LastOutcome, m.FailedCount() + m.StateCounts[outbox.Cancelled]}
}

func (c *chainCache) add(m *record.Metadata, roots map[string]string) {
	if len(roots) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if version := chainVersionOf(m); c.roots == nil || c.version != version {
		c.version, c.roots = version, map[string]string{}
	}
	for ref, root := range roots {
		if crc32.Checksum([]byte(ref), crc32.MakeTable(crc32.Castagnoli))%chainSampleRate == 0 {
			c.roots[strings.Clone(ref)] = strings.Clone(root) // a ref is a slice of its whole record
		}
	}
}

func (c *chainCache) findRoot(m *record.Metadata, ref string) string {
	if c == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version != chainVersionOf(m) {
		return ""
	}
	return c.roots[ref]
}
