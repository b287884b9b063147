package record

import (
	"maps"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// maxCauseCount bounds the metadata against a server that returns a new code for each write.
	maxCauseCount = 64
	// OutcomeHistory is how long the hourly counts are kept.
	OutcomeHistory = 24 * time.Hour
)

// Cause identifies a group of rejected or unknown writes.
type Cause struct {
	State           outbox.State
	Operation, Code string
	Status          int
}

// Cause returns the record's group, or the zero value if it is neither rejected nor unknown.
func (r *Record) Cause() Cause {
	if r.State != outbox.Rejected && r.State != outbox.Unknown {
		return Cause{}
	}
	return Cause{r.State, r.Operation, r.Problem.CauseCode(), r.Problem.Status}
}

func (cause *Cause) fields(c *codec) {
	number(c, &cause.State)
	number(c, &cause.Status)
	c.texts(&cause.Operation, &cause.Code)
}

// StateCounts has a number for each state.
type StateCounts = [outbox.Cancelled + 1]int

// outcomeCounts is what a settled record contributes to the causes and the hourly counts.
type outcomeCounts struct {
	outcome uint64
	hour    clock.Timestamp
	cause   Cause
}

func (r *Record) outcomeCounts() outcomeCounts {
	if r.Outcome == 0 {
		return outcomeCounts{}
	}
	return outcomeCounts{r.Outcome, HourOf(r.SettledAt), r.Cause()}
}

func (o *outcomeCounts) fields(c *codec) {
	number(c, &o.outcome)
	number(c, &o.hour)
	o.cause.fields(c)
}

// HourOf returns the start of the hour that contains t.
func HourOf(t clock.Timestamp) clock.Timestamp { return t - t%clock.Timestamp(time.Hour) }

func (m *Metadata) addOutcome(state outbox.State, o outcomeCounts, sign int) {
	if o.outcome <= m.UncountedOutcome {
		return
	}
	// A write that the table had no room for is only in the remainder: its state's count minus the table's.
	count, hasCause := m.CauseCounts[o.cause]
	switch {
	case hasCause && count+sign == 0:
		delete(m.CauseCounts, o.cause)
	case hasCause, sign > 0 && o.cause.State != 0 && len(m.CauseCounts) < maxCauseCount:
		m.CauseCounts[o.cause] += sign
	}

	counts, hasHour := m.HourlyCounts[o.hour]
	if !hasHour {
		if sign < 0 || o.hour < HourOf(m.CommittedAt).Add(-OutcomeHistory) {
			return
		}
		maps.DeleteFunc(m.HourlyCounts, func(hour clock.Timestamp, _ StateCounts) bool { return hour < o.hour.Add(-OutcomeHistory) })
	}
	counts[state] += sign
	m.HourlyCounts[o.hour] = counts
}

// CountOutcomes adds the records of an older format, whose outcomes are above newUncounted and at
// most UncountedOutcome, to the causes and the hourly counts.
func (m *Metadata) CountOutcomes(records []*Record, newUncounted uint64) {
	m.UncountedOutcome = newUncounted
	for _, r := range records {
		m.addOutcome(r.State, r.outcomeCounts(), +1)
	}
}
