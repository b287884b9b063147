package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// maxScannedPerPage bounds the cost of a page whose filter matches few writes.
const maxScannedPerPage = 4000

// listSource is an index range, and the states that are listed from it.
type listSource struct {
	keys   record.Range
	states []outbox.State
}

// listSources are in the order of listing, which starts with the writes that need an operator.
var listSources = []listSource{
	{record.Unknown(), []outbox.State{outbox.Unknown}},
	{record.Rejected(), []outbox.State{outbox.Rejected}},
	{record.Pending(), []outbox.State{outbox.Queued, outbox.Sending}},
	{record.Settled(), []outbox.State{outbox.Delivered, outbox.Cancelled}},
}

// listCursor is a position in listSources: after is the last number or outcome that was read.
type listCursor struct {
	sourceIndex int
	after       uint64
}

const cursorFormat = "%d.%d"

func (c listCursor) isAtEnd() bool { return c.sourceIndex >= len(listSources) }

func (c listCursor) String() string { return fmt.Sprintf(cursorFormat, c.sourceIndex, c.after) }

func parseCursor(text string) (c listCursor, err error) {
	if text == "" {
		return c, nil
	}
	if _, err := fmt.Sscanf(text, cursorFormat, &c.sourceIndex, &c.after); err != nil || c.sourceIndex < 0 || c.String() != text {
		return c, outbox.Invalid("cursor", "must be empty, or the Next of an earlier page")
	}
	return c, nil
}

func matchesFilter(m *record.Metadata, r *record.Record, f *outbox.Filter) bool {
	changedAt := m.WallTime(max(r.AcceptedAt, r.SettledAt))
	switch {
	case f.Operation != "" && f.Operation != r.Operation, !strings.HasPrefix(r.Ref, f.RefPrefix):
		return false
	case changedAt.Before(f.Since), !f.Until.IsZero() && !changedAt.Before(f.Until):
		return false
	}
	p := &r.Problem
	return f.Code == "" || f.Code == p.Code || (p.Status != 0 && f.Code == strconv.Itoa(p.Status)) || f.Code == p.CauseCode()
}

// scanMatches returns at most limit matching writes after c, and the position that it has reached.
func scanMatches(tx *transaction, f *outbox.Filter, c listCursor, limit int) (matches []*record.Record, _ listCursor) {
	for budget := maxScannedPerPage; !c.isAtEnd() && budget > 0; {
		source := listSources[c.sourceIndex]
		selection := *f
		selection.States = slices.DeleteFunc(slices.Clone(source.states), func(s outbox.State) bool { return len(f.States) > 0 && !slices.Contains(f.States, s) })
		var page []*record.Record
		if countPossibleMatches(tx.meta, &selection) > 0 {
			page = tx.scanOne(source.keys.Above(c.after).First(pageSize))
		}
		for _, r := range page {
			if slices.Contains(selection.States, r.State) && matchesFilter(tx.meta, r, f) {
				if len(matches) == limit {
					return matches, c
				}
				matches = append(matches, r)
			}
			c.after = r.Number
			if source.keys == record.Settled() {
				c.after = r.Outcome
			}
		}
		budget -= len(page)
		if len(page) < pageSize {
			c = listCursor{sourceIndex: c.sourceIndex + 1}
		}
	}
	return matches, c
}

// Search returns at most limit writes that match filter, after cursor, in the order of [Engine.List].
func (e *Engine) Search(ctx context.Context, filter outbox.Filter, cursor string, limit int) (page outbox.Page, err error) {
	start, err := parseCursor(cursor)
	if err != nil {
		return page, err
	}
	if limit < 1 {
		return page, outbox.Invalid("limit", fmt.Sprintf("must be positive, got %d", limit))
	}
	err = e.viewWithHolds(ctx, func(h *holdResolver) error {
		matches, next := scanMatches(h.transaction, &filter, start, limit)
		page = outbox.Page{}
		for _, r := range matches {
			page.Writes = append(page.Writes, h.receipt(r))
		}
		if !next.isAtEnd() {
			page.Next = next.String()
		}
		return ctx.Err()
	})
	return page, err
}

// ForEachMatch calls visit, outside any transaction, for each write that matches filter.
func (e *Engine) ForEachMatch(ctx context.Context, filter outbox.Filter, visit func(*record.Record) error) error {
	_, err := e.visitMatches(ctx, filter, visit)
	return err
}

// visitMatches is [Engine.ForEachMatch], and returns the position at which it stopped.
func (e *Engine) visitMatches(ctx context.Context, filter outbox.Filter, visit func(*record.Record) error) (listCursor, error) {
	cursor, err := parseCursor(filter.Cursor)
	if err != nil {
		return cursor, err
	}
	if filter.Limit < 0 {
		return cursor, outbox.Invalid("limit", fmt.Sprintf("must not be negative, got %d", filter.Limit))
	}
	for limit := cmp.Or(filter.Limit, math.MaxInt); limit > 0 && !cursor.isAtEnd(); {
		var matches []*record.Record
		start := cursor
		err := e.view(ctx, func(tx *transaction) error {
			matches, cursor = scanMatches(tx, &filter, start, limit)
			return ctx.Err()
		})
		if err != nil {
			return cursor, err
		}
		for _, r := range matches {
			if err := visit(r); err != nil {
				return cursor, err
			}
		}
		limit -= len(matches)
	}
	return cursor, nil
}

// countPossibleMatches returns an upper bound on the writes that match f. It is 0 if f has no States.
func countPossibleMatches(m *record.Metadata, f *outbox.Filter) (count int) {
	for state, stateCount := range m.StateCounts {
		if slices.Contains(f.States, outbox.State(state)) {
			count += stateCount
		}
	}
	for cause, causeCount := range m.CauseCounts {
		code := strings.TrimPrefix(cause.Code, strconv.Itoa(cause.Status)+":")
		// "none" also stands for a code that is too irregular to be counted by.
		mayHaveCode := slices.Contains([]string{"", cause.Code, code, strconv.Itoa(cause.Status)}, f.Code) || code == "none"
		if slices.Contains(f.States, cause.State) && (!mayHaveCode || cmp.Or(f.Operation, cause.Operation) != cause.Operation) {
			count -= causeCount
		}
	}
	return count
}

// ListBlocked returns at most limit writes that wait for ref, directly or not, the nearest first.
func (e *Engine) ListBlocked(ctx context.Context, ref string, limit int) (receipts []outbox.Receipt, hasMore bool, err error) {
	if limit < 1 {
		return nil, false, outbox.Invalid("limit", fmt.Sprintf("must be positive, got %d", limit))
	}
	limit = min(limit, maxScannedPerPage)
	err = e.viewWithHolds(ctx, func(h *holdResolver) error {
		root := h.get(ref)
		if root == nil {
			return noSuchRefError(ref)
		}
		var blocked []*record.Record
		for queue := h.leaves(root); len(queue) > 0 && len(blocked) <= limit; queue = queue[1:] {
			found := h.scanOne(record.BlockedOn(queue[0].Ref).First(limit + 1 - len(blocked)))
			blocked, queue = append(blocked, found...), append(queue, found...)
		}
		receipts, hasMore = nil, len(blocked) > limit
		for _, r := range blocked[:min(len(blocked), limit)] {
			receipts = append(receipts, h.receipt(r))
		}
		return nil
	})
	return receipts, hasMore, err
}
