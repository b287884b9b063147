package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

type writeReport struct {
	writeWithFixes
	// Members are the writes of a batch, flattened; they replace Parts.
	Members     []writeWithFixes `json:"members,omitempty"`
	Bodies      []admin.Bodies   `json:"bodies,omitempty"`
	IDUnchecked bool             `json:"id_unchecked,omitempty"`
}

func (a *app) newShowCommand() *cobra.Command {
	var lookup admin.Lookup
	var useExitCode bool
	cmd := &cobra.Command{
		Use:   "show REF",
		Short: "Show one write or batch: its attempts, what blocks it, and suggested fixes",
		Example: `  waqar show sis:4711
  waqar show sis:4711 --body
  waqar show --number 1042`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1) == (lookup.Number != 0) {
				return errors.New("show takes one REF, or --number")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.wrapActionWithTimeout(func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				lookup.Ref = args[0]
			}
			return a.withFailover(ctx, openOptions{}, func(t *admin.Target) error {
				detail, err := admin.GetWrite.Call(ctx, t, lookup)
				if err != nil {
					return err
				}
				if err := a.printDetail(t, detail); err != nil || !useExitCode || !errors.Is(detail.Err(), client.ErrNeedsPerson) {
					return err
				}
				return exitNeedsOperator
			})
		}),
	}
	cmd.Flags().BoolVar(&lookup.Body, "body", false, "also show the request, the response and the server's messages, which contain children's data")
	cmd.Flags().Uint64Var(&lookup.Number, "number", 0, "find the write by the `N` that identifies it in logs and traces")
	cmd.Flags().BoolVar(&useExitCode, "exit-code", false, exitCodeUsage)
	return cmd
}

func (a *app) printDetail(target *admin.Target, d admin.Detail) error {
	r := writeReport{a.attachFixes(d.Store, d.Write)[0], a.attachFixes(d.Store, d.Members...), d.Bodies, d.IDUnchecked}
	r.Parts = nil
	if a.json {
		return printJSON(a.stdout, r)
	}
	now := d.Store.At
	t := a.stdout.newTable()
	t.addField("ref", quoteShellWord(r.Ref))
	t.addField("state", r.State.String())
	t.addField("operation", r.Operation)
	t.addField("number", strconv.FormatUint(r.Number, 10))
	t.addField("why", r.Why)
	t.addField("id", r.ID)
	t.addField("location", r.Location)
	t.addField("server differs in", strings.Join(r.Differences, ", "))
	t.addField("confirmation", r.Confirmation.String())
	t.addField("accepted", formatTimestamp(r.AcceptedAt, now))
	t.addField("settled", formatTimestamp(r.SettledAt, now))
	t.addField("window ends", formatTimestamp(r.WindowEnds, now))
	if r.Problem != nil {
		t.addField("request id", r.Problem.RequestID)
		t.addField("matching id", r.Problem.SuggestedID)
	}
	if r.Erased {
		t.addField("erased", "its idempotency key and bodies were erased after the replay window")
	}
	t.flush()
	a.printHistory(r.History)
	if len(d.Members) > 0 {
		a.stdout.printBlankLine()
		a.printWrites(d.Members, true)
	}
	for _, b := range r.Bodies {
		a.printBodies(b)
	}
	if r.Fixes != nil {
		a.stdout.printBlankLine()
		a.stdout.printLinef("Next:")
		t := a.stdout.newTable()
		addFixes(t, r.Fixes)
		t.flush()
	}
	a.printStuck(a.attachFixes(d.Store, d.StuckMembers...), now)
	a.printNextSteps(d.Store, r.State.Pending() && r.Fixes == nil && !target.Delivers(), nil)
	return nil
}

func (a *app) printHistory(events []client.Event) {
	if len(events) == 0 {
		return
	}
	a.stdout.printBlankLine()
	t := a.stdout.newTable()
	t.addRow("TIME", "EVENT", "NOTE")
	for _, e := range events {
		event, note := e.What, e.Why
		if e.Attempt {
			event = "attempt: " + event
		}
		if e.Actor != "" {
			event += " by " + e.Actor
		}
		if e.Status != 0 && note == "" {
			note = fmt.Sprint("HTTP ", e.Status)
		}
		t.addRow(e.At.UTC().Format(time.RFC3339), event, cmp.Or(note, "-"))
	}
	t.flush()
}

func (a *app) printBodies(b admin.Bodies) {
	a.stdout.printBlankLine()
	t := a.stdout.newTable()
	t.addField("request", b.Method+" "+b.Target)
	t.addField("body", b.Body)
	t.addField("response", b.Response)
	if p := b.Problem; p != nil {
		t.addField("code", p.Code)
		t.addField("message", p.Message)
		for _, f := range p.Fields {
			t.addField("field", f.Field+": "+f.Message)
		}
	}
	t.flush()
}
