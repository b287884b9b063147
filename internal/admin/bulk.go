package admin

import (
	"context"
	"errors"

	"github.com/waqargo/waqar-go/client"
)

// BulkRequest is an action on the writes that match Filter.
type BulkRequest struct {
	Action   client.Action
	Filter   client.Filter
	Decision client.Decision
}

// PreviewBulk returns the plan that [ApplyBulk] takes, also in a later session.
var PreviewBulk = newOperation("preview-bulk", func(ctx context.Context, s *session, r BulkRequest) (client.BulkPlan, error) {
	return s.Writes.PreviewBulk(ctx, r.Action, r.Filter, r.Decision)
})

// ApplyBulk emits its result also before an error, since some chunks may be committed.
var ApplyBulk = newStreamOperation("apply-bulk", func(ctx context.Context, s *session, plan client.BulkPlan, emit func(client.BulkResult) error) error {
	result, err := s.Writes.ApplyBulk(ctx, plan)
	return errors.Join(err, emit(result))
})

// ExportedWrite is a write as a line for send, or why it cannot be exported. It contains children's data.
type ExportedWrite struct {
	Call    client.Call
	Refusal string
}

// ExportWrites emits each write that matches the filter.
var ExportWrites = newStreamOperation("export-writes", func(ctx context.Context, s *session, f client.Filter, emit func(ExportedWrite) error) error {
	for call, err := range s.Writes.Export(ctx, f) {
		exported := ExportedWrite{Call: call}
		if errors.Is(err, client.ErrWrongState) {
			exported.Refusal = err.Error()
		} else if err != nil {
			return err
		}
		if err := emit(exported); err != nil {
			return err
		}
	}
	return nil
})

// Operations on the delivery of the whole store.
var (
	PauseDelivery = newOperation("pause", func(ctx context.Context, s *session, d client.Decision) (Empty, error) {
		return Empty{}, s.Writes.Pause(ctx, d)
	})
	UnpauseDelivery = newOperation("unpause", func(ctx context.Context, s *session, _ Empty) (Empty, error) {
		return Empty{}, s.Writes.Unpause(ctx)
	})
)
