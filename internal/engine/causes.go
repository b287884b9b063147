package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// maxBlockedScanned and maxChainRounds bound the cost of counting the writes behind each cause.
	maxBlockedScanned = 2000
	maxChainRounds    = 4
)

// viewCounted is view, after the outcomes of an older format have been counted. That happens once.
func (e *Engine) viewCounted(ctx context.Context, fn func(*transaction)) error {
	for {
		var isCounted bool
		err := e.view(ctx, func(tx *transaction) error {
			isCounted = tx.meta.UncountedOutcome == 0
			if isCounted {
				fn(tx)
			}
			return nil
		})
		if err != nil || isCounted {
			return err
		}
		if err := e.commit(ctx, "", nil, countOldOutcomes); err != nil {
			return err
		}
	}
}

// countOldOutcomes counts the latest of the uncounted outcomes.
func countOldOutcomes(tx *transaction) error {
	last := tx.meta.UncountedOutcome
	first := last - min(last, maxScannedPerPage)
	keys := record.Settled().Above(first)
	keys.To = record.Settled().Below(last + 1).To
	tx.meta.CountOutcomes(tx.scanOne(keys), first)
	return nil
}

// HourlyOutcomes returns the counts of the last 24 hours, oldest first. The last is the current hour.
func (e *Engine) HourlyOutcomes(ctx context.Context) (hours []outbox.HourCounts, err error) {
	err = e.viewCounted(ctx, func(tx *transaction) {
		hours = make([]outbox.HourCounts, record.OutcomeHistory/time.Hour)
		for i := range hours {
			start := record.HourOf(tx.now).Add(time.Duration(i+1-len(hours)) * time.Hour)
			counts := tx.meta.HourlyCounts[start]
			hours[i] = outbox.HourCounts{Start: tx.meta.WallTime(start), Delivered: counts[outbox.Delivered],
				Rejected: counts[outbox.Rejected], Unknown: counts[outbox.Unknown], Cancelled: counts[outbox.Cancelled]}
		}
	})
	return hours, err
}

// Causes groups the writes that need an operator, the largest group first.
func (e *Engine) Causes(ctx context.Context) (causes []outbox.Cause, err error) {
	err = e.viewCounted(ctx, func(tx *transaction) {
		g := causeGrouper{tx, map[causeKey]*outbox.Cause{}}
		g.addFailed()
		g.addHeld()
		isPartial := g.addBlocked()
		causes = nil
		for _, cause := range g.causes {
			cause.BlockedIsPartial = isPartial
			causes = append(causes, *cause)
		}
	})
	reason := func(c outbox.Cause) outbox.Reason { return cmp.Or(c.Hold, &outbox.Hold{}).Reason }
	slices.SortFunc(causes, func(a, b outbox.Cause) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(b.State, a.State), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Code, b.Code), cmp.Compare(reason(a), reason(b)))
	})
	return causes, err
}

// causeKey has either a cause or the reason of a hold.
type causeKey struct {
	cause  record.Cause
	reason outbox.Reason
}

type causeGrouper struct {
	*transaction
	causes map[causeKey]*outbox.Cause
}

func (g causeGrouper) addFailed() {
	remainder := g.meta.StateCounts
	for c, count := range g.meta.CauseCounts {
		g.causes[causeKey{cause: c}] = &outbox.Cause{State: c.State, Operation: c.Operation, Code: c.Code, Status: c.Status, Count: count}
		remainder[c.State] -= count
	}
	for _, state := range []outbox.State{outbox.Rejected, outbox.Unknown} {
		if remainder[state] > 0 {
			g.causes[causeKey{cause: record.Cause{State: state}}] = &outbox.Cause{State: state, Count: remainder[state]}
		}
	}
}

// addHeld takes its counts from the metadata, and looks for one write of each group among the oldest.
func (g causeGrouper) addHeld() {
	var samples []record.Range
	add := func(hold outbox.Hold, count int, sample ...record.Range) {
		if count == 0 {
			return
		}
		key := causeKey{reason: hold.Reason}
		g.causes[key] = cmp.Or(g.causes[key], &outbox.Cause{Hold: &hold})
		g.causes[key].Count += count
		samples = append(samples, sample...)
	}
	for p, size := range g.meta.PartitionSizes {
		if hold := partitionHold(g.meta, g.now, p); hold != nil && hold.NeedsPerson {
			add(*hold, size, record.Queued(p).First(1))
		}
	}
	oldest := []record.Range{record.InDoubt().First(pageSize), record.Pending().First(pageSize)}
	add(outbox.Hold{Reason: outbox.HoldFailing, NeedsPerson: true}, g.meta.EscalatedCount, oldest...)
	if g.causes[causeKey{reason: outbox.HoldRetryAfter}] == nil { // otherwise its partitions include these writes
		add(outbox.Hold{Reason: outbox.HoldRetryAfter, NeedsPerson: true}, g.meta.LongWaitCount, oldest...)
	}
	if g.meta.RestoredTo != 0 {
		creates := record.BlockedOnRestore().First(maxBlockedScanned)
		add(outbox.Hold{Reason: outbox.HoldRestore, NeedsPerson: true}, len(g.scanOne(creates)), creates.First(1))
	}
	for _, r := range slices.Concat(g.scan(samples...)...) {
		if cause := g.findCause(r); cause != nil && cause.Hold != nil {
			cause.Ref = cmp.Or(cause.Ref, r.Ref)
		}
	}
}

// findCause returns the group that a write belongs to, or nil.
func (g causeGrouper) findCause(r *record.Record) *outbox.Cause {
	if !r.State.Pending() {
		return cmp.Or(g.causes[causeKey{cause: r.Cause()}], g.causes[causeKey{cause: record.Cause{State: r.State}}])
	}
	if hold := ownHold(g.meta, g.now, r); hold != nil && hold.NeedsPerson {
		return g.causes[causeKey{reason: hold.Reason}]
	}
	return nil
}

// addBlocked follows each blocked write to the root of its chain, and counts it in the root's group.
func (g causeGrouper) addBlocked() (isPartial bool) {
	if len(g.causes) == 0 || g.meta.BlockedCount == 0 {
		return false
	}
	blocked := g.scanOne(record.Blocked().First(maxBlockedScanned))
	isPartial = len(blocked) < g.meta.BlockedCount
	for round, frontier := 0, blocked; round < maxChainRounds && len(frontier) > 0; round++ {
		var refs []string
		for _, r := range frontier {
			if r.BlockedOn != "" && g.records[r.BlockedOn] == nil {
				refs = append(refs, r.BlockedOn)
			}
		}
		g.prefetch(refs)
		frontier = nil
		for _, ref := range refs {
			if r := g.records[ref]; r != nil {
				frontier = append(frontier, r)
			}
		}
	}
	causes := map[*record.Record]*outbox.Cause{}
	var findRootCause func(*record.Record) *outbox.Cause
	findRootCause = func(r *record.Record) *outbox.Cause {
		if cause, isKnown := causes[r]; isKnown || r == nil { // nil is a write beyond the limits
			return cause
		}
		if r.BlockedOn == "" {
			causes[r] = g.findCause(r)
		} else {
			causes[r] = nil
			causes[r] = findRootCause(g.records[r.BlockedOn])
		}
		return causes[r]
	}
	for _, r := range blocked {
		if cause := findRootCause(r); cause != nil && r.BlockedOn != "" {
			cause.Blocked++
		}
	}
	return isPartial
}
