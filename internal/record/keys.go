package record

import (
	"encoding/binary"
	"math"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/outbox"
)

// The first bytes of index keys. They are stored. Each key ends in a number that makes it unique.
const (
	prefixDue        = "d" // partition, due time
	prefixBlocked    = "w" // blocking ref
	prefixInFlight   = "f" // lease id
	prefixOrdering   = "l" // ordering key, position
	prefixPending    = "p"
	prefixOutcome    = "o"
	prefixInDoubt    = "s" // start of doubt
	prefixRejected   = "r"
	prefixUnknown    = "u"
	prefixUnresolved = "n"
)

// Position is where a write stands among those with its ordering key.
type Position string

// The values are stored.
const (
	PositionActive    Position = "\x00a" // started, unknown or being checked: it blocks all others
	PositionWaiting   Position = "\x00q" // numbered in descending order, so the next key is the previous write
	PositionRejected  Position = "\x00r"
	PositionDelivered Position = "\x00g"
	PositionAny       Position = "\x00"
)

// Stored values that stand in the field of a fingerprint or a ref.
const (
	storedAnyKey           = "*"
	storedCheckPartition   = "?"
	storedBlockedOnRestore = "\x01"
)

// NoLimit is the Limit of a range that is read whole.
const NoLimit = math.MaxInt32

// Partition is a part of the queue of due writes. A pause or a missing API key stops a whole
// partition, so the scheduler skips it without reading its records.
type Partition struct {
	Kind  PartitionKind
	Scope string
	// KeyFingerprint is set for PartitionReplay only.
	KeyFingerprint string
	Urgent         bool
}

// PartitionKind says what is due for the writes of a partition.
type PartitionKind uint8

// The kinds of partition.
const (
	PartitionFirstSend    PartitionKind = iota // writes that are not in doubt
	PartitionReplay                            // replays under one API key
	PartitionReplayAnyKey                      // replays under whichever API key is current
	PartitionCheck                             // reads for unknown or delivered writes
)

// IsReplay reports whether the partition's writes are in doubt.
func (p Partition) IsReplay() bool {
	return p.Kind == PartitionReplay || p.Kind == PartitionReplayAnyKey
}

func (p Partition) storedFingerprint() string {
	return [...]string{PartitionReplay: p.KeyFingerprint, PartitionReplayAnyKey: storedAnyKey, PartitionCheck: storedCheckPartition}[p.Kind]
}

func (p *Partition) setStoredFingerprint(stored string) {
	switch stored {
	case "":
	case storedAnyKey:
		p.Kind = PartitionReplayAnyKey
	case storedCheckPartition:
		p.Kind = PartitionCheck
	default:
		p.Kind, p.KeyFingerprint = PartitionReplay, stored
	}
}

// KeyPrefix returns what the queue keys of the partition's writes start with.
func (p Partition) KeyPrefix() string {
	urgency := "\x00b"
	if p.Urgent {
		urgency = "\x00a"
	}
	return prefixDue + p.Scope + "\x00" + p.storedFingerprint() + urgency
}

// SendPartition returns the partition from which the write is sent when it is due.
func (r *Record) SendPartition() Partition {
	p := Partition{Scope: r.Scope, KeyFingerprint: r.Doubt.KeyFingerprint, Urgent: r.Urgent}
	if r.Doubt.AnyKey {
		p.Kind = PartitionReplayAnyKey
	} else if p.KeyFingerprint != "" {
		p.Kind = PartitionReplay
	}
	return p
}

// Partition returns the partition in which the record is queued, if it is.
func (r *Record) Partition() (p Partition, isQueued bool) {
	switch {
	case r.LeaseID != "" || r.IsBlocked():
		return Partition{}, false
	case r.Check != CheckNone:
		return Partition{Kind: PartitionCheck}, true
	}
	return r.SendPartition(), r.State.Pending()
}

// DueAt returns the time by which the record is sorted in its partition.
func (r *Record) DueAt() clock.Timestamp { return max(r.AcceptedAt, r.NotBefore) }

func (r *Record) storedBlocker() string {
	if r.BlockedOnRestore {
		return storedBlockedOnRestore
	}
	return r.BlockedOn
}

func (k OrderingKey) keyPrefix(position Position) string {
	if k.Ref != "" {
		return prefixOrdering + k.Kind + "@" + k.Ref + string(position)
	}
	return prefixOrdering + k.Kind + ":" + k.ID + string(position)
}

func sortable[N ~uint64 | ~int64](n N) string {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], uint64(n))
	return string(b[:])
}

// Keys returns the record's key in each index.
func (r *Record) Keys() (keys outbox.Keys) {
	if r.IsGroup() || r.Staged {
		return keys
	}
	number := sortable(r.Number)

	if partition, isQueued := r.Partition(); isQueued {
		keys[outbox.ByQueue] = partition.KeyPrefix() + sortable(r.DueAt()) + number
	} else if r.LeaseID != "" {
		keys[outbox.ByQueue] = prefixInFlight + r.LeaseID + "\x00" + number
	} else if r.IsBlocked() {
		keys[outbox.ByQueue] = prefixBlocked + r.storedBlocker() + "\x00" + number
	}

	switch {
	case r.OrderingKey.IsZero():
	case r.Started || r.State == outbox.Unknown || r.Check != CheckNone:
		keys[outbox.ByLine] = r.OrderingKey.keyPrefix(PositionActive) + number
	case r.State.Pending():
		keys[outbox.ByLine] = r.OrderingKey.keyPrefix(PositionWaiting) + sortable(^r.Number)
	case r.State == outbox.Rejected:
		keys[outbox.ByLine] = r.OrderingKey.keyPrefix(PositionRejected) + number
	case r.State == outbox.Delivered:
		keys[outbox.ByLine] = r.OrderingKey.keyPrefix(PositionDelivered) + number
	}

	if r.State.Pending() {
		keys[outbox.ByOrder] = prefixPending + number
	} else {
		keys[outbox.ByOrder] = prefixOutcome + sortable(r.Outcome)
	}

	switch {
	case r.State == outbox.Sending && r.Doubt.Confirmed:
		keys[outbox.ByAttention] = prefixInDoubt + sortable(r.Doubt.Since) + number
	case r.State == outbox.Rejected:
		keys[outbox.ByAttention] = prefixRejected + number
	case r.State == outbox.Unknown:
		keys[outbox.ByAttention] = prefixUnknown + number
	case r.State == outbox.Queued && len(r.Placeholders) > 0:
		keys[outbox.ByAttention] = prefixUnresolved + number
	}
	return keys
}

// Range is a range of one index. The functions that return one give it no limit.
type Range outbox.Range

func withPrefix(index outbox.Index, prefix string) Range {
	last := len(prefix) - 1
	return Range{Index: index, From: prefix, To: prefix[:last] + string([]byte{prefix[last] + 1}), Limit: NoLimit}
}

// First limits the range to its first count records.
func (r Range) First(count int) Range {
	r.Limit = count
	return r
}

// ForUpdate skips the records that a caller's transaction has locked.
func (r Range) ForUpdate() Range {
	r.Claim = true
	return r
}

// After returns the rest of the range, after a record that it contains.
func (r Range) After(last *Record) Range {
	r.From = last.Keys()[r.Index] + "\x00"
	return r
}

// Above narrows a range that is sorted by number or by outcome to the values above n.
func (r Range) Above(n uint64) Range {
	r.From += sortable(n) + "\x00"
	return r
}

// Below is the opposite of [Range.Above].
func (r Range) Below(n uint64) Range {
	r.To = r.From + sortable(n)
	return r
}

// Queued selects the writes of a partition, by due time.
func Queued(p Partition) Range { return withPrefix(outbox.ByQueue, p.KeyPrefix()) }

// SplitQueued splits [Queued] into the writes that are due at now and those that are due later.
func SplitQueued(p Partition, now clock.Timestamp) (due, later Range) {
	due = Queued(p)
	later = due
	later.From += sortable(now + 1)
	due.To = later.From
	return due, later
}

// BlockedOn selects the writes that wait for ref.
func BlockedOn(ref string) Range { return withPrefix(outbox.ByQueue, prefixBlocked+ref+"\x00") }

// BlockedOnRestore selects the creates that wait for a restore to be acknowledged.
func BlockedOnRestore() Range { return BlockedOn(storedBlockedOnRestore) }

// InFlight selects the writes that are claimed under a lease.
func InFlight(leaseID string) Range { return withPrefix(outbox.ByQueue, prefixInFlight+leaseID+"\x00") }

// Staged selects the records that callers' transactions have committed, in commit order.
func Staged() Range { return withPrefix(outbox.ByQueue, outbox.StagedPrefix) }

// Ordered selects the writes at one position of an ordering key.
func Ordered(key OrderingKey, position Position) Range {
	return withPrefix(outbox.ByLine, key.keyPrefix(position))
}

// WaitingBefore selects the waiting writes of an ordering key that precede number, latest first.
func WaitingBefore(key OrderingKey, number uint64) Range {
	return Ordered(key, PositionWaiting).Above(^number)
}

// WaitingAfter selects the waiting writes of an ordering key that follow number, latest first.
func WaitingAfter(key OrderingKey, number uint64) Range {
	return Ordered(key, PositionWaiting).Below(^number)
}

// Pending selects the queued and sending writes, by number.
func Pending() Range { return withPrefix(outbox.ByOrder, prefixPending) }

// Settled selects the other writes, by outcome.
func Settled() Range { return withPrefix(outbox.ByOrder, prefixOutcome) }

// InDoubt selects the writes in confirmed doubt, oldest doubt first.
func InDoubt() Range { return withPrefix(outbox.ByAttention, prefixInDoubt) }

// Rejected selects the rejected writes, by number.
func Rejected() Range { return withPrefix(outbox.ByAttention, prefixRejected) }

// Unknown selects the unknown writes, by number.
func Unknown() Range { return withPrefix(outbox.ByAttention, prefixUnknown) }

// Unresolved selects the queued writes that have placeholders, by number.
func Unresolved() Range { return withPrefix(outbox.ByAttention, prefixUnresolved) }
