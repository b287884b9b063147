package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/internal/admin"
)

func (a *app) newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Deliver the pending writes",
		Long: `Deliver every pending write, and wait until each is settled or needs an operator.
It continues to wait during an outage until --timeout, and for 15 minutes while the API key is refused.`,
		Example: `  waqar resume --outbox waqar.db --url https://api.school.example --key-file key.txt --timeout 10m
  waqar resume --all-schools --outbox outboxes/ --key-dir keys/ --timeout 10m`,
		Args: requireNoArgs,
		RunE: a.wrapAction(a.runResume),
	}
	a.registerDelivery(cmd)
	a.keys.register(cmd)
	a.keys.registerSameCaller(cmd)
	a.schools.register(cmd)
	return cmd
}

func (a *app) runResume(ctx context.Context, _ []string) error {
	if a.schools.all {
		return a.runResumeForAllSchools(ctx)
	}
	waiter := a.newDeliveryWaiter(ctx)
	defer waiter.close()
	var report statusReport
	err := a.withFailover(ctx, openOptions{pin: true, serve: true, deliver: true}, func(t *admin.Target) error { return waiter.waitForStore(t, &report) })
	if err != nil {
		return err
	}
	if err := a.printStatus(report); err != nil {
		return err
	}
	return exitForStore(report.Status)
}
