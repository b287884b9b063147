package engine

import (
	"context"
	"fmt"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// FindRef returns the ref of the write with this number. Delivered and cancelled writes are indexed
// only by outcome, so unless outcomeHint is right it reads the outcomes, the latest first.
func (e *Engine) FindRef(ctx context.Context, number, outcomeHint uint64) (ref string, err error) {
	findIn := func(tx *transaction, ranges ...record.Range) {
		for _, records := range tx.scan(ranges...) {
			for _, r := range records {
				if r.Number == number {
					ref = r.Ref
				}
			}
		}
	}
	// Each transaction repeats the probes, since a write can be retried and settled again between two.
	var lastOutcome, remainingCount uint64
	for isFirst := true; ref == "" && (isFirst || remainingCount > 0); isFirst = false {
		err := e.view(ctx, func(tx *transaction) error {
			if isFirst {
				lastOutcome, remainingCount = tx.meta.LastOutcome, tx.meta.LastOutcome
			}
			if number == 0 || number > tx.meta.LastNumber {
				remainingCount = 0
				return nil
			}
			findIn(tx, record.Pending().Above(number-1).First(1), record.Rejected().Above(number-1).First(1), record.Unknown().Above(number-1).First(1),
				record.Settled().Above(max(outcomeHint, 1)-1).First(1), record.Settled().Above(lastOutcome))
			lastOutcome = tx.meta.LastOutcome
			if ref == "" {
				count := min(remainingCount, pageSize)
				remainingCount -= count
				findIn(tx, record.Settled().Above(remainingCount).First(int(count)))
			}
			return ctx.Err()
		})
		if err != nil {
			return "", err
		}
	}
	if ref == "" {
		return "", outbox.NewError(fmt.Sprintf("no write has the number %d", number), outbox.ErrNoSuchRef, outbox.ErrInvalid)
	}
	return ref, nil
}
