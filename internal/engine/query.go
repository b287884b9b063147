package engine

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// viewWithHolds is view for a caller that builds receipts.
func (e *Engine) viewWithHolds(ctx context.Context, fn func(*holdResolver) error) error {
	return e.view(ctx, func(tx *transaction) error {
		holds := newHoldResolver(tx, &e.chains)
		defer e.chains.add(tx.meta, holds.roots)
		return fn(holds)
	})
}

// Receipts returns what is known now about each ref.
func (e *Engine) Receipts(ctx context.Context, refs []string) ([]outbox.Receipt, error) {
	receipts := make([]outbox.Receipt, len(refs))
	err := e.viewWithHolds(ctx, func(h *holdResolver) error {
		h.prefetch(refs)
		for i, ref := range refs {
			r := h.get(ref)
			if r == nil {
				return noSuchRefError(ref)
			}
			receipts[i] = h.receipt(r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return receipts, nil
}

// Receipt is [Engine.Receipts] for one ref. It also says whether a later write supersedes this one.
func (e *Engine) Receipt(ctx context.Context, ref string) (receipt outbox.Receipt, err error) {
	err = e.viewWithHolds(ctx, func(h *holdResolver) error {
		r := h.get(ref)
		if r == nil {
			return noSuchRefError(ref)
		}
		receipt = h.receipt(r)
		findSuperseding(h.transaction, []supersessionQuery{{r.Request, &receipt}})
		return nil
	})
	return receipt, err
}

// Records returns the stored record of each ref, or nil where there is none.
func (e *Engine) Records(ctx context.Context, refs []string) ([]*record.Record, error) {
	records := make([]*record.Record, len(refs))
	err := e.view(ctx, func(tx *transaction) error {
		tx.prefetch(refs)
		for i, ref := range refs {
			records[i] = tx.get(ref)
		}
		return nil
	})
	return records, err
}

// Record returns the stored record of ref, or an error that matches [outbox.ErrNoSuchRef].
func (e *Engine) Record(ctx context.Context, ref string) (*record.Record, error) {
	records, err := e.Records(ctx, []string{ref})
	if err == nil && records[0] == nil {
		err = noSuchRefError(ref)
	}
	return records[0], err
}

// IDs returns the server's id for each of refs that has one.
func (e *Engine) IDs(ctx context.Context, refs []string) (map[string]string, error) {
	records, err := e.Records(ctx, refs)
	ids := map[string]string{}
	for _, r := range records {
		if r != nil && r.State == outbox.Delivered && r.ID != "" {
			ids[r.Ref] = r.ID
		}
	}
	return ids, err
}

// List yields the writes in the given states, or in all: the unknown, the rejected and the pending
// in the order accepted, then the others in the order settled. It reads a page at a time, so a
// write that changes state meanwhile may be missed or repeated.
func (e *Engine) List(ctx context.Context, states ...outbox.State) iter.Seq2[outbox.Receipt, error] {
	isSelected := func(s outbox.State) bool { return len(states) == 0 || slices.Contains(states, s) }
	return func(yield func(outbox.Receipt, error) bool) {
		for _, source := range []struct {
			keys   record.Range
			states []outbox.State
		}{
			{record.Unknown(), []outbox.State{outbox.Unknown}},
			{record.Rejected(), []outbox.State{outbox.Rejected}},
			{record.Pending(), []outbox.State{outbox.Queued, outbox.Sending}},
			{record.Settled(), []outbox.State{outbox.Delivered, outbox.Cancelled}},
		} {
			if !slices.ContainsFunc(source.states, isSelected) {
				continue
			}
			keep := func(r *record.Record) bool { return isSelected(r.State) && slices.Contains(source.states, r.State) }
			for receipt, err := range e.scanReceipts(ctx, source.keys, keep) {
				if !yield(receipt, err) || err != nil {
					return
				}
			}
		}
	}
}

// Outcomes yields the settled writes whose Cursor is above after, in that order. A write that is
// settled again, after a correction or a decision, moves to the end.
func (e *Engine) Outcomes(ctx context.Context, after uint64) iter.Seq2[outbox.Receipt, error] {
	return e.scanReceipts(ctx, record.Settled().Above(after), (*record.Record).IsFinal)
}

// scanReceipts reads a range a page at a time, and yields outside any transaction.
func (e *Engine) scanReceipts(ctx context.Context, keys record.Range, keep func(*record.Record) bool) iter.Seq2[outbox.Receipt, error] {
	return func(yield func(outbox.Receipt, error) bool) {
		for keys, hasMore := keys.First(pageSize), true; hasMore; {
			var receipts []outbox.Receipt
			err := cmp.Or(ctx.Err(), e.viewWithHolds(ctx, func(h *holdResolver) error {
				page := h.scanOne(keys)
				hasMore = len(page) == pageSize
				if hasMore {
					keys = keys.After(page[pageSize-1])
				}
				for _, r := range page {
					if keep(r) {
						receipts = append(receipts, h.receipt(r))
					}
				}
				return nil
			}))
			if err != nil {
				yield(outbox.Receipt{}, err)
				return
			}
			for _, receipt := range receipts {
				if !yield(receipt, nil) {
					return
				}
			}
		}
	}
}
