package admin

import (
	"context"
	"errors"

	"github.com/waqargo/waqar-go/client"
)

// RosterRequest has the arguments of [client.Roster.SyncEntries]. It contains children's data.
type RosterRequest struct {
	Entries []client.RosterEntry
	Options client.RosterOptions
}

// RosterReport is a [client.RosterReport] that survives a JSON round trip.
type RosterReport struct {
	Created           int            `json:"created"`
	Patched           int            `json:"patched"`
	Unchanged         int            `json:"unchanged"`
	Failed            int            `json:"failed"`
	Cleared           int            `json:"cleared"`
	Deactivated       int            `json:"deactivated"`
	Known             int            `json:"known"`
	NeedsConfirmation bool           `json:"needs_confirmation"`
	Missing           []string       `json:"missing"`
	Changes           []RosterChange `json:"changes"`
}

// RosterChange is a [client.RosterChange] with its error as text.
type RosterChange struct {
	Ref    string              `json:"ref"`
	Action client.RosterAction `json:"action"`
	Fields []string            `json:"fields,omitempty"`
	Write  string              `json:"write,omitempty"`
	Why    string              `json:"why,omitempty"`
	// InputErrors is set if the entry is invalid, and not if a stored write made it fail.
	InputErrors []client.FieldError `json:"input_errors,omitempty"`
}

// SyncRoster reports a student's failure in that student's change. Its error means that the run
// stopped, and repeating it is safe.
var SyncRoster = newOperation("sync-roster", func(ctx context.Context, s *session, request RosterRequest) (RosterReport, error) {
	r, err := s.Roster.SyncEntries(ctx, request.Entries, request.Options)
	if err := findRunError(r, err); err != nil {
		return RosterReport{}, err
	}
	report := RosterReport{
		Created: r.Created, Patched: r.Patched, Unchanged: r.Unchanged, Failed: r.Failed, Cleared: r.Cleared, Deactivated: r.Deactivated,
		Known: r.Known, NeedsConfirmation: r.NeedsConfirmation, Missing: r.Missing, Changes: make([]RosterChange, len(r.Changes)),
	}
	for i, c := range r.Changes {
		change := RosterChange{Ref: c.Ref, Action: c.Action, Fields: c.Fields, Write: c.Write}
		if c.Err != nil {
			change.Why = c.Err.Error()
		}
		if errors.Is(c.Err, client.ErrInvalid) && c.Write == "" {
			change.InputErrors = toFieldErrors(c.Err)
		}
		report.Changes[i] = change
	}
	return report, nil
})

// findRunError returns err unless it only joins the errors of single students. The error that
// stopped a run is joined last.
func findRunError(report client.RosterReport, err error) error {
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined || len(joined.Unwrap()) == 0 {
		return err
	}
	errs := joined.Unwrap()
	for _, change := range report.Changes {
		if change.Err != nil && errors.Is(errs[len(errs)-1], change.Err) {
			return nil
		}
	}
	return err
}
