package client_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func (env *testEnv) restoreBackup(backup string) {
	env.closeClient()
	env.requireNoError(os.Remove(env.path))
	env.requireNoError(client.Restore(backup, env.path))
	env.reopenClient()
}

func TestRestore_SupersededPatchIsNotAppliedAgain(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		backup, id := filepath.Join(env.TempDir(), "backup.db"), env.addStudent()
		env.reopenClient(client.WithoutDelivery())
		env.requireAccepted(env.client.Students.EnqueueUpdate(env.ctx, id, client.StudentPatch{Notes: client.Set("old")}, client.Named("old")))
		env.requireNoError(env.client.Backup(backup))
		env.reopenClient()
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, id, client.StudentPatch{Notes: client.Set("new")})))
		env.restoreBackup(backup)
		env.requireNoError(env.client.Writes.AcknowledgeRestore(env.ctx, client.Decision{}))
		env.advanceTime(time.Hour)
		requireEqual(env, "notes", env.server.Students()[0].Notes.MustGet(), "new")
		requireEqual(env, "effects", len(env.server.Effects()), 2)
		env.requireNeedsPerson(env.isAPI360())
	})
}

// The documented order is to bind, to cancel any create that is still queued, and to acknowledge.
func TestRestore_BindThenCancel(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		backup := filepath.Join(env.TempDir(), "backup.db")
		env.requireNoError(env.client.Backup(backup))
		env.createStudent("a", maryam, client.Delivered)
		env.createSession("session")
		env.restoreBackup(backup)
		env.createStudent("a", maryam, client.Queued)
		env.requireAccepted(env.client.Sessions.EnqueueCreate(env.ctx, "session", client.NewSession{Date: today}))

		env.requireNoError(env.client.Roster.Bind(env.ctx, "a", env.server.Students()[0].ID))
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "session", client.Decision{}))
		env.requireNoError(env.client.Writes.AcknowledgeRestore(env.ctx, client.Decision{}))
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, client.Ref("a"), client.StudentPatch{Notes: client.Set("x")})))
		env.flush()
		requireEqual(env, "applied", env.appliedOperations(), "createStudent createSession updateStudent")
	})
}

func TestRestore_PostgresWhileOpen(t *testing.T) {
	// With a page size of 1, the listing from before the restore is too costly to repeat for a backlog.
	for name, pageSize := range map[string]int{"short listing": 100, "long listing": 1} {
		t.Run(name, func(t *testing.T) {
			runOnPostgres(t, func(env *storeEnv) {
				env.addOtherStudents(40)
				env.createStudent("before", newStudentWithExternalID("before"), client.Delivered)
				revert := env.snapshotStore()
				env.advanceTime(time.Minute)
				submit := func() {
					env.enqueueRoster(50)
					env.enqueueCreate("no external id", maryam)
					env.advanceTime(time.Minute)
				}
				submit()
				env.requireStudentCount(92)

				revert()
				submit()
				env.requireStudentCount(92)
				env.requireHold("sis:0", client.Queued, string(client.HoldRestore))
				env.requireNeedsPerson(true)
				env.requireContains("the log", env.logs.String(), "restored from a backup")

				env.requireNoError(env.client.Writes.AcknowledgeRestore(env.ctx, client.Decision{}))
				env.advanceTime(time.Minute)
				env.requireStudentCount(92)
				requireEqual(env.testEnv, "delivered", env.status().Delivered, 51)
			}, waqartest.PageSize(pageSize))
		})
	}
}
