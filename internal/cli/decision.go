package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// registerDecision adds the flags whose values a decision records.
func registerDecision(cmd *cobra.Command, d *client.Decision) {
	cmd.Flags().StringVar(&d.Why, "why", "", "record this `REASON` in the history")
	cmd.Flags().StringVar(&d.Actor, "actor", "", "record this `NAME` in the history; by default the operating system's user name")
	cmd.PreRun = func(*cobra.Command, []string) {
		if current, err := user.Current(); err == nil {
			d.Actor = cmp.Or(d.Actor, current.Username)
		}
	}
}

// applyDecision runs op on the write named by ref, and prints the resulting state.
func applyDecision[T admin.DecisionKind](ctx context.Context, a *app, mode openOptions, op admin.Operation[admin.DecisionRequest[T], admin.Detail], ref string, decision T) error {
	err := a.withTarget(ctx, mode, func(t *admin.Target) error {
		detail, err := op.Call(ctx, t, admin.DecisionRequest[T]{Ref: ref, Decision: decision})
		if err != nil {
			return err
		}
		if detail.IDUnchecked {
			a.stderr.printLinef("waqar: the ID was not checked against the server, which needs the URL, an API key with the read scope, and one of Waqar's own operations")
		}
		return a.printDetail(t, detail)
	})
	if errors.Is(err, client.ErrWrongState) || errors.Is(err, admin.ErrOwnerGone) {
		return fmt.Errorf("%w\nTo see its current state: %s", err, a.formatRefCommand(ref, "show"))
	}
	return err
}

// newDecisionCommand adds the REF argument, the decision's flags and the action to cmd.
func (a *app) newDecisionCommand(cmd *cobra.Command, op admin.Operation[admin.DecisionRequest[client.Decision], admin.Detail], d *client.Decision) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = requireOneArg("REF"), cobra.NoFileCompletions
	cmd.RunE = a.wrapActionWithTimeout(func(ctx context.Context, args []string) error {
		return applyDecision(ctx, a, openOptions{}, op, args[0], *d)
	})
	registerDecision(cmd, d)
	return cmd
}

func (a *app) newCancelCommand() *cobra.Command {
	var d client.Decision
	cmd := a.newDecisionCommand(&cobra.Command{
		Use:   "cancel (REF | --all [FILTER])",
		Short: "Cancel a queued or rejected write, or a batch",
		Long: `Cancel a write that was certainly not applied, or the undelivered writes of a batch.
It is refused if other writes depend on its ID, unless --with-dependents cancels them too.`,
		Example: `  waqar cancel lesson-1 --with-dependents --why "entered twice"
  waqar cancel --all --state rejected --ref-prefix import-7: --dry-run`,
	}, admin.CancelWrite, &d)
	cmd.Flags().BoolVar(&d.WithDependents, "with-dependents", false, "also cancel the writes that depend on its ID")
	a.addBulkMode(cmd, client.ActionCancel, &d)
	return cmd
}

func (a *app) newRetryCommand() *cobra.Command {
	var d client.Decision
	cmd := a.newDecisionCommand(&cobra.Command{
		Use:   "retry (REF | --all [FILTER])",
		Short: "Queue a rejected or cancelled write again, unchanged",
		Long: `Queue a rejected or cancelled write again, at its original position and with a new idempotency key.
The service, or waqar resume, delivers it. To change its content, send the new line under the same ref instead.`,
		Example: `  waqar retry lesson-1:att --why "the session was reopened"
  waqar retry --all --code 404 --since 2h`,
	}, admin.RetryWrite, &d)
	cmd.Flags().BoolVar(&d.Despite422, "despite-422", false, "retry after HTTP 422, when the cause was not the request and is fixed")
	cmd.Flags().BoolVar(&d.Force, "force", false, "skip the duplicate check: create the resource although the school has a matching one")
	a.addBulkMode(cmd, client.ActionRetry, &d)
	return cmd
}

func (a *app) newStopCommand() *cobra.Command {
	return a.newDecisionCommand(&cobra.Command{
		Use:   "stop REF",
		Short: "Stop replaying a sending write, which makes it unknown",
		Long: `Stop replaying a write that may have been applied. It becomes unknown, and must then be resolved
manually. It is refused while a request is in flight.`,
		Example: `  waqar stop sis:4711 --why "the key that sent it is revoked"`,
	}, admin.StopWrite, new(client.Decision))
}

func (a *app) newLiftWaitCommand() *cobra.Command {
	var d client.Decision
	cmd := a.newDecisionCommand(&cobra.Command{
		Use:   "lift-wait REF",
		Short: "Clear a write's retry delay",
		Long: `Clear a write's Retry-After or backoff, and any pause on its API key. For an unknown write, repeat the
reconciliation reads. The service, or waqar resume, then acts.`,
		Example: `  waqar lift-wait sis:4711 --why "the maintenance ended early"`,
	}, admin.LiftWait, &d)
	cmd.Flags().BoolVar(&d.Force, "force", false, "accept an API key that appears to belong to another school")
	return cmd
}

func (a *app) newBindCommand() *cobra.Command {
	var d client.Decision
	cmd := &cobra.Command{
		Use:   "bind REF ID",
		Short: "Give a create the ID of a resource that already exists",
		Long: `Mark a queued, rejected or cancelled create as delivered with ID, without sending it. A delivered create is
bound again only if its old ID no longer exists. With a URL and an API key, ID is read to check that it exists.`,
		Example: `  waqar bind sis:4711 0198c1de-7c1a-7b55-9d0e-3f6f1c2a9b10 --why "entered by the school"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("bind takes REF and ID, got %s", formatCount(len(args), "argument"))
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.wrapActionWithTimeout(func(ctx context.Context, args []string) error {
			return applyDecision(ctx, a, openOptions{read: true}, admin.BindWrite, args[0], admin.Binding{ID: args[1], Decision: d})
		}),
	}
	cmd.Flags().BoolVar(&d.Force, "force", false, "replace an ID that still exists, or use one that another ref has, as after a merge")
	registerDecision(cmd, &d)
	a.keys.register(cmd)
	return cmd
}

func (a *app) newResolveCommand() *cobra.Command {
	var applied, notApplied bool
	var id string
	var d client.Decision
	var bulk bulkFlags
	cmd := &cobra.Command{
		Use:   "resolve (REF | --all [FILTER]) (--applied [--id ID] | --not-applied)",
		Short: "Record whether an unknown write was applied",
		Long: `Resolve an unknown write. --applied marks it delivered; a create also needs the --id of its resource,
which is read to check that it exists if a URL and an API key are given.
--not-applied marks it rejected, so that it can be retried. If it was applied, the retry applies it twice.`,
		Example: `  waqar resolve sis:4711 --applied --id 0198c1de-7c1a-7b55-9d0e-3f6f1c2a9b10 --why "seen in the roster"
  waqar resolve sis:4711 --not-applied --why "confirmed by support" && waqar retry sis:4711
  waqar resolve --all --applied --code match_found`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = a.wrapActionWithTimeout(func(ctx context.Context, args []string) error {
		action, finding := client.ActionResolveNotApplied, client.NotApplied(d.Why)
		if applied {
			action, finding = client.ActionResolveApplied, client.Applied(id, d.Why)
		}
		finding.Actor = d.Actor
		switch {
		case applied == notApplied:
			return usageErrorf("specify either --applied or --not-applied")
		case id != "" && notApplied:
			return usageErrorf("--id requires --applied")
		case id != "" && bulk.all:
			return usageErrorf("--id cannot be used with --all, which takes each write's suggested ID")
		case bulk.all:
			return a.runBulk(ctx, cmd, &bulk, action, d)
		}
		return applyDecision(ctx, a, openOptions{read: id != ""}, admin.ResolveWrite, args[0], finding)
	})
	cmd.Flags().BoolVar(&applied, "applied", false, "the server applied the write")
	cmd.Flags().BoolVar(&notApplied, "not-applied", false, "the server certainly did not apply the write")
	cmd.Flags().StringVar(&id, "id", "", "the server's `ID` of the created resource")
	registerDecision(cmd, &d)
	bulk.register(cmd)
	a.keys.register(cmd)
	return cmd
}
