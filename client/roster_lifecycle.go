package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/outbox"
)

// ErrNeedsConfirmation means that [Roster.SyncEntries] stored nothing, because it would clear values
// of, or deactivate, an unusual share of the roster. Check the input, then set [RosterOptions.Confirmed].
var ErrNeedsConfirmation = errors.New("the sync needs confirmation")

// A run is unusual if it affects more than unusualPercent of the known students, and at least
// minUnusualCount of them or all.
const unusualPercent, minUnusualCount = 20, 3

// RosterEntry is one student of a roster.
type RosterEntry struct {
	Ref     string
	Student NewStudent
	// Status may be nil, which leaves the status as it is, except that a student whom a sync
	// deactivated as missing becomes active again.
	Status *StudentStatus
}

// RosterOptions configures [Roster.SyncEntries]. The zero value reports missing students and changes
// only what the entries change.
type RosterOptions struct {
	// DryRun reports what would be done, and stores nothing.
	DryRun bool
	// RefPrefix limits the students who can be missing to those whose refs start with it. By
	// default they are all that this outbox has created or bound.
	RefPrefix string
	// DeactivateMissing makes the missing students inactive.
	DeactivateMissing bool
	// ReportEdits lists the school's students once, and reports the fields of the entries that were
	// changed in Waqar. RepairEdits also sets them back. By default such an edit stands until the
	// entry changes that field.
	ReportEdits, RepairEdits bool
	// Confirmed allows a run that clears values of, or deactivates, over 20% of the known students.
	// One that affects only one or two students, and not all, needs no confirmation.
	Confirmed bool
}

// RosterEdit is a student who differs in Waqar from what this outbox delivered.
type RosterEdit struct {
	Ref    string
	Fields []string
	// Removed means that Waqar no longer lists the student, as after a merge. No sync repairs that:
	// see [Writes.Bind].
	Removed bool
}

// SyncEntries is [Roster.SyncAll] for a whole roster, with statuses and missing students. It takes
// the option [In]. If the error matches [ErrNeedsConfirmation], the report is that of a dry run.
func (r Roster) SyncEntries(ctx context.Context, entries []RosterEntry, options RosterOptions, writeOptions ...WriteOption) (RosterReport, error) {
	callerTx, err := parseSyncOptions(writeOptions)
	if err != nil {
		return RosterReport{}, err
	}
	sync := r.client.domain.NewRosterSync(domain.RosterOptions{
		FindsMissing: true, DeactivatesMissing: options.DeactivateMissing, RefPrefix: options.RefPrefix,
		FindsEdits: options.ReportEdits || options.RepairEdits, RepairsEdits: options.RepairEdits, CallerTx: callerTx,
	})
	students := func(yield func(domain.RosterInput) bool) {
		for _, entry := range entries {
			if !yield(domain.RosterInput(entry)) {
				return
			}
		}
	}
	if options.Confirmed {
		return runRosterSync(ctx, sync, students, options.DryRun)
	}
	var plan RosterReport
	var affectedCount int
	var studentErrs []error
	err = sync.Run(ctx, students, true, func(result domain.RosterResult) {
		plan.addResult(result)
		if result.Err == nil && (result.Clears || result.Deactivates) {
			affectedCount++
		}
		if result.Err != nil && len(studentErrs) < maxJoinedErrors {
			studentErrs = append(studentErrs, result.Err)
		}
	})
	plan.NeedsConfirmation = affectedCount*100 > plan.Known*unusualPercent && affectedCount >= min(minUnusualCount, plan.Known)
	switch {
	case options.DryRun:
		return plan, joinRosterErrors(studentErrs, err)
	case err != nil:
		return RosterReport{}, err
	case plan.NeedsConfirmation:
		return plan, outbox.NewError(fmt.Sprintf("%v: it would deactivate %d and clear values of %d of %d students; %v",
			ErrNeedsConfirmation, plan.Deactivated, plan.Cleared, plan.Known, ErrNotStored), ErrNeedsConfirmation, ErrNotStored)
	case len(plan.Changes) == 0:
		return plan, nil
	}
	return runRosterSync(ctx, sync, students, false)
}
