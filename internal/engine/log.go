package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/internal/record"
)

// logEntry is a log line. Its fields are an allow-list: no ref, URL, body or server text.
type logEntry struct {
	// isInfo lowers the level from warning.
	isInfo  bool
	message string
	// fix is the command or step that clears the problem.
	fix    string
	record *record.Record
	scope  string
	status int
	delay  time.Duration
	// cause is in the SDK's own words, or is a store's error.
	cause string
}

var (
	newOutboxLogEntry = logEntry{isInfo: true,
		message: "created a new outbox; if this school had one before, check the path or label and the volume"}
	restoreLogEntry = logEntry{fix: "waqar acknowledge-restore",
		message: "the outbox was restored from a backup: new creates wait until an operator acknowledges that later refs are gone"}
)

func (e logEntry) write(logger *slog.Logger) {
	var attrs []slog.Attr
	add := func(isSet bool, attr slog.Attr) {
		if isSet {
			attrs = append(attrs, attr)
		}
	}
	if r := e.record; r != nil {
		attrs = append(attrs, slog.Uint64("write", r.Number), slog.String("operation", r.Operation))
	}
	add(e.scope != "", slog.String("scope", e.scope))
	add(e.status != 0, slog.Int("status", e.status))
	add(e.delay != 0, slog.Duration("wait", e.delay))
	add(e.cause != "", slog.String("cause", e.cause))
	add(e.fix != "", slog.String("fix", e.fix))
	level := slog.LevelWarn
	if e.isInfo {
		level = slog.LevelInfo
	}
	callback.CatchPanic(func() { logger.LogAttrs(context.Background(), level, "waqar: "+e.message, attrs...) })
}

// newWriteLogEntry describes a write that needs an operator.
func newWriteLogEntry(r *record.Record, message string) logEntry {
	return logEntry{message: message, record: r, status: r.Problem.Status, cause: r.Problem.Summary(), fix: "waqar status"}
}
