package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Status reads the metadata and a few records, so its cost does not depend on the store's size.
func (e *Engine) Status(ctx context.Context) (status outbox.Status, err error) {
	err = e.view(ctx, func(tx *transaction) error {
		status = statusOf(tx.meta, tx.now)
		oldest := tx.scan(record.Pending().First(1), record.InDoubt().First(1),
			record.Pending().First(firstPageSize), record.Rejected().First(firstPageSize), record.Unknown().First(firstPageSize))
		// A retry keeps a write's position and restarts its age, so the first is not always the oldest.
		if unresolved := slices.Concat(oldest[2:]...); len(unresolved) > 0 {
			r := slices.MinFunc(unresolved, func(a, b *record.Record) int { return cmp.Compare(a.AcceptedAt, b.AcceptedAt) })
			status.OldestUnresolved = tx.meta.WallTime(r.AcceptedAt)
		}
		for _, r := range oldest[0] {
			status.OldestPending = tx.meta.WallTime(r.AcceptedAt)
		}
		for _, r := range oldest[1] {
			status.NearestWindowEnd = replayWindow{tx}.endTime(r.Doubt)
		}
		return nil
	})
	return status, err
}

// statusOf returns the part of the status that the metadata holds.
func statusOf(m *record.Metadata, now clock.Timestamp) outbox.Status {
	counts := m.StateCounts
	s := outbox.Status{
		Queued: counts[outbox.Queued], Sending: counts[outbox.Sending], Delivered: counts[outbox.Delivered],
		Rejected: counts[outbox.Rejected], Unknown: counts[outbox.Unknown], Cancelled: counts[outbox.Cancelled],
		LongWaits: m.LongWaitCount, Failing: m.EscalatedCount, PendingBytes: m.PendingBytes, Pauses: []outbox.Pause{},
		At: m.WallTime(now), RestoredTo: m.WallTime(m.RestoredTo), CompactionError: m.CompactionError,
		PausedAt: m.WallTime(m.Pause.Since), PausedBy: m.Pause.Actor, PauseReason: m.Pause.Why,
		Encrypted: m.Encryption.IsEnabled, Rekeying: m.Encryption.IsRekeying || m.Encryption.AwaitsCompaction,
		URL: m.URL, Profile: m.Profile, School: m.School, Format: record.FormatVersion,
	}
	for p, size := range m.PartitionSizes {
		if m.NeedsOtherKey(p) {
			s.Held += size
		}
		if hold := partitionHold(m, now, p); hold != nil {
			s.Pauses = append(s.Pauses, outbox.Pause{Scope: p.Scope, Hold: *hold})
		}
	}
	slices.SortFunc(s.Pauses, func(a, b outbox.Pause) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Reason, b.Reason), a.Until.Compare(b.Until))
	})
	s.Pauses = slices.CompactFunc(s.Pauses, func(a, b outbox.Pause) bool { return a.Scope == b.Scope && a.Reason == b.Reason })
	return s
}
