package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// maxErasedShown bounds the erased writes in a text report. JSON has all of them.
const maxErasedShown = 20

type eraseFlags struct{ isID, yes, dryRun, liftTombstone bool }

type erasureReport struct {
	client.Erasure
	DryRun bool `json:"dry_run"`
}

func (a *app) newEraseCommand() *cobra.Command {
	var f eraseFlags
	cmd := &cobra.Command{
		Use:   "erase REF",
		Short: "Erase one student's data from the outbox",
		Long: `Show every write that mentions the student, and ask. Then cancel those that were never applied, erase the
requests, responses and digests, and compact a file. Nothing is changed in Waqar. Running it again is safe.
It exits with 4 if a write must be cleared first: one in doubt, or undelivered attendance with other students' rows.
A tombstone then refuses every write that mentions the student, until --lift-tombstone.`,
		Example: `  waqar erase sis:4711 --dry-run --outbox waqar.db
  waqar erase sis:4711 --yes --outbox waqar.db
  waqar erase sis:4711 --lift-tombstone --outbox waqar.db`,
		Args: requireOneArg("REF"),
		RunE: a.wrapActionWithTimeout(func(ctx context.Context, args []string) error {
			student := admin.StudentName{Ref: args[0]}
			if f.isID {
				student = admin.StudentName{ID: args[0]}
			}
			if f.liftTombstone {
				return a.runLiftTombstone(ctx, student)
			}
			return a.runErase(ctx, student, f)
		}),
	}
	cmd.Flags().BoolVar(&f.isID, "id", false, "the argument is the student's ID in Waqar, and not a ref")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "stop after the preview")
	cmd.Flags().BoolVar(&f.liftTombstone, "lift-tombstone", false, "accept writes that mention an erased student again; it restores no data")
	cmd.MarkFlagsMutuallyExclusive("lift-tombstone", "dry-run")
	return cmd
}

// runErase does not hold the outbox while it waits for confirmation.
func (a *app) runErase(ctx context.Context, student admin.StudentName, f eraseFlags) error {
	var erasure client.Erasure
	run := func(operation admin.Operation[admin.StudentName, client.Erasure]) error {
		return a.withFailover(ctx, openOptions{}, func(t *admin.Target) (err error) {
			erasure, err = operation.Call(ctx, t, student)
			return err
		})
	}
	if f.dryRun || !f.yes {
		if err := run(admin.PreviewErasure); err != nil {
			return err
		}
		if f.dryRun {
			return a.printErasure(erasureReport{erasure, true})
		}
		previewOutput := a.stdout
		if a.json { // standard output has one JSON value
			previewOutput = a.stderr
		}
		printErasureText(previewOutput, erasureReport{erasure, true})
		if err := a.askConfirmation(ctx, false); err != nil {
			return err
		}
	}
	if err := run(admin.EraseStudent); err != nil {
		return err
	}
	if err := a.printErasure(erasureReport{erasure, false}); err != nil || len(erasure.Blocked) == 0 {
		return err
	}
	return exitNeedsOperator
}

func (a *app) printErasure(r erasureReport) error {
	if a.json {
		return printJSON(a.stdout, r)
	}
	printErasureText(a.stdout, r)
	return nil
}

func printErasureText(out printer, r erasureReport) {
	verb := "Erased"
	if r.DryRun {
		verb = "Would erase"
	}
	t := out.newTable()
	t.addField("ref", strings.Join(r.Refs, ", "))
	t.addField("id", strings.Join(r.IDs, ", "))
	t.flush()
	out.printLinef("%s %s, %d of them never applied and so cancelled.", verb, formatCount(len(r.Erased), "write"), len(r.Cancelled))
	for _, ref := range r.Erased[:min(len(r.Erased), maxErasedShown)] {
		out.printLinef("  %s", ref)
	}
	if len(r.Erased) > maxErasedShown {
		out.printLinef("  and %d more, which --json lists", len(r.Erased)-maxErasedShown)
	}
	if len(r.Blocked) > 0 {
		out.printBlankLine()
		out.printLinef("These keep the student's data. Clear them, and then erase again:")
		t = out.newTable()
		t.addRow("REF", "STATE", "STEP")
		for _, write := range r.Blocked {
			t.addRow(write.Ref, write.State.String(), write.Step)
		}
		t.flush()
	}
	out.printBlankLine()
	out.printLinef("What remains:")
	for _, text := range r.Remains {
		out.printLinef("  %s", text)
	}
}

func (a *app) runLiftTombstone(ctx context.Context, student admin.StudentName) error {
	err := a.withTarget(ctx, openOptions{}, func(t *admin.Target) error {
		_, err := admin.LiftTombstone.Call(ctx, t, student)
		return err
	})
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.stdout, map[string]bool{"lifted": true})
	}
	a.stdout.printLinef("Writes that mention the student are accepted again.")
	return nil
}
