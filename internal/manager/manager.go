// Package manager keeps an engine running for each school that has work in an [outbox.Database].
//
// # Lifetime of an engine
//
// An engine is opened when a caller asks for its client, or when its school's summary shows work.
// After the idle timeout it is suspended: it has no goroutine and no open file, and any use resumes
// it. The manager refers to a suspended engine weakly, unless it has pending writes, and everything
// that can use the engine refers to it strongly. So it is freed exactly when nobody can use it.
//
// # Resumption
//
// A label is checked at the start, when the database reports a change, and when its timer fires. A
// check wakes the school's engine if there is one, and otherwise reads its summary. The timer covers
// what no change announces: a delayed retry, the end of a lease or replay window, pruning, and the
// next attempt after an error.
//
// Manager.mu guards every school. It is never held during I/O or a call into the application.
package manager

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

// ErrUnknownSchool means that the application does not serve a label.
var ErrUnknownSchool = errors.New("the school is unknown")

// Config configures a manager whose clients have the type C.
type Config[C any] struct {
	Database outbox.Database
	// Configure calls the application for a school's settings. It may block or panic.
	Configure func(ctx context.Context, label string) (Opener[C], error)
	// Passive managers open an engine only when a caller asks for it.
	Passive                  bool
	Concurrency              int
	IdleTimeout, OpenTimeout time.Duration
	Logger                   *slog.Logger
	Now                      func() time.Time
}

// Opener opens one school's client.
type Opener[C any] struct {
	RequireExisting bool
	// Open closes store if it fails.
	Open func(ctx context.Context, store outbox.Store, supervisor *engine.Supervisor) (Instance[C], error)
}

// Instance is an open client.
type Instance[C any] struct {
	Client C
	Engine *engine.Engine
	Close  func() error
	// NeedsClose keeps the instance from being freed while it is idle.
	NeedsClose bool
}

// Manager is safe for concurrent use.
type Manager[C any] struct {
	config Config[C]
	slots  *throttle.SlotPool
	// backgroundOpens is a semaphore for the stores that are opened with no caller waiting.
	backgroundOpens chan struct{}
	checkSignals    chan struct{}

	// ctx ends, under mu, when Close is called.
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu            sync.Mutex
	schools       map[string]*school[C]
	labelsToCheck map[string]bool
}

// Start returns a running manager.
func Start[C any](config Config[C]) *Manager[C] {
	m := &Manager[C]{
		config: config, slots: throttle.NewSlotPool(config.Concurrency),
		backgroundOpens: make(chan struct{}, maxBackgroundOpens), checkSignals: make(chan struct{}, 1),
		schools: map[string]*school[C]{}, labelsToCheck: map[string]bool{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.goroutines.Go(m.watchChanges)
	m.goroutines.Go(m.runChecks)
	return m
}

// Client returns a school's client, and opens it if necessary.
func (m *Manager[C]) Client(ctx context.Context, label string) (client C, err error) {
	if err := outbox.ValidateLabel(label); err != nil {
		return client, err
	}
	for {
		m.mu.Lock()
		if m.ctx.Err() != nil {
			m.mu.Unlock()
			return client, outbox.ErrClosed
		}
		s := m.ensureSchool(label)
		s.isRemoved = false
		current := s.session.Value()
		if current == nil && s.operation == nil {
			m.startOpen(s)
		}
		op := s.operation
		m.mu.Unlock()
		if current != nil {
			return current.Client, nil
		}
		if err := op.wait(ctx); err != nil {
			return client, err
		}
		switch {
		case op.isClose:
		case op.err != nil:
			return client, op.err
		default:
			return op.session.Client, nil
		}
	}
}

// Remove closes a school's client, and leaves the school alone until Client is called for it.
func (m *Manager[C]) Remove(ctx context.Context, label string) error {
	for {
		m.mu.Lock()
		if m.ctx.Err() != nil {
			m.mu.Unlock()
			return outbox.ErrClosed
		}
		s := m.ensureSchool(label)
		s.isRemoved = true
		s.clearError()
		m.startClose(s)
		op := s.operation
		m.mu.Unlock()
		if op == nil {
			return nil
		}
		if err := op.wait(ctx); err != nil {
			return err
		}
		if op.isClose {
			return op.err
		}
	}
}

// Close closes all clients concurrently, and then the database.
func (m *Manager[C]) Close() error {
	var closes []*operation[C]
	m.mu.Lock()
	m.cancel()
	for _, s := range m.schools {
		s.stopTimer()
		if op := m.startClose(s); op != nil {
			closes = append(closes, op)
		}
	}
	m.mu.Unlock()
	m.goroutines.Wait()
	var errs []error
	for _, op := range closes {
		errs = append(errs, op.err)
	}
	return errors.Join(append(errs, m.config.Database.Close())...)
}

// Status is one school's status. Err is why it cannot be read or opened.
type Status struct {
	Label     string
	Status    outbox.Status
	IsRemoved bool
	Err       error
}

// Statuses returns the status of every school in the database, sorted by label. It opens no engine.
func (m *Manager[C]) Statuses(ctx context.Context) ([]Status, error) {
	summaries, err := m.config.Database.ReadSummaries(ctx)
	if err != nil {
		return nil, err
	}
	statuses, now := make([]Status, len(summaries)), m.config.Now()
	for i, stored := range summaries {
		summary, err := engine.Summarize(stored, now)
		statuses[i] = Status{Label: stored.Label, Status: summary.Status, Err: err}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range statuses {
		status := &statuses[i]
		if s := m.schools[status.Label]; s != nil {
			status.IsRemoved = s.isRemoved
			if status.Err == nil {
				status.Err = s.err
			}
		}
	}
	return statuses, nil
}

func (m *Manager[C]) takeLabelsToCheck() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	labels := slices.Collect(maps.Keys(m.labelsToCheck))
	clear(m.labelsToCheck)
	return labels
}
