package client

import (
	"context"
	"errors"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/outbox"
)

// SessionState is a whole lesson, as it should be in Waqar.
type SessionState struct {
	Session NewSession
	// Attendance has each student once, in any order.
	Attendance []AttendanceRecord
	// Recitations are identified by your own keys, which must not change between syncs.
	Recitations map[string]NewRecitation
	// Finalize closes the session once everything else is delivered. That cannot be undone.
	Finalize bool
}

// SessionReport is what [Sessions.Sync] did.
type SessionReport struct {
	// Stored has the refs of the writes that were added or replaced, which [Writes.WaitAll] takes.
	Stored []string
	// Withdrawn has the refs of the unsent writes that are no longer needed.
	Withdrawn []string
	// Rejected has the session's writes that remain rejected. They are not sent again until their
	// items change, and they block the finalize.
	Rejected []Receipt
}

// Changed reports whether the sync stored or withdrew anything.
func (r SessionReport) Changed() bool { return len(r.Stored)+len(r.Withdrawn) > 0 }

// Sync stores, in one commit, the writes that bring the session named ref to state. Call it after
// every edit, online or not: it makes no request and does not wait for delivery. It takes the option [In].
//
// An unchanged state stores nothing. A write that is queued or rejected is replaced or withdrawn,
// and one in doubt is never changed.
//
// The error names every invalid item in its Fields, matches [ErrInvalid], and means that nothing was
// stored. It also matches [ErrLifecycle] if the API cannot make a change: removing a row or a
// recitation that may have been applied, changing such a recitation, or editing a finalized session.
func (s Sessions) Sync(ctx context.Context, ref string, state SessionState, options ...WriteOption) (SessionReport, error) {
	callerTx, err := parseSyncOptions(options)
	if err != nil {
		return SessionReport{}, err
	}
	report, err := s.client.domain.SyncLesson(ctx, ref, domain.Lesson(state), callerTx)
	return SessionReport(report), err
}

func parseSyncOptions(options []WriteOption) (outbox.Transaction, error) {
	settings, err := newWriteSettings("", options)
	if err != nil || settings.ref != "" || settings.header != nil {
		return nil, outbox.Invalid("options", "a sync takes only In: it names its own writes, and WithHeader sets their headers")
	}
	return settings.tx, nil
}

// LocalItem is one item of a lesson, with the write that carries its latest value.
type LocalItem[T any] struct {
	// Key is a recitation's key in [SessionState]. It is empty for other items.
	Key   string
	Value T
	// Write has the item's delivery state in its State, and the cause in its Hold or Problem.
	Write Receipt
}

// LocalSession is a lesson as the outbox has it, including writes that no sync made. A student is
// named by the server's id once that is known; [Writes.Get] gives the ID of a ref.
type LocalSession struct {
	Session     LocalItem[NewSession]
	Attendance  []LocalItem[AttendanceRecord]
	Recitations []LocalItem[NewRecitation]
	// Finalize is nil unless the session is being finalized or has been.
	Finalize *Receipt
	// ErasedCount counts the delivered items whose values have been pruned. Such rows and recitations
	// are omitted, and such fields of Session are zero. Read them from the server.
	ErasedCount int
}

// GetLocal returns the session named ref with each item's delivery state. It makes no request.
func (s Sessions) GetLocal(ctx context.Context, ref string) (LocalSession, error) {
	lesson, err := s.client.domain.GetLocalLesson(ctx, ref)
	if err != nil {
		return LocalSession{}, err
	}
	session, sessionErr := decodeLocalItems[NewSession](lesson.Session)
	attendance, attendanceErr := decodeLocalItems[AttendanceRecord](lesson.Attendance...)
	recitations, recitationsErr := decodeLocalItems[NewRecitation](lesson.Recitations...)
	if err := errors.Join(sessionErr, attendanceErr, recitationsErr); err != nil {
		return LocalSession{}, err
	}
	return LocalSession{session[0], attendance, recitations, lesson.Finalize, lesson.ErasedCount}, nil
}

func decodeLocalItems[T any](items ...domain.LocalItem) ([]LocalItem[T], error) {
	decoded := make([]LocalItem[T], len(items))
	for i, item := range items {
		value, err := domain.DecodeLocalItem[T](item)
		if err != nil {
			return nil, err
		}
		decoded[i] = LocalItem[T]{item.Key, value, item.Write}
	}
	return decoded, nil
}
