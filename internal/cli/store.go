package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

const (
	// defaultLockTimeout exceeds the time for which a short command holds the file lock.
	defaultLockTimeout = 2 * time.Second
	// failoverLockTimeout exceeds the time that an owner with requests in flight takes to close.
	failoverLockTimeout = 10 * time.Second
	lockPollInterval    = 25 * time.Millisecond
)

var (
	errNoOutbox = errors.New("there is no outbox")
	errNoURL    = usageErrorf("no URL: set --url or %s", envURL)

	// connectionStringPattern matches a database DSN, which as a path would put a password in a file name.
	connectionStringPattern = regexp.MustCompile(`://|(^|\s)(host|dbname|user|password)\s*=`)
)

// openOptions states what a command may do to a store. The zero value permits inspection and
// decisions: it does not create, pin, deliver or serve the control socket.
type openOptions struct {
	create, pin, deliver, serve bool
	// read lets the command read from the server, if a URL and an API key are given.
	read        bool
	lockTimeout time.Duration
}

// withTarget calls use with the store, opened in this process or reached through its owner's socket.
func (a *app) withTarget(ctx context.Context, mode openOptions, use func(*admin.Target) error) error {
	t, err := a.openTarget(ctx, mode)
	if err != nil {
		return err
	}
	return useAndClose(t, use)
}

func useAndClose[T io.Closer](t T, use func(T) error) error {
	err := use(t)
	closeErr := t.Close()
	if closeErr != nil {
		return exitError{fmt.Errorf("closing the outbox: %w", closeErr), exitFailed}
	}
	return err
}

// withFailover is [app.withTarget] for an idempotent use, which it repeats if the owner closes the store.
func (a *app) withFailover(ctx context.Context, mode openOptions, use func(*admin.Target) error) error {
	for {
		err := a.withTarget(ctx, mode, use)
		if !errors.Is(err, admin.ErrOwnerGone) {
			return err
		}
		mode.lockTimeout = failoverLockTimeout
		if a.checkDeliveryConfig() != nil {
			mode.deliver = false
		}
	}
}

func (a *app) openTarget(ctx context.Context, mode openOptions) (*admin.Target, error) {
	if err := a.checkOutbox(ctx, mode.create); err != nil {
		return nil, err
	}
	if mode.deliver {
		configErr := a.checkDeliveryConfig()
		if errors.Is(configErr, errNoURL) || errors.Is(configErr, errNoKey) { // an owner has its own URL and API key
			t, err := admin.Dial(ctx, a.outbox)
			if err == nil {
				return a.checkPinsOrClose(ctx, t, mode)
			}
		}
		if configErr != nil {
			return nil, configErr
		}
	}
	if mode.read {
		configErr := a.checkDeliveryConfig()
		if configErr != nil && !errors.Is(configErr, errNoURL) && !errors.Is(configErr, errNoKey) {
			return nil, configErr
		}
		mode.read = configErr == nil
	}
	for deadline := time.Now().Add(max(mode.lockTimeout, defaultLockTimeout)); ; time.Sleep(lockPollInterval) {
		c, err := a.openClient(ctx, mode)
		if err == nil {
			return a.checkPinsOrClose(ctx, admin.NewTarget(c), mode)
		}
		if !errors.Is(err, client.ErrLocked) {
			return nil, err
		}
		t, dialErr := admin.Dial(ctx, a.outbox)
		switch {
		case dialErr == nil:
			return a.checkPinsOrClose(ctx, t, mode)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case time.Now().After(deadline):
			return nil, exitError{fmt.Errorf("%w, and that process is unreachable: %w", err, dialErr), exitFailed}
		}
	}
}

// checkDeliveryConfig returns an error if the URL or the API key is missing or invalid.
func (a *app) checkDeliveryConfig() error {
	if err := a.checkURL(); err != nil {
		return err
	}
	_, err := a.keys.loadCredentials()
	return err
}

func (a *app) checkURL() error {
	if a.url == "" {
		return errNoURL
	}
	if _, err := apiclient.NormalizeBaseURL(a.url); err != nil {
		return usageErrorf("--url: %w", err)
	}
	return nil
}

func (a *app) isPostgres() bool {
	return strings.HasPrefix(a.outbox, "postgres://") || strings.HasPrefix(a.outbox, "postgresql://")
}

func (a *app) checkOutbox(ctx context.Context, mayBeMissing bool) error {
	mayBeMissing = mayBeMissing && !a.requireExisting
	switch {
	case a.outbox == "":
		return usageErrorf("--outbox or %s is required", envOutbox)
	case !a.isPostgres() && connectionStringPattern.MatchString(a.outbox):
		return usageErrorf("--outbox must be a file's path, or a URL that starts with postgres://")
	case a.isPostgres() && mayBeMissing:
		return nil
	case a.isPostgres():
		return checkSchoolExists(ctx, a.outbox, a.school)
	}
	info, err := os.Stat(a.outbox)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return usageErrorf("--outbox must be a file, and %s is not one; a directory requires --all-schools", a.outbox)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case mayBeMissing:
		return nil
	}
	return usageErrorf("%w at %s; only send, roster sync and restore create one", errNoOutbox, a.outbox)
}

func (a *app) openClient(ctx context.Context, mode openOptions, extra ...client.Option) (*client.Client, error) {
	var url, key string
	options := append(append(a.baseOptions(), client.WithLogger(newLogger(a.stderr, slog.LevelInfo))), extra...)
	if mode.pin || mode.read {
		url, options = a.url, append(options, a.pinOptions()...)
	}
	if mode.deliver || mode.read {
		key, options = a.keys.loaded.key, append(options, a.keys.loaded.options...)
	}
	if !mode.deliver {
		options = append(options, client.WithoutDelivery())
	}
	if a.requireExisting {
		options = append(options, client.WithExistingOutbox())
	}
	if mode.serve {
		options = append(options, client.WithExtension(client.Extension{Start: a.serveSocket}))
	}
	if !a.isPostgres() {
		return client.Open(url, key, a.outbox, options...)
	}
	store, err := postgres.Open(ctx, a.outbox, append(a.postgresOptions(), postgres.School(a.school))...)
	if err != nil {
		return nil, err
	}
	return client.OpenStore(url, key, store, options...)
}

func (a *app) postgresOptions() []postgres.Option {
	if a.noListen {
		return []postgres.Option{postgres.WithoutListen()}
	}
	return nil
}

// serveSocket serves the control socket. A failure is only a warning, because delivery does not need it.
func (a *app) serveSocket(c *client.Client) (stop func() error, err error) {
	stop, err = admin.Serve(c)
	if err != nil {
		a.stderr.printLinef("waqar: other commands cannot reach the outbox until this one ends: %v", err)
		return func() error { return nil }, nil
	}
	return stop, nil
}

// checkPinsOrClose returns t, or closes it if its pinned settings differ from the flags.
func (a *app) checkPinsOrClose(ctx context.Context, t *admin.Target, mode openOptions) (*admin.Target, error) {
	if err := a.checkPins(ctx, t, mode.pin); err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// withTemporaryStore calls use with an empty store that does not deliver, and then deletes the store.
func (a *app) withTemporaryStore(creds *credentials, use func(*admin.Target) error) error {
	if err := a.checkURL(); a.url != "" && err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "waqar-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(directory) }()
	options := append(a.baseOptions(), client.WithLogger(newLogger(a.stderr, slog.LevelWarn)), client.WithoutDelivery(), client.WithProfile(a.profile))
	c, err := client.Open(a.url, creds.key, filepath.Join(directory, "empty.db"), append(options, creds.options...)...)
	if err != nil {
		return err
	}
	return useAndClose(admin.NewTarget(c), use)
}
