package client

import "github.com/waqargo/waqar-go/outbox"

// Receipt is the state of a write or a batch: its State, the server's ID, its Hold, Problem and
// History. Its method Err ([outbox.Receipt.Err]) returns nil only if it is delivered, and its
// method Resource ([outbox.Receipt.Resource]) returns the resource in the response, as JSON. See
// [outbox.Receipt].
type Receipt = outbox.Receipt

// State is the delivery state of a write, such as [Queued] or [Delivered]. See [outbox.State].
type State = outbox.State

// Hold is what a pending write is waiting for. See [outbox.Hold].
type Hold = outbox.Hold

// Reason is the cause of a [Hold], such as [HoldBackoff]. See [outbox.Reason].
type Reason = outbox.Reason

// Problem is why a request was rejected or is failing. See [outbox.Problem].
type Problem = outbox.Problem

// Event is an attempt or a decision in a write's history. See [outbox.Event].
type Event = outbox.Event

// Pause is a [Hold] on every pending write of one scope. See [outbox.Pause].
type Pause = outbox.Pause

// Status summarizes a store; [Writes.Status] returns it. See [outbox.Status].
type Status = outbox.Status

// Decision has the reason and options of an operator's action, such as [Writes.Cancel]. See
// [outbox.Decision].
type Decision = outbox.Decision

// Finding is the known outcome of an unknown write; use [Applied] or [NotApplied]. See
// [outbox.Finding].
type Finding = outbox.Finding

// Fix is a suggested action for a stuck write; a [Receipt]'s method SuggestFixes returns them. See
// [outbox.Fix], and [outbox.Action] for its actions.
type Fix = outbox.Fix

// The states of a write.
const (
	Queued    = outbox.Queued    // no attempt can have been applied
	Sending   = outbox.Sending   // in flight or in doubt
	Delivered = outbox.Delivered // applied
	Rejected  = outbox.Rejected  // certainly not applied
	Unknown   = outbox.Unknown   // may have been applied, and no replay can tell
	Cancelled = outbox.Cancelled // withdrawn while certainly not applied
)

// The reasons for a [Hold].
const (
	HoldInFlight    = outbox.HoldInFlight
	HoldBackoff     = outbox.HoldBackoff
	HoldFailing     = outbox.HoldFailing
	HoldWrongSchool = outbox.HoldWrongSchool
	HoldRetryAfter  = outbox.HoldRetryAfter
	HoldQuota       = outbox.HoldQuota
	HoldPaused      = outbox.HoldPaused
	HoldNoKey       = outbox.HoldNoKey
	HoldOutage      = outbox.HoldOutage
	HoldCredential  = outbox.HoldCredential
	HoldBehind      = outbox.HoldBehind
	HoldRestore     = outbox.HoldRestore
	HoldChecking    = outbox.HoldChecking

	HoldOperatorPause = outbox.HoldOperatorPause
)

// The values of a [Receipt]'s Confirmation; see [WithConfirmation].
const (
	Confirmed    = outbox.Confirmed
	Contradicted = outbox.Contradicted
	Unconfirmed  = outbox.Unconfirmed
)
