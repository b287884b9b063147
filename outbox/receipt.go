package outbox

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Receipt is what is known about a write, or about a group of writes. It contains no key.
type Receipt struct {
	Ref string `json:"ref"`
	// Number identifies the write in logs and traces, where a ref could name a child.
	Number    uint64 `json:"number,omitempty"`
	Operation string `json:"operation,omitempty"`
	// State, for a group, is the state of the part that is furthest from being delivered.
	State State `json:"state"`
	// Joined means that the submission was deduplicated against an earlier one, and stored nothing.
	Joined bool `json:"joined,omitempty"`
	// SupersededBy is the ref of a later write that sets some of the same values, so the server will
	// not keep all of this write's. It is set on a joined submission and by Writes.Get.
	SupersededBy string `json:"superseded_by,omitempty"`

	// ID is the server's id for the resource, once the write is delivered. It is never erased.
	ID       string `json:"id,omitempty"`
	Location string `json:"location,omitempty"`
	// Differences names the fields whose values on the server differ from those sent.
	Differences  []string     `json:"differences,omitempty"`
	Confirmation Confirmation `json:"confirmation,omitempty"`

	// Problem is why the write is rejected or unknown, or how its latest attempt failed.
	Problem *Problem `json:"problem,omitempty"`
	// Hold is what a pending write is waiting for. The receipt of a submission omits it.
	Hold     *Hold   `json:"hold,omitempty"`
	Attempts int     `json:"attempts"`
	History  []Event `json:"history,omitempty"`

	AcceptedAt time.Time `json:"accepted_at,omitzero"`
	SettledAt  time.Time `json:"settled_at,omitzero"`
	// WindowEnds is when a write in doubt becomes unknown.
	WindowEnds time.Time `json:"window_ends,omitzero"`
	// Cursor is the position of the write's latest outcome among all outcomes.
	Cursor uint64 `json:"cursor,omitempty"`
	// Erased means that the key and bodies have been pruned.
	Erased bool `json:"erased,omitempty"`

	Parts []Receipt `json:"parts,omitempty"`

	// resource is a pointer so that printing a receipt shows no children's data.
	resource *string
}

// Resource returns the resource from the server's response as JSON, or "" if it is not stored.
func (r Receipt) Resource() string {
	if r.resource == nil {
		return ""
	}
	return *r.resource
}

// WithResource returns a copy of the receipt whose [Receipt.Resource] is resource.
func (r Receipt) WithResource(resource string) Receipt {
	r.resource = &resource
	return r
}

// LogValue omits refs and the server's text from structured logs.
func (r Receipt) LogValue() slog.Value {
	return slog.GroupValue(slog.Uint64("write", r.Number), slog.String("operation", r.Operation), slog.String("state", r.State.String()))
}

// Err returns nil if the write is delivered, and otherwise an [*Error] that describes its state.
// For a group it returns the error of the first part that is in the group's state.
func (r Receipt) Err() error {
	if r.State == Delivered {
		return nil
	}
	for _, part := range r.Parts {
		if part.State == r.State {
			return part.Err()
		}
	}
	e := &Error{Ref: r.Ref, State: r.State, Problem: *cmp.Or(r.Problem, &Problem{})}
	switch {
	case r.State == Rejected:
		e.text, e.kinds = "rejected, and not applied: "+e.Summary(), append(e.Sentinels(), ErrRejected, ErrNeedsPerson)
	case r.State == Unknown && r.lastAttempt() == "key_reused":
		e.text, e.kinds = fmt.Sprintf("%v: %v", ErrUnknown, ErrKeyConflict), []error{ErrUnknown, ErrNeedsPerson, ErrKeyConflict}
	case r.State == Unknown:
		e.text, e.kinds = fmt.Sprintf("%v: %s", ErrUnknown, e.Summary()), []error{ErrUnknown, ErrNeedsPerson}
	case r.State == Cancelled:
		e.text, e.kinds = "cancelled, and not applied; retry it to send it", []error{ErrCancelled}
	default:
		r.describePending(e)
	}
	return e
}

func (r Receipt) lastAttempt() string {
	for _, event := range slices.Backward(r.History) {
		if event.Attempt {
			return event.What
		}
	}
	return ""
}

func (r Receipt) describePending(e *Error) {
	e.text, e.kinds = ErrPending.Error(), []error{ErrPending}
	if r.Hold != nil {
		e.text += ": " + r.Hold.String()
		if r.Hold.NeedsPerson {
			e.kinds = append(e.kinds, ErrNeedsPerson)
		}
		if r.Hold.Denied {
			e.kinds = append(e.kinds, ErrAuth)
		}
	}
	if r.Problem != nil {
		e.text += " (last attempt: " + e.Summary() + ")"
	}
}

// Event is an attempt or a decision in a write's history.
type Event struct {
	At time.Time `json:"at"`
	// What, for an attempt, is applied, refused, key_reused, in_progress, in_doubt, denied,
	// throttled, not_processed, unsent or lookup_failed (a read before the attempt failed, so it was
	// not sent). Otherwise it names the decision or the check.
	What    string `json:"what"`
	Attempt bool   `json:"attempt,omitempty"`
	Status  int    `json:"status,omitempty"`
	Why     string `json:"why,omitempty"`
	// Actor is the [Decision.Actor] of a decision.
	Actor string `json:"actor,omitempty"`
}

// Confirmation is the result of reading a delivered write back. It is 0 if that was not requested.
type Confirmation uint8

// The results of a confirming read.
const (
	Confirmed    Confirmation = iota + 1
	Contradicted              // see [Receipt.Differences]
	Unconfirmed               // the read failed, or the key may not read
)

var confirmationNames = []string{"", "confirmed", "contradicted", "unconfirmed"}

func (c Confirmation) String() string { return confirmationNames[int(c)%len(confirmationNames)] }

// MarshalText returns the result's name.
func (c Confirmation) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText parses a result's name.
func (c *Confirmation) UnmarshalText(name []byte) error {
	*c = Confirmation(max(slices.Index(confirmationNames, string(name)), 0))
	return nil
}
