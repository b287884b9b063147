package client_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestVerification_ReadsEachIDOnce(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithVerification())
		student, session := env.addStudent(), env.createSession("lesson")
		for range 3 {
			env.requireNoError(errorOf(env.client.Attendance.Put(env.ctx, session, newAttendance(student, client.Late))))
		}
		requireEqual(env, "reads", len(env.server.Requests())-len(env.writeRequests()), 2)

		unknownID := client.IDOf("7d444840-9dc0-41d1-b245-5ffdce74fad2")
		_, err := env.client.Attendance.Put(env.ctx, session, append(newAttendance(student, client.Late), newAttendance(unknownID, client.Late)...))
		env.requireErrorIs(err, client.ErrRejected, client.ErrNotFound)
		var clientErr *client.Error
		errors.As(err, &clientErr)
		requireEqual(env, "field", clientErr.Fields[0].Field, "records[1].student_id")
		requireEqual(env, "writes", len(env.writeRequests()), 4)
	})
}

func TestVerification_WithoutReadScope(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithVerification(), client.WithConfirmation())
		env.server.SetScopes(env.key, "students:write")
		result, err := env.client.Students.Update(env.ctx, env.addStudent(), client.StudentPatch{Notes: client.Set("x")})
		env.requireNoError(err)
		requireEqual(env, "history", result.Receipt.History[0].What, "not_verified")
		requireEqual(env, "confirmation", result.Receipt.Confirmation, client.Unconfirmed)
		env.requireSingleEffect()
	})
}

func TestConfirmation_ReadsBackEveryOperation(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithConfirmation())
		env.enqueueSessionBatch("lesson")
		env.flush()
		for _, part := range env.requireState("lesson", client.Delivered).Parts {
			requireEqual(env, part.Operation, part.Confirmation, client.Confirmed)
		}

		id := env.addStudent()
		env.server.Inject(waqartest.Answer(200, nil, fmt.Sprintf(`{"data":{"id":%q,"notes":"x"}}`, id)))
		result, err := env.client.Students.Update(env.ctx, id, client.StudentPatch{Notes: client.Set("x")})
		env.requireNoError(err)
		requireEqual(env, "confirmation", result.Receipt.Confirmation, client.Contradicted)
		requireEqual(env, "differences", fmt.Sprint(result.Receipt.Differences), "[notes]")
	})
}

func TestReceipt_ReportsResponseMismatch(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		id := env.addStudent()
		env.server.Inject(waqartest.Answer(200, nil, fmt.Sprintf(`{"data":{"id":%q,"notes":"cut","guardian_name":"G","status":"new_status","extra":1}}`, id)))
		result, err := env.client.Students.Update(env.ctx, id, client.StudentPatch{Notes: client.Set("cut short"), GuardianName: client.Set("G"), GuardianPhone: client.Set("1")})
		env.requireNoError(err)
		requireEqual(env, "differences", fmt.Sprint(result.Receipt.Differences), "[notes]")
		requireEqual(env, "status", result.Resource.Status, "new_status")
	})
}

func TestAyahCounts_Override(t *testing.T) {
	var counts [114]int
	counts[0] = 8
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithAyahCounts(counts))
		env.requireNoError(errorOf(env.client.Recitations.Create(env.ctx, "r", env.createSession("lesson"), newRecitation(env.addStudent(), 8))))
		requireEqual(env, "applied", env.appliedOperations(), "createSession createRecitation")
	}, waqartest.AyahCounts(counts))
}
