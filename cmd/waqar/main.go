// Command waqar sends writes to the Waqar API through a durable outbox, and finds and fixes those
// that are stuck. Run `waqar help`, or see docs/command.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/waqargo/waqar-go/internal/cli"
)

func main() {
	// Delivery has a small live heap and a high allocation rate, so less frequent garbage collection is
	// faster. The soft memory limit restores the frequency while a very large input is validated.
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(200 << 20)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal terminates the process immediately, also without data loss
	os.Exit(cli.Run(ctx))
}
