package client

import (
	"context"
	"errors"
	"iter"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Filter selects writes by state, code, operation, ref prefix and time. See [outbox.Filter].
type Filter = outbox.Filter

// Page is a part of a list of writes, with the cursor of the next part. See [outbox.Page].
type Page = outbox.Page

// Cause is a group of writes that are stuck for one reason. Its methods Filter and SuggestFixes say
// which they are and what to do. See [outbox.Cause].
type Cause = outbox.Cause

// HourCounts counts the outcomes of one hour. See [outbox.HourCounts].
type HourCounts = outbox.HourCounts

// Action is a step that an operator can take. See [outbox.Action].
type Action = outbox.Action

// BulkPlan lists the writes that an action would change, and those that refuse it. See [outbox.BulkPlan].
type BulkPlan = outbox.BulkPlan

// BulkResult is the effect of [Writes.ApplyBulk]. See [outbox.BulkResult].
type BulkResult = outbox.BulkResult

// The actions of [Writes.PreviewBulk]. A [Fix] can also have the others of [outbox.Action].
const (
	ActionRetry             = outbox.ActionRetry
	ActionCancel            = outbox.ActionCancel
	ActionResolveApplied    = outbox.ActionResolveApplied // with each write's suggested id
	ActionResolveNotApplied = outbox.ActionResolveNotApplied
)

// Causes groups the writes that need an operator by cause, the largest group first. Its cost does
// not depend on the store's size, except once for a store that an earlier release wrote.
func (w Writes) Causes(ctx context.Context) ([]Cause, error) { return w.client.engine.Causes(ctx) }

// HourlyOutcomes returns the counts of the last 24 hours, oldest first, at the cost of [Writes.Causes].
// Each settled write is counted once, under its current outcome.
func (w Writes) HourlyOutcomes(ctx context.Context) ([]HourCounts, error) {
	return w.client.engine.HourlyOutcomes(ctx)
}

// Search returns at most limit writes that match filter, in the order of [Writes.List]. cursor is ""
// for the first page, and then the previous page's Next. A call reads at most about 4,000 writes.
func (w Writes) Search(ctx context.Context, filter Filter, cursor string, limit int) (Page, error) {
	return w.client.engine.Search(ctx, filter, cursor, limit)
}

// ListBlocked returns at most limit writes that wait for ref, directly or not, the nearest first. It
// omits those that no delivering client has examined yet.
func (w Writes) ListBlocked(ctx context.Context, ref string, limit int) (blocked []Receipt, hasMore bool, err error) {
	return w.client.engine.ListBlocked(ctx, ref, limit)
}

// PreviewBulk checks action on every write that matches filter, by the rules for a single write, and
// changes nothing. Without states in filter, [ActionRetry] selects rejected writes, [ActionCancel]
// rejected and queued ones, and the others unknown ones. The filter's Limit and Cursor divide a large
// selection into parts.
func (w Writes) PreviewBulk(ctx context.Context, action Action, filter Filter, d Decision) (BulkPlan, error) {
	return w.client.engine.PreviewBulk(ctx, action, filter, d)
}

// ApplyBulk applies a plan. It checks each write again, and refuses one that has changed since the
// preview. It commits 500 writes at a time, so other writes continue. After an error some chunks
// may be committed; previewing and applying again is safe.
func (w Writes) ApplyBulk(ctx context.Context, plan BulkPlan) (BulkResult, error) {
	return w.client.engine.ApplyBulk(ctx, plan)
}

// Call returns a write as a [Call]. It holds children's data. To correct a rejected write, change the
// call and enqueue it.
func (w Writes) Call(ctx context.Context, ref string) (Call, error) {
	write, err := w.client.engine.Record(ctx, ref)
	if err != nil {
		return Call{}, err
	}
	return w.rebuildCall(write)
}

// Export yields [Writes.Call] for each write that matches filter, or without states in it, for each
// rejected one. The sequence continues after an error that matches [ErrWrongState], which is about
// one write, such as an erased one.
func (w Writes) Export(ctx context.Context, filter Filter) iter.Seq2[Call, error] {
	if len(filter.States) == 0 {
		filter.States = []State{Rejected}
	}
	return func(yield func(Call, error) bool) {
		errStopped := errors.New("the loop has ended")
		err := w.client.engine.ForEachMatch(ctx, filter, func(write *record.Record) error {
			if !yield(w.rebuildCall(write)) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(Call{}, err)
		}
	}
}

func (w Writes) rebuildCall(write *record.Record) (Call, error) {
	c, err := w.client.domain.RebuildCall(write)
	return Call{Op: c.Op, Ref: c.Ref, Path: c.Path, Query: c.Query, Header: c.Header, Body: c.Body, Line: c.OrderingKey, IDAt: c.IDPath}, err
}

// Pause stops delivery in every process that uses the store, also after a restart, until
// [Writes.Unpause]. Requests in flight finish, and new writes are accepted. Pending writes have
// [HoldOperatorPause], so waiting for them returns [ErrPending] and [ErrNeedsPerson]. Replay windows
// continue to run: a write in doubt becomes unknown if the pause outlasts its window.
func (w Writes) Pause(ctx context.Context, d Decision) error { return w.client.engine.Pause(ctx, d) }

// Unpause restarts delivery after [Writes.Pause]. It does nothing if delivery is not paused.
func (w Writes) Unpause(ctx context.Context) error { return w.client.engine.Unpause(ctx) }
