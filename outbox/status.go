package outbox

import (
	"slices"
	"time"
)

// Status is the state of a whole outbox.
type Status struct {
	Queued    int `json:"queued"`
	Sending   int `json:"sending"`
	Delivered int `json:"delivered"`
	Rejected  int `json:"rejected"`
	Unknown   int `json:"unknown"`
	Cancelled int `json:"cancelled"`

	// Held counts the sending writes that wait for another API key.
	Held int `json:"held"`
	// LongWaits counts the writes whose Retry-After is over a day.
	LongWaits int `json:"long_waits"`
	// Failing counts the writes that have been failing for 15 minutes although the API is reachable.
	Failing      int     `json:"failing"`
	PendingBytes int     `json:"pending_bytes"`
	Pauses       []Pause `json:"pauses"`

	// At is the time of this status, on the same clock as the other times.
	At               time.Time `json:"at"`
	OldestPending    time.Time `json:"oldest_pending,omitzero"`
	NearestWindowEnd time.Time `json:"nearest_window_end,omitzero"`
	// OldestUnresolved is when the oldest pending, rejected or unknown write was accepted. The body of
	// such a write is kept for as long as it is unresolved.
	OldestUnresolved time.Time `json:"oldest_unresolved,omitzero"`
	// RestoredTo is the time of the backup whose restore has not been acknowledged.
	RestoredTo time.Time `json:"restored_to,omitzero"`
	// PausedAt is when an operator paused delivery, with the decision's actor and reason.
	PausedAt    time.Time `json:"paused_at,omitzero"`
	PausedBy    string    `json:"paused_by,omitempty"`
	PauseReason string    `json:"pause_reason,omitempty"`
	// CompactionError is why the last compaction failed. Erased data stays in the file until one succeeds.
	CompactionError string `json:"compaction_error,omitempty"`

	URL     string `json:"url,omitempty"`
	Profile string `json:"profile"`
	School  string `json:"school,omitempty"`
	// Encrypted means that the outbox needs a key. With Rekeying, some records, or a file's free pages,
	// are still unencrypted or have the previous key.
	Encrypted bool `json:"encrypted"`
	Rekeying  bool `json:"rekeying,omitempty"`
	// Format is the version of the stored format that this release writes.
	Format int `json:"format"`
}

// Pause is a hold on all the waiting writes of one scope.
type Pause struct {
	Scope string `json:"scope"`
	Hold
}

// NeedsPerson reports whether anything in the outbox needs an operator.
func (s Status) NeedsPerson() bool {
	return s.Rejected+s.Unknown+s.Held+s.LongWaits+s.Failing > 0 || !s.RestoredTo.IsZero() || s.CompactionError != "" ||
		slices.ContainsFunc(s.Pauses, func(p Pause) bool { return p.NeedsPerson })
}
