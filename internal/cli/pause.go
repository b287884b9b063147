package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// newStoreAction returns an action that runs op with input, and then prints the status.
func newStoreAction[In client.Decision | admin.Empty](a *app, op admin.Operation[In, admin.Empty], input *In) func(*cobra.Command, []string) error {
	return a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error {
		return a.withTarget(ctx, openOptions{}, func(t *admin.Target) error {
			if _, err := op.Call(ctx, t, *input); err != nil {
				return err
			}
			return a.showStatus(ctx, t)
		})
	})
}

func (a *app) newPauseCommand() *cobra.Command {
	var d client.Decision
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop delivery until unpause",
		Long: `Stop delivery in every process that uses the outbox, also after a restart. Requests in flight finish, and new
writes are still stored. Replay windows continue to run, so a long pause makes writes in doubt unknown.`,
		Example: `  waqar pause --why "the import has the wrong term"`,
		Args:    requireNoArgs,
		RunE:    newStoreAction(a, admin.PauseDelivery, &d),
	}
	registerDecision(cmd, &d)
	return cmd
}

func (a *app) newUnpauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "unpause",
		Short:   "Restart delivery after pause",
		Long:    `End a pause. The service, or waqar resume, then delivers the pending writes.`,
		Example: `  waqar unpause`,
		Args:    requireNoArgs,
		RunE:    newStoreAction(a, admin.UnpauseDelivery, &admin.Empty{}),
	}
}
