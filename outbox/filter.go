package outbox

import "time"

// Filter selects the writes that match all of its non-zero fields.
type Filter struct {
	States []State `json:"states,omitempty"`
	// Code is a problem's code ("already_exists"), its HTTP status ("422"), or a [Problem.CauseCode].
	Code      string `json:"code,omitempty"`
	Operation string `json:"operation,omitempty"`
	RefPrefix string `json:"ref_prefix,omitempty"`
	// Since (inclusive) and Until (exclusive) limit the time at which a write was settled, or at which
	// a pending write was accepted.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`

	// Limit, if positive, makes a bulk preview or an export select only the first writes that match,
	// which within a state are the oldest. Cursor is "" or the [BulkPlan.Next] to continue from.
	// A search has parameters of its own for both.
	Limit  int    `json:"limit,omitempty"`
	Cursor string `json:"cursor,omitempty"`
}

// Page is a part of a list of writes.
type Page struct {
	Writes []Receipt `json:"writes"`
	// Next is the cursor of the next page, or "" after the last one. It contains no ref. The cost of a
	// page is bounded, so a page with a cursor can be short or empty.
	Next string `json:"next,omitempty"`
}

// HourCounts counts the writes whose current outcome was reached in one hour.
type HourCounts struct {
	Start     time.Time `json:"start"`
	Delivered int       `json:"delivered"`
	Rejected  int       `json:"rejected"`
	Unknown   int       `json:"unknown"`
	Cancelled int       `json:"cancelled"`
}
