package cli

import (
	"context"
	"log/slog"
)

// logFilter prints notices about the store, such as its creation, and passes the log records with an
// "error" attribute, such as a database failure. The other records concern single writes, which the
// reports already summarize.
type logFilter struct {
	slog.Handler
	output printer
}

func newLogger(output printer, minLevel slog.Level) *slog.Logger {
	return slog.New(logFilter{slog.NewTextHandler(output.writer, &slog.HandlerOptions{Level: minLevel}), output})
}

// WithAttrs keeps the filter in the logger that a manager derives for each school.
func (h logFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logFilter{h.Handler.WithAttrs(attrs), h.output}
}

func (h logFilter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level == slog.LevelInfo && r.NumAttrs() == 0 {
		h.output.printLinef("%s", r.Message)
	}
	for attr := range r.Attrs {
		if attr.Key == "error" {
			return h.Handler.Handle(ctx, r)
		}
	}
	return nil
}
