// Package record defines the stored format: the record of a write, the metadata of an outbox, the
// index keys that are derived from them, and their encoding. All stores hold the same bytes.
package record

import (
	"slices"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/outbox"
)

// Record is a stored write. With State 0 it is a group of writes (see Parts) or an internal blob
// (see [BlobRef]), and is in no index.
//
// The fields that describe delivery combine as follows:
//
//	State      Doubt.Confirmed  Started       LeaseID      BlockedOn   Check
//	Queued     false            false         unset        either      none
//	Sending    false            true          set          unset       none   first attempt in flight
//	Sending    true             true          either       unset       none   replaying
//	Sending    true             false         unset        either      none   restored from a backup
//	Delivered  false            false         with Check   unset       either
//	Unknown    false            false         with Check   unset       either
//	others     false            false         unset        unset       none
type Record struct {
	Ref string
	// Number is the position in the order of acceptance. A correction keeps it.
	Number  uint64
	Version uint64
	// Digest is a keyed digest of the submitted content, by which a resubmission is deduplicated.
	Digest string
	Parts  []string
	State  outbox.State
	Request
	IdempotencyKey string
	TraceLink      string
	// Urgent means that a caller is waiting, so the write is sent before the backlog.
	Urgent bool

	AcceptedAt, SettledAt clock.Timestamp
	NotBefore             clock.Timestamp
	// HasRetryAfter means that NotBefore came from Retry-After, and HasLongWait that it is over a day.
	HasRetryAfter, HasLongWait bool
	// BlockedOn is the ref whose next change makes this write due again.
	BlockedOn string
	// BlockedOnRestore excludes BlockedOn. It ends when an operator acknowledges a restore.
	BlockedOnRestore bool
	// Started means that the write has been claimed, so it blocks all others with its ordering key.
	Started bool
	Doubt   Doubt

	// LeaseID is the lease under which a task for this write is in flight.
	LeaseID string
	// FencingToken increases with each claim. A result that carries an earlier token is ignored.
	FencingToken uint64
	AttemptCount int
	FailureCount int
	// FailingSince is the start of the current run of failed attempts.
	FailingSince clock.Timestamp
	// Escalated means that the run has lasted long enough to need an operator.
	Escalated bool
	// CountedInGeneration is 1 plus the circuit breaker's generation in which the write last failed.
	CountedInGeneration uint64

	// DuplicateChecked means that the duplicate check is no longer needed: an attempt that may have
	// been applied followed it, or an operator forced the write.
	DuplicateChecked bool
	Check            Check

	ID           string
	Location     string
	Resource     string
	Problem      outbox.Problem
	Differences  []string
	Confirmation outbox.Confirmation
	// Outcome is the position in the order of settlement.
	Outcome uint64
	History []Event

	Erased bool
	// Bound means that ID names a resource that this write did not create. FieldDigests then
	// describe the resource as it was read.
	Bound        bool
	FieldDigests []FieldDigest

	// Staged means that a caller's transaction committed the record, and no dispatcher has yet
	// numbered and counted it.
	Staged bool

	// These say how the metadata and the indexes know the record. They are valid while it is dirty
	// or staged.
	storedCounts counts
	storedKeys   outbox.Keys
	dirty        bool
	// unknownFields holds the tagged fields of a later release, to write them back.
	unknownFields string
}

// Doubt describes the earliest attempt that may have been applied. It is set when a write is claimed.
type Doubt struct {
	// Confirmed is false while the only such attempt is the one in flight.
	Confirmed bool
	Since     clock.Timestamp
	// ServerTime is the server's clock at Since, in Unix nanoseconds.
	ServerTime int64
	// EstimatedBy is the process that took ServerTime from the local clock, having seen no Date yet.
	EstimatedBy string
	// KeyFingerprint identifies the API key that a replay must use. It is empty if AnyKey is set,
	// which happens when a restored backup does not say.
	KeyFingerprint string
	AnyKey         bool
	// Restored means that the doubt comes from a restore and not from an attempt.
	Restored bool
	// EffectLookup says whether the write's effect must be looked up before each replay.
	EffectLookup EffectLookup
}

// EffectLookup is the need to look for a create's effect, after a response that the server's
// idempotency layer may not have stored.
type EffectLookup uint8

// The values are stored, and ordered by strictness.
const (
	LookupNone       EffectLookup = iota
	LookupIfPossible              // replay if the lookup is impossible
	LookupRequired                // become unknown if the lookup is impossible
)

// Check is a read that is due for an unknown or delivered write.
type Check uint8

// The values are stored.
const (
	CheckNone  Check = iota
	CheckFirst       // callers wait for its result
	CheckRetry       // the first had a transient error, and callers have been notified
)

// Event is an entry in a write's history.
type Event struct {
	At      clock.Timestamp
	Attempt bool
	What    string
	Status  int
	Why     string
	Actor   string
}

// FieldDigest records that a member had some value, without the value.
type FieldDigest struct{ Name, Digest string }

// BlobRef returns the ref of an internal record. No write has it, since refs have no control characters.
func BlobRef(name string) string { return "\x02" + name }

const maxAttemptEvents = 20

// AddEvent appends to the history, which keeps every decision and the latest attempts.
func (r *Record) AddEvent(e Event) {
	attemptCount, oldest := 0, -1
	for i, existing := range slices.Backward(r.History) {
		if existing.Attempt {
			attemptCount, oldest = attemptCount+1, i
		}
	}
	if e.Attempt && attemptCount >= maxAttemptEvents {
		r.History = slices.Delete(r.History, oldest, oldest+1)
	}
	r.History = append(r.History, e)
}

// IsGroup reports whether the record is not a write itself.
func (r *Record) IsGroup() bool { return r.State == 0 }

// IsResolved reports whether the write is delivered or cancelled, so that its body can be pruned.
func (r *Record) IsResolved() bool { return r.State == outbox.Delivered || r.State == outbox.Cancelled }

// IsCorrectable reports whether the write was certainly not applied and is not pending.
func (r *Record) IsCorrectable() bool {
	return r.State == outbox.Rejected || r.State == outbox.Cancelled
}

// IsUnsent reports whether the write is queued or rejected, so that it can be replaced or withdrawn.
func (r *Record) IsUnsent() bool { return r.State == outbox.Queued || r.State == outbox.Rejected }

// IsFinal reports whether the write has an outcome that callers can be notified of.
func (r *Record) IsFinal() bool { return !r.IsGroup() && !r.State.Pending() && r.Check != CheckFirst }

// IsBlocked reports whether the write waits for another write or for an operator to acknowledge a restore.
func (r *Record) IsBlocked() bool { return r.BlockedOn != "" || r.BlockedOnRestore }

// IsDirty reports whether [Record.MarkDirty] has been called since the last [Record.NextRow].
func (r *Record) IsDirty() bool { return r.dirty }

// MarkDirty must be called before a record is changed. It saves the index keys and counts that the
// change will replace.
func (r *Record) MarkDirty() {
	if r.Version > 0 && !r.Staged {
		r.storedKeys, r.storedCounts = r.Keys(), r.counts()
	}
	r.dirty = true
}

// NextRow ends a change: it increments the version, updates the counts in m unless the record is
// being staged, and returns the row to store, without its Data.
func (r *Record) NextRow(m *Metadata, staged bool) outbox.Row {
	r.Version++
	r.dirty, r.Staged = false, staged
	if !staged {
		m.add(r.storedCounts, -1)
		m.add(r.counts(), +1)
	}
	return outbox.Row{Ref: r.Ref, Number: r.Number, Version: r.Version, State: r.State, Keys: r.Keys(), Was: r.storedKeys, Staged: staged}
}

// counts is what a record contributes to the counts in the metadata.
type counts struct {
	state                                      outbox.State
	pendingBytes                               int
	hasUnresolvedRefs                          bool
	isDue, isBlocked, hasLongWait, isEscalated bool
	partition                                  Partition
	leaseID                                    string
	outcome                                    outcomeCounts
}

// PendingBytes returns what the record counts toward the limit on pending bytes.
func (r *Record) PendingBytes() int {
	if r.IsGroup() || r.IsResolved() {
		return 0
	}
	return r.Size()
}

func (r *Record) counts() counts {
	c := counts{state: r.State, pendingBytes: r.PendingBytes(), isBlocked: r.IsBlocked(), leaseID: r.LeaseID,
		hasLongWait: r.HasLongWait, isEscalated: r.Escalated, outcome: r.outcomeCounts()}
	c.hasUnresolvedRefs = c.pendingBytes > 0 && len(r.Placeholders) > 0
	c.partition, c.isDue = r.Partition()
	return c
}

// LastAttemptAt returns when the latest attempt ended, or 0.
func (r *Record) LastAttemptAt() clock.Timestamp {
	for _, e := range slices.Backward(r.History) {
		if e.Attempt {
			return e.At
		}
	}
	return 0
}
