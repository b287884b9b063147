package client_test

import (
	"testing"

	"github.com/waqargo/waqar-go/client"
)

func TestNamed_ConflictingRef(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		c, student, session := env.client, env.addStudent(), env.server.AddSession(client.NewSession{Date: today}).ID
		named := client.Named("b")
		batch := c.Batch("a")
		batch.CreateStudent(maryam)
		for _, err := range []error{
			errorOf(c.Students.EnqueueCreate(env.ctx, "a", maryam, named)),
			errorOf(c.Sessions.EnqueueCreate(env.ctx, "a", client.NewSession{Date: today}, named)),
			errorOf(c.Recitations.EnqueueCreate(env.ctx, "a", session, newRecitation(student, 7), named)),
			errorOf(c.Enqueue(env.ctx, client.Call{Op: "createStudent", Ref: "a", Body: []byte(`{"full_name":"x"}`)}, named)),
			errorOf(c.Sessions.Finalize(env.ctx, session, client.Named("a"), named)),
			errorOf(batch.Enqueue(env.ctx, named)),
		} {
			env.requireInvalidField(err, "ref", "Named", "")
		}
		env.requireNothingStored()

		env.requireAccepted(c.Students.EnqueueCreate(env.ctx, "b", maryam, named))
		env.flush()
		env.requireState("b", client.Delivered)
		env.requireSingleEffect()
	})
}

func TestAttendance_ResultIDByRef(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		for ref, size := range map[string]struct{ rowCount, partCount int }{"single": {1, 0}, "split": {1001, 2}} {
			session := env.createSession(ref)
			var records []client.AttendanceRecord
			for range size.rowCount {
				records = append(records, newAttendance(env.addStudent(), client.Present)...)
			}
			result, err := env.client.Attendance.Put(env.ctx, client.Ref(ref), records)
			env.requireNoError(err)
			requireEqual(env, "Result.ID", result.ID, session)
			requireEqual(env, "parts", len(result.Receipt.Parts), size.partCount)
			requireEqual(env, "applied rows", len(env.server.Attendance(result.ID)), size.rowCount)
		}
	})
}

func TestWrites_RequestTargetShowsRef(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		requireTarget := func(expected string) {
			env.Helper()
			request, err := env.client.Writes.Request(env.ctx, "finalize")
			env.requireNoError(err)
			requireEqual(env, "Target", request.Target, expected)
		}
		env.reopenClient(client.WithoutDelivery())
		env.requireAccepted(env.client.Sessions.EnqueueCreate(env.ctx, "class-7", client.NewSession{Date: today}))
		env.requireAccepted(env.client.Sessions.EnqueueFinalize(env.ctx, client.Ref("class-7"), client.Named("finalize")))
		requireTarget(`/v1/sessions/{"@ref":"class-7"}/finalize`)

		env.reopenClient()
		env.flush()
		requireTarget("/v1/sessions/" + env.server.Sessions()[0].ID.String() + "/finalize")
	})
}
