package client_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestExport_UneditedLineIsDeduplicated(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("student", maryam, client.Delivered)
		env.createSession("session")
		env.failWrites(waqartest.Status(422))
		student, session := client.Ref("student"), client.Ref("session")
		env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, session, newAttendance(student, client.Late), client.Named("attendance")))
		env.requireAccepted(env.client.Recitations.EnqueueCreate(env.ctx, "recitation", session, newRecitation(student, 7)))
		env.settleAll([]client.Call{newPatchCall("patch", "student", "<a & b>")})
		requestCount := len(env.writeRequests())

		var calls []client.Call
		for call, err := range env.client.Writes.Export(env.ctx, client.Filter{}) {
			env.requireNoError(err)
			receipt, err := env.client.Enqueue(env.ctx, call)
			env.requireNoError(err)
			requireEqual(env.testEnv, call.Ref, fmt.Sprint(receipt.State, receipt.Joined), "rejected true")
			env.requireErrorIs(errorOf(env.client.Writes.Correct(env.ctx, call, client.Decision{})), client.ErrWrongState)
			calls = append(calls, call)
		}
		requireEqual(env.testEnv, "exported calls", len(calls), 3)
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), requestCount)

		calls[2].Header["X-Tenant"] = "7" // a header is content, so this is a correction
		env.settleAll(calls)
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), requestCount+1)
	})
}

func TestCauses_AfterStagedCorrection(t *testing.T) {
	runOnPostgres(t, func(env *storeEnv) {
		env.rejectStudents("a", 3, 422, "invalid")
		store, err := postgres.Open(env.ctx, env.databaseURL, postgres.School(env.label), postgres.WithoutListen())
		env.requireNoError(err)
		defer func() { env.requireNoError(store.Close()) }()
		conn, err := pgx.Connect(env.ctx, env.databaseURL)
		env.requireNoError(err)
		defer func() { env.requireNoError(conn.Close(env.ctx)) }()
		stageCorrection := func(ref string) pgx.Tx {
			tx, err := conn.Begin(env.ctx)
			env.requireNoError(err)
			inTx := client.In(func(ctx context.Context, fn func(outbox.Tx) error) error {
				return store.Tx(tx)(ctx, func(tx outbox.Tx) error { return fn(fakeClockTx{tx, time.Now()}) })
			})
			env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, ref, client.NewStudent{FullName: "Corrected " + ref}, inTx))
			return tx
		}
		requireCounts := func(expectedCauses string, expectedOutcomes client.HourCounts) {
			env.Helper()
			env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
			requireEqual(env.testEnv, "causes", env.describeCauses(), expectedCauses)
			requireEqual(env.testEnv, "outcomes", env.sumHourlyOutcomes(), expectedOutcomes)
			requireEqual(env.testEnv, "rejected count", env.status().Rejected, expectedOutcomes.Rejected)
		}

		env.requireNoError(stageCorrection("a0").Rollback(env.ctx))
		requireCounts("rejected 422:invalid 3+0", client.HourCounts{Rejected: 3})
		env.requireNoError(stageCorrection("a0").Commit(env.ctx))
		requireCounts("rejected 422:invalid 2+0", client.HourCounts{Delivered: 1, Rejected: 2})
		env.server.Inject(waqartest.APIError(404, "missing").On("createStudent"))
		env.requireNoError(stageCorrection("a1").Commit(env.ctx))
		requireCounts("rejected 404:missing 1+0; rejected 422:invalid 1+0", client.HourCounts{Delivered: 1, Rejected: 2})
		env.requireStudentCount(1)
	})
}
