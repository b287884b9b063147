package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// rereadDelay is how long a waiting caller pauses while the store is unavailable.
const rereadDelay = 250 * time.Millisecond

// endsWait reports whether a hold makes further waiting useless. A refused API key counts only if
// isDenialCurrent: an older pause may be about to end.
func endsWait(hold *outbox.Hold, isDenialCurrent bool) bool {
	if hold != nil && hold.Denied {
		return isDenialCurrent
	}
	return hold != nil && hold.NeedsPerson
}

// isDenialCurrent reports whether an API key has been refused since denialCount was read, or will
// not be probed for over a day.
func (s *snapshot) isDenialCurrent(denialCount uint64) bool {
	return s.DenialCount != denialCount || s.Throttle.HasRetryAfterBeyond(s.takenAt, longWait)
}

// mayBeStuck is false if a new write cannot be stuck. Failed writes matter only if it may be behind one.
func (s *snapshot) mayBeStuck(mayBeBehind bool) bool {
	m := *s.Metadata
	if !mayBeBehind {
		m.StateCounts[outbox.Rejected], m.StateCounts[outbox.Unknown] = 0, 0
	}
	return mayHaveStuckWrites(&m, s.takenAt)
}

// findProgressing returns the last write among receipts that can still progress by itself, which
// usually finishes last, or nil.
func findProgressing(receipts []outbox.Receipt, isDenialCurrent bool) *outbox.Receipt {
	for i := range slices.Backward(receipts) {
		r := &receipts[i]
		switch {
		case r.Parts != nil:
			if part := findProgressing(r.Parts, isDenialCurrent); part != nil {
				return part
			}
		case r.State.Pending() && !endsWait(r.Hold, isDenialCurrent), r.Hold != nil && r.Hold.Reason == outbox.HoldChecking:
			return r
		}
	}
	return nil
}

func isBehind(r *outbox.Receipt) bool { return r.Hold != nil && r.Hold.Reason == outbox.HoldBehind }

// Send stores a write ahead of the backlog, and waits as [Engine.Wait] does.
func (e *Engine) Send(ctx context.Context, w Write) (outbox.Receipt, error) {
	defer e.dispatcher.workers.preclaims.suspend()()
	mayBeBehind := !w.OrderingKey.IsZero() || len(w.Placeholders) > 0
	outcomeWaiter := e.notifier.addWaiter(w.Ref, mayBeBehind)
	defer e.notifier.removeWaiter(outcomeWaiter)
	denialCount := e.notifier.latest().DenialCount
	stored, err := e.enqueue(ctx, &w, true)
	if err != nil {
		return outbox.Receipt{}, err
	}
	receipts := []outbox.Receipt{stored}
	if !stored.Joined && stored.Parts == nil && !e.notifier.latest().mayBeStuck(mayBeBehind) {
		// The write cannot be stuck, so the outcome can be awaited without reading the store.
		notified, _ := e.receive(ctx, outcomeWaiter)
		if notified != nil && notified.State == outbox.Delivered {
			return *notified, nil
		}
	}
	if findProgressing(receipts, false) != nil {
		var latest []outbox.Receipt
		latest, err = e.waitFor(ctx, []string{w.Ref}, denialCount)
		copy(receipts, latest)
	}
	receipt := receipts[0]
	receipt.Joined, receipt.SupersededBy = stored.Joined, stored.SupersededBy
	return receipt, waitError(receipt, err)
}

func (e *Engine) receive(ctx context.Context, w waiter) (*outbox.Receipt, error) {
	select {
	case receipt := <-w.notifications:
		return receipt, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-e.dispatcher.done:
		return nil, e.dispatcher.inbox.stopCause()
	}
}

// waitForCycle waits until there is a newer snapshot than current.
func (e *Engine) waitForCycle(ctx context.Context, current *snapshot) error {
	select {
	case <-current.superseded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.dispatcher.done:
		return e.dispatcher.inbox.stopCause()
	}
}

// waitError returns the receipt's error, with what interrupted the wait if the write is pending.
func waitError(receipt outbox.Receipt, interruption error) error {
	err := receipt.Err()
	if writeErr, found := errors.AsType[*outbox.Error](err); found && interruption != nil && writeErr.State.Pending() {
		return writeErr.WithCause("stopped waiting: ", interruption)
	}
	return err
}

// Wait waits until a write is settled or needs an operator, the server refuses the API key, or ctx
// ends. The error is nil only if the write is delivered.
func (e *Engine) Wait(ctx context.Context, ref string) (outbox.Receipt, error) {
	receipts, err := e.WaitAll(ctx, []string{ref})
	if receipts == nil {
		return outbox.Receipt{}, err
	}
	return receipts[0], waitError(receipts[0], err)
}

// WaitAll waits as [Engine.Wait] does for each ref. Its error is only about the wait itself; if
// that is interrupted, the receipts are the latest known.
func (e *Engine) WaitAll(ctx context.Context, refs []string) ([]outbox.Receipt, error) {
	return e.waitFor(ctx, refs, e.notifier.latest().DenialCount)
}

func (e *Engine) waitFor(ctx context.Context, refs []string, denialCount uint64) (known []outbox.Receipt, interruption error) {
	var w waiter
	defer func() { e.notifier.removeWaiter(w) }()
	for {
		isDenialCurrent := e.notifier.latest().isDenialCurrent(denialCount)
		// The last read happens even after ctx has ended, so that the caller gets the current state.
		readContext, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitGrace)
		receipts, err := e.Receipts(readContext, refs)
		cancel()
		if err != nil {
			if !errors.Is(err, outbox.ErrUnavailable) || interruption != nil {
				return known, err
			}
			if err := clock.Sleep(ctx, rereadDelay); err != nil {
				return known, err
			}
			continue
		}
		known = receipts
		progressing := findProgressing(receipts, isDenialCurrent)
		switch {
		case progressing == nil:
			return known, nil
		case interruption != nil:
			return known, interruption
		case progressing.Ref != w.ref || isBehind(progressing) != w.isBehind: // read once more, now that no outcome can be missed
			e.notifier.removeWaiter(w)
			w = e.notifier.addWaiter(progressing.Ref, isBehind(progressing))
		default:
			_, interruption = e.receive(ctx, w)
		}
	}
}

// Flush waits until nothing in the store can progress by itself. It returns nil if every write is
// delivered or cancelled. Otherwise its error matches [outbox.ErrPending] if any write is pending,
// [outbox.ErrNeedsPerson] if any needs an operator, and [outbox.ErrAuth] if the API key is refused.
func (e *Engine) Flush(ctx context.Context) error {
	denialCount := e.notifier.latest().DenialCount
	for isFirst := true; ; isFirst = false {
		latest := e.notifier.latest()
		if isFirst || len(latest.Leases) == 0 {
			var isIdle bool
			var result error
			err := e.view(ctx, func(tx *transaction) error {
				isIdle, result = checkIdle(tx, latest.isDenialCurrent(denialCount))
				return nil
			})
			if err == nil && isIdle {
				return result
			}
			if err != nil && ctx.Err() == nil && !errors.Is(err, outbox.ErrUnavailable) {
				return err
			}
		}
		if err := e.waitForCycle(ctx, latest); err != nil {
			return outbox.NewError(fmt.Sprintf("%d writes are %v", e.notifier.latest().PendingCount(), outbox.ErrPending), outbox.ErrPending).WithCause("stopped waiting: ", err)
		}
	}
}

// checkIdle reports whether nothing can progress by itself, and if so returns the result of Flush.
func checkIdle(tx *transaction, isDenialCurrent bool) (isIdle bool, result error) {
	m, isShared := tx.meta, tx.env.store.isShared()
	if len(m.Leases) > 0 || (isShared && len(tx.scanOne(record.Staged().First(1))) > 0) {
		return false, nil
	}
	var isDenied, isUndeliverable bool
	needsOperator := m.FailedCount()+m.EscalatedCount > 0
	for p := range m.PartitionSizes {
		hold := partitionHold(m, tx.now, p)
		switch {
		case endsWait(hold, isDenialCurrent):
			isDenied, needsOperator = isDenied || hold.Denied, needsOperator || hold.NeedsPerson
		case !hasDueWrite(tx, p):
		case tx.env.Passive && !isShared: // no other process can deliver from this file
			isUndeliverable = true
		default:
			return false, nil
		}
	}
	if m.PendingCount()+m.FailedCount() == 0 {
		return true, nil
	}
	var kinds []error
	if isDenied {
		kinds = append(kinds, outbox.ErrAuth)
	}
	if needsOperator || (!isDenied && !isUndeliverable) {
		kinds = append(kinds, outbox.ErrNeedsPerson)
	}
	if m.PendingCount() > 0 || len(kinds) == 0 {
		kinds = append(kinds, outbox.ErrPending)
	}
	return true, outbox.NewError(fmt.Sprintf("%v: %d rejected, %d unknown, %d waiting",
		kinds[0], m.StateCounts[outbox.Rejected], m.StateCounts[outbox.Unknown], m.PendingCount()), kinds...)
}

// hasDueWrite reports whether a partition has a write that is worth waiting for.
func hasDueWrite(tx *transaction, p record.Partition) bool {
	for r := range tx.all(record.Queued(p)) {
		switch {
		case p.Kind == record.PartitionCheck:
			if r.Check == record.CheckFirst {
				return true
			}
		case !isAwaitingOperator(tx.meta, tx.now, r):
			return r.DueAt() <= tx.now.Add(longWait)
		}
	}
	return false
}
