package cli

import (
	"context"
	"errors"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// deliveryWaiter is the phase of send and resume that --timeout and Ctrl-C end with a report instead
// of an error. The timeout starts at the first waitAndReport, and continues if the owner changes.
type deliveryWaiter struct {
	*app
	commandCtx context.Context
	timeoutCtx context.Context
	cancel     context.CancelFunc
}

type waitFunc func(ctx context.Context, t *admin.Target, onProgress func(client.Status) error) error

func (a *app) newDeliveryWaiter(ctx context.Context) *deliveryWaiter {
	return &deliveryWaiter{app: a, commandCtx: ctx, cancel: func() {}}
}

func (w *deliveryWaiter) close() { w.cancel() }

// waitForStore waits for every pending write, and then loads the status into report.
func (w *deliveryWaiter) waitForStore(t *admin.Target, report *statusReport) error {
	before, err := admin.GetStatus.Call(w.commandCtx, t, admin.Empty{})
	if err != nil {
		return err
	}
	wait := func(ctx context.Context, t *admin.Target, onProgress func(client.Status) error) error {
		return admin.WaitForStore.Stream(ctx, t, admin.Empty{}, onProgress)
	}
	return w.waitAndReport(t, before.Queued+before.Sending, wait, func(ctx context.Context, t *admin.Target) (err error) {
		*report, err = w.loadStatusReport(ctx, t)
		return err
	})
}

// printWaitEnd prints why a wait ended early, given its context's error.
func (a *app) printWaitEnd(ctxErr error) {
	if errors.Is(ctxErr, context.Canceled) {
		a.stderr.printLinef("waqar: interrupted; nothing is lost")
	} else {
		a.stderr.printLinef("waqar: stopped waiting after %v; nothing is lost", a.timeout)
	}
}

// waitAndReport calls wait, with a progress bar for about writeCount writes, and then loadReport.
func (w *deliveryWaiter) waitAndReport(t *admin.Target, writeCount int, wait waitFunc, loadReport func(context.Context, *admin.Target) error) error {
	if w.timeoutCtx == nil {
		w.timeoutCtx, w.cancel = w.withTimeout(w.commandCtx)
	}
	reportCtx := context.WithoutCancel(w.commandCtx)
	ownerPID := t.OwnerPID()
	switch {
	case ownerPID == 0 && !t.Delivers():
		w.stderr.printLinef("waqar: the other process closed the outbox, and this one cannot deliver: %v", w.checkDeliveryConfig())
		return loadReport(reportCtx, t)
	case ownerPID != 0 && t.Delivers():
		w.stderr.printLinef("waqar: process %d has the outbox open, and delivers with its own API key, OpenAPI document and limits", ownerPID)
	case ownerPID != 0:
		w.stderr.printLinef("waqar: process %d has the outbox open and does not deliver; waiting for it to close the outbox", ownerPID)
	}
	bar := w.newProgressBar("delivering", writeCount)
	err := wait(w.timeoutCtx, t, w.newProgressHandler("waqar: ", bar, writeCount))
	bar.clear()
	switch {
	case err == nil:
		return loadReport(reportCtx, t)
	case w.timeoutCtx.Err() == nil:
		return err
	}
	w.printWaitEnd(w.timeoutCtx.Err())
	if ownerPID == 0 {
		return loadReport(reportCtx, t)
	}
	// Canceling the request closed the connection to the owner.
	return w.withFailover(reportCtx, openOptions{lockTimeout: failoverLockTimeout}, func(t *admin.Target) error { return loadReport(reportCtx, t) })
}
