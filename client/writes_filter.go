package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// WriteFilter selects the writes that match all of its non-zero fields.
type WriteFilter struct {
	// Session selects a session's create and every write in it.
	Session ID
	// Student selects a student's create and updates, and the attendance and recitations that mention
	// them. A [Ref] and the server's id select the same writes.
	Student   ID
	RefPrefix string
	States    []State
}

// Find yields the writes that match filter: in the order accepted if it names a session or a
// student, and otherwise in the order of their refs, or of [Writes.List] without a RefPrefix.
//
// It reads indexes and not the whole store. The index of sessions and students costs writes nothing:
// a call that needs it first adds the writes made since the previous such call, in a commit.
func (w Writes) Find(ctx context.Context, filter WriteFilter) iter.Seq2[Receipt, error] {
	engineFilter := domain.NewFilter(filter.Session, filter.Student)
	engineFilter.RefPrefix, engineFilter.States = filter.RefPrefix, filter.States
	return w.client.engine.Find(ctx, engineFilter)
}
