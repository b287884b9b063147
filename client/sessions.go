package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// Sessions creates, updates, finalizes and reads sessions.
type Sessions struct{ client *Client }

// Create creates a session and waits.
func (s Sessions) Create(ctx context.Context, ref string, session NewSession) (Result[Session], error) {
	return sendTyped[Session](ctx, s.client, domain.CreateSession(session).WithRef(ref), nil)
}

// EnqueueCreate stores a [Sessions.Create].
func (s Sessions) EnqueueCreate(ctx context.Context, ref string, session NewSession, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.CreateSession(session).WithRef(ref), options)
}

// Update changes the fields that the patch has, and waits.
func (s Sessions) Update(ctx context.Context, id ID, patch SessionPatch, options ...WriteOption) (Result[Session], error) {
	return sendTyped[Session](ctx, s.client, domain.UpdateSession(id, patch), options)
}

// EnqueueUpdate stores a [Sessions.Update].
func (s Sessions) EnqueueUpdate(ctx context.Context, id ID, patch SessionPatch, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.UpdateSession(id, patch), options)
}

// Finalize closes a session, after every earlier write in it is delivered or cancelled, and waits.
func (s Sessions) Finalize(ctx context.Context, id ID, options ...WriteOption) (Result[Session], error) {
	return sendTyped[Session](ctx, s.client, domain.FinalizeSession(id), options)
}

// EnqueueFinalize stores a [Sessions.Finalize].
func (s Sessions) EnqueueFinalize(ctx context.Context, id ID, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.FinalizeSession(id), options)
}

// Get reads a session.
func (s Sessions) Get(ctx context.Context, id ID) (Session, error) {
	return domain.Decode[Session](s.client.domain.GetSession(ctx, id))
}

// All yields the sessions.
func (s Sessions) All(ctx context.Context) iter.Seq2[Session, error] {
	return domain.DecodeAll[Session](s.client.domain.ListSessions(ctx))
}
