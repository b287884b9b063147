package engine

import (
	"context"
	"errors"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// maxStagingAttempts allows for a concurrent transaction that wins a ref. The next attempt sees its
// write, and deduplicates against it or reports the conflict.
const maxStagingAttempts = 10

// Enqueue stores a write, and returns once it is durable.
func (e *Engine) Enqueue(ctx context.Context, w Write) (outbox.Receipt, error) {
	return e.enqueue(ctx, &w, false)
}

func (e *Engine) captureTraceLink(ctx context.Context) string {
	if e.env.Observer == nil {
		return ""
	}
	return e.env.Observer.Link(ctx)
}

func (e *Engine) validate(ctx context.Context, w *Write) (*validatedWrite, error) {
	return validateWrite(e.env, w, e.captureTraceLink(ctx))
}

func (e *Engine) enqueue(ctx context.Context, w *Write, isUrgent bool) (outbox.Receipt, error) {
	validated, err := e.validate(ctx, w)
	if err != nil {
		return outbox.Receipt{}, err
	}
	var receipt outbox.Receipt
	err = e.commit(ctx, w.Ref, validated.appendRefs(nil), func(tx *transaction) (err error) {
		receipt, err = inserter{tx}.insertWrite(validated, isUrgent)
		return err
	})
	if err != nil {
		return outbox.Receipt{}, err
	}
	e.markSuperseded(ctx, w, &receipt)
	return receipt, nil
}

// EnqueueIn stores a write in a caller's transaction. It is accepted if and when that commits.
func (e *Engine) EnqueueIn(ctx context.Context, callerTx outbox.Transaction, w Write) (receipt outbox.Receipt, err error) {
	validated, err := e.validate(ctx, &w)
	if err != nil {
		return outbox.Receipt{}, err
	}
	err = e.stage(ctx, callerTx, w.Ref, func(tx *transaction) (err error) {
		tx.prefetch(validated.appendRefs(nil))
		receipt, err = inserter{tx}.insertWrite(validated, false)
		return err
	})
	if err != nil {
		return outbox.Receipt{}, err
	}
	return receipt, nil
}

// stage runs fn in a caller's transaction. ref is for errors.
func (e *Engine) stage(ctx context.Context, callerTx outbox.Transaction, ref string, fn func(*transaction) error) (err error) {
	if !e.env.store.isShared() {
		return outbox.Invalid("transaction", "needs a store in the same database")
	}
	for range maxStagingAttempts {
		_, err = runTransaction(ctx, e.env, callerTx, modeStage, func(tx *transaction) error {
			if tx.meta.Secret != e.env.digester.secret {
				return outbox.Invalid("transaction", "belongs to another database or school than the client's store")
			}
			return fn(tx)
		})
		if !errors.Is(err, outbox.ErrContended) {
			break
		}
	}
	return notStoredUnlessMarked(ref, err)
}

func notStoredUnlessMarked(ref string, err error) error {
	if err == nil || errors.Is(err, outbox.ErrNotStored) {
		return err
	}
	return notStoredError(ref, err)
}

// markSuperseded sets SupersededBy in the receipts of deduplicated writes. It compares the submitted
// requests, since the stored ones may have been erased. The write is already stored, so a failure
// of this read is not reported.
func (e *Engine) markSuperseded(ctx context.Context, w *Write, receipt *outbox.Receipt) {
	var queries []supersessionQuery
	var collect func(*Write, *outbox.Receipt)
	collect = func(w *Write, receipt *outbox.Receipt) {
		for i := range min(len(w.Parts), len(receipt.Parts)) {
			collect(&w.Parts[i], &receipt.Parts[i])
		}
		if receipt.Joined && w.Parts == nil && !w.Creates {
			queries = append(queries, supersessionQuery{w.Request, receipt})
		}
	}
	collect(w, receipt)
	if len(queries) > 0 {
		_ = e.view(ctx, func(tx *transaction) error {
			findSuperseding(tx, queries)
			return nil
		})
	}
}

type supersessionQuery struct {
	request record.Request
	receipt *outbox.Receipt
}

// findSuperseding sets SupersededBy in each query's receipt. One round trip serves all the queries,
// unless a resource has many later writes.
func findSuperseding(tx *transaction, queries []supersessionQuery) {
	order := ordering{tx}
	var refs []string
	for i := range queries {
		refs = queries[i].request.AppendDependencies(refs)
	}
	tx.prefetch(refs)
	var ranges []record.Range
	var owners []*supersessionQuery
	for i := range queries {
		q := &queries[i]
		order.resolvePlaceholders(&q.request)
		key, number := q.request.OrderingKey, q.receipt.Number
		if key.IsZero() || q.request.Creates || number == 0 {
			continue
		}
		for _, later := range append(sentAfter(key, number), record.WaitingAfter(key, number)) {
			ranges, owners = append(ranges, later.First(firstPageSize)), append(owners, q)
		}
	}
	for i, page := range tx.scan(ranges...) {
		q := owners[i]
		for _, later := range page {
			if q.receipt.SupersededBy == "" && tx.env.domain.Overwrites(&q.request, &later.Request) {
				q.receipt.SupersededBy = later.Ref
			}
		}
		if q.receipt.SupersededBy == "" && len(page) == firstPageSize {
			if later := order.findOverlap(&q.request, []record.Range{ranges[i].After(page[len(page)-1])}); later != nil {
				q.receipt.SupersededBy = later.Ref
			}
		}
	}
}
