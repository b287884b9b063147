package engine

import (
	"time"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Summary is what the metadata alone says about an outbox.
type Summary struct {
	// Status has no OldestPending, OldestUnresolved or NearestWindowEnd.
	Status outbox.Status
	// WorkAt is when an engine next has work in the outbox, or zero if it has none.
	WorkAt time.Time
}

// Summarize decodes a school's summary without opening its outbox.
func Summarize(school outbox.SchoolSummary, now time.Time) (Summary, error) {
	if school.Err != nil {
		return Summary{}, school.Err
	}
	m, err := record.DecodeSummary(school.Meta)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Status: statusOf(m, m.AdvanceClock(now))}
	summary.WorkAt = m.WallTime(m.PruneAt)
	// Only the records say when a queued write is due, so the engine is opened to read them.
	if school.HasStaged || len(m.PartitionSizes)+len(m.Leases) > 0 || m.EarliestDoubt != 0 || m.BackupAt != 0 || m.NeedsCompaction {
		summary.WorkAt = now
	}
	return summary, nil
}
