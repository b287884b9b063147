package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// examineLimit bounds the writes that one cycle examines, so that callers are not kept waiting.
	examineLimit = 1000
	// probeDepth is how far into a partition a probe reaches, past writes that may share a fault.
	probeDepth = 256
	// fairnessPeriod is how often the backlog goes before the urgent writes, so that it cannot starve.
	fairnessPeriod = 4
)

// scheduler claims the due writes that the concurrency, the throttles and their order allow.
type scheduler struct {
	*transaction
	cycle  *cycle
	leases leases
	// preclaimCount is how many writes may be claimed beyond the free slots; see [preclaims].
	preclaimCount int
}

// isUnthrottled reports whether nothing limits the rate of requests.
func isUnthrottled(tx *transaction) bool {
	return tx.env.Quota == 0 && !tx.meta.IsPaused() && tx.meta.Throttle.IsClear(tx.now)
}

func (s *scheduler) freeSlots() int {
	return s.meta.Throttle.Breaker.LimitConcurrency(s.env.Concurrency) + s.preclaimCount - s.cycle.inFlightCount - len(s.effects.tasks)
}

func (s *scheduler) claimDue() {
	// Pre-claiming starts with the first result, so a server that is down has few writes in doubt.
	if s.env.profile.replaysAllWrites && s.cycle.mayPreclaim && isUnthrottled(s.transaction) && len(s.cycle.finished) > 0 {
		s.preclaimCount = s.env.Concurrency
	}
	// With nothing else queued, a new write is claimed before it is first stored, so it is written once.
	if len(s.meta.PartitionSizes) == 0 && !s.meta.Throttle.Breaker.IsOpen() {
		var inserted []*record.Record
		for _, r := range s.dirty {
			if r.State == outbox.Queued && r.Version == 0 && r.OrderingKey.IsZero() && len(r.Placeholders) == 0 && len(inserted) < s.freeSlots() {
				inserted = append(inserted, r)
			}
		}
		s.examine(inserted)
	}
	for examinedCount := 0; ; {
		ordering{s.transaction}.unblockDependents()
		s.flush()
		s.effects.wakeAt = 0 // findDue computes it again
		candidates := s.findDue(max(s.freeSlots(), min(examinedCount, pageSize)))
		if len(candidates) == 0 || s.examine(candidates) == 0 {
			return
		}
		examinedCount += len(candidates)
		if examinedCount >= examineLimit {
			s.wakeAt(s.now)
			return
		}
	}
}

// sortedPartitions returns the partitions in rotating order, usually with the urgent ones first.
func (s *scheduler) sortedPartitions() []record.Partition {
	partitions := slices.SortedFunc(maps.Keys(s.meta.PartitionSizes), func(a, b record.Partition) int {
		return strings.Compare(a.KeyPrefix(), b.KeyPrefix())
	})
	if len(partitions) < 2 {
		return partitions
	}
	rotate := func(offset uint64) []record.Partition {
		first := offset % uint64(len(partitions))
		return slices.Concat(partitions[first:], partitions[:first])
	}
	round := s.meta.RoundRobin
	if round%fairnessPeriod == fairnessPeriod-1 {
		return rotate(round / fairnessPeriod)
	}
	rank := map[bool]int{true: 0, false: 1}
	return slices.SortedStableFunc(slices.Values(rotate(round+round/fairnessPeriod)), func(a, b record.Partition) int {
		return cmp.Compare(rank[a.Urgent], rank[b.Urgent])
	})
}

// nextProbeAt returns when the circuit breaker next allows a write of a partition.
func nextProbeAt(m *record.Metadata, p record.Partition) clock.Timestamp {
	if !m.Throttle.Breaker.IsOpen() {
		return 0
	}
	replayCount := 0
	for other, size := range m.PartitionSizes {
		if other.IsReplay() && !m.NeedsOtherKey(other) {
			replayCount += size
		}
	}
	// Escalated writes back off for too long to serve as probes.
	return m.Throttle.Breaker.NextProbeAt(p.IsReplay(), replayCount > m.EscalatedCount)
}

// keyIfOpen returns the API key for a partition, if one of its writes may be claimed now.
func (s *scheduler) keyIfOpen(p record.Partition) (key apiKey, isOpen bool) {
	if p.Kind == record.PartitionCheck {
		return apiKey{}, true
	}
	if s.meta.IsPaused() {
		return apiKey{}, false
	}
	key = s.currentKey(p.Scope)
	throttles := &s.meta.Throttle
	_, isPaused := throttles.Pauses.Find(key.fingerprint, p.Scope)
	isUsable := key.value != "" && s.meta.AllowsKey(p, key.fingerprint)
	if !isUsable || isPaused || throttles.Limiters[key.fingerprint].HoldUntil > s.now {
		s.refetchKey(p.Scope, key) // the source may have another by now
	}
	if !isUsable {
		return key, false
	}
	opensAt := max(throttles.OpensAt(key.fingerprint, p.Scope), nextProbeAt(s.meta, p))
	if opensAt > s.now {
		s.wakeAt(opensAt)
	}
	return key, opensAt <= s.now
}

// currentKey returns the cached API key for a scope, and stores a change of it in the metadata.
// Each change is stored once, so that replicas with different keys do not keep overwriting each other.
func (s *scheduler) currentKey(scope string) apiKey {
	key, m := s.cycle.keys.get(scope), s.meta
	if !key.isRecorded && !slices.Contains(s.effects.scopesRecorded, scope) {
		s.effects.scopesRecorded = append(s.effects.scopesRecorded, scope)
	}
	switch {
	case key.isMissing && !key.isRecorded && m.MissingKeys[scope] == 0:
		m.MissingKeys[scope] = s.now
	case key.value != "" && (!key.isRecorded || m.CurrentKeys[scope] == "") && m.CurrentKeys[scope] != key.fingerprint:
		m.CurrentKeys[scope] = key.fingerprint
		s.notifyWaiters()
		for p := range m.PartitionSizes {
			if p.Scope == scope && m.NeedsOtherKey(p) {
				s.queueLog(logEntry{scope: scope, fix: "waqar status",
					message: "writes in doubt were sent under another API key, and are held until it returns or an operator settles them"})
			}
		}
	}
	if key.value != "" {
		delete(m.MissingKeys, scope)
	}
	return key
}

func (s *scheduler) refetchKey(scope string, key apiKey) {
	if s.env.api.HasStaticKey() || key.isFetching {
		return
	}
	if delay := key.refetchDelay(); delay > 0 {
		s.wakeAt(s.now.Add(delay))
	} else {
		s.effects.scopesToFetch = append(s.effects.scopesToFetch, scope)
	}
}

// findDue returns up to limit due writes of each open partition, interleaved.
func (s *scheduler) findDue(limit int) []*record.Record {
	var ranges []record.Range
	isProbing := s.meta.Throttle.Breaker.IsOpen()
	for _, p := range s.sortedPartitions() {
		key, isOpen := s.keyIfOpen(p)
		if !isOpen || s.freeSlots() <= 0 {
			continue
		}
		count, limiter := limit, s.meta.Throttle.Limiters[key.fingerprint]
		if isProbing && p.Kind == record.PartitionFirstSend {
			count = probeDepth
		} else if rate := limiter.Limit(s.now, s.env.Quota); rate > 0 && limit == s.freeSlots() {
			count = min(limit, 1+int(rate*throttle.SendSlack.Seconds()))
		}
		due, later := record.SplitQueued(p, s.now)
		ranges = append(ranges, due.First(count).ForUpdate(), later.First(1))
	}
	var queues [][]*record.Record
	for pair := range slices.Chunk(s.scan(ranges...), 2) {
		due, later := pair[0], pair[1]
		if len(due) > 0 {
			if isProbing && due[0].State == outbox.Queued {
				slices.Reverse(due)
			}
			queues = append(queues, due)
		}
		for _, next := range later {
			s.wakeAt(next.DueAt())
		}
	}
	var candidates []*record.Record
	for depth := 0; len(queues) > 0; depth++ {
		for _, queue := range queues {
			candidates = append(candidates, queue[depth])
		}
		queues = slices.DeleteFunc(queues, func(queue []*record.Record) bool { return len(queue) == depth+1 })
	}
	return candidates
}

// examine claims, blocks or settles due writes while there are free slots, and returns how many.
func (s *scheduler) examine(candidates []*record.Record) (handledCount int) {
	order := ordering{s.transaction}
	order.prefetchDependencies(candidates)
	neighbors := order.findNeighbors(candidates)
	for _, r := range candidates {
		if s.freeSlots() <= 0 {
			break
		}
		partition, isQueued := r.Partition()
		if !isQueued {
			continue
		}
		key, isOpen := s.keyIfOpen(partition)
		if !isOpen {
			continue
		}
		if handled := s.advance(r, key, neighbors[r]); handled {
			handledCount++
		}
	}
	if len(s.effects.tasks) > 0 {
		s.meta.RoundRobin++
	}
	return handledCount
}

// advance takes a due write to its next step, and reports whether it could.
func (s *scheduler) advance(r *record.Record, key apiKey, n neighbors) (handled bool) {
	window := replayWindow{s.transaction}
	switch {
	case r.Check != record.CheckNone:
		s.edit(r)
		ordering{s.transaction}.resolvePlaceholders(&r.Request)
		s.addTask(r, &task{isCheck: true})
		return true
	case r.Doubt.Confirmed && !s.env.profile.mayReplay(r):
		transitions{s.transaction}.abandon(r, outbox.Problem{Code: outbox.CodeNoReplayPromised,
			Message: "its response was lost, and the server promises no replay for this kind of request"})
		return true
	case r.Doubt.Confirmed && window.remaining(r.Doubt) <= 0:
		window.expire(r)
		return true
	}
	if !r.Started {
		if mayStart := s.applyOrder(r, n); !mayStart {
			return true
		}
	}
	if r.Doubt.Confirmed && !s.env.api.Clock.IsFresh() {
		s.effects.dateProbe = &task{record: r, key: key}
		return false
	}
	s.claim(r, key)
	return true
}

// applyOrder blocks or settles a write that may not start.
func (s *scheduler) applyOrder(r *record.Record, n neighbors) (mayStart bool) {
	order := ordering{s.transaction}
	refuse := func(code, message string) bool {
		transitions{s.transaction}.refuse(r, outbox.Problem{Code: code, Message: message})
		return false
	}
	blocker := order.findBlocker(r, n)
	switch {
	case blocker != nil && blocker.State == outbox.Cancelled:
		return refuse(outbox.CodePrerequisiteCancelled, "it needs the id of a write that was cancelled")
	case blocker != nil:
		order.blockOn(r, blocker)
		return false
	case r.Creates && !r.Doubt.Confirmed && s.meta.RestoredTo != 0:
		s.edit(r)
		r.BlockedOnRestore = true
		return false
	}
	s.edit(r)
	order.resolvePlaceholders(&r.Request)
	switch {
	case len(r.Body) > s.env.profile.MaxBodyBytes:
		return refuse(outbox.CodeTooLarge, "its body "+describeOversize(len(r.Body), &s.env.profile))
	case len(n.deliveredAfter) > 0 && order.findOverlap(&r.Request, sentAfter(r.OrderingKey, r.Number)) != nil:
		return refuse(outbox.CodeOvertaken, "it would overwrite a later write that has already been sent")
	}
	return true
}

// claim makes a write sending. No byte of it is sent before this is committed.
func (s *scheduler) claim(r *record.Record, key apiKey) {
	throttles, window := &s.meta.Throttle, replayWindow{s.transaction}
	throttles.Pauses.RecordSend(s.now, key.fingerprint, r.Scope)
	throttles.Breaker.RecordSend(s.now, r.Doubt.Confirmed)
	limiter := throttles.Limiters[key.fingerprint]
	limiter.RecordSend(s.now, s.env.Quota)
	throttles.Limiters[key.fingerprint] = limiter

	s.edit(r)
	if !r.Doubt.Confirmed {
		r.Doubt = window.newDoubt(key.fingerprint)
	} else if r.Doubt.AnyKey {
		r.Doubt.AnyKey, r.Doubt.KeyFingerprint = false, key.fingerprint
	}
	window.refineEstimate(&r.Doubt)
	r.State, r.Started, r.HasRetryAfter, r.HasLongWait = outbox.Sending, true, false, false
	r.AttemptCount++
	s.addTask(r, &task{key: key, windowLeft: window.remaining(r.Doubt), committed: s.meta})
}

func (s *scheduler) addTask(r *record.Record, t *task) {
	t.record, t.lease, t.claimedAt = r, s.leases.renew(), s.now
	r.LeaseID = t.lease.id
	r.FencingToken++
	t.fencingToken = r.FencingToken
	s.effects.tasks = append(s.effects.tasks, t)
}
