package model

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
)

// write is the model's own record of a write. Its ref is also in its body, which is how the
// server's effects are matched to it.
type write struct {
	ref      string
	sequence int
	enqueue  func() (client.Receipt, error)
	// subject is the create of the student or session that is its ordering key.
	subject *write
	// field names the value that it sets, if a later write can overwrite that value.
	field                             string
	creates, finalizes                bool
	isStudent, isSession, isFinalized bool
	hasExternalID, hasTitle           bool
	// isForgotten writes were lost with the outbox, and not submitted again. alreadyExists is set for a
	// create that was submitted again after it had been applied, and isRestored for a write in a restored backup.
	isForgotten, alreadyExists, isRestored bool
	// retried writes keep their sequence number, but later writes may already have been applied.
	retried bool
	state   client.State
	id      string
}

func isOneOf(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (r *scenario) storedWrites() []*write {
	return slices.DeleteFunc(slices.Clone(r.writes), func(w *write) bool { return w.isForgotten })
}

// chooseID returns the ref of create's resource, or with probability 1/2 its id if that is known.
func (r *scenario) chooseID(create *write) client.ID {
	if r.random.IntN(2) == 0 && create.id != "" {
		return client.IDOf(create.id)
	}
	return client.Ref(create.ref)
}

// generateWrite generates a write, mostly to a recent student or session so that an ordering key has many writes.
func (r *scenario) generateWrite() *write {
	w := &write{ref: fmt.Sprintf("write-%d-", r.random.Uint64())}
	ref, named := w.ref, client.Named(w.ref)
	recentUsable := func(all []*write) []*write {
		all = slices.DeleteFunc(slices.Clone(all), func(c *write) bool { return c.isFinalized || c.isForgotten || c.state == client.Cancelled })
		return all[max(len(all)-2, 0):]
	}
	students, sessions, n := recentUsable(r.students), recentUsable(r.sessions), r.random.IntN(20)
	switch {
	case len(students) == 0 || n < 4:
		student := client.NewStudent{FullName: ref}
		if n%2 == 0 {
			student.ExternalID, w.hasExternalID = &ref, true
		}
		w.creates, w.isStudent = true, true
		w.enqueue = func() (client.Receipt, error) { return r.client.Students.EnqueueCreate(r.ctx, ref, student) }
		return w
	case len(sessions) == 0 || n < 6:
		session := client.NewSession{Date: client.DateOf(time.Now()), Notes: &ref}
		if n%2 == 0 {
			session.Title, session.Notes, w.hasTitle = &ref, nil, true
		}
		w.creates, w.isSession = true, true
		w.enqueue = func() (client.Receipt, error) { return r.client.Sessions.EnqueueCreate(r.ctx, ref, session) }
		return w
	}
	studentCreate := chooseRandom(r.random, students)
	w.subject = chooseRandom(r.random, sessions)
	student, session := r.chooseID(studentCreate), r.chooseID(w.subject)
	switch {
	case n < 10:
		w.subject, w.field = studentCreate, "notes"
		w.enqueue = func() (client.Receipt, error) {
			return r.client.Students.EnqueueUpdate(r.ctx, student, client.StudentPatch{Notes: client.Set(ref)}, named)
		}
	case n < 12:
		w.field = "notes"
		w.enqueue = func() (client.Receipt, error) {
			return r.client.Sessions.EnqueueUpdate(r.ctx, session, client.SessionPatch{Notes: client.Set(ref)}, named)
		}
	case n < 16:
		w.field = "attendance of " + studentCreate.ref
		w.enqueue = func() (client.Receipt, error) {
			return r.client.Attendance.EnqueuePut(r.ctx, session, []client.AttendanceRecord{{StudentID: student, Status: client.Late, Note: &ref}}, named)
		}
	case n < 19:
		w.creates = true
		w.enqueue = func() (client.Receipt, error) {
			verse := client.Verse{Surah: 1, Ayah: 1}
			return r.client.Recitations.EnqueueCreate(r.ctx, ref, session,
				client.NewRecitation{StudentID: student, Type: client.Review, Range: client.QuranRange{From: verse, To: verse}, Notes: &ref})
		}
	default:
		w.finalizes = true
		w.enqueue = func() (client.Receipt, error) { return r.client.Sessions.EnqueueFinalize(r.ctx, session, named) }
	}
	return w
}

func (r *scenario) submitWrite(w *write) {
	_, err := w.enqueue()
	r.requireNoError(err)
	w.sequence, r.writes = len(r.writes), append(r.writes, w)
	switch {
	case w.isStudent:
		r.students = append(r.students, w)
	case w.isSession:
		r.sessions = append(r.sessions, w)
	case w.finalizes:
		w.subject.isFinalized = true
	}
}

func (r *scenario) resubmitWrite() {
	stored := r.storedWrites()
	if len(stored) == 0 {
		return
	}
	receipt, err := chooseRandom(r.random, stored).enqueue()
	if errors.Is(err, client.ErrCancelled) && receipt.State == client.Cancelled {
		err = nil
	}
	r.requireNoError(err)
	if !receipt.Joined {
		r.Fatalf("DUPLICATE: %s was stored a second time", receipt.Ref)
	}
}

// cannotReplay reports whether the API key has changed, the replays keep failing, or the gateway may have saved a 401 or 403.
func (r *scenario) cannotReplay(receipt client.Receipt) bool {
	return (receipt.Hold != nil && (receipt.Hold.Reason == client.HoldCredential || receipt.Hold.Reason == outbox.HoldFailing)) ||
		(r.usesGateway() && receipt.Problem != nil && slices.Contains([]int{401, 403}, receipt.Problem.Status))
}

// hasSavedAuthError reports whether a write is replaying a 401 or 403 that the gateway has saved.
func (r *scenario) hasSavedAuthError() bool {
	for receipt, err := range r.client.Writes.List(r.ctx, client.Sending) {
		r.requireNoError(err)
		if r.usesGateway() && r.cannotReplay(receipt) {
			return true
		}
	}
	return false
}

// isSuperseded reports whether the server has applied a later write that makes w obsolete. A restored
// outbox does not know that.
func (r *scenario) isSuperseded(w *write) bool {
	effects := r.effectsByWrite()
	return w.subject != nil && slices.ContainsFunc(r.writes[w.sequence+1:], func(later *write) bool {
		return later.subject == w.subject && len(effects[later]) > 0 && (later.finalizes || later.field == w.field)
	})
}

// isFailedRead reports whether a fault stopped the read that checks an operator's id.
func (r *scenario) isFailedRead(err error) bool {
	return err != nil && !r.isDraining && !isOneOf(err, client.ErrInvalid, client.ErrRefConflict, client.ErrWrongState)
}

// applyOperatorDecisions acts as an operator who can inspect the school's records.
func (r *scenario) applyOperatorDecisions() {
	for _, w := range r.storedWrites() {
		receipt, err := r.client.Writes.Get(r.ctx, w.ref)
		r.requireNoError(err)
		var decision client.Decision
		switch {
		case receipt.State == client.Sending && r.cannotReplay(receipt):
			_, err = r.client.Writes.Stop(r.ctx, w.ref, decision)
		case receipt.State == client.Queued && receipt.Hold != nil && receipt.Hold.Reason == outbox.HoldFailing:
			_, err = r.client.Writes.LiftWait(r.ctx, w.ref, decision)
			time.Sleep(time.Second)
		case receipt.State == client.Unknown:
			time.Sleep(maxStall + time.Second)
			resolution := client.NotApplied("")
			if effects := r.effectsByWrite()[w]; len(effects) > 0 {
				resolution = client.Applied(effects[0].ID.String(), "")
			}
			_, err = r.client.Writes.Resolve(r.ctx, w.ref, resolution)
			if r.isFailedRead(err) {
				continue
			}
		case receipt.State == client.Rejected && receipt.Problem.Code == outbox.CodeAlreadyExists:
			effects := r.effectsByWrite()[w]
			if len(effects) == 0 || effects[0].ID.String() != receipt.Problem.SuggestedID {
				r.Fatalf("LOSS: %s is rejected as existing with id %s, and its effects are %+v", w.ref, receipt.Problem.SuggestedID, effects)
			}
			_, err = r.client.Writes.Bind(r.ctx, w.ref, effects[0].ID, decision)
			if r.isFailedRead(err) {
				continue
			}
		case receipt.State == client.Rejected:
			r.discardBackup()
			// After a finalize (409), a retry would be rejected again.
			decision.Despite422 = true
			shouldRetry := r.random.IntN(4) > 0 && receipt.Problem.Status != 409 && (!w.isRestored || !r.isSuperseded(w))
			if shouldRetry {
				_, err = r.client.Writes.Retry(r.ctx, w.ref, decision)
				if err == nil {
					w.retried = true
					continue
				}
			}
			decision.WithDependents = true
			_, err = r.client.Writes.Cancel(r.ctx, w.ref, decision)
		}
		if !isOneOf(err, client.ErrWrongState) {
			r.requireNoError(err)
		}
	}
	r.checkStates()
}
