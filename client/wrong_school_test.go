package client_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func (env *testEnv) reopenWithKey(key string) {
	env.key = key
	env.reopenClient()
}

func TestWrongSchool_NothingIsSent(t *testing.T) {
	for name, deliver := range map[string]func(*storeEnv){
		"students": func(env *storeEnv) { env.enqueueRoster(10) },
		"sessions": func(env *storeEnv) { env.createSession("session") },
		"bindings": func(env *storeEnv) { env.requireNoError(env.client.Roster.Bind(env.ctx, "bound", env.addStudent())) },
		"updates": func(env *storeEnv) {
			env.requireAccepted(env.client.Students.EnqueueUpdate(env.ctx, env.addStudent(), client.StudentPatch{Notes: client.Set("x")}))
		},
		"attendance": func(env *storeEnv) {
			session := env.server.AddSession(client.NewSession{Date: today}).ID
			env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, session, newAttendance(env.addStudent(), client.Present)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				deliver(env)
				env.flush()
				sentCount, other := len(env.writeRequests()), env.server.AddSchool("other")
				env.reopenWithKey(other.APIKey)
				env.enqueueStudents("s", 5)
				env.requireAccepted(env.client.Sessions.EnqueueCreate(env.ctx, "later", client.NewSession{Date: today}))
				env.advanceTime(time.Second)
				requireEqual(env.testEnv, "effects in the other school", len(other.Effects()), 0)
				env.requireNeedsPerson(true)
				env.requireHold("later", client.Queued, string(client.HoldWrongSchool))
				requireEqual(env.testEnv, "an alert is logged", strings.Contains(env.logs.String(), "another school"), true)
				env.advanceTime(time.Hour)
				requireEqual(env.testEnv, "write requests", len(env.writeRequests()), sentCount)

				env.reopenWithKey(env.server.APIKey)
				env.advanceTime(time.Minute)
				requireEqual(env.testEnv, "effects in the right school", len(env.server.School.Effects()), sentCount+6)
				env.requireNeedsPerson(false)
			})
		})
	}
}

func TestWrongSchool_NewKeyOfSameSchoolProceeds(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.enqueueRoster(3)
		env.flush()
		env.server.RemoveStudent(env.server.Students()[0].ID)
		env.server.AddKey("rotated-key")
		env.reopenWithKey("rotated-key")
		env.createStudent("a", maryam, client.Delivered)
		env.server.SetScopes("write-only-key", "students:write")
		env.reopenWithKey("write-only-key")
		env.createStudent("b", maryam, client.Delivered)
		env.requireStudentCount(4)
	})
}

func TestWrongSchool_FailedReadSendsNothing(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("first", maryam, client.Delivered)
		other := env.server.AddSchool("other")
		env.server.Inject(waqartest.Status(500).On("getStudent"), waqartest.ProxyPage(403).On("getStudent"))
		env.reopenWithKey(other.APIKey)
		env.enqueueStudent("a")
		env.advanceTime(time.Minute)
		env.requireHold("a", client.Queued, string(client.HoldWrongSchool))
		requireEqual(env.testEnv, "effects in the other school", len(other.Effects()), 0)
	})
}

func TestWrongSchool_OperatorAcceptsKey(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("first", maryam, client.Delivered)
		env.server.RemoveStudent(env.server.Students()[0].ID)
		env.server.AddKey("rotated-key")
		env.reopenWithKey("rotated-key")
		env.createStudent("a", maryam, client.Queued)
		env.requireAccepted(env.client.Writes.LiftWait(env.ctx, "a", client.Decision{}))
		env.advanceTime(time.Minute)
		env.requireStudentCount(0)
		env.requireAccepted(env.client.Writes.LiftWait(env.ctx, "a", client.Decision{Force: true}))
		env.advanceTime(time.Second)
		env.requireStudentCount(1)
	})
}
