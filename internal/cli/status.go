package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

type statusReport struct {
	client.Status
	NeedsPerson bool             `json:"needs_person"`
	Stuck       []writeWithFixes `json:"stuck"`
	Causes      []causeWithFixes `json:"causes"`
	// OwnerPID is the other process that has the file open, if any.
	OwnerPID int `json:"owner_pid,omitempty"`
}

func (a *app) newStatusCommand() *cobra.Command {
	var useExitCode bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show counts by state, pauses, and stuck writes",
		Long: `Show counts by state, pauses, the nearest replay deadline, and the stuck writes by cause, with the commands
that fix them. It needs only --outbox, sends nothing, and exits with 0 unless --exit-code is given.`,
		Example: `  waqar status --outbox waqar.db
  waqar status --outbox waqar.db --json | jq .needs_person
  waqar status --all-schools --outbox outboxes/`,
		Args: requireNoArgs,
		RunE: a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error {
			if a.schools.all {
				return a.runStatusForAllSchools(ctx, useExitCode)
			}
			return a.withFailover(ctx, openOptions{}, func(t *admin.Target) error {
				report, err := a.loadStatusReport(ctx, t)
				if err != nil {
					return err
				}
				if err := a.printStatus(report); err != nil || !useExitCode || !report.NeedsPerson {
					return err
				}
				return exitNeedsOperator
			})
		}),
	}
	cmd.Flags().BoolVar(&useExitCode, "exit-code", false, exitCodeUsage)
	a.schools.register(cmd)
	return cmd
}

func (a *app) showStatus(ctx context.Context, t *admin.Target) error {
	report, err := a.loadStatusReport(ctx, t)
	if err != nil {
		return err
	}
	return a.printStatus(report)
}

func (a *app) loadStatusReport(ctx context.Context, t *admin.Target) (statusReport, error) {
	o, err := admin.GetOverview.Call(ctx, t, admin.Empty{})
	o.Pauses = append([]client.Pause{}, o.Pauses...) // never null in JSON
	return statusReport{o.Status, o.NeedsPerson(), a.attachFixes(o.Status, o.Stuck...), a.attachGroupFixes(o.Status, o.Causes), t.OwnerPID()}, err
}

func (a *app) printStatus(r statusReport) error {
	if a.json {
		return printJSON(a.stdout, r)
	}
	a.printCounts(r.Status)
	a.stdout.printBlankLine()
	t := a.stdout.newTable()
	t.addField("url", r.URL)
	t.addField("profile", r.Profile)
	t.addField("school", r.School)
	if r.Encrypted {
		t.addField("encryption", "AES-256-GCM")
	}
	if r.OwnerPID != 0 {
		t.addField("opened by", fmt.Sprint("process ", r.OwnerPID))
	}
	t.addField("oldest pending", formatTimestamp(r.OldestPending, r.At))
	t.addField("oldest unresolved body", formatTimestamp(r.OldestUnresolved, r.At))
	t.addField("nearest window ends", formatTimestamp(r.NearestWindowEnd, r.At))
	if r.Held > 0 {
		t.addField("held", formatCount(r.Held, "write")+" in doubt under another API key")
	}
	if r.LongWaits > 0 {
		t.addField("long waits", formatCount(r.LongWaits, "write")+" delayed by more than a day")
	}
	if r.Failing > 0 {
		t.addField("failing", formatCount(r.Failing, "write")+" failing for over 15 minutes although the API is reachable")
	}
	t.addField("compaction failed", r.CompactionError)
	for _, pause := range r.Pauses {
		t.addField("pause", formatPause(pause))
	}
	t.addField("paused", formatTimestamp(r.PausedAt, r.At))
	t.addField("paused by", r.PausedBy)
	t.addField("pause reason", r.PauseReason)
	t.addField("restored to", formatTimestamp(r.RestoredTo, r.At))
	t.flush()
	if len(r.Causes) > 0 {
		a.stdout.printBlankLine()
		a.stdout.printLinef("By cause:")
		a.printCauses(r.Causes)
		a.stdout.printBlankLine()
		a.stdout.printLinef("First writes:")
	}
	a.printStuck(r.Stuck, r.At)
	a.printNextSteps(r.Status, r.OwnerPID == 0 && r.Queued+r.Sending > r.Held, r.Stuck)
	return nil
}

func (a *app) printCounts(s client.Status) {
	var cells []string
	for _, count := range []int{s.Queued, s.Sending, s.Delivered, s.Rejected, s.Unknown, s.Cancelled} {
		cells = append(cells, strconv.Itoa(count))
	}
	t := a.stdout.newTable()
	t.addRow("QUEUED", "SENDING", "DELIVERED", "REJECTED", "UNKNOWN", "CANCELLED")
	t.addRow(cells...)
	t.flush()
}

// printNextSteps prints the suggested commands that apply to the whole store.
func (a *app) printNextSteps(s client.Status, hasPending bool, shown []writeWithFixes) {
	var next []fix
	if len(shown) == admin.MaxStuck && s.Rejected+s.Unknown > len(shown) {
		next = append(next, fix{"To list all that need a decision:", a.formatCommand("list --state rejected,unknown --limit 0")})
	}
	if !s.RestoredTo.IsZero() {
		next = append(next, fix{"New creates wait for:", a.formatCommand("acknowledge-restore")})
	}
	if s.Rekeying {
		next = append(next, fix{"A rekey is incomplete:", a.formatCommand("rekey")})
	}
	if s.CompactionError != "" {
		next = append(next, fix{"Erased data stays in the file until this succeeds:", a.formatCommand("compact")})
	}
	if !s.PausedAt.IsZero() {
		next = append(next, fix{"To restart delivery:", a.formatCommand("unpause")})
	}
	if hasPending {
		next = append(next, fix{"If no service delivers the pending writes:", a.formatServerCommand(s, "resume")})
	}
	if next != nil {
		a.stdout.printBlankLine()
	}
	for _, f := range next {
		a.stdout.printLinef("%s  %s", f.When, f.Command)
	}
}
