package admin

import (
	"context"

	"github.com/waqargo/waqar-go/client"
)

// StudentName names a student by Ref, or by ID if that is set.
type StudentName struct{ Ref, ID string }

func (n StudentName) toID() client.ID {
	if n.ID != "" {
		return client.IDOf(n.ID)
	}
	return client.Ref(n.Ref)
}

// PreviewErasure reports what [EraseStudent] would do.
var PreviewErasure = newOperation("preview-erasure", func(ctx context.Context, s *session, student StudentName) (client.Erasure, error) {
	return s.PreviewErasure(ctx, student.toID())
})

// EraseStudent erases a student's data, and stores a tombstone.
var EraseStudent = newOperation("erase-student", func(ctx context.Context, s *session, student StudentName) (client.Erasure, error) {
	return s.EraseStudent(ctx, student.toID())
})

// LiftTombstone accepts writes that mention an erased student again.
var LiftTombstone = newOperation("lift-tombstone", func(ctx context.Context, s *session, student StudentName) (Empty, error) {
	return Empty{}, s.LiftTombstone(ctx, student.toID())
})

func checkEncryption(status client.Status) Check {
	switch {
	case !status.Encrypted:
		return Check{"encryption", Warning, "the outbox is not encrypted, so children's data is readable in it and in its backups; see waqar rekey --help"}
	case status.Rekeying:
		return Check{"encryption", Warning, "a rekey is incomplete, so some records are unencrypted or have the previous key; run waqar rekey"}
	}
	return Check{"encryption", Passed, "AES-256-GCM, and every record is authentic"}
}
