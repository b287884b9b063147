package engine

import (
	"context"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Pause stops every process on the store from claiming writes. Pausing again changes nothing.
func (e *Engine) Pause(ctx context.Context, decision outbox.Decision) error {
	defer e.dispatcher.workers.preclaims.suspend()()
	return e.commit(ctx, "", nil, func(tx *transaction) error {
		if !tx.meta.IsPaused() {
			tx.meta.Pause = record.OperatorPause{Since: tx.now, Actor: sanitize(decision.Actor), Why: sanitize(decision.Why)}
			tx.queueLog(logEntry{message: "an operator paused delivery", fix: "waqar unpause"})
		}
		return nil
	})
}

// Unpause ends a pause, if there is one.
func (e *Engine) Unpause(ctx context.Context) error {
	return e.commit(ctx, "", nil, func(tx *transaction) error {
		tx.meta.Pause = record.OperatorPause{}
		return nil
	})
}
