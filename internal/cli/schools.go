package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// schoolIdleTimeout is below defaultLockTimeout, so that other commands can open a school's file.
const schoolIdleTimeout = time.Second

// schoolFlags make a command act on every school of a database or directory.
type schoolFlags struct {
	all          bool
	keyDirectory string
}

func (f *schoolFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.all, "all-schools", false, "act on every school; --outbox is then a postgres:// URL or a directory")
	cmd.Flags().StringVar(&f.keyDirectory, "key-dir", "", "with --all-schools, `DIR`/LABEL holds each school's API key")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !f.all && cmd.Flags().Changed("key-dir") {
			return errors.New("--key-dir requires --all-schools")
		}
		for _, name := range []string{"school", "key-file", "scope-key-file", "same-caller-key-file"} {
			if f.all && cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s applies to one school, so it cannot be used with --all-schools", name)
			}
		}
		if f.keyDirectory != "" && !isDirectory(f.keyDirectory) { // the value may be an API key passed by mistake
			return errors.New("--key-dir must be an existing directory")
		}
		return nil
	}
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// schoolKeyError is why --key-dir has no API key for a school.
type schoolKeyError struct{ error }

// openKeyFile refuses a label that could name another school's file, or one outside the directory.
func (f *schoolFlags) openKeyFile(label string) (*keyFile, error) {
	name, err := filepath.Localize(label)
	if err != nil || strings.Contains(label, "/") {
		return nil, schoolKeyError{errors.New("no API key: the label is not a file name, so --key-dir cannot hold its key")}
	}
	path := filepath.Join(f.keyDirectory, name)
	file, err := openKeyFile(path)
	if err != nil {
		return nil, schoolKeyError{fmt.Errorf("no API key: %s %w", path, err)}
	}
	return file, nil
}

// schoolSet is the schools of --all-schools. It creates no outbox.
type schoolSet struct {
	*app
	mode     openOptions
	database outbox.Database
	manager  *client.Manager
	// lockDeadline ends the wait for locked files. It is shared, so that their waits do not add up.
	lockDeadline time.Time
}

// withSchools calls use with a manager of every school. It uses mode's deliver, read and serve.
func (a *app) withSchools(ctx context.Context, mode openOptions, use func(*schoolSet) error) (err error) {
	if a.url != "" && (mode.deliver || mode.read) {
		if err := a.checkURL(); err != nil {
			return err
		}
	}
	s := &schoolSet{app: a, mode: mode, lockDeadline: time.Now().Add(defaultLockTimeout)}
	s.database, err = a.openDatabase(ctx)
	if err != nil {
		return err
	}
	options := []client.ManagerOption{client.WithIdleTimeout(schoolIdleTimeout), client.WithLogger(newLogger(a.stderr, slog.LevelWarn))}
	for _, option := range a.baseOptions() {
		options = append(options, option)
	}
	if !mode.deliver {
		options = append(options, client.WithoutDelivery())
	}
	if mode.serve {
		options = append(options, client.WithExtension(client.Extension{Start: a.serveSocket}))
	}
	s.manager, err = client.NewManager(s.database, s.loadSchoolConfig, options...)
	if err != nil {
		return err
	}
	return useAndClose(s, use)
}

// Close closes every school.
func (s *schoolSet) Close() error { return s.manager.Close() }

func (a *app) openDatabase(ctx context.Context) (outbox.Database, error) {
	switch {
	case a.isPostgres():
		if _, _, err := listDatabaseLabels(ctx, a.outbox); err != nil {
			return nil, err
		}
		return postgres.OpenDatabaseURL(ctx, a.outbox, a.postgresOptions()...)
	case !isDirectory(a.outbox): // the value may be a connection string with a password
		return nil, usageErrorf("with --all-schools, --outbox or %s must be an existing directory, or a URL that starts with postgres://", envOutbox)
	}
	return bolt.OpenDirectory(a.outbox)
}

// loadSchoolConfig ignores the API key in the environment, which can be only one school's.
func (s *schoolSet) loadSchoolConfig(ctx context.Context, label string) (config client.SchoolConfig, err error) {
	if s.schools.keyDirectory == "" || (!s.mode.deliver && !s.mode.read) {
		return config, nil
	}
	file, err := s.schools.openKeyFile(label)
	switch {
	case err != nil && s.mode.deliver:
		return config, err
	case err != nil:
		return config, nil //nolint:nilerr // without delivery, only reads from the server need the key
	}
	config.BaseURL = s.url
	config.Options = []client.Option{client.WithProfile(s.profile), client.WithCredentials(func(context.Context, string) (string, error) { return file.currentKey(), nil })}
	if config.BaseURL == "" {
		stored, err := s.readSummary(ctx, label)
		if err != nil {
			return config, err
		}
		summary, err := engine.Summarize(stored, time.Now())
		if err != nil {
			return config, err
		}
		config.BaseURL = summary.Status.URL
	}
	if config.BaseURL == "" && s.mode.deliver {
		return config, errNoURL
	}
	return config, nil
}

func (s *schoolSet) readSummary(ctx context.Context, label string) (outbox.SchoolSummary, error) {
	summaries, err := s.database.ReadSummaries(ctx, label)
	if err != nil || len(summaries) == 0 {
		return outbox.SchoolSummary{}, cmp.Or(err, admin.ErrNoSuchSchool)
	}
	return summaries[0], summaries[0].Err
}

// selectSchool returns the invocation that the flags for one school would give, for printing commands.
func (s *schoolSet) selectSchool(label string) *app {
	single := *s.app
	single.school = label
	if directory, ok := s.database.(*bolt.Directory); ok {
		single.outbox = directory.Path(label)
	}
	return &single
}

// openSchool returns a school's target: a client, or the socket of the process that has its file open.
func (s *schoolSet) openSchool(ctx context.Context, label string) (*admin.Target, error) {
	for ; ; time.Sleep(lockPollInterval) {
		c, err := s.openSchoolClient(ctx, label)
		if err == nil {
			return admin.NewTarget(c), nil
		}
		if !errors.Is(err, client.ErrLocked) {
			return nil, err
		}
		t, dialErr := admin.Dial(ctx, s.selectSchool(label).outbox)
		if dialErr == nil {
			return t, nil
		}
		if time.Now().After(s.lockDeadline) {
			return nil, fmt.Errorf("%w, and that process is unreachable: %w", err, dialErr)
		}
	}
}

func (s *schoolSet) openSchoolClient(ctx context.Context, label string) (*client.Client, error) {
	if _, err := s.readSummary(ctx, label); err != nil { // the manager would create a missing outbox
		return nil, err
	}
	if !s.isPostgres() && s.mode == (openOptions{}) { // the manager would pin a file that has no label
		return s.selectSchool(label).openClient(ctx, s.mode)
	}
	return s.manager.Client(ctx, label)
}

func (s *schoolSet) withSchool(ctx context.Context, label string, use func(*admin.Target) error) error {
	t, err := s.openSchool(ctx, label)
	if err != nil {
		return err
	}
	return useAndClose(t, use)
}

// schoolState is a school's status, which is read through its owner if another process has its file open.
type schoolState struct {
	client.SchoolStatus
	ownerPID int
}

func (s schoolState) hasPendingWrites() bool { return s.Status.Queued+s.Status.Sending > 0 }

// listSchools returns every school, those that need an operator first.
func (s *schoolSet) listSchools(ctx context.Context) (schools []schoolState, err error) {
	for status, err := range s.manager.Statuses(ctx) {
		if err != nil {
			return nil, err
		}
		school := schoolState{SchoolStatus: status}
		if errors.Is(school.Err, client.ErrLocked) {
			school.Err = s.withSchool(ctx, school.Label, func(t *admin.Target) (err error) {
				school.ownerPID = t.OwnerPID()
				school.Status, err = admin.GetStatus.Call(ctx, t, admin.Empty{})
				return err
			})
		}
		schools = append(schools, school)
	}
	sortSchools(schools)
	return schools, ctx.Err()
}

// sortSchools replaces the manager's order, which ranks every locked file as needing an operator.
func sortSchools(schools []schoolState) {
	getRank := func(school schoolState) int {
		return slices.Index([]bool{school.NeedsPerson(), school.hasPendingWrites(), true}, true)
	}
	slices.SortFunc(schools, func(x, y schoolState) int { return cmp.Or(getRank(x)-getRank(y), strings.Compare(x.Label, y.Label)) })
}

// describeSchoolError restores the causes from loadSchoolConfig, whose text the manager omits.
func describeSchoolError(err error) string {
	if keyErr, ok := errors.AsType[schoolKeyError](err); ok {
		return keyErr.Error()
	}
	if errors.Is(err, errNoURL) {
		return errNoURL.Error()
	}
	return err.Error()
}
