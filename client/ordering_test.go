package client_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// enqueueSessionBatch stores a session (ref/1), attendance (ref/2), two recitations and a finalize (ref/5).
func (env *testEnv) enqueueSessionBatch(ref string) (student client.ID) {
	env.Helper()
	student = env.addStudent()
	b := env.client.Batch(ref)
	session := b.CreateSession(client.NewSession{Date: today})
	b.PutAttendance(session, newAttendance(student, client.Present))
	b.CreateRecitation(session, newRecitation(student, 3))
	b.CreateRecitation(session, newRecitation(student, 7))
	b.FinalizeSession(session)
	env.requireNoError(errorOf(b.Enqueue(env.ctx)))
	return student
}

const sessionBatchOperations = "createSession putAttendance createRecitation createRecitation finalizeSession"

func TestOrdering_LaterAttendanceWins(t *testing.T) {
	for _, names := range []string{"ref then id", "id then ref", "id then uppercase"} {
		t.Run(names, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				student, id := env.addStudent(), env.createSession("lesson")
				idForms := map[string]client.ID{"ref": client.Ref("lesson"), "id": id, "uppercase": client.IDOf(strings.ToUpper(id.String()))}
				first, second, _ := strings.Cut(names, " then ")
				env.server.Inject(waqartest.Status(503).Times(5))
				env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, idForms[first], newAttendance(student, client.Absent)))
				env.advanceTime(0)
				env.requireNoError(errorOf(env.client.Attendance.Put(env.ctx, idForms[second], newAttendance(student, client.Present))))
				env.flush()
				requireEqual(env, "status", env.server.Attendance(id)[0].Status, client.Present)
				requireEqual(env, "applied", env.appliedOperations(), "createSession putAttendance putAttendance")
			})
		})
	}
}

func TestOrdering_FinalizeWaitsForCorrection(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Status(422).On("putAttendance"))
		student := env.enqueueSessionBatch("first")
		env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "first")), client.ErrUnprocessable)
		env.enqueueSessionBatch("second")
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson, client.ErrPending)
		env.requireState("second", client.Delivered)
		env.requireState("first/4", client.Delivered)
		requireEqual(env, "cause", env.requireHold("first/5", client.Queued, "behind").Cause, "first/2")
		requireEqual(env, "session", env.server.Sessions()[0].Status, client.SessionOpen)

		env.requireNoError(errorOf(env.client.Attendance.Put(env.ctx, client.Ref("first/1"), newAttendance(student, client.Late), client.Named("first/2"))))
		env.flush()
		first := env.server.Sessions()[0]
		requireEqual(env, "session", first.Status, client.SessionFinalized)
		requireEqual(env, "attendance", env.server.Attendance(first.ID)[0].Status, client.Late)
	})
}

func TestBatch_ResumesAfterProcessKill(t *testing.T) {
	runOverTCP(t, func(env *testEnv) {
		env.server.Offline()
		env.reopenClient()
		env.enqueueSessionBatch("lesson")
		env.closeClient()
		env.requireNoError(env.server.Online())
		env.killAtFirstEffect("resume")
		env.reopenClient()
		env.flush()
		requireEqual(env, "applied", env.appliedOperations(), sessionBatchOperations)
		id := env.server.Sessions()[0].ID
		for _, r := range env.writeRequests() {
			if (r.Operation != "createSession" && !strings.Contains(r.Path, id.String())) || strings.Contains(r.Path+r.Body, "lesson") {
				env.Errorf("%s %s %s does not use the session's id", r.Method, r.Path, r.Body)
			}
		}
		requireEqual(env, "the first recitation's end", env.server.Recitations(id)[0].Range.To.Ayah, 3)
	})
}

func TestAttendance_SplitOnEnqueue(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		session := env.createSession("lesson")
		records := make([]client.AttendanceRecord, 2500)
		for i := range records {
			records[i] = newAttendance(env.addStudent(), client.Present)[0]
		}
		env.server.Inject(waqartest.LoseAnswer(), waqartest.Fault{}, waqartest.Status(422))
		receipt, err := env.client.Attendance.EnqueuePut(env.ctx, session, records, client.Named("attendance"))
		env.requireNoError(err)
		if !env.isAPI360() {
			requireEqual(env, "parts", len(receipt.Parts), 3)
		}
		for _, part := range receipt.Parts {
			requireEqual(env, "accepted", part.AcceptedAt, receipt.AcceptedAt)
		}
		env.requireAccepted(env.client.Sessions.EnqueueFinalize(env.ctx, session, client.Named("end")))
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		for i, part := range env.requireState("attendance", client.Rejected).Parts {
			requireEqual(env, part.Ref+" is rejected", part.State == client.Rejected, i == 1)
		}
		env.requireHold("end", client.Queued, "behind")

		rejectedRequest, err := env.client.Writes.Request(env.ctx, "attendance#2")
		env.requireNoError(err)
		env.requireAccepted(env.client.Send(env.ctx, client.Call{Op: "putAttendance", Ref: "attendance#2", Path: client.Params{"session_id": client.Param(session)},
			Body: []byte(strings.Replace(rejectedRequest.Body, "present", "late", 1))}))
		env.flush()
		requireEqual(env, "rows", len(env.server.Attendance(session)), 2500)
		requireEqual(env, "applied", env.appliedOperations(), "createSession "+strings.Repeat("putAttendance ", len(receipt.Parts))+"finalizeSession")
		requireEqual(env, "keys used twice", env.server.Counts().Duplicated, 0)
	})
}

func TestOrdering_UnrelatedWritesRunInParallel(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		start := time.Now()
		for i := range 10 {
			env.enqueueSessionBatch(fmt.Sprint("lesson-", i))
		}
		env.flush()
		requireEqual(env, "elapsed time", time.Since(start), 5*time.Second)
	}, waqartest.Latency(time.Second))
}

func TestOrdering_UnknownWriteBlocksOnlyItsKey(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		blockedID, unblockedID := env.addStudent(), env.addStudent()
		patch := func(id client.ID, notes string) error {
			return errorOf(env.client.Students.Update(env.ctx, id, client.StudentPatch{Notes: client.Set(notes)}, client.Named(notes)))
		}
		env.server.Inject(waqartest.Drop(), waqartest.Status(404))
		env.requireErrorIs(patch(blockedID, "first"), client.ErrUnknown)
		env.requireErrorIs(patch(blockedID, "second"), client.ErrPending, client.ErrNeedsPerson)
		env.requireNoError(patch(unblockedID, "other"))

		env.requireAccepted(env.client.Writes.Resolve(env.ctx, "first", client.NotApplied("the school looked")))
		env.requireAccepted(env.client.Writes.Wait(env.ctx, "second"))
		env.requireErrorIs(errorOf(env.client.Writes.Retry(env.ctx, "first", client.Decision{})), client.ErrWrongState)
		requireEqual(env, "notes", env.server.Students()[0].Notes.MustGet(), "second")
	})
}

func TestBatch_IsAtomic(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.enqueueStudent("taken")
		for expectedErr, addInvalidCall := range map[error]func(*client.Batch){
			client.ErrInvalid:     func(b *client.Batch) { b.FinalizeSession(client.Ref("taken")) },
			client.ErrRefConflict: func(b *client.Batch) { b.CreateStudent(maryam, client.Named("taken")) },
		} {
			b := env.client.Batch("batch")
			b.CreateSession(client.NewSession{Date: today})
			addInvalidCall(b)
			env.requireErrorIs(errorOf(b.Enqueue(env.ctx)), expectedErr, client.ErrNotStored)
			env.requireErrorIs(errorOf(env.client.Writes.Get(env.ctx, "batch/1")), client.ErrNoSuchRef)
		}
		env.flush()
		requireEqual(env, "applied", env.appliedOperations(), "createStudent")
	})
}

func TestOrdering_BodyRefsWaitForIDs(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		for _, joined := range []bool{false, true} {
			env.server.Inject(waqartest.Status(503).On("createStudent").Times(3))
			b := env.client.Batch("batch")
			student, session := b.CreateStudent(maryam), b.CreateSession(client.NewSession{Date: today})
			b.PutAttendance(session, newAttendance(student, client.Late))
			receipts, err := b.Enqueue(env.ctx)
			env.requireNoError(err)
			requireEqual(env, "Joined", receipts[2].Joined, joined)
			env.flush()
		}
		requireEqual(env, "applied", env.appliedOperations(), "createSession createStudent putAttendance")
		requireEqual(env, "student", env.server.Attendance(env.server.Sessions()[0].ID)[0].StudentID, env.server.Students()[0].ID)
	})
}

// A read can show an earlier attempt's effect while a later attempt is still running.
func TestOrdering_ReconciliationWaitsForStalledAttempt(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		student, session := env.addStudent(), env.createSession("lesson")
		env.server.Inject(waqartest.FailAfterCommit(500), waqartest.Stall(40*time.Second), waqartest.Status(404))
		env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, session, newAttendance(student, client.Absent)))
		env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, session, newAttendance(student, client.Present)))
		env.flush()
		env.advanceTime(time.Minute)
		requireEqual(env, "status", env.server.Attendance(session)[0].Status, client.Present)
	})
}
