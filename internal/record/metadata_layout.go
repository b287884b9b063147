package record

import (
	"maps"
	"slices"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

// This file lists the stored fields of the metadata in their stored order. See [FormatVersion]
// before changing it.

// Encode returns the metadata's encoding.
func (m *Metadata) Encode() []byte { return encode(make([]byte, 0, 512), m.fields) }

var emptyMetadata = new(Metadata).Encode()

// DecodeMetadata decodes the metadata, which is nil in a new store. No map in the result is nil.
func DecodeMetadata(data []byte) (*Metadata, error) {
	if data == nil {
		data = emptyMetadata
	}
	m := &Metadata{MissingKeys: map[string]clock.Timestamp{}, Baselines: map[string]int{},
		CauseCounts: map[Cause]int{}, HourlyCounts: map[clock.Timestamp]StateCounts{}}
	return m, decode(data, m.fields)
}

func (m *Metadata) fields(c *codec) {
	c.texts(&m.Secret, &m.URL, &m.Profile, &m.School)
	numbers(c, &m.ReplayWindow, &m.ClockOffset)
	numbers(c, &m.CommittedAt, &m.ClockResetAt, &m.EarliestDoubt, &m.PruneAt, &m.BackupAt, &m.RestoredTo)
	numbers(c, &m.LastNumber, &m.LastOutcome, &m.NotifyCount, &m.DenialCount, &m.RoundRobin, &m.PrunedOutcome)
	numbers(c, &m.PendingBytes, &m.BlockedCount, &m.UnresolvedCount, &m.LongWaitCount)
	number(c, &m.BackupServerTime)
	for state := range m.StateCounts {
		number(c, &m.StateCounts[state])
	}
	c.flags(&m.NeedsCompaction)
	table(c, &m.PartitionSizes, func(c *codec, p *Partition, size *int) {
		fingerprint := p.storedFingerprint()
		c.texts(&p.Scope, &fingerprint)
		p.setStoredFingerprint(fingerprint)
		c.flags(&p.Urgent)
		number(c, size)
	})
	table(c, &m.Leases, func(c *codec, id *string, l *Lease) {
		c.text(id)
		number(c, &l.ExpiresAt)
		number(c, &l.TaskCount)
	})
	table(c, &m.CurrentKeys, func(c *codec, scope, fingerprint *string) { c.texts(scope, fingerprint) })
	list(c, &m.EquivalentKeys, (*codec).text)
	table(c, (*map[throttle.AuthPauseKey]throttle.AuthPause)(&m.Throttle.Pauses), func(c *codec, k *throttle.AuthPauseKey, p *throttle.AuthPause) {
		c.texts(&k.KeyFingerprint, &k.Scope)
		numbers(c, &p.Since, &p.NextProbeAt, &p.RetryAt)
		numbers(c, &p.Status, &p.ProbeCount)
	})
	table(c, &m.Throttle.Limiters, func(c *codec, fingerprint *string, l *throttle.RateLimiter) {
		c.text(fingerprint)
		numbers(c, &l.HoldSince, &l.HoldUntil, &l.NextSendAt, &l.WindowStart)
		numbers(c, &l.ConsecutiveHolds, &l.Confidence)
		c.floats(&l.Rate, &l.WindowCount, &l.PreviousWindowCount)
		for _, s := range []*throttle.Sample{&l.Current, &l.Shortest} {
			numbers(c, &s.FirstSendAt, &s.LastSendAt)
			numbers(c, &s.AcceptedCount, &s.SecondCount, &s.RefusedCount, &s.TrailingCount)
			number(c, &s.Second)
			c.floats(&s.LearnedRate, &s.MeasuredRate)
		}
	})
	b := &m.Throttle.Breaker
	number(c, &b.Generation)
	numbers(c, &b.OpenedAt, &b.LastReplayProbe, &b.LastFirstSendProbe)
	numbers(c, &b.FailureCount, &b.ReplayProbeCount, &b.FirstSendProbeCount, &b.RampLimit)
	numberByName(c, &m.Cursors)

	c.tagged(optional(1), m.EscalatedCount != 0, func() { number(c, &m.EscalatedCount) })
	c.tagged(optional(2), len(m.MissingKeys) > 0, func() { numberByName(c, &m.MissingKeys) })
	c.tagged(optional(3), len(m.SchoolKeys) > 0, func() { list(c, &m.SchoolKeys, (*codec).text) })
	c.tagged(optional(4), m.Throttle.RetryAt != 0, func() { number(c, &m.Throttle.RetryAt) })
	c.taggedFlag(optional(5), &b.ProbesAreCostly)
	c.tagged(optional(6), m.CompactionError != "", func() { c.text(&m.CompactionError) })
	c.tagged(optional(7), m.RestoreCursor != 0, func() { number(c, &m.RestoreCursor) })
	c.tagged(optional(8), m.RollbackDetectedAt != 0, func() { number(c, &m.RollbackDetectedAt) })
	c.tagged(optional(9), len(m.Baselines) > 0, func() { numberByName(c, &m.Baselines) })
	c.tagged(optional(10), len(m.CauseCounts) > 0, func() {
		table(c, &m.CauseCounts, func(c *codec, cause *Cause, count *int) {
			cause.fields(c)
			number(c, count)
			c.isMalformed = c.isMalformed || cause.State > outbox.Cancelled
		})
	})
	c.tagged(optional(11), len(m.HourlyCounts) > 0, func() {
		table(c, &m.HourlyCounts, func(c *codec, hour *clock.Timestamp, counts *StateCounts) {
			number(c, hour)
			for state := range counts {
				number(c, &counts[state])
			}
		})
	})
	c.tagged(optional(12), m.UncountedOutcome != 0, func() { number(c, &m.UncountedOutcome) })
	c.tagged(required(13), m.IsPaused(), func() {
		number(c, &m.Pause.Since)
		c.texts(&m.Pause.Actor, &m.Pause.Why)
	})
	c.tagged(optional(14), m.ErasureCount != 0, func() { number(c, &m.ErasureCount) })
	c.tagged(required(15), m.TombstoneVersion != 0, func() { number(c, &m.TombstoneVersion) })
	c.tagged(required(16), m.Encryption.IsEnabled, func() { m.Encryption.fields(c) })
	c.endTagged(16, &m.unknownFields)

	if c.version == 1 && m.StateCounts[outbox.Delivered] > 0 { // the keys that format 1 last used are not new
		m.SchoolKeys = slices.Compact(slices.Sorted(maps.Values(m.CurrentKeys)))
	}

	if c.version == 1 {
		m.UncountedOutcome = m.LastOutcome
	}
}
