package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

// schoolReport is one school in the result of status or resume with --all-schools.
type schoolReport struct {
	Label string `json:"school"`
	// Status is nil if the outbox cannot be read.
	*client.Status
	NeedsPerson bool   `json:"needs_person"`
	Error       string `json:"error,omitempty"`
	OwnerPID    int    `json:"owner_pid,omitempty"`
}

func newSchoolReport(school schoolState) schoolReport {
	r := schoolReport{Label: school.Label, NeedsPerson: school.NeedsPerson(), OwnerPID: school.ownerPID}
	if !school.Status.At.IsZero() {
		r.Status = &school.Status
		r.Pauses = append([]client.Pause{}, r.Pauses...) // never null in JSON
	}
	if school.Err != nil {
		r.Error = describeSchoolError(school.Err)
	}
	return r
}

func (r schoolReport) formatNote() string {
	var pause, owner string
	if r.Status != nil && len(r.Pauses) > 0 {
		pause = formatPause(r.Pauses[0])
	}
	if r.OwnerPID != 0 {
		owner = fmt.Sprint("opened by process ", r.OwnerPID)
	}
	if r.NeedsPerson {
		return "needs an operator: " + cmp.Or(r.Error, pause, "see its status")
	}
	return cmp.Or(pause, owner, "-")
}

func (s *schoolSet) printSchools(schools []schoolState) error {
	reports := make([]schoolReport, len(schools))
	for i, school := range schools {
		reports[i] = newSchoolReport(school)
	}
	switch {
	case s.json:
		return printJSONLines(s.stdout, reports)
	case len(reports) == 0:
		s.stdout.printLinef("No schools.")
		return nil
	}
	t := s.stdout.newTable()
	t.addRow("SCHOOL", "QUEUED", "SENDING", "DELIVERED", "REJECTED", "UNKNOWN", "CANCELLED", "NOTE")
	var commands []string
	for _, r := range reports {
		counts := slices.Repeat([]string{"-"}, 6)
		if r.Status != nil {
			for i, count := range []int{r.Queued, r.Sending, r.Delivered, r.Rejected, r.Unknown, r.Cancelled} {
				counts[i] = strconv.Itoa(count)
			}
		}
		t.addRow(slices.Concat([]string{quoteShellWord(r.Label)}, counts, []string{r.formatNote()})...)
		if r.Status != nil && r.Status.NeedsPerson() {
			commands = append(commands, s.selectSchool(r.Label).formatCommand("status"))
		}
	}
	t.flush()
	if commands != nil {
		s.stdout.printBlankLine()
		s.stdout.printLinef("For the causes and their fixes:")
	}
	for _, command := range commands {
		s.stdout.printLinef("  %s", command)
	}
	return nil
}

func (a *app) runStatusForAllSchools(ctx context.Context, useExitCode bool) error {
	return a.withSchools(ctx, openOptions{}, func(s *schoolSet) error {
		schools, err := s.listSchools(ctx)
		if err != nil {
			return err
		}
		if err := s.printSchools(schools); err != nil || !useExitCode || !slices.ContainsFunc(schools, schoolState.NeedsPerson) {
			return err
		}
		return exitNeedsOperator
	})
}

// runListForAllSchools applies request.Limit to the total. A school that cannot be read is named and skipped.
func (a *app) runListForAllSchools(ctx context.Context, request admin.ListRequest) error {
	return a.withSchools(ctx, openOptions{}, func(s *schoolSet) (result error) {
		schools, err := s.listSchools(ctx)
		if err != nil {
			return err
		}
		listedCount := 0
		for _, school := range schools {
			remaining := request
			if request.Limit > 0 {
				remaining.Limit -= listedCount
			}
			if request.Limit > 0 && remaining.Limit == 0 {
				break
			}
			err := s.withSchool(ctx, school.Label, func(t *admin.Target) error {
				previousCount := listedCount
				return admin.ListWrites.Stream(ctx, t, remaining, func(page []admin.Write) error {
					isFirstPage := listedCount == previousCount
					listedCount += len(page)
					return s.printSchoolWrites(school.Label, page, isFirstPage)
				})
			})
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				s.stderr.printLinef("waqar: school %s is not listed: %v", quoteShellWord(school.Label), err)
				result = exitFailed
			}
		}
		s.printListFooter(listedCount, request.Limit)
		return result
	})
}

func (a *app) printSchoolWrites(label string, page []admin.Write, isFirstPage bool) error {
	if !a.json {
		if isFirstPage {
			a.stdout.printLinef("School %s:", quoteShellWord(label))
		}
		a.printWrites(page, isFirstPage)
		return nil
	}
	type schoolWrite struct {
		School string `json:"school"`
		admin.Write
	}
	for _, w := range page {
		if err := printJSON(a.stdout, schoolWrite{label, w}); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) runResumeForAllSchools(ctx context.Context) error {
	if a.schools.keyDirectory == "" {
		return usageErrorf("resume --all-schools requires --key-dir")
	}
	return a.withSchools(ctx, openOptions{deliver: true, serve: true}, func(s *schoolSet) error {
		waitErrors, err := s.waitForSchools(ctx)
		if err != nil {
			return err
		}
		schools, err := s.listSchools(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		for i, school := range schools {
			schools[i].Err = cmp.Or(school.Err, waitErrors[school.Label])
		}
		sortSchools(schools)
		if err := s.printSchools(schools); err != nil {
			return err
		}
		return exitForSchools(schools)
	})
}

// waitForSchools waits for one school at a time, while the manager delivers for all of them. It
// returns each school's error by label. --timeout and Ctrl-C end it without an error.
func (s *schoolSet) waitForSchools(ctx context.Context) (map[string]error, error) {
	// This precedes the statuses, so that a staged write which is processed in between is not missed.
	summaries, err := s.database.ReadSummaries(ctx)
	if err != nil {
		return nil, err
	}
	schools, err := s.listSchools(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	waitErrors := map[string]error{}
	for _, school := range schools {
		hasStaged := slices.ContainsFunc(summaries, func(x outbox.SchoolSummary) bool { return x.HasStaged && x.Label == school.Label })
		if !school.hasPendingWrites() && !hasStaged {
			continue
		}
		err := s.waitForSchool(ctx, school.Label)
		if ctx.Err() != nil {
			s.printWaitEnd(ctx.Err())
			break
		}
		waitErrors[school.Label] = err
	}
	return waitErrors, nil
}

func (s *schoolSet) waitForSchool(ctx context.Context, label string) error {
	prefix := "waqar: school " + quoteShellWord(label) + ": "
	for {
		err := s.withSchool(ctx, label, func(t *admin.Target) error {
			if t.OwnerPID() != 0 {
				s.stderr.printLinef("%sprocess %d has the outbox open; waiting for it to deliver or to close the outbox", prefix, t.OwnerPID())
			}
			return admin.WaitForStore.Stream(ctx, t, admin.Empty{}, s.newProgressHandler(prefix, progressBar{}, 0))
		})
		if !errors.Is(err, admin.ErrOwnerGone) {
			return err
		}
		s.lockDeadline = time.Now().Add(failoverLockTimeout)
	}
}

// exitForSchools returns the most urgent of the schools' exit codes.
func exitForSchools(schools []schoolState) error {
	var codes []error
	for _, school := range schools {
		codes = append(codes, exitForStore(school.Status))
		if _, isKeyErr := errors.AsType[schoolKeyError](school.Err); isKeyErr {
			codes = append(codes, exitNeedsOperator)
		} else if school.Err != nil {
			codes = append(codes, exitFailed)
		}
	}
	for _, code := range []error{exitNeedsOperator, exitFailed, exitPending} {
		if slices.Contains(codes, code) {
			return code
		}
	}
	return nil
}
