package engine

import (
	"context"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Correct replaces the rejected or cancelled write that has w's ref, as an operator's decision.
func (e *Engine) Correct(ctx context.Context, w Write, decision outbox.Decision) (outbox.Receipt, error) {
	validated, err := e.validate(ctx, &w)
	if err != nil {
		return outbox.Receipt{}, err
	}
	return e.decide(ctx, w.Ref, decision, func(d decider, writes []*record.Record) error {
		r := writes[0]
		if r.Ref != w.Ref {
			return outbox.Invalid("ref", "names a group: correct its parts singly").WithRef(w.Ref)
		}
		if !r.IsCorrectable() {
			return wrongStateError(r, "only a rejected or cancelled write can be corrected")
		}
		if _, err := (inserter{d.transaction}).insertWrite(validated, false); err != nil {
			return err
		}
		if r.IsCorrectable() { // it was deduplicated
			return wrongStateError(r, "the correction has the same content")
		}
		event := &r.History[len(r.History)-1]
		event.Actor, event.Why = d.decision.Actor, d.decision.Why
		return nil
	})
}
