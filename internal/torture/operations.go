//go:build unix

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
)

// deliveryTimeout is how long a blocking submission waits for delivery before it leaves the write to the outbox.
const deliveryTimeout = 100 * time.Millisecond

var sessionDate = client.DateOf(time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC))

// typedCall holds the three ways to submit one write.
type typedCall struct {
	addTo   func(*client.Batch)
	enqueue func() (client.Receipt, error)
	send    func() (client.Receipt, error)
}

// submitToClient returns a nil error only if the client reports that s is stored.
func submitToClient(c *client.Client, s submission) (deduplicated bool, err error) {
	ctx := context.Background()
	if s.Batch != "" {
		batch := c.Batch(s.Batch)
		for _, w := range s.Writes {
			newTypedCall(ctx, c, w).addTo(batch)
		}
		receipts, err := batch.Enqueue(ctx)
		return !slices.ContainsFunc(receipts, func(r client.Receipt) bool { return !r.Joined }), err
	}
	if !s.Wait {
		receipt, err := newTypedCall(ctx, c, s.Writes[0]).enqueue()
		return receipt.Joined, err
	}
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	receipt, err := newTypedCall(ctx, c, s.Writes[0]).send()
	if errors.Is(err, client.ErrPending) || errors.Is(err, client.ErrUnknown) {
		err = nil
	}
	return receipt.Joined, err
}

func receiptOf[T any](result client.Result[T], err error) (client.Receipt, error) {
	return result.Receipt, err
}

func newTypedCall(ctx context.Context, c *client.Client, w write) typedCall {
	named, resource := client.Named(w.Ref), client.Ref(w.OrderingKey)
	switch w.Op {
	case createStudent:
		student := client.NewStudent{FullName: "مريم <أحمد> & آمنة", ExternalID: &w.Ref, Notes: &w.Ref}
		if w.IsAnonymous { // no patch changes this marker, so the student stays identical to its create
			student.ExternalID, student.Notes, student.GuardianName = nil, nil, &w.Ref
		}
		return typedCall{
			func(b *client.Batch) { b.CreateStudent(student, named) },
			func() (client.Receipt, error) { return c.Students.EnqueueCreate(ctx, w.Ref, student) },
			func() (client.Receipt, error) { return receiptOf(c.Students.Create(ctx, w.Ref, student)) },
		}
	case updateStudent:
		patch := client.StudentPatch{Notes: client.Set(w.Ref), GuardianPhone: client.Null[string]()}
		return typedCall{
			func(b *client.Batch) { b.UpdateStudent(resource, patch, named) },
			func() (client.Receipt, error) { return c.Students.EnqueueUpdate(ctx, resource, patch, named) },
			func() (client.Receipt, error) { return receiptOf(c.Students.Update(ctx, resource, patch, named)) },
		}
	case createSession:
		session := client.NewSession{Date: sessionDate, Title: &w.Ref}
		if w.IsAnonymous {
			session.Title, session.Notes = nil, &w.Ref
		}
		return typedCall{
			func(b *client.Batch) { b.CreateSession(session, named) },
			func() (client.Receipt, error) { return c.Sessions.EnqueueCreate(ctx, w.Ref, session) },
			func() (client.Receipt, error) { return receiptOf(c.Sessions.Create(ctx, w.Ref, session)) },
		}
	case updateSession:
		patch := client.SessionPatch{Notes: client.Set(w.Ref)}
		return typedCall{
			func(b *client.Batch) { b.UpdateSession(resource, patch, named) },
			func() (client.Receipt, error) { return c.Sessions.EnqueueUpdate(ctx, resource, patch, named) },
			func() (client.Receipt, error) { return receiptOf(c.Sessions.Update(ctx, resource, patch, named)) },
		}
	case putAttendance:
		var records []client.AttendanceRecord
		for _, student := range w.Students {
			records = append(records, client.AttendanceRecord{StudentID: client.Ref(student), Status: client.Present, Note: &w.Ref})
		}
		return typedCall{
			func(b *client.Batch) { b.PutAttendance(resource, records, named) },
			func() (client.Receipt, error) { return c.Attendance.EnqueuePut(ctx, resource, records, named) },
			func() (client.Receipt, error) { return receiptOf(c.Attendance.Put(ctx, resource, records, named)) },
		}
	case createRecitation:
		recitation := client.NewRecitation{
			StudentID: client.Ref(w.Students[0]), Type: client.Review, Notes: &w.Ref,
			Range: client.QuranRange{From: client.Verse{Surah: 1, Ayah: 1}, To: client.Verse{Surah: 1, Ayah: 7}},
		}
		return typedCall{
			func(b *client.Batch) { b.CreateRecitation(resource, recitation, named) },
			func() (client.Receipt, error) { return c.Recitations.EnqueueCreate(ctx, w.Ref, resource, recitation) },
			func() (client.Receipt, error) {
				return receiptOf(c.Recitations.Create(ctx, w.Ref, resource, recitation))
			},
		}
	default:
		return typedCall{
			func(b *client.Batch) { b.FinalizeSession(resource, named) },
			func() (client.Receipt, error) { return c.Sessions.EnqueueFinalize(ctx, resource, named) },
			func() (client.Receipt, error) { return receiptOf(c.Sessions.Finalize(ctx, resource, named)) },
		}
	}
}
