package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// Students creates, updates and reads students.
//
// Here and in the other services, a method such as Create stores the write, sends it ahead of any
// backlog and waits. If ctx ends first, the server refuses the API key, or the write is blocked by
// one that needs an operator, the error matches [ErrPending]: the write is stored and will be sent.
// A method such as EnqueueCreate returns as soon as the write is stored.
type Students struct{ client *Client }

// Create creates a student and waits. ref is your own permanent name for them, such as "sis:4711".
func (s Students) Create(ctx context.Context, ref string, student NewStudent) (Result[Student], error) {
	return sendTyped[Student](ctx, s.client, domain.CreateStudent(student).WithRef(ref), nil)
}

// EnqueueCreate stores a [Students.Create].
func (s Students) EnqueueCreate(ctx context.Context, ref string, student NewStudent, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.CreateStudent(student).WithRef(ref), options)
}

// Update changes the fields that the patch has, and waits.
func (s Students) Update(ctx context.Context, id ID, patch StudentPatch, options ...WriteOption) (Result[Student], error) {
	return sendTyped[Student](ctx, s.client, domain.UpdateStudent(id, patch), options)
}

// EnqueueUpdate stores a [Students.Update].
func (s Students) EnqueueUpdate(ctx context.Context, id ID, patch StudentPatch, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.UpdateStudent(id, patch), options)
}

// Get reads a student. id may be a [Ref] once its create is delivered.
func (s Students) Get(ctx context.Context, id ID) (Student, error) {
	return domain.Decode[Student](s.client.domain.GetStudent(ctx, id))
}

// StudentFilter narrows [Students.All]. The zero value lists every student.
type StudentFilter struct {
	ExternalID string
}

// All yields the students, a page at a time. An error ends the sequence.
func (s Students) All(ctx context.Context, filter StudentFilter) iter.Seq2[Student, error] {
	return domain.DecodeAll[Student](s.client.domain.ListStudents(ctx, filter.ExternalID))
}
