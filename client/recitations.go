package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// Recitations records and reads recitations.
type Recitations struct{ client *Client }

// Create records a recitation in a session and waits.
func (s Recitations) Create(ctx context.Context, ref string, session ID, recitation NewRecitation) (Result[Recitation], error) {
	return sendTyped[Recitation](ctx, s.client, domain.CreateRecitation(session, recitation).WithRef(ref), nil)
}

// EnqueueCreate stores a [Recitations.Create].
func (s Recitations) EnqueueCreate(ctx context.Context, ref string, session ID, recitation NewRecitation, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.CreateRecitation(session, recitation).WithRef(ref), options)
}

// All yields a session's recitations.
func (s Recitations) All(ctx context.Context, session ID) iter.Seq2[Recitation, error] {
	return domain.DecodeAll[Recitation](s.client.domain.ListRecitations(ctx, session))
}
