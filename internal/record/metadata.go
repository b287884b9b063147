package record

import (
	"slices"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

// Metadata is the state of a whole outbox. Every commit reads and writes it, so it stays small.
// In an encrypted outbox a field stays readable unless [Metadata.Summary] clears it.
type Metadata struct {
	// Secret keys every digest, so that none can be looked up elsewhere.
	Secret string

	URL, Profile, School string
	ReplayWindow         time.Duration

	// CommittedAt is the time of the last commit. ClockOffset is what must be added to the wall
	// clock to stay at or after it, and ClockResetAt when that last grew by over a minute.
	CommittedAt  clock.Timestamp
	ClockOffset  time.Duration
	ClockResetAt clock.Timestamp

	LastNumber, LastOutcome uint64
	// NotifyCount and DenialCount count the events after which waiting callers reread their writes.
	NotifyCount, DenialCount uint64
	// RoundRobin rotates the partition that the scheduler reads first.
	RoundRobin uint64

	// These are derived from the records by [Record.NextRow].
	StateCounts                                                  StateCounts
	PendingBytes                                                 int
	BlockedCount, UnresolvedCount, LongWaitCount, EscalatedCount int
	PartitionSizes                                               map[Partition]int
	Leases                                                       map[string]Lease

	// CauseCounts and HourlyCounts are derived too, from the records whose outcome is above
	// UncountedOutcome. That is 0 except in a store that format 1 wrote; see [Metadata.CountOutcomes].
	CauseCounts      map[Cause]int
	HourlyCounts     map[clock.Timestamp]StateCounts
	UncountedOutcome uint64

	Pause OperatorPause

	// EarliestDoubt is at or before the start of every confirmed doubt.
	EarliestDoubt clock.Timestamp

	// CurrentKeys has the fingerprint of the API key last seen for each scope, and MissingKeys the
	// time since which a scope's credential source has returned none.
	CurrentKeys map[string]string
	MissingKeys map[string]clock.Timestamp
	// EquivalentKeys are the fingerprints that the server is declared to treat as one caller.
	EquivalentKeys []string
	// SchoolKeys are the latest fingerprints known to belong to this outbox's school.
	SchoolKeys []string
	Throttle   throttle.State

	// PrunedOutcome is the outcome up to which bodies are erased.
	PrunedOutcome   uint64
	PruneAt         clock.Timestamp
	NeedsCompaction bool
	CompactionError string
	// ErasureCount increases whenever NeedsCompaction is set.
	ErasureCount uint64
	// TombstoneVersion changes with the tombstones, and is 0 if there are none.
	TombstoneVersion uint64
	Encryption       Encryption

	// BackupAt and BackupServerTime are set in a backup, and until its restore is complete.
	// RestoreCursor is the number of the last write that the restore has processed.
	BackupAt         clock.Timestamp
	BackupServerTime int64
	RestoreCursor    uint64
	// RestoredTo is the backup's time until an operator acknowledges the restore.
	RestoredTo clock.Timestamp
	// RollbackDetectedAt is when a replica last found that the store had lost commits.
	RollbackDetectedAt clock.Timestamp

	// Cursors has the last outcome that each subscriber has handled.
	Cursors map[string]uint64
	// Baselines has the number of blobs in each stored baseline.
	Baselines map[string]int

	unknownFields string
}

// OperatorPause stops all delivery. The zero value does not.
type OperatorPause struct {
	Since      clock.Timestamp
	Actor, Why string
}

// IsPaused reports whether an operator has paused delivery.
func (m *Metadata) IsPaused() bool { return m.Pause.Since != 0 }

// Lease is a process's right to the writes that it has claimed.
type Lease struct {
	ExpiresAt clock.Timestamp
	TaskCount int
}

func (m *Metadata) add(c counts, sign int) {
	count := func(total *int, applies bool) {
		if applies {
			*total += sign
		}
	}
	count(&m.StateCounts[c.state], c.state != 0)
	count(&m.UnresolvedCount, c.hasUnresolvedRefs)
	count(&m.BlockedCount, c.isBlocked)
	count(&m.LongWaitCount, c.hasLongWait)
	count(&m.EscalatedCount, c.isEscalated)
	m.PendingBytes += sign * c.pendingBytes
	m.addOutcome(c.state, c.outcome, sign)
	if c.isDue {
		m.PartitionSizes[c.partition] += sign
		if m.PartitionSizes[c.partition] == 0 {
			delete(m.PartitionSizes, c.partition)
		}
	}
	if c.leaseID != "" {
		lease := m.Leases[c.leaseID]
		lease.TaskCount += sign
		m.Leases[c.leaseID] = lease
	}
}

// PendingCount returns the number of queued and sending writes.
func (m *Metadata) PendingCount() int {
	return m.StateCounts[outbox.Queued] + m.StateCounts[outbox.Sending]
}

// FailedCount returns the number of rejected and unknown writes.
func (m *Metadata) FailedCount() int {
	return m.StateCounts[outbox.Rejected] + m.StateCounts[outbox.Unknown]
}

// AllowsKey reports whether the API key with this fingerprint may send a partition's writes.
func (m *Metadata) AllowsKey(p Partition, fingerprint string) bool {
	return p.Kind != PartitionReplay || p.KeyFingerprint == fingerprint ||
		(slices.Contains(m.EquivalentKeys, p.KeyFingerprint) && slices.Contains(m.EquivalentKeys, fingerprint))
}

// NeedsOtherKey reports whether a partition waits for an API key other than the current one.
func (m *Metadata) NeedsOtherKey(p Partition) bool {
	current := m.CurrentKeys[p.Scope]
	return current != "" && !m.AllowsKey(p, current)
}

// WallTime converts a timestamp to this machine's clock.
func (m *Metadata) WallTime(t clock.Timestamp) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(t)).Add(-m.ClockOffset).UTC()
}

// AdvanceClock returns the time on the outbox's clock. If the wall clock has gone backward it
// increases the offset; otherwise a machine that restarts a year early would delay every retry a year.
func (m *Metadata) AdvanceClock(wall time.Time) clock.Timestamp {
	now := clock.Timestamp(wall.UnixNano()).Add(m.ClockOffset)
	regression := m.CommittedAt.Sub(now)
	if regression <= 0 {
		return now
	}
	if regression > time.Minute {
		m.ClockResetAt = m.CommittedAt
	}
	m.ClockOffset += regression
	return m.CommittedAt
}

// CheckBackup returns nil if data is the metadata of a backup, or of an unacknowledged restore.
func CheckBackup(data []byte) error {
	m, err := DecodeSummary(data)
	if err == nil && m.BackupAt == 0 && m.RestoredTo == 0 {
		return outbox.Invalid("backup", "is an outbox and not a backup of one, so it cannot say which writes have been sent since")
	}
	return err
}
