package client

import (
	"context"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/outbox"
)

// Preview is what storing a call would do: store a new write, match an earlier one (Joins), correct
// one (Corrects), or fail (Err). See [outbox.Preview].
type Preview = outbox.Preview

// Rehearsal is a dry run. It checks calls against the document, the store and each other, and
// stores nothing. It is not safe for concurrent use.
type Rehearsal struct{ state *domain.Rehearsal }

// Rehearse starts a dry run. A long input can be checked one chunk at a time.
func (c *Client) Rehearse() *Rehearsal { return &Rehearsal{c.domain.Rehearse()} }

// Try previews calls as if all earlier calls had been stored. Its own error is about the store,
// and matches [ErrFull] if the calls so far would not fit.
func (r *Rehearsal) Try(ctx context.Context, calls []Call) ([]Preview, error) {
	return r.state.Try(ctx, toDomainCalls(calls))
}
