package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/console"
	"github.com/waqargo/waqar-go/internal/admin"
)

func (a *app) newUICommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the web console on loopback",
		Long: `Serve the console until Ctrl-C or --timeout, and print its sign-in URL. Treat the URL as a password.
It does not deliver. With a URL and an API key, it shows an unknown write beside the matching records in Waqar.`,
		Example: `  waqar ui --outbox waqar.db
  waqar ui --all-schools --outbox outboxes/ --key-dir keys/ --listen 127.0.0.1:8080`,
		Args: requireNoArgs,
		RunE: a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error {
			serve := func(source admin.Source) error { return a.serveConsole(ctx, address, source) }
			if a.schools.all {
				return a.withSchools(ctx, openOptions{read: true}, func(s *schoolSet) error { return serve(s.newSource()) })
			}
			return a.withSource(ctx, serve)
		}),
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "the loopback `ADDRESS` to serve on; port 0 selects a free port")
	a.keys.register(cmd)
	a.schools.register(cmd)
	return cmd
}

// withSource calls use with the source of one outbox. A file is opened or dialed for each request,
// so that a service can start and stop while the console runs.
func (a *app) withSource(ctx context.Context, use func(admin.Source) error) error {
	mode := openOptions{read: true}
	t, err := a.openTarget(ctx, mode)
	if err != nil {
		return err
	}
	if a.isPostgres() {
		return useAndClose(t, func(t *admin.Target) error { return use(t.NewSource()) })
	}
	if err := t.Close(); err != nil {
		return err
	}
	var fileMu sync.Mutex // keeps requests from competing for the file's lock
	return use(admin.Source{Open: func(ctx context.Context, _ string) (*admin.Target, func(), error) {
		fileMu.Lock()
		t, err := a.openTarget(ctx, mode)
		if err != nil {
			fileMu.Unlock()
			return nil, nil, err
		}
		return t, func() {
			defer fileMu.Unlock()
			a.closeOrWarn(t)
		}, nil
	}})
}

func (s *schoolSet) newSource() admin.Source {
	return admin.Source{
		Open: func(ctx context.Context, label string) (*admin.Target, func(), error) {
			t, err := s.openSchool(ctx, label)
			return t, func() { s.closeOrWarn(t) }, err
		},
		ListSchools: func(ctx context.Context) (statuses []client.SchoolStatus, err error) {
			schools, err := s.listSchools(ctx)
			for _, school := range schools {
				statuses = append(statuses, school.SchoolStatus)
			}
			return statuses, err
		},
	}
}

func (a *app) closeOrWarn(t *admin.Target) {
	if err := t.Close(); err != nil {
		a.stderr.printLinef("waqar: closing the outbox: %v", err)
	}
}

func (a *app) serveConsole(ctx context.Context, address string, source admin.Source) error {
	server, err := console.Listen(address, source, console.Config{Logger: slog.New(slog.NewTextHandler(a.stderr.writer, nil))})
	if _, isNetworkErr := errors.AsType[*net.OpError](err); isNetworkErr {
		return err
	} else if err != nil {
		return usageErrorf("--listen: %w", err)
	}
	if a.json {
		err = printJSON(a.stdout, map[string]string{"url": server.URL})
	} else {
		a.stdout.printLinef("Serving the console until Ctrl-C. It does not deliver; a service or waqar resume does. To sign in, open:")
		a.stdout.printLinef("  %s", server.URL)
	}
	if err := errors.Join(err, a.stdout.flush()); err != nil {
		return err
	}
	return server.Serve(ctx)
}
