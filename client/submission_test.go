package client_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func TestSubmission_IntegralFloatIsSentAsInteger(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		student, session := env.addStudent(), env.createSession("session")
		send := func(ref, surah string) error {
			return errorOf(env.client.Send(env.ctx, client.Call{Op: "createRecitation", Ref: ref, Path: client.Params{"session_id": client.Param(session)},
				Body: fmt.Appendf(nil, `{"student_id":%q,"type":"review","range":{"from":{"surah":%[2]s,"ayah":1},"to":{"surah":%[2]s,"ayah":5}}}`, student.String(), surah)}))
		}
		env.requireNoError(send("a", "2.0"))
		env.requireContains("the body", env.writeRequests()[1].Body, `"surah":2,`)
		env.requireNoError(send("a", "2"))
		requireEqual(env.testEnv, "recitations", len(env.server.Recitations(session)), 1)
	})
}

func TestSubmission_RejectedWriteWithOtherBytesIsCorrection(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		send := func(body string) error {
			return errorOf(env.client.Send(env.ctx, client.Call{Op: "createStudent", Ref: "a", Body: []byte(body)}))
		}
		env.server.Inject(waqartest.Status(422))
		for range 2 {
			env.requireErrorIs(send(`{"full_name":"A","notes":"x"}`), client.ErrRejected)
		}
		env.requireNoError(send(`{"notes":"x","full_name":"A"}`))
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 2)
		env.requireStudentCount(1)
	})
}

func TestSubmission_CanceledContentIsReported(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		call := client.Call{Op: "createStudent", Ref: "a", Body: []byte(`{"full_name":"A"}`)}
		env.reopenClient(client.WithoutDelivery())
		env.requireAccepted(env.client.Enqueue(env.ctx, call))
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "a", client.Decision{}))
		env.reopenClient()
		env.requireErrorIs(errorOf(env.client.Enqueue(env.ctx, call)), client.ErrCancelled)
		env.requireErrorIs(errorOf(env.client.EnqueueAll(env.ctx, []client.Call{call})), client.ErrCancelled)
		env.requireErrorIs(errorOf(env.client.Send(env.ctx, call)), client.ErrCancelled)
		env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, "a", client.NewStudent{FullName: "A"})), client.ErrCancelled)
		previews, err := env.client.Rehearse().Try(env.ctx, []client.Call{call})
		env.requireNoError(err)
		requireEqual(env.testEnv, "Preview.Cancelled", previews[0].Cancelled, true)
		env.flush()
		env.requireStudentCount(0)

		env.requireAccepted(env.client.Writes.Retry(env.ctx, "a", client.Decision{}))
		env.flush()
		env.requireSingleEffect()
	})
}

func TestSubmission_ReceiptNamesSupersedingWrite(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		student, otherStudent, session := env.addStudent(), env.addStudent(), env.createSession("session")
		put := func(ref string, student client.ID, status client.AttendanceStatus) client.Receipt {
			receipt, err := env.client.Attendance.EnqueuePut(env.ctx, session, newAttendance(student, status), client.Named(ref))
			env.requireNoError(err)
			return receipt
		}
		env.reopenClient(client.WithoutDelivery())
		put("absent", student, client.Absent)
		put("other", otherStudent, client.Present)
		requireEqual(env.testEnv, "SupersededBy after another student's write", put("absent", student, client.Absent).SupersededBy, "")
		put("present", student, client.Present)
		requireEqual(env.testEnv, "SupersededBy while queued", put("absent", student, client.Absent).SupersededBy, "present")
		env.reopenClient()
		env.flush()
		requireEqual(env.testEnv, "SupersededBy once delivered", put("absent", student, client.Absent).SupersededBy, "present")
		requireEqual(env.testEnv, "SupersededBy from Get", env.requireState("absent", client.Delivered).SupersededBy, "present")
		requireEqual(env.testEnv, "SupersededBy of the last write", env.requireState("present", client.Delivered).SupersededBy, "")
		requireEqual(env.testEnv, "status on the server", env.server.Attendance(session)[0].Status, client.Present)
	})
}

func TestSubmission_ConfusableRefIsRefused(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.enqueueCreate("sis:4711", maryam)
		env.enqueueCreate("sis:\u0623", maryam)
		for ref, codePoint := range map[string]string{"sis:4711\u200f": "U+200F", "sis:4711" + " ": "U+0020", "sis:\u0627\u0654": "U+0654"} {
			_, err := env.client.Students.EnqueueCreate(env.ctx, ref, maryam)
			env.requireErrorIs(err, client.ErrInvalid, client.ErrNotStored)
			env.requireContains("the error", err.Error(), codePoint)
			env.requireErrorIs(errorOf(env.client.Roster.Sync(env.ctx, ref, maryam)), client.ErrInvalid)
			env.requireErrorIs(env.client.Roster.Bind(env.ctx, ref, env.addStudent()), client.ErrInvalid)
		}
		env.flush()
		requireEqual(env.testEnv, "effects", len(env.server.Effects()), 2)
	})
}

// Earlier releases accepted such refs, so the test stores one directly.
func TestSubmission_StoredConfusableRefKeepsWorking(t *testing.T) {
	const ref = "sis:4711\u200f"
	runWithFakeClock(t, func(env *testEnv) {
		env.createStudent("template", maryam, client.Delivered)
		env.closeClient()
		id := env.server.AddStudent(maryam).ID
		store, err := bolt.Open(env.path)
		env.requireNoError(err)
		env.requireNoError(store.Update(env.ctx, func(tx outbox.Tx) error {
			rows, err := tx.Get([]string{"template"})
			env.requireNoError(err)
			template, err := record.Decode(rows[0])
			env.requireNoError(err)
			data, err := tx.Meta()
			env.requireNoError(err)
			meta, err := record.DecodeMetadata(data)
			env.requireNoError(err)
			meta.LastNumber++
			meta.LastOutcome++
			r := &record.Record{Ref: ref, Number: meta.LastNumber, Outcome: meta.LastOutcome, State: client.Delivered, ID: id.String(),
				Request: template.Request, Digest: template.Digest, AcceptedAt: template.AcceptedAt, SettledAt: template.SettledAt}
			row := r.NextRow(meta, false)
			row.Data = r.AppendEncoded(nil)
			return errors.Join(tx.Put([]outbox.Row{row}), tx.SetMeta(meta.Encode()))
		}))
		env.requireNoError(store.Close())

		env.reopenClient()
		requireEqual(env, "id of a resubmission", env.createStudent(ref, maryam, client.Delivered).ID, id.String())
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, client.Ref(ref), client.StudentPatch{Notes: client.Set("x")})))
		env.requireNoError(errorOf(env.client.Roster.Sync(env.ctx, ref, client.NewStudent{FullName: "Renamed"})))
		env.flush()
		requireEqual(env, "applied", env.appliedOperations(), "createStudent updateStudent updateStudent")
		requireEqual(env, "name", env.server.Students()[1].FullName, "Renamed")
	})
}
