package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/internal/admin"
)

// serverCheckTimeout limits the doctor's reads, which would otherwise wait for a long Retry-After.
const serverCheckTimeout = 20 * time.Second

type doctorReport struct {
	OK     bool          `json:"ok"`
	Checks []admin.Check `json:"checks"`
}

func (a *app) newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the store, the URL, the API key, its read scopes and the clock",
		Long: `Check the store, and send one read request for each scope. It sends no write, and exits with 1 if a check fails.
If a service has the outbox open, that service's URL and API key are checked.`,
		Example: `  waqar doctor --outbox waqar.db --url https://api.school.example --key-file key.txt`,
		Args:    requireNoArgs,
		RunE:    a.wrapActionWithTimeout(a.runDoctor),
	}
	a.keys.register(cmd)
	return cmd
}

func (a *app) runDoctor(ctx context.Context, _ []string) error {
	checks, serverChecked := a.checkStore(ctx)
	if !serverChecked {
		checks = append(checks, a.checkConfiguredServer(ctx)...)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	report := doctorReport{!slices.ContainsFunc(checks, func(c admin.Check) bool { return c.Result == admin.Failed }), checks}
	if a.json {
		if err := printJSON(a.stdout, report); err != nil {
			return err
		}
	} else {
		t := a.stdout.newTable()
		t.addRow("CHECK", "RESULT", "DETAIL")
		for _, c := range checks {
			t.addRow(c.Name, string(c.Result), c.Detail)
		}
		t.flush()
	}
	if !report.OK {
		return exitFailed
	}
	return nil
}

// checkStore checks the store. If its owner delivers, the owner also checks the server.
func (a *app) checkStore(ctx context.Context) (checks []admin.Check, serverChecked bool) {
	if a.outbox == "" {
		return []admin.Check{{Name: "store", Result: admin.Skipped, Detail: "no --outbox was given"}}, false
	}
	err := a.withTarget(ctx, openOptions{}, func(t *admin.Target) (err error) {
		checks, err = admin.CheckStore.Call(ctx, t, admin.Empty{})
		if err != nil {
			return err
		}
		if err := a.checkPins(ctx, t, true); err != nil {
			checks = append(checks, newFailedCheck("pins", err))
		}
		serverChecked = t.Delivers()
		if serverChecked {
			checks = append(checks, checkServer(ctx, t)...)
		}
		return nil
	})
	if errors.Is(err, errNoOutbox) {
		return []admin.Check{{Name: "store", Result: admin.Warning, Detail: err.Error()}}, false
	} else if err != nil {
		checks = append(checks, newFailedCheck("store", err))
	}
	return checks, serverChecked
}

// checkConfiguredServer checks the server that the flags name. It uses a temporary store, so that the
// real one is neither locked nor pinned.
func (a *app) checkConfiguredServer(ctx context.Context) (checks []admin.Check) {
	if err := a.checkURL(); err != nil {
		return []admin.Check{newFailedCheck("url", err)}
	}
	creds, err := a.keys.loadCredentials()
	if err != nil {
		return []admin.Check{newFailedCheck("key", err)}
	}
	err = a.withTemporaryStore(creds, func(t *admin.Target) error {
		checks = checkServer(ctx, t)
		return nil
	})
	if err != nil {
		checks = append(checks, newFailedCheck("settings", err))
	}
	return checks
}

func checkServer(ctx context.Context, t *admin.Target) []admin.Check {
	ctx, cancel := context.WithTimeout(ctx, serverCheckTimeout)
	defer cancel()
	checks, err := admin.CheckServer.Call(ctx, t, admin.Empty{})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no valid response before the timeout")
	}
	if err != nil {
		return []admin.Check{newFailedCheck("url", err)}
	}
	return checks
}

func newFailedCheck(name string, err error) admin.Check {
	return admin.Check{Name: name, Result: admin.Failed, Detail: err.Error()}
}
