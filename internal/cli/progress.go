package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/waqargo/waqar-go/client"
)

// progressBar draws on standard error if that is a terminal. Its zero value does nothing.
type progressBar struct{ bar *progressbar.ProgressBar }

func (a *app) newProgressBar(description string, total int) progressBar {
	if total == 0 || a.json || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(os.Stderr.Fd())) {
		return progressBar{}
	}
	return progressBar{progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(description), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(30), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

func (p progressBar) update(done int) {
	if p.bar != nil {
		_ = p.bar.Set(max(done, 0))
	}
}

func (p progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// newProgressHandler returns a callback that updates p for total writes, and prints each pause
// once, after prefix.
func (a *app) newProgressHandler(prefix string, p progressBar, total int) func(client.Status) error {
	type pauseKey struct {
		scope  string
		reason client.Reason
	}
	reported := map[pauseKey]bool{}
	return func(s client.Status) error {
		for _, pause := range s.Pauses {
			key := pauseKey{pause.Scope, pause.Reason}
			if !reported[key] {
				reported[key] = true
				p.clear()
				a.stderr.printLinef("%s%s", prefix, formatPause(pause))
			}
		}
		p.update(total - s.Queued - s.Sending)
		return nil
	}
}

func formatPause(p client.Pause) string {
	if p.Scope == "" {
		return "delivery is paused: " + p.String()
	}
	return "delivery is paused for " + p.Scope + ": " + p.String()
}
