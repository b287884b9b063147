package syncmodel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
)

func (env *testEnv) createStudents(count int) {
	env.syncRoster(newRoster(count), client.RosterOptions{})
	env.flush()
}

func (env *testEnv) requireRefused(state client.SessionState, kind error, expectedFields ...string) {
	env.Helper()
	_, err := env.client.Sessions.Sync(env.ctx, lessonRef, state)
	sdkErr, isSDKError := errors.AsType[*client.Error](err)
	if !isSDKError || !errors.Is(err, kind) || !errors.Is(err, client.ErrNotStored) {
		env.Fatalf("the error is %v, expected %v", err, kind)
	}
	var fields []string
	for _, field := range sdkErr.Fields {
		fields = append(fields, field.Field)
	}
	requireEqual(env, "fields", strings.Join(fields, " "), strings.Join(expectedFields, " "))
}

func TestSessionsSync_OfflineEditsBecomeOneRequest(t *testing.T) {
	for _, isSessionDelivered := range []bool{false, true} {
		runOnBothStores(t, func(env *testEnv) {
			env.createStudents(30)
			if isSessionDelivered {
				env.syncLesson(newLesson())
				env.flush()
			}
			env.server.Offline()
			var state client.SessionState
			for count := 1; count <= 30; count++ {
				state = newLesson(append(slices.Repeat([]client.AttendanceStatus{client.Present}, count-1), client.Absent)...)
				state.Session.Title, state.Finalize = new(fmt.Sprint("title ", count)), true
				state.Recitations[fmt.Sprint("key-", count/10)] = newRecitation(0, count)
				env.syncLesson(state)
				synctest.Sleep(time.Duration(count%3) * time.Second)
			}
			env.requireNoError(env.server.Online())
			env.flush()
			env.requireLesson(state)
			for _, operation := range []string{"createSession", "putAttendance", "createRecitation", "finalizeSession"} {
				requireEqual(env, operation, env.countWrites(operation), 1)
			}
		})
	}
}

func TestSessionsSync_UnchangedAndRevertedAfterPruning(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		env.createStudents(2)
		for _, status := range []client.AttendanceStatus{client.Absent, client.Present, client.Absent} {
			state := newLesson(status, client.Late)
			state.Attendance[0].Note, state.Recitations["secret-key"] = new("secret-note"), newRecitation(1, 5)
			requireEqual(env, "changed", env.syncLesson(state).Changed(), true)
			env.flush()
			env.requireLesson(state)
			env.prune()
			slices.Reverse(state.Attendance)
			state.Attendance[0].StudentID = env.findStudent(1).ID
			env.requireIdle(func() { requireEqual(env, "changed", env.syncLesson(state).Changed(), false) })
		}
		local, err := env.client.Sessions.GetLocal(env.ctx, lessonRef)
		env.requireNoError(err)
		requireEqual(env, "erased items", local.ErasedCount, 4)
		if env.url == "" {
			file, err := os.ReadFile(env.path)
			env.requireNoError(err)
			requireEqual(env, "data in the file", strings.Contains(string(file), "secret-") || strings.Contains(string(file), "absent"), false)
		}
	})
}

func TestSessionsSync_CorrectionUnblocksFinalize(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		env.createStudents(2)
		env.server.Inject(waqartest.Status(422).On("putAttendance"))
		state := newLesson(client.Absent, client.Present)
		state.Finalize = true
		env.syncLesson(state)
		env.requireIdle(func() { requireEqual(env, "rejected writes", len(env.syncLesson(state).Rejected), 1) })
		local, err := env.client.Sessions.GetLocal(env.ctx, lessonRef)
		env.requireNoError(err)
		requireEqual(env, "states", fmt.Sprint(local.Session.Write.State, local.Attendance[1].Write.State, local.Finalize.State), "delivered rejected queued")

		state.Attendance[0].Status = client.Excused
		env.syncLesson(state)
		env.flush()
		env.requireLesson(state)
	})
}

func TestSessionsSync_SupersedesWriteRejectedLater(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		env.createStudents(2)
		env.syncLesson(newLesson())
		env.flush()
		env.server.Inject(waqartest.Status(422).On("putAttendance"))
		env.syncLesson(newLesson(client.Absent, client.Late))
		synctest.Sleep(time.Second) // the request is in flight
		state := newLesson(client.Present, client.Late)
		state.Finalize = true
		requireEqual(env, "withdrawn writes", len(env.syncLesson(state).Withdrawn), 0)
		env.flush()
		env.requireLesson(state)
	}, waqartest.Latency(4*time.Second))
}

func TestSessionsSync_NamesEveryBadItem(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		env.createStudents(3)
		state := newLesson("asleep", client.Present, client.Present, client.Present)
		state.Attendance[2].StudentID = env.findStudent(1).ID
		state.Recitations["a"] = newRecitation(0, 287)
		env.requireIdle(func() {
			env.requireRefused(state, client.ErrInvalid, "attendance[0].status", `recitations["a"].range.to.ayah`, "attendance[3].student_id", "attendance[2].student_id")
		})
	})
}

func TestSessionsSync_RefusesWhatTheAPICannotDo(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		env.createStudents(2)
		state := newLesson(client.Present, client.Present)
		state.Recitations["a"], state.Recitations["b"], state.Finalize = newRecitation(0, 1), newRecitation(1, 1), true
		env.syncLesson(state)
		env.flush()
		edited := newLesson(client.Absent)
		edited.Session.Title, edited.Recitations["a"] = new("title"), newRecitation(0, 2)
		env.requireIdle(func() {
			env.requireRefused(edited, client.ErrLifecycle, "session.title", fmt.Sprintf("attendance[%q]", env.findStudent(1).ID.String()),
				"attendance[0]", `recitations["a"]`, `recitations["b"]`, "finalize")
		})
	})
}

func TestSessionsSync_SplitsLargeAttendance(t *testing.T) {
	runScenario(t, "", client.ProfileAPI360, func(env *testEnv) {
		env.server.Offline()
		state := newLesson()
		for range 1200 {
			state.Attendance = append(state.Attendance, client.AttendanceRecord{StudentID: env.server.AddStudent(client.NewStudent{FullName: "Student"}).ID, Status: client.Absent})
		}
		env.syncLesson(state)
		state.Attendance[0].Status, state.Finalize = client.Present, true
		partCount := len(env.syncLesson(state).Withdrawn)
		env.requireNoError(env.server.Online())
		env.flush()
		env.requireLesson(state)
		requireEqual(env, "attendance requests", env.countWrites("putAttendance"), partCount)
	})
}

func TestSessionsSync_ConcurrentSyncsDoNotMix(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		env.createStudents(2)
		replicas := []*client.Client{env.client, env.client}
		if env.url != "" {
			replicas[1] = env.openClient()
			defer func() { env.requireNoError(replicas[1].Close()) }()
		}
		var syncs sync.WaitGroup
		for i := range 12 {
			syncs.Go(func() {
				status := []client.AttendanceStatus{client.Present, client.Absent, client.Late}[i%3]
				state := newLesson(status, status)
				state.Recitations["a"] = newRecitation(0, 1)
				if _, err := replicas[i%2].Sessions.Sync(env.ctx, lessonRef, state); err != nil {
					env.Error(err)
				}
			})
		}
		syncs.Wait()
		env.flush()
		status := env.server.Attendance(env.server.Sessions()[0].ID)[0].Status
		state := newLesson(status, status)
		state.Recitations["a"] = newRecitation(0, 1)
		env.requireLesson(state)
	})
}

// runInTransaction runs fn in a caller's transaction, and commits it or rolls it back.
func (env *testEnv) runInTransaction(commits bool, fn func(client.WriteOption)) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, env.url)
	env.requireNoError(err)
	defer func() { env.requireNoError(conn.Close(ctx)) }()
	tx, err := conn.Begin(ctx)
	env.requireNoError(err)
	join := env.postgres.Tx(tx)
	fn(client.In(func(ctx context.Context, fn func(outbox.Tx) error) error { return join(ctx, env.probe.wrap(fn)) }))
	if commits {
		env.requireNoError(tx.Commit(ctx))
	}
}

func TestSync_InCallersTransaction(t *testing.T) {
	runScenario(t, pgtest.URL(t), client.ProfileWaqar, func(env *testEnv) {
		roster, state := newRoster(2), newLesson(client.Absent, client.Late)
		roster[1].Status, state.Finalize = new(client.Graduated), true
		env.server.Offline()
		for _, commits := range []bool{false, true, true} {
			env.runInTransaction(commits, func(in client.WriteOption) {
				env.syncRoster(roster, client.RosterOptions{}, in)
				requireEqual(env, "roster changes", len(env.syncRoster(roster, client.RosterOptions{}, in).Changes), 0)
				for i, status := range []client.AttendanceStatus{client.Present, client.Excused} {
					state.Attendance[0].Status, state.Recitations["a"] = status, newRecitation(0, i+1)
					requireEqual(env, "changed", env.syncLesson(state, in).Changed(), true)
					requireEqual(env, "changed again", env.syncLesson(state, in).Changed(), false)
				}
			})
			_, err := env.client.Sessions.GetLocal(env.ctx, lessonRef)
			if commits {
				env.requireNoError(err)
			}
			requireEqual(env, "absent", errors.Is(err, client.ErrNoSuchRef), !commits)
		}
		env.requireNoError(env.server.Online())
		env.flush()
		env.requireLesson(state)
		requireEqual(env, "attendance requests", env.countWrites("putAttendance"), 1)
		requireEqual(env, "status", env.findStudent(1).Status, client.Graduated)
		env.requireNoError(env.client.Verify(env.ctx))
	})
}

func TestSessionsSync_WriteSentDuringCallersTransaction(t *testing.T) {
	runScenario(t, pgtest.URL(t), client.ProfileWaqar, func(env *testEnv) {
		env.createStudents(1)
		env.syncLesson(newLesson(client.Present))
		env.flush()
		env.server.Offline()
		state := newLesson(client.Absent)
		state.Recitations["a"] = newRecitation(0, 1)
		env.syncLesson(state)
		synctest.Sleep(time.Minute)
		env.runInTransaction(true, func(in client.WriteOption) {
			reverted := newLesson(client.Present)
			reverted.Recitations["a"] = newRecitation(0, 2)
			env.syncLesson(reverted, in)
			env.requireNoError(env.server.Online())
			env.flush() // the open transaction blocks no delivery
			env.requireLesson(state)
		})
		local, err := env.client.Sessions.GetLocal(env.ctx, lessonRef)
		env.requireNoError(err)
		requireEqual(env, "the late replacement", local.Recitations[1].Write.State, client.Rejected)
		synctest.Sleep(time.Minute)
		state.Attendance[0].Status = client.Present
		env.requireLesson(state)
		env.syncLesson(state)
		env.flush()
	})
}
