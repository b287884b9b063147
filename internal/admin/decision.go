package admin

import (
	"context"

	"github.com/waqargo/waqar-go/client"
)

// DecisionKind is the input of one kind of decision.
type DecisionKind interface {
	client.Decision | client.Finding | Binding
}

// Binding is the decision that a create's resource already exists, with this ID.
type Binding struct {
	ID       string
	Decision client.Decision
}

// DecisionRequest is an operator's decision about the write named by Ref.
type DecisionRequest[T DecisionKind] struct {
	Ref      string
	Decision T
}

// decideWithID applies a decision that may name a resource, and reports whether its id could be checked.
func (s *session) decideWithID(ctx context.Context, ref, id string, apply func() (client.Receipt, error)) (Detail, error) {
	receipt, err := apply()
	if err != nil {
		return Detail{}, err
	}
	detail, err := s.loadDetail(ctx, receipt)
	if id != "" {
		isChecked, checkErr := s.Writes.CheckID(ctx, ref, client.IDOf(id))
		detail.IDUnchecked = !isChecked && checkErr == nil
	}
	return detail, err
}

func newDecisionOperation(name string, apply func(client.Writes, context.Context, string, client.Decision) (client.Receipt, error)) Operation[DecisionRequest[client.Decision], Detail] {
	return newOperation(name, func(ctx context.Context, s *session, request DecisionRequest[client.Decision]) (Detail, error) {
		receipt, err := apply(s.Writes, ctx, request.Ref, request.Decision)
		if err != nil {
			return Detail{}, err
		}
		return s.loadDetail(ctx, receipt)
	})
}

// The state transitions that an operator can request; see [client.Writes].
var (
	CancelWrite = newDecisionOperation("cancel", client.Writes.Cancel)
	RetryWrite  = newDecisionOperation("retry", client.Writes.Retry)
	LiftWait    = newDecisionOperation("lift-wait", client.Writes.LiftWait)
	StopWrite   = newDecisionOperation("stop", client.Writes.Stop)

	ResolveWrite = newOperation("resolve", func(ctx context.Context, s *session, r DecisionRequest[client.Finding]) (Detail, error) {
		return s.decideWithID(ctx, r.Ref, r.Decision.ID, func() (client.Receipt, error) { return s.Writes.Resolve(ctx, r.Ref, r.Decision) })
	})
	BindWrite = newOperation("bind", func(ctx context.Context, s *session, r DecisionRequest[Binding]) (Detail, error) {
		return s.decideWithID(ctx, r.Ref, r.Decision.ID, func() (client.Receipt, error) {
			return s.Writes.Bind(ctx, r.Ref, client.IDOf(r.Decision.ID), r.Decision.Decision)
		})
	})

	AcknowledgeRestore = newOperation("acknowledge-restore", func(ctx context.Context, s *session, d client.Decision) (Empty, error) {
		return Empty{}, s.Writes.AcknowledgeRestore(ctx, d)
	})
)

// BackUpStore copies the store to an absolute path. The owner's user creates the file.
var BackUpStore = newOperation("backup", func(_ context.Context, s *session, path string) (Empty, error) {
	return Empty{}, s.Backup(path)
})

// CompactStore erases the keys and bodies whose replay window has ended, and rewrites a file store.
var CompactStore = newOperation("compact", func(ctx context.Context, s *session, _ Empty) (Empty, error) {
	return Empty{}, s.Compact(ctx)
})
