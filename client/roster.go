package client

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"

	"github.com/waqargo/waqar-go/internal/domain"
)

// Roster synchronizes Waqar's students with yours. It compares each student with what this outbox
// has delivered or has pending. It never matches by name, never deletes, and deactivates only
// through [Roster.SyncEntries]. Its writes are enqueued: call [Client.Flush] to wait for them.
//
// An optional field that is nil, empty or blank is absent. An absent field is cleared only if a
// sync or the student's create set its value and the server still holds that value, so edits by
// the school or by [Students.Update] are kept. By default that is a sync's only read. If
// the read fails, or the API key may not read, the clear is left to a later sync.
type Roster struct{ client *Client }

// RosterAction is what a sync does for one student.
type RosterAction string

// The actions of a sync.
const (
	RosterUnchanged RosterAction = "unchanged"
	RosterCreate    RosterAction = "create"
	RosterPatch     RosterAction = "patch"
	RosterFailed    RosterAction = "failed"
	// RosterDeactivate is the patch of a student who is missing from the input.
	RosterDeactivate RosterAction = "deactivate"
)

// RosterChange is what a sync did, or would do, for one student.
type RosterChange struct {
	Ref    string
	Action RosterAction
	// Fields are the names of the patched fields.
	Fields []string
	// Write is the ref of the create or the patch. After a failure it is the ref of the stored
	// write that caused it, if any.
	Write string
	// Err is the cause of a failure: invalid input, or the same edit as one that the server rejected.
	Err error
}

// RosterReport summarizes a sync.
type RosterReport struct {
	Created, Patched, Unchanged, Failed int
	// Changes lists every student who is not unchanged, in the order given.
	Changes []RosterChange

	// Cleared counts the students who lose a value. Deactivated counts those who stop being active,
	// by their status or because they are missing. Both are also counted in Patched.
	Cleared, Deactivated int
	// Known counts the students of this sync whom the outbox had before, including the missing.
	Known int

	// The rest is set only by [Roster.SyncEntries].

	// Missing has the refs of the active students who are not in the input.
	Missing []string
	// Edits lists the differences found in Waqar, if [RosterOptions] asks for them.
	Edits []RosterEdit
	// NeedsConfirmation means that the run stops without [RosterOptions.Confirmed].
	NeedsConfirmation bool
}

// Sync creates the student, patches the fields that differ, or does nothing.
func (r Roster) Sync(ctx context.Context, ref string, student NewStudent) (RosterChange, error) {
	report, err := r.SyncAll(ctx, func(yield func(string, NewStudent) bool) { yield(ref, student) })
	switch {
	case len(report.Changes) > 0:
		return report.Changes[0], err
	case err != nil:
		return RosterChange{Ref: ref, Action: RosterFailed, Err: err}, err
	}
	return RosterChange{Ref: ref, Action: RosterUnchanged}, nil
}

// SyncAll syncs a sequence of students by ref, such as maps.All of a map. One student's failure
// does not stop the others: the error joins the first ten, and the report has them all. The error
// is a [slog.LogValuer] that omits refs.
func (r Roster) SyncAll(ctx context.Context, students iter.Seq2[string, NewStudent]) (RosterReport, error) {
	return r.runSync(ctx, students, false)
}

// Plan reports what [Roster.SyncAll] would do, and stores nothing.
func (r Roster) Plan(ctx context.Context, students iter.Seq2[string, NewStudent]) (RosterReport, error) {
	return r.runSync(ctx, students, true)
}

// Bind records that ref is the existing student id, so that no sync creates them. It reads the
// student, so that the next sync patches only what differs. If the API key may not read, the next
// sync sends every field that it is given. Values that the school entered are never cleared.
func (r Roster) Bind(ctx context.Context, ref string, id ID) error {
	return r.client.domain.BindStudent(ctx, ref, id)
}

// BindAll is [Roster.Bind] for many refs, from one listing of the school's students. One failure does
// not stop the others: the error joins them. A ref that has another id is refused; see [Writes.Bind].
func (r Roster) BindAll(ctx context.Context, ids iter.Seq2[string, ID]) error {
	var errs []error
	err := r.client.domain.BindStudents(ctx, ids, func(err error) { errs = append(errs, err) })
	return joinRosterErrors(errs, err)
}

const maxJoinedErrors = 10

func (r Roster) runSync(ctx context.Context, students iter.Seq2[string, NewStudent], dryRun bool) (RosterReport, error) {
	return runRosterSync(ctx, r.client.domain.NewRosterSync(domain.RosterOptions{}), func(yield func(domain.RosterInput) bool) {
		students(func(ref string, student NewStudent) bool {
			return yield(domain.RosterInput{Ref: ref, Student: student})
		})
	}, dryRun)
}

func runRosterSync(ctx context.Context, sync *domain.RosterSync, students iter.Seq[domain.RosterInput], dryRun bool) (RosterReport, error) {
	var report RosterReport
	var errs []error
	err := sync.Run(ctx, students, dryRun, func(result domain.RosterResult) {
		report.addResult(result)
		if result.Err != nil && len(errs) < maxJoinedErrors {
			errs = append(errs, result.Err)
		}
	})
	return report, joinRosterErrors(errs, err)
}

func joinRosterErrors(studentErrs []error, runErr error) error {
	if runErr != nil {
		studentErrs = append(studentErrs, runErr)
	}
	if studentErrs == nil {
		return nil
	}
	return &rosterError{studentErrs}
}

func (r *RosterReport) addResult(result domain.RosterResult) {
	change := RosterChange{Ref: result.Ref, Fields: result.PatchedFields, Write: result.WriteRef, Err: result.Err}
	if result.IsKnown {
		r.Known++
	}
	if result.IsMissing {
		r.Missing = append(r.Missing, result.Ref)
	}
	if result.IsRemoved || len(result.EditedFields) > 0 {
		r.Edits = append(r.Edits, RosterEdit{Ref: result.Ref, Fields: result.EditedFields, Removed: result.IsRemoved})
	}
	switch {
	case result.Err != nil:
		r.Failed++
		change.Action, change.Write = RosterFailed, ""
		if cause, ok := errors.AsType[*Error](result.Err); ok && cause.State != 0 {
			change.Write = cause.Ref
		}
	case result.IsCreate:
		r.Created++
		change.Action = RosterCreate
	case result.WriteRef != "":
		r.Patched++
		change.Action = RosterPatch
		if result.IsMissing {
			change.Action = RosterDeactivate
		}
		if result.Clears {
			r.Cleared++
		}
		if result.Deactivates {
			r.Deactivated++
		}
	case result.IsMissing:
		return
	default:
		r.Unchanged++
		return
	}
	r.Changes = append(r.Changes, change)
}

// rosterError is [errors.Join] with a LogValue. slog would log a joined error's text, which has refs.
type rosterError struct{ errs []error }

func (e *rosterError) Error() string { return errors.Join(e.errs...).Error() }

func (e *rosterError) Unwrap() []error { return e.errs }

func (e *rosterError) LogValue() slog.Value {
	messages := make([]string, len(e.errs))
	for i, err := range e.errs {
		messages[i] = err.Error()
		if cause, ok := errors.AsType[*Error](err); ok {
			messages[i] = cause.LogValue().String()
		}
	}
	return slog.StringValue(strings.Join(messages, "; "))
}
