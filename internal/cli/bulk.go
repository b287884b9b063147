package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

// bulkFlags make a decision command act on every write that matches a filter.
type bulkFlags struct {
	filterFlags
	all, yes, dryRun bool
}

// bulkReport is the result of a command with --all.
type bulkReport struct {
	Action client.Action `json:"action"`
	DryRun bool          `json:"dry_run,omitempty"`
	// Planned and Dependents are the previewed refs. Applied counts those of both that were changed.
	Planned    []string         `json:"planned"`
	Dependents []string         `json:"dependents,omitempty"`
	Applied    int              `json:"applied"`
	Refusals   []outbox.Refusal `json:"refusals"`
}

var actionVerbs = map[client.Action]string{
	client.ActionRetry: "retry", client.ActionCancel: "cancel",
	client.ActionResolveApplied: "resolve as applied", client.ActionResolveNotApplied: "resolve as not applied",
}

// register adds the flags, and makes cmd take either one REF or --all.
func (b *bulkFlags) register(cmd *cobra.Command) {
	b.filterFlags.register(cmd)
	cmd.Flags().BoolVar(&b.all, "all", false, "act on every write that matches the filter flags, after a preview")
	cmd.Flags().BoolVar(&b.yes, "yes", false, "with --all, do not ask for confirmation")
	cmd.Flags().BoolVar(&b.dryRun, "dry-run", false, "with --all, stop after the preview")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if b.all && len(args) > 0 {
			return fmt.Errorf("%s takes either REF or --all", cmd.Name())
		}
		if b.all {
			return nil
		}
		for _, name := range append([]string{"yes", "dry-run"}, filterFlagNames...) {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s requires --all", name)
			}
		}
		return requireOneArg("REF")(cmd, args)
	}
}

// addBulkMode gives a decision command its --all form.
func (a *app) addBulkMode(cmd *cobra.Command, action client.Action, d *client.Decision) {
	var b bulkFlags
	b.register(cmd)
	runSingle := cmd.RunE
	runBulk := a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error { return a.runBulk(ctx, cmd, &b, action, *d) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if b.all {
			return runBulk(cmd, args)
		}
		return runSingle(cmd, args)
	}
}

// runBulk closes the store while it asks, so that a service can start meanwhile.
func (a *app) runBulk(ctx context.Context, cmd *cobra.Command, b *bulkFlags, action client.Action, d client.Decision) error {
	filter, err := b.parse(cmd)
	if err != nil {
		return err
	}
	var plan client.BulkPlan
	err = a.withFailover(ctx, openOptions{}, func(t *admin.Target) (err error) {
		plan, err = admin.PreviewBulk.Call(ctx, t, admin.BulkRequest{Action: action, Filter: filter, Decision: d})
		return err
	})
	if err != nil {
		return err
	}
	report := bulkReport{Action: action, DryRun: b.dryRun, Planned: listRefs(plan.Writes), Dependents: listRefs(plan.Dependents), Refusals: append([]outbox.Refusal{}, plan.Refusals...)}
	output := a.stdout
	if a.json {
		output = a.stderr
	}
	if !a.json || (!b.yes && !b.dryRun) {
		printPlan(output, report)
	}
	if !b.dryRun && len(plan.Writes) > 0 {
		if err := a.askConfirmation(ctx, b.yes); err != nil {
			return err
		}
		var result client.BulkResult
		err := a.withTarget(ctx, openOptions{}, func(t *admin.Target) (err error) {
			result, err = admin.ApplyBulk.Call(ctx, t, plan)
			return err
		})
		if err != nil {
			return exitError{fmt.Errorf("%w; at least %s changed, and running the command again is safe", err, formatCount(result.AppliedCount, "write")), exitFailed}
		}
		report.Applied, report.Refusals = result.AppliedCount, append(report.Refusals, result.Refusals...)
		if !a.json {
			printRefusals(output, result.Refusals)
			output.printLinef("Changed %s; %d refused.", formatCount(report.Applied, "write"), len(report.Refusals))
		}
	}
	if a.json {
		if err := printJSON(a.stdout, report); err != nil {
			return err
		}
	}
	if len(report.Refusals) > 0 {
		return exitNeedsOperator
	}
	return nil
}

func listRefs(writes []outbox.PlannedWrite) []string {
	refs := make([]string, len(writes))
	for i, w := range writes {
		refs[i] = w.Ref
	}
	return refs
}

func printPlan(p printer, r bulkReport) {
	printRefusals(p, r.Refusals)
	printRefs := func(heading string, refs []string) {
		sample := slices.Clone(refs[:min(len(refs), admin.MaxStuck)])
		for i, ref := range sample {
			sample[i] = quoteShellWord(ref)
		}
		if len(refs) > len(sample) {
			sample = append(sample, "...")
		}
		p.printLinef("%s: %s", heading, strings.Join(sample, " "))
	}
	if len(r.Planned) == 0 {
		p.printLinef("No writes to %s.", actionVerbs[r.Action])
		return
	}
	printRefs(fmt.Sprintf("Would %s %s", actionVerbs[r.Action], formatCount(len(r.Planned), "write")), r.Planned)
	if len(r.Dependents) > 0 {
		printRefs("Would also cancel "+formatCount(len(r.Dependents), "dependent"), r.Dependents)
	}
	if r.Action == client.ActionResolveNotApplied {
		p.printLinef("If one of them was applied, retrying it applies it twice.")
	}
}

func printRefusals(p printer, refusals []outbox.Refusal) {
	for _, r := range refusals {
		p.printLinef("Refused %s: %s", quoteShellWord(r.Ref), r.Reason)
	}
}

// askConfirmation returns nil if isConfirmed, or if the operator answers yes on a terminal.
func (a *app) askConfirmation(ctx context.Context, isConfirmed bool) error {
	if err := a.stdout.flush(); err != nil || isConfirmed {
		return err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usageErrorf("standard input is not a terminal, so confirm with --yes; nothing was changed")
	}
	a.stderr.printLinef("Continue? [y/N]")
	responses := make(chan string, 1)
	go func() { // reading a terminal cannot be canceled
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		responses <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case response := <-responses:
		if response == "y" || response == "yes" {
			return nil
		}
		return usageErrorf("not confirmed; nothing was changed")
	case <-ctx.Done():
		return fmt.Errorf("%w; nothing was changed", ctx.Err())
	}
}
