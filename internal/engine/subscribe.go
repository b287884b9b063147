package engine

import (
	"context"

	"github.com/waqargo/waqar-go/outbox"
)

// Subscribe calls handle with each outcome, in order, until ctx ends or handle fails. Its cursor is
// stored under name, so after a restart it resumes with the outcomes that it missed. An outcome
// that was handled shortly before a crash is handled again.
func (e *Engine) Subscribe(ctx context.Context, name string, handle func(outbox.Receipt) error) error {
	if checkRef(name) != nil {
		return outbox.Invalid("name", "must be 1 to 255 bytes of text")
	}
	cursor := e.notifier.latest().Cursors[name]
	storedCursor := cursor
	storeCursor := func() error {
		if cursor == storedCursor {
			return nil
		}
		storedCursor = cursor
		return e.commit(context.WithoutCancel(ctx), "", nil, func(tx *transaction) error {
			tx.meta.Cursors[name] = max(tx.meta.Cursors[name], storedCursor)
			return nil
		})
	}
	for {
		latest := e.notifier.latest()
		for receipt, err := range e.Outcomes(ctx, cursor) {
			if err == nil {
				err = handle(receipt)
			}
			if err != nil {
				_ = storeCursor() // if this fails, some outcomes are handled again
				return err
			}
			cursor = receipt.Cursor
			if cursor-storedCursor >= pageSize {
				if err := storeCursor(); err != nil {
					return err
				}
			}
		}
		if err := storeCursor(); err != nil {
			return err
		}
		for seen := latest.LastOutcome; latest.LastOutcome == seen; latest = e.notifier.latest() {
			if err := e.waitForCycle(ctx, latest); err != nil {
				return err
			}
		}
	}
}
