package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// AttendanceService sets and reads attendance.
type AttendanceService struct{ client *Client }

// Put sets the attendance of these students, leaves the others unchanged, and waits. Records
// beyond one request's limits are split into the receipt's Parts, which are corrected individually.
func (s AttendanceService) Put(ctx context.Context, session ID, records []AttendanceRecord, options ...WriteOption) (Result[Attendance], error) {
	return sendTyped[Attendance](ctx, s.client, domain.PutAttendance(session, records), options)
}

// EnqueuePut stores an [AttendanceService.Put].
func (s AttendanceService) EnqueuePut(ctx context.Context, session ID, records []AttendanceRecord, options ...WriteOption) (Receipt, error) {
	return s.client.enqueueCall(ctx, domain.PutAttendance(session, records), options)
}

// All yields a session's attendance.
func (s AttendanceService) All(ctx context.Context, session ID) iter.Seq2[AttendanceRecord, error] {
	return domain.DecodeAll[AttendanceRecord](s.client.domain.ListAttendance(ctx, session))
}
