package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/manager"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// ErrUnknownSchool is what getSchoolConfig returns for a label that the service does not serve.
// No outbox is created for it, and an existing one is reported only while it has work.
var ErrUnknownSchool = manager.ErrUnknownSchool

// SchoolConfig holds one school's arguments of [Open].
type SchoolConfig struct {
	BaseURL string
	// APIKey may be empty with [WithCredentials] or [WithoutDelivery].
	APIKey string `json:"-"`
	// Options apply after the manager's.
	Options []Option `json:"-"`
}

// Format implements [fmt.Formatter], so that printing a configuration shows no key.
func (c SchoolConfig) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "school configuration for %s", c.BaseURL)
}

// Manager serves many schools from one database, one HTTP transport and one limit on requests in
// flight. It is safe for concurrent use.
type Manager struct {
	schools         *manager.Manager[*Client]
	database        outbox.Database
	getSchoolConfig func(ctx context.Context, label string) (SchoolConfig, error)
	// options apply to every school. The last one supplies what the schools share.
	options    []Option
	transports *apiclient.TransportPool

	stopFuncs []func() error
	closeOnce sync.Once
	closeErr  error
}

// NewManager starts to deliver the writes of every school in db, which comes from
// postgres.OpenDatabase or [bolt.OpenDirectory]. The manager closes db, immediately if NewManager fails.
//
// getSchoolConfig is called, concurrently, whenever a school is opened. While it fails or blocks,
// only that school waits. It may be nil with [WithoutDelivery].
//
// Each [Option] among options applies to every school. With [WithoutDelivery] the manager opens a
// school only for [Manager.Client], and sends nothing.
func NewManager(db outbox.Database, getSchoolConfig func(ctx context.Context, label string) (SchoolConfig, error), options ...ManagerOption) (*Manager, error) {
	if db == nil {
		return nil, outbox.Invalid("db", "is nil")
	}
	own, common, err := newManagerSettings(options)
	if err == nil && getSchoolConfig == nil && !common.engineConfig.Passive {
		err = outbox.Invalid("getSchoolConfig", "is nil, which needs WithoutDelivery")
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	m := &Manager{database: db, getSchoolConfig: getSchoolConfig,
		transports: &apiclient.TransportPool{HTTPClient: common.engineConfig.HTTPClient, Concurrency: own.concurrency}}
	catalog := domain.NewCatalog(common.domainConfig.Document)
	m.options = append(slices.Clip(own.schoolOptions), func(s *settings) {
		s.loadDocument, s.domainConfig.Document, s.domainConfig.Catalog = nil, common.domainConfig.Document, catalog
		s.engineConfig.Transports = m.transports
	})
	m.schools = manager.Start(manager.Config[*Client]{
		Database: db, Configure: m.configureSchool, Passive: common.engineConfig.Passive,
		Concurrency: own.concurrency, IdleTimeout: own.idleTimeout, OpenTimeout: own.openTimeout,
		Logger: common.engineConfig.Logger, Now: common.engineConfig.Now,
	})
	for _, start := range own.startFuncs {
		stop, err := start(m)
		if err != nil {
			return nil, errors.Join(err, m.Close())
		}
		m.stopFuncs = append(m.stopFuncs, stop)
	}
	return m, nil
}

func (m *Manager) configureSchool(ctx context.Context, label string) (opener manager.Opener[*Client], err error) {
	var config SchoolConfig
	if m.getSchoolConfig != nil {
		config, err = m.getSchoolConfig(ctx, label)
	}
	// The application's text is omitted, since it may quote a key.
	switch {
	case errors.Is(err, ErrUnknownSchool):
		return opener, outbox.NewError("getSchoolConfig does not know the school", err)
	case err != nil:
		return opener, outbox.NewError("getSchoolConfig failed", err)
	}
	s, err := newSettings(config.BaseURL, config.APIKey, slices.Concat([]Option{WithSchool(label)}, m.options, config.Options))
	if err != nil {
		return opener, err
	}
	if s.engineConfig.School != label {
		return opener, outbox.Invalid("WithSchool", "differs from the school's label: remove the option")
	}
	s.engineConfig.Logger = s.engineConfig.Logger.With("school", label)
	var path string
	if directory, isDirectory := m.database.(*bolt.Directory); isDirectory {
		path = directory.Path(label)
	}
	opener.RequireExisting = s.engineConfig.RequireExisting
	opener.Open = func(ctx context.Context, store outbox.Store, supervisor *engine.Supervisor) (manager.Instance[*Client], error) {
		s.engineConfig.Supervisor = supervisor
		c, err := startClient(ctx, s, store, path)
		if err != nil {
			return manager.Instance[*Client]{}, err
		}
		return manager.Instance[*Client]{Client: c, Engine: c.engine, Close: c.shutDown, NeedsClose: len(c.stopFuncs) > 0}, nil
	}
	return opener, nil
}

// Client returns the client of the school with this label, and creates its outbox if there is none.
// That is also how a school is added, or added again after [Manager.RemoveSchool].
//
// Call it for each request, or keep the result: it works until the school is removed or the manager
// is closed, however long it is idle. Its Close does nothing.
func (m *Manager) Client(ctx context.Context, label string) (*Client, error) {
	return m.schools.Client(ctx, label)
}

// RemoveSchool closes a school's client as [Client.Close] closes an unmanaged one, and stops
// delivering its writes in this process until [Manager.Client] is called for it. Its outbox is kept.
// To remove a school permanently, first make getSchoolConfig return [ErrUnknownSchool].
func (m *Manager) RemoveSchool(ctx context.Context, label string) error {
	return m.schools.Remove(ctx, label)
}

// SchoolStatus is the state of one school of a [Manager].
type SchoolStatus struct {
	Label string
	// Status lacks OldestPending, OldestUnresolved and NearestWindowEnd, which [Writes.Status] has. It is zero if the
	// outbox cannot be read.
	Status Status
	// IsRemoved is true after [Manager.RemoveSchool].
	IsRemoved bool
	// Err is why the school's outbox cannot be read, or why this manager cannot open it.
	Err error
}

// NeedsPerson reports whether the school needs an operator.
func (s SchoolStatus) NeedsPerson() bool { return s.Err != nil || s.Status.NeedsPerson() }

func (s SchoolStatus) rank() int {
	switch {
	case s.NeedsPerson():
		return 0
	case len(s.Status.Pauses) > 0:
		return 1
	case s.Status.Queued+s.Status.Sending > 0:
		return 2
	}
	return 3
}

// Statuses yields every school in the database: those that need an operator, then those that are
// paused, then those with pending writes, then the rest, each group by label. It opens no school.
// An error concerns the whole database and ends the sequence; one school's is in [SchoolStatus.Err].
func (m *Manager) Statuses(ctx context.Context) iter.Seq2[SchoolStatus, error] {
	return func(yield func(SchoolStatus, error) bool) {
		statuses, err := m.schools.Statuses(ctx)
		if err != nil {
			yield(SchoolStatus{}, err)
			return
		}
		slices.SortStableFunc(statuses, func(a, b manager.Status) int { return cmp.Compare(SchoolStatus(a).rank(), SchoolStatus(b).rank()) })
		for _, status := range statuses {
			if !yield(SchoolStatus(status), nil) {
				return
			}
		}
	}
}

// Close closes every school's client concurrently, each as [Client.Close] closes an unmanaged one,
// and then the database.
func (m *Manager) Close() error {
	m.closeOnce.Do(func() {
		m.closeErr = errors.Join(callStopFuncs(m.stopFuncs), m.schools.Close())
		m.transports.Close()
	})
	return m.closeErr
}

// Format implements [fmt.Formatter], so that printing a manager shows no keys.
func (m *Manager) Format(f fmt.State, _ rune) { fmt.Fprint(f, "waqar manager") }
