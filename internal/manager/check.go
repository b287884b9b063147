package manager

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// databaseRetryDelay follows an error that concerns the whole database.
	databaseRetryDelay = time.Second
	// summaryTimeout bounds one read of summaries.
	summaryTimeout = time.Minute
	// maxTimerDelay bounds the delay from a monotonic clock that stood still while the machine slept.
	maxTimerDelay = 24 * time.Hour
)

func (m *Manager[C]) watchChanges() {
	for {
		labels, err := m.config.Database.WaitForChanges(m.ctx)
		m.requestCheck(labels...)
		if errors.Is(err, outbox.ErrClosed) || (err != nil && clock.Sleep(m.ctx, databaseRetryDelay) != nil) {
			return
		}
	}
}

// requestCheck wakes the engines of labels, and queues the other labels for runChecks.
func (m *Manager[C]) requestCheck(labels ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, label := range labels {
		if !m.ensureSchool(label).wake() && !m.config.Passive {
			m.labelsToCheck[label] = true
		}
	}
	select {
	case m.checkSignals <- struct{}{}:
	default:
	}
}

func (m *Manager[C]) runChecks() {
	if !m.config.Passive {
		m.checkUntilDone(nil)
	}
	for {
		select {
		case <-m.checkSignals:
		case <-m.ctx.Done():
			return
		}
		labels := m.takeLabelsToCheck()
		if len(labels) > 0 {
			m.checkUntilDone(labels)
		}
	}
}

// checkUntilDone checks labels, or all schools if there is none, and retries while the database fails.
func (m *Manager[C]) checkUntilDone(labels []string) {
	for isFirst := true; m.ctx.Err() == nil; isFirst = false {
		ctx, cancel := context.WithTimeout(m.ctx, summaryTimeout)
		summaries, err := m.config.Database.ReadSummaries(ctx, labels...)
		cancel()
		if err == nil {
			for _, summary := range summaries {
				m.checkSchool(summary)
			}
			return
		}
		if isFirst && m.ctx.Err() == nil {
			m.log(slog.LevelWarn, "the schools' outboxes cannot be read; retrying", slog.String("cause", err.Error()))
		}
		_ = clock.Sleep(m.ctx, databaseRetryDelay)
	}
}

// checkSchool opens a school that has work now, and otherwise sets its timer.
func (m *Manager[C]) checkSchool(stored outbox.SchoolSummary) {
	now := m.config.Now()
	summary, err := engine.Summarize(stored, now)
	isDue := !summary.WorkAt.IsZero() && !summary.WorkAt.After(now)
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.ensureSchool(stored.Label)
	s.isStored = true
	switch {
	case m.ctx.Err() != nil, s.isRemoved, s.wake():
	case s.operation != nil:
		s.needsCheck = true
	case time.Now().Before(s.retryAt): // a change does not shorten the backoff
	case err != nil:
		m.recordError(s, err)
	case isDue, s.err != nil && !errors.Is(s.err, ErrUnknownSchool):
		m.startOpen(s)
	default:
		s.clearError()
		if !summary.WorkAt.IsZero() {
			m.setTimer(s, summary.WorkAt.Sub(now))
		}
	}
}

// setTimer schedules the school's next check. The caller holds mu.
func (m *Manager[C]) setTimer(s *school[C], delay time.Duration) {
	s.stopTimer()
	if m.ctx.Err() == nil {
		s.timer = time.AfterFunc(min(delay, maxTimerDelay), func() { m.requestCheck(s.label) })
	}
}

func (m *Manager[C]) log(level slog.Level, message string, attrs ...slog.Attr) {
	callback.CatchPanic(func() { m.config.Logger.LogAttrs(context.Background(), level, "waqar: "+message, attrs...) })
}
