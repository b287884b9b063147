package client

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"strconv"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/outbox"
)

// Batch collects writes that are stored atomically. They are delivered one by one, so the server
// can reject some. Members get the refs ref/1, ref/2 and so on, unless they are [Named].
// A batch is not safe for concurrent use.
type Batch struct {
	client *Client
	ref    string
	calls  []domain.Call
	// optionErr is the first error in a member's options. Enqueue returns it.
	optionErr error
}

// Batch starts a batch. Enqueueing the same batch again stores nothing new; enqueueing it with a
// rejected member changed corrects that member.
func (c *Client) Batch(ref string) *Batch { return &Batch{client: c, ref: ref} }

func (b *Batch) addCall(call domain.Call, options []WriteOption) ID {
	s, err := newWriteSettings(call.Ref, options)
	if s.tx != nil {
		err = outbox.Invalid("transaction", "is given to the batch's Enqueue, not to a member")
	}
	b.optionErr = cmp.Or(b.optionErr, err)
	call = s.applyTo(call)
	call.Ref = cmp.Or(s.ref, b.ref+"/"+strconv.Itoa(len(b.calls)+1))
	b.calls = append(b.calls, call)
	return Ref(call.Ref)
}

// Add adds any write of the document in use, and returns a [Ref] to what it creates.
func (b *Batch) Add(call Call) ID {
	call.Body, call.Path, call.Query = bytes.Clone(call.Body), maps.Clone(call.Path), maps.Clone(call.Query)
	call.Header = maps.Clone(call.Header)
	return b.addCall(toDomainCall(call), nil)
}

// CreateStudent adds a [Students.Create], and returns a [Ref] to the student.
func (b *Batch) CreateStudent(student NewStudent, options ...WriteOption) ID {
	return b.addCall(domain.CreateStudent(student), options)
}

// UpdateStudent adds a [Students.Update].
func (b *Batch) UpdateStudent(id ID, patch StudentPatch, options ...WriteOption) {
	b.addCall(domain.UpdateStudent(id, patch), options)
}

// CreateSession adds a [Sessions.Create], and returns a [Ref] to the session.
func (b *Batch) CreateSession(session NewSession, options ...WriteOption) ID {
	return b.addCall(domain.CreateSession(session), options)
}

// UpdateSession adds a [Sessions.Update].
func (b *Batch) UpdateSession(id ID, patch SessionPatch, options ...WriteOption) {
	b.addCall(domain.UpdateSession(id, patch), options)
}

// PutAttendance adds an [AttendanceService.Put].
func (b *Batch) PutAttendance(session ID, records []AttendanceRecord, options ...WriteOption) {
	b.addCall(domain.PutAttendance(session, records), options)
}

// CreateRecitation adds a [Recitations.Create], and returns a [Ref] to the recitation.
func (b *Batch) CreateRecitation(session ID, recitation NewRecitation, options ...WriteOption) ID {
	return b.addCall(domain.CreateRecitation(session, recitation), options)
}

// FinalizeSession adds a [Sessions.Finalize].
func (b *Batch) FinalizeSession(id ID, options ...WriteOption) {
	b.addCall(domain.FinalizeSession(id), options)
}

// Enqueue stores the batch, and returns its members' receipts in order. [Writes.Wait] takes the
// batch's ref, or a member's.
func (b *Batch) Enqueue(ctx context.Context, options ...WriteOption) ([]Receipt, error) {
	if b.ref == "" {
		return nil, outbox.Invalid("ref", "is required, and is given when the batch is started")
	}
	s, err := newWriteSettings(b.ref, options)
	if s.header != nil {
		err = outbox.Invalid("header", "is given to a member, not to the batch's Enqueue")
	}
	if err := cmp.Or(err, b.optionErr); err != nil {
		return nil, err
	}
	return b.client.enqueueGroup(ctx, b.calls, s)
}
