package client_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// eraseStudent checks that the preview agrees with the result, and which writes are blocked.
func (env *testEnv) eraseStudent(student client.ID, expectedBlocked ...string) client.Erasure {
	env.Helper()
	preview, err := env.client.PreviewErasure(env.ctx, student)
	env.requireNoError(err)
	erasure, err := env.client.EraseStudent(env.ctx, student)
	env.requireNoError(err)
	requireEqual(env, "preview", fmt.Sprint(preview), fmt.Sprint(erasure))
	var blocked []string
	for _, write := range erasure.Blocked {
		blocked = append(blocked, write.Ref)
	}
	requireEqual(env, "blocked writes", fmt.Sprint(blocked), fmt.Sprint(expectedBlocked))
	return erasure
}

func newSharedAttendance(note string, refs ...string) (rows []client.AttendanceRecord) {
	for _, ref := range refs {
		rows = append(rows, client.AttendanceRecord{StudentID: client.Ref(ref), Status: client.Present, Note: new(note + ref)})
	}
	return rows
}

func TestEraseStudent_NoMarkerRemains(t *testing.T) {
	runOnBothStoresInRealTime(t, func(env *storeEnv) {
		env.reopenClient()
		session := env.createSession("lesson")
		markers, otherMarkers := env.plantStudent("sis:1", "maryam", session), env.plantStudent("sis:2", "yusuf", session)
		env.requireNoError(errorOf(env.client.Attendance.Put(env.ctx, session, newSharedAttendance("shared-", "sis:1", "sis:2"), client.Named("sheet"))))
		env.reopenClient(client.WithoutDelivery())
		env.requireAccepted(env.client.Students.EnqueueUpdate(env.ctx, client.Ref("sis:1"), client.StudentPatch{FullName: new("maryam-queued")}, client.Named("queued")))
		env.requireAccepted(env.client.Students.EnqueueUpdate(env.ctx, client.Ref("sis:2"), client.StudentPatch{FullName: new("yusuf-queued")}))
		id := env.requireState("sis:1", client.Delivered).ID
		env.closeClient()
		_, data := env.readStored("sis:1")
		create, err := record.Decode(data)
		env.requireNoError(err)
		markers = append(markers, "shared-sis:1", "maryam-queued", create.Digest)

		env.reopenClient(client.WithoutDelivery())
		env.requireNoError(errorOf(env.client.PreviewErasure(env.ctx, client.Ref("sis:1"))))
		env.requireMarkers(env.readAtRest(), true, markers...)
		erasure := env.eraseStudent(client.IDOf(strings.ToUpper(id)))
		requireEqual(env.testEnv, "result", fmt.Sprint(erasure.Refs, erasure.IDs, len(erasure.Erased), erasure.Cancelled), fmt.Sprintf("[sis:1] [%s] 7 [sis:1:rejected queued]", id))
		env.requireMarkers(env.readAtRest(), false, markers...)
		env.requireMarkers(env.readAtRest(), true, otherMarkers...)
		requireEqual(env.testEnv, "writes erased by a repeat", len(env.eraseStudent(client.Ref("sis:1")).Erased), 0)
		env.closeClient()
		for ref, expected := range map[string]int{"sis:1": 0, "sis:1:recitation": 0, "queued": 0, "sheet": 1} {
			_, data := env.readStored(ref)
			r, err := record.Decode(data)
			env.requireNoError(err)
			requireEqual(env.testEnv, "field digests of "+ref, len(r.FieldDigests), expected)
		}

		env.reopenClient()
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "sis:2:rejected", client.Decision{}))
		env.flush()
		env.requireNoError(env.client.Verify(env.ctx))
		students := env.server.Students()
		requireEqual(env.testEnv, "names on the server", students[0].FullName+" "+students[1].FullName, "maryam-name yusuf-queued")
		requireEqual(env.testEnv, "the other student's erasure has the shared sheet", slices.Contains(env.eraseStudent(client.Ref("sis:2")).Erased, "sheet"), true)
	})
}

func TestEraseStudent_SharedAttendanceIsKept(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		session := env.createSession("lesson")
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudent("sis:1")
		env.enqueueStudent("sis:2")
		env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, session, newSharedAttendance("note-", "sis:1", "sis:2"), client.Named("sheet")))
		erasure := env.eraseStudent(client.Ref("sis:1"), "sheet")
		env.requireContains("step", erasure.Blocked[0].Step, "cancel it, and submit it again")

		env.reopenClient()
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "sheet", client.Decision{}))
		env.requireAccepted(env.client.Attendance.EnqueuePut(env.ctx, session, newSharedAttendance("note-", "sis:2"), client.Named("sheet")))
		env.flush()
		env.eraseStudent(client.Ref("sis:1"))
		requireEqual(env.testEnv, "applied", env.appliedOperations(), "createSession createStudent putAttendance")
		env.requireMarkers([]byte(env.dumpStore()), false, "note-sis:1", "Student sis:1")
		env.requireMarkers([]byte(env.dumpStore()), true, "note-sis:2")
	})
}

func TestEraseStudent_WriteInDoubt(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.makeUnknown("sis:1", waqartest.LoseAnswer())
		env.requireContains("step", env.eraseStudent(client.Ref("sis:1"), "sis:1").Blocked[0].Step, "resolve it")
		id := env.server.Students()[0].ID
		env.requireAccepted(env.client.Writes.Resolve(env.ctx, "sis:1", client.Finding{State: client.Delivered, ID: id.String()}))
		env.eraseStudent(client.Ref("sis:1"))
		env.requireMarkers([]byte(env.dumpStore()), false, maryam.FullName)
		env.requireErrorIs(errorOf(env.client.Students.EnqueueUpdate(env.ctx, id, client.StudentPatch{FullName: new("M")})), client.ErrErased)
		env.requireErrorIs(errorOf(env.client.EraseStudent(env.ctx, client.Ref("sis:typo"))), client.ErrNoSuchRef)
		env.requireErrorIs(errorOf(env.client.EraseStudent(env.ctx, client.ID{})), client.ErrInvalid)
	})
}

func TestEraseStudent_Tombstone(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		roster := map[string]client.NewStudent{"sis:1": newStudentWithExternalID("1"), "sis:2": newStudentWithExternalID("2")}
		env.reopenClient(client.WithoutDelivery())
		env.requireNoError(errorOf(env.client.Roster.SyncAll(env.ctx, maps.All(roster))))
		env.enqueueCreate("old:1", roster["sis:1"])
		env.eraseStudent(client.Ref("sis:1"), "old:1")
		env.eraseStudent(client.Ref("old:1"))

		env.reopenClient()
		roster["sis:3"] = newStudentWithExternalID("3")
		report, err := env.client.Roster.SyncAll(env.ctx, maps.All(roster))
		env.requireErrorIs(err, client.ErrErased)
		requireEqual(env.testEnv, "created and failed", fmt.Sprint(report.Created, report.Failed), "1 1")
		for _, ref := range []string{"sis:1", "other:1"} {
			env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, ref, roster["sis:1"])), client.ErrErased, client.ErrNotStored)
		}
		env.requireErrorIs(env.client.Roster.Bind(env.ctx, "sis:1", env.addStudent()), client.ErrErased)
		env.flush()
		env.requireStudentCount(3)

		env.requireNoError(env.client.LiftTombstone(env.ctx, client.Ref("sis:1")))
		env.requireErrorIs(env.client.LiftTombstone(env.ctx, client.Ref("sis:1")), client.ErrNoSuchRef)
		env.requireNoError(errorOf(env.client.Roster.SyncAll(env.ctx, maps.All(roster))))
		env.flush()
		env.requireStudentCount(4)
	})
}

func TestEraseStudent_LessonSyncContinues(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.enqueueStudent("sis:1")
		env.enqueueStudent("sis:2")
		lesson := client.SessionState{Session: client.NewSession{Date: today}, Attendance: newSharedAttendance("note-", "sis:1", "sis:2"),
			Recitations: map[string]client.NewRecitation{"key-1": newRecitation(client.Ref("sis:1"), 3), "key-2": newRecitation(client.Ref("sis:2"), 3)}}
		env.requireNoError(errorOf(env.client.Sessions.Sync(env.ctx, "lesson", lesson)))
		env.flush()
		env.eraseStudent(client.Ref("sis:1"))
		env.requireMarkers([]byte(env.dumpStore()), false, "note-sis:1", "key-1")
		env.requireErrorIs(errorOf(env.client.Sessions.Sync(env.ctx, "lesson", lesson)), client.ErrErased, client.ErrNotStored)

		lesson.Attendance = lesson.Attendance[1:]
		delete(lesson.Recitations, "key-1")
		report, err := env.client.Sessions.Sync(env.ctx, "lesson", lesson)
		env.requireNoError(err)
		requireEqual(env.testEnv, "the other student's items are sent again", report.Changed(), false)
	})
}

func TestEraseStudent_Baseline(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		erased, kept := env.server.AddStudent(maryam).ID, env.addStudent()
		env.createStudent("sis:1", client.NewStudent{FullName: "New"}, client.Delivered)
		env.requireMarkers([]byte(env.dumpStore()), true, erased.String())
		env.eraseStudent(erased)
		env.requireMarkers([]byte(env.dumpStore()), false, erased.String())
		receipt := env.createStudent("sis:2", client.NewStudent{FullName: "عائشة علي"}, client.Rejected)
		requireEqual(env.testEnv, "match in the baseline", receipt.Problem.SuggestedID, kept.String())
	})
}

func TestEraseStudent_OpenTransaction(t *testing.T) {
	runInRealTime(t, true, func(env *storeEnv) {
		store, err := postgres.Open(env.ctx, env.databaseURL)
		env.requireNoError(err)
		env.client, err = client.OpenStore(env.server.URL, env.key, store, env.clientOptions()...)
		env.requireNoError(err)
		env.createStudent("sis:1", maryam, client.Delivered)
		conn, err := pgx.Connect(env.ctx, env.databaseURL)
		env.requireNoError(err)
		defer func() { _ = conn.Close(env.ctx) }()
		tx, err := conn.Begin(env.ctx)
		env.requireNoError(err)
		enqueuePatch := func(ref string) error {
			return errorOf(env.client.Students.EnqueueUpdate(env.ctx, client.Ref("sis:1"), client.StudentPatch{FullName: new("staged-name")}, client.Named(ref), client.In(store.Tx(tx))))
		}
		env.requireNoError(enqueuePatch("before"))
		env.eraseStudent(client.Ref("sis:1"))
		env.requireErrorIs(enqueuePatch("after"), client.ErrErased)
		env.requireNoError(tx.Commit(env.ctx))
		env.waitForState("before", client.Cancelled)
		env.requireMarkers(env.readAtRest(), false, "staged-name")
		env.requireSingleEffect()
	})
}

func TestManager_EraseSchool(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		env.storeBacklogs(2, "erased-school", "kept-school")
		m := env.startManager(client.WithoutDelivery())
		c := env.getClient(m, "erased-school")
		env.requireErrorIs(m.EraseSchool(env.ctx, "erased-school", client.EraseSchoolOptions{}), client.ErrPending)
		env.requireNoError(c.Health(env.ctx))
		env.requireNoError(m.EraseSchool(env.ctx, "erased-school", client.EraseSchoolOptions{DiscardUndelivered: true}))
		env.requireNoError(m.EraseSchool(env.ctx, "erased-school", client.EraseSchoolOptions{}))
		env.requireErrorIs(c.Health(env.ctx), client.ErrClosed)
		labels, _ := env.readStatuses(m)
		requireEqual(env.testEnv, "schools", fmt.Sprint(labels), "[kept-school]")
		env.requireNoError(m.Close())
		if env.directory == "" {
			env.requireMarkers((&storeEnv{testEnv: env.testEnv, databaseURL: env.databaseURL}).readAtRest(), false, "erased-school")
		} else {
			files, err := os.ReadDir(env.directory)
			env.requireNoError(err)
			requireEqual(env.testEnv, "files", len(files), 1)
		}
		env.startManager()
		env.waitForStudents(2, "kept-school")
	})
}

func TestStatus_OldestUnresolved(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("delivered", newStudentWithExternalID("1"), client.Delivered)
		requireEqual(env.testEnv, "no unresolved write", env.status().OldestUnresolved.IsZero(), true)
		env.server.Inject(waqartest.Status(422))
		env.createStudent("rejected", newStudentWithExternalID("2"), client.Rejected)
		env.advanceTime(3 * day)
		env.makeUnknown("unknown", waqartest.Drop())
		env.advanceTime(day)
		readAgeInDays := func() int {
			status := env.status()
			return int(status.At.Sub(status.OldestUnresolved) / day)
		}
		requireEqual(env.testEnv, "age", readAgeInDays(), 4)
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "rejected", client.Decision{}))
		requireEqual(env.testEnv, "age after the cancellation", readAgeInDays(), 1)
	})
}
