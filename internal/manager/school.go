package manager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

// maxBackgroundOpens keeps a start with many busy schools from delaying the first send.
const maxBackgroundOpens = 8

// school is all that the manager keeps for an idle school.
type school[C any] struct {
	label string
	// session is nil while operation is not.
	session   weak.Pointer[session[C]]
	operation *operation[C]
	// retained is session, if it must not be freed while it is suspended.
	retained *session[C]
	timer    *time.Timer

	// isStored means that the database is known to have the school.
	isStored  bool
	isRemoved bool
	// needsCheck means that a check was skipped because of operation.
	needsCheck bool

	err          error
	failureCount int
	retryAt      time.Time
}

// session is an open client. Its engine's supervisor refers to it, so it lives as long as the engine.
type session[C any] struct {
	Instance[C]
	// file is nil if the store is not a file.
	file *reopeningFile
	// failure is set if the engine stopped before the session was registered. Manager.mu guards it.
	failure error
}

// operation is an open or a close in progress. Its results may be read once done is closed.
type operation[C any] struct {
	isClose bool
	// hasCaller is closed once a caller waits for the operation.
	hasCaller, done chan struct{}
	callerOnce      sync.Once
	session         *session[C]
	err             error
}

func (op *operation[C]) wait(ctx context.Context) error {
	op.callerOnce.Do(func() { close(op.hasCaller) })
	select {
	case <-op.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Manager[C]) ensureSchool(label string) *school[C] {
	if m.schools[label] == nil {
		m.schools[label] = &school[C]{label: label}
	}
	return m.schools[label]
}

// wake reports whether the school has an engine.
func (s *school[C]) wake() bool {
	current := s.session.Value()
	if current != nil {
		current.Engine.Wake()
	}
	return current != nil
}

func (s *school[C]) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (s *school[C]) clearError() { s.err, s.failureCount, s.retryAt = nil, 0, time.Time{} }

// recordError shows err in the school's status and schedules another attempt. The caller holds mu.
func (m *Manager[C]) recordError(s *school[C], err error) {
	if s.err == nil && m.ctx.Err() == nil {
		m.goroutines.Go(func() {
			m.log(slog.LevelWarn, "the school cannot be served; its writes wait", slog.String("school", s.label), slog.String("cause", err.Error()))
		})
	}
	s.err = err
	s.failureCount++
	delay := throttle.Backoff(s.failureCount)
	s.retryAt = time.Now().Add(delay)
	m.setTimer(s, delay)
}

// startOperation calls run on a new goroutine, and then finish with mu held. The caller holds mu.
func (m *Manager[C]) startOperation(s *school[C], isClose bool, run, finish func(*operation[C])) *operation[C] {
	op := &operation[C]{isClose: isClose, hasCaller: make(chan struct{}), done: make(chan struct{})}
	s.operation = op
	m.goroutines.Go(func() {
		defer close(op.done)
		run(op)
		m.mu.Lock()
		s.operation = nil
		finish(op)
		needsCheck := s.needsCheck
		s.needsCheck = false
		m.mu.Unlock()
		if needsCheck {
			m.requestCheck(s.label)
		}
	})
	return op
}

// startClose returns nil if the school has no session. The caller holds mu.
func (m *Manager[C]) startClose(s *school[C]) *operation[C] {
	current := s.session.Value()
	if current == nil {
		return nil
	}
	s.session, s.retained = weak.Pointer[session[C]]{}, nil
	return m.startOperation(s, true, func(op *operation[C]) { op.err = current.Close() }, func(*operation[C]) {})
}

// startOpen is not bound to a caller's context, since several callers share it. The caller holds mu.
func (m *Manager[C]) startOpen(s *school[C]) {
	run := func(op *operation[C]) { op.session, op.err = m.openSession(s, op.hasCaller) }
	m.startOperation(s, false, run, func(op *operation[C]) {
		switch {
		case op.err == nil:
			m.register(s, op)
		case m.ctx.Err() != nil:
			op.err = outbox.ErrClosed
		case s.isRemoved:
		case s.isStored:
			m.recordError(s, op.err)
		default: // labels from requests must not accumulate
			delete(m.schools, s.label)
		}
	})
}

// register makes an opened session the school's. The caller holds mu.
func (m *Manager[C]) register(s *school[C], op *operation[C]) {
	s.session, s.isStored = weak.Make(op.session), true
	switch {
	case m.ctx.Err() != nil:
		op.err = outbox.ErrClosed
		m.startClose(s)
	case s.isRemoved:
		m.startClose(s)
	case op.session.failure != nil:
		op.err = op.session.failure
		m.recordError(s, op.err)
		m.startClose(s)
	default:
		// failureCount stays until a suspension, so an engine that fails soon after opening backs off.
		s.err, s.retryAt, s.retained = nil, time.Time{}, op.session
	}
}

func (m *Manager[C]) openSession(s *school[C], hasCaller <-chan struct{}) (*session[C], error) {
	opener, err := m.configure(s.label)
	if err != nil {
		return nil, err
	}
	select {
	case m.backgroundOpens <- struct{}{}:
		// A store that is slow to open must not delay the others.
		release := sync.OnceFunc(func() { <-m.backgroundOpens })
		defer release()
		defer time.AfterFunc(time.Second, release).Stop()
	case <-hasCaller:
	case <-m.ctx.Done():
		return nil, outbox.ErrClosed
	}
	ctx, cancel := context.WithTimeout(m.ctx, m.config.OpenTimeout)
	defer cancel()
	if opener.RequireExisting {
		if err := checkExists(ctx, m.config.Database, s.label); err != nil {
			return nil, err
		}
	}
	store, err := m.config.Database.OpenSchool(ctx, s.label)
	if err != nil {
		return nil, err
	}
	opened := new(session[C])
	if file, isFile := store.(outbox.FileStore); isFile {
		opened.file = &reopeningFile{database: m.config.Database, label: s.label, file: file, onReopen: func() { opened.Engine.Wake() }}
		store = opened.file
	}
	opened.Instance, err = opener.Open(ctx, store, m.newSupervisor(s, opened))
	if err == nil && opened.file == nil {
		runtime.AddCleanup(opened, func(store outbox.Store) { _ = store.Close() }, store)
	}
	return opened, err
}

func checkExists(ctx context.Context, database outbox.Database, label string) error {
	summaries, err := database.ReadSummaries(ctx, label)
	if err == nil && len(summaries) == 0 {
		return fmt.Errorf("there is no outbox with the label %q: %w", label, fs.ErrNotExist)
	}
	return err
}

func (m *Manager[C]) configure(label string) (Opener[C], error) {
	ctx, cancel := context.WithTimeout(m.ctx, m.config.OpenTimeout)
	defer cancel()
	opener, err := callback.Run(ctx, func() (Opener[C], error) { return m.config.Configure(ctx, label) })
	switch {
	case errors.Is(err, callback.ErrPanicked):
		return opener, outbox.NewError("getSchoolConfig panicked", err)
	case err != nil && ctx.Err() != nil:
		return opener, outbox.NewError(fmt.Sprint("getSchoolConfig did not return within ", m.config.OpenTimeout), ctx.Err())
	}
	return opener, err
}

func (m *Manager[C]) newSupervisor(s *school[C], current *session[C]) *engine.Supervisor {
	onSuspend := func(delay time.Duration, hasDeadline, hasPendingWrites bool) bool {
		m.mu.Lock()
		isRegistered := s.session.Value() == current
		m.mu.Unlock()
		if !isRegistered || (current.file != nil && !current.file.release()) {
			return false
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if s.session.Value() != current {
			return false
		}
		s.clearError()
		s.stopTimer()
		s.retained = nil
		if hasPendingWrites || current.NeedsClose {
			s.retained = current
		}
		if hasDeadline {
			m.setTimer(s, delay)
		}
		return true
	}
	onFailure := func(err error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		current.failure = err
		if s.session.Value() == current {
			m.recordError(s, err)
			m.startClose(s)
		}
	}
	return &engine.Supervisor{Slots: m.slots, IdleTimeout: m.config.IdleTimeout, OnSuspend: onSuspend, OnFailure: onFailure}
}
