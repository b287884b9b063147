package syncmodel

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestSyncEntries_LeaveGraduateAndReturn(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		requireStatuses := func(expected string) {
			env.Helper()
			env.flush()
			requireEqual(env, "statuses", fmt.Sprintf("%s %s", env.findStudent(0).Status, env.findStudent(1).Status), expected)
		}
		roster := newRoster(5)
		env.createStudents(5)
		_, err := env.client.Students.Create(env.ctx, "other:1", client.NewStudent{FullName: "Other", ExternalID: new("other")})
		env.requireNoError(err)
		options := client.RosterOptions{RefPrefix: "sis:"}
		env.requireIdle(func() {
			requireEqual(env, "missing", fmt.Sprint(env.syncRoster(roster[1:], options).Missing), "[sis:0]")
		})

		roster[1].Status, options.DeactivateMissing, options.DryRun = new(client.Graduated), true, true
		env.requireIdle(func() { requireEqual(env, "deactivated", env.syncRoster(roster[1:], options).Deactivated, 2) })
		options.DryRun = false
		env.syncRoster(roster[1:], options)
		requireStatuses("inactive graduated")
		env.prune()
		env.requireIdle(func() { requireEqual(env, "missing", len(env.syncRoster(roster[2:], options).Missing), 0) })

		env.syncRoster(newRoster(5), options)
		requireStatuses("active graduated")
		roster[1].Status = new(client.Active)
		env.syncRoster(roster, options)
		requireStatuses("active active")
	})
}

func TestSyncEntries_UnusualShareNeedsConfirmation(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		roster := newRoster(10)
		for i := range roster {
			roster[i].Student.Notes = new("note")
		}
		env.syncRoster(roster, client.RosterOptions{})
		env.flush()
		options := client.RosterOptions{DeactivateMissing: true}
		for _, entries := range [][]client.RosterEntry{nil, roster[3:], newRoster(10)} {
			env.requireIdle(func() {
				report, err := env.client.Roster.SyncEntries(env.ctx, entries, options)
				requireEqual(env, "stopped", errors.Is(err, client.ErrNeedsConfirmation) && report.NeedsConfirmation, true)
			})
		}
		options.Confirmed = true
		requireEqual(env, "cleared", env.syncRoster(newRoster(10), options).Cleared, 10)
		env.flush()
		requireEqual(env, "notes are null", env.findStudent(9).Notes.IsNull(), true)
	})
}

func TestSyncEntries_ReportsAndRepairsEdits(t *testing.T) {
	runOnBothStores(t, func(env *testEnv) {
		roster := newRoster(50)
		env.createStudents(50)
		env.prune()
		env.server.EditStudent(env.findStudent(3).ID, client.StudentPatch{FullName: new("Edited"), Notes: client.Set("the school's")})
		env.server.RemoveStudent(env.findStudent(4).ID)
		requestCount := env.server.Counts().Requests
		env.requireIdle(func() {
			env.syncRoster(roster, client.RosterOptions{})
			edits := env.syncRoster(roster, client.RosterOptions{ReportEdits: true}).Edits
			requireEqual(env, "edits", fmt.Sprint(edits), "[{sis:3 [full_name] false} {sis:4 [] true}]")
		})
		requireEqual(env, "patched", env.syncRoster(roster, client.RosterOptions{RepairEdits: true}).Patched, 1)
		env.flush()
		requireEqual(env, "requests: two listings and a patch", env.server.Counts().Requests-requestCount, 3)
		requireEqual(env, "student", env.findStudent(3).FullName+env.findStudent(3).Notes.MustGet(), "Student 3the school's")
	}, waqartest.PageSize(100))
}

// A listing serves the writes that were accepted before it began, so this test needs a clock that advances.
func TestRoster_BindsFromOneListing(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	for _, isExplicit := range []bool{false, true} {
		env := &testEnv{T: t, ctx: t.Context(), server: waqartest.Start(t, waqartest.PageSize(100)), profile: client.ProfileWaqar, path: filepath.Join(t.TempDir(), "waqar.db")}
		env.client = env.openClient()
		roster, ids := newRoster(800), map[string]client.ID{}
		for _, entry := range roster {
			ids[entry.Ref] = env.server.AddStudent(entry.Student).ID
		}
		if isExplicit {
			env.requireNoError(env.client.Roster.BindAll(env.ctx, maps.All(ids)))
		}
		env.syncRoster(roster, client.RosterOptions{})
		env.flush()
		env.requireNoError(env.client.Close())
		requireEqual(env, "students", len(env.server.Students()), 800)
		pages := slices.DeleteFunc(env.server.Requests(), func(r waqartest.Request) bool { return r.IsWrite() || strings.Contains(r.Query, "external_id") })
		requireEqual(env, "pages", len(pages), 8)
		requireEqual(env, "write requests", env.countWrites(""), 0)
		if readCount := env.server.Counts().Requests - len(pages); readCount > 0 {
			t.Errorf("%d single reads beside the listing", readCount)
		}
	}
}

func (env *testEnv) findOperations(filter client.WriteFilter) string {
	var operations []string
	for receipt, err := range env.client.Writes.Find(env.ctx, filter) {
		env.requireNoError(err)
		operations = append(operations, receipt.Operation)
	}
	return strings.Join(operations, " ")
}

func TestWritesFind_BySessionStudentAndPrefix(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	runOnBothStores(t, func(env *testEnv) {
		const mentions = "createStudent putAttendance createRecitation"
		env.server.Offline()
		env.syncRoster(newRoster(3), client.RosterOptions{})
		state := newLesson(client.Present, client.Absent)
		state.Recitations["a"] = newRecitation(0, 1)
		env.syncLesson(state)
		requireEqual(env, "offline", env.findOperations(client.WriteFilter{Student: client.Ref("sis:0")}), mentions)

		state.Attendance[1].StudentID = client.Ref("sis:2")
		env.syncLesson(state)
		requireEqual(env, "removed", env.findOperations(client.WriteFilter{Student: client.Ref("sis:1")}), "createStudent")
		requireEqual(env, "added", env.findOperations(client.WriteFilter{Student: client.Ref("sis:2")}), "createStudent putAttendance")
		env.requireNoError(env.server.Online())
		env.createStudents(600)
		for range 2 {
			student, session := env.findStudent(0).ID, env.server.Sessions()[0].ID
			requireEqual(env, "by id", env.findOperations(client.WriteFilter{Student: student}), mentions)
			recordCount := env.probe.recordCount.Load()
			requireEqual(env, "by ref", env.findOperations(client.WriteFilter{Student: client.Ref("sis:0")}), mentions)
			requireEqual(env, "by session", env.findOperations(client.WriteFilter{Session: session}), "createSession putAttendance createRecitation")
			requireEqual(env, "by both", env.findOperations(client.WriteFilter{Session: client.Ref(lessonRef), Student: client.Ref("sis:2")}), "putAttendance")
			requireEqual(env, "by state", env.findOperations(client.WriteFilter{RefPrefix: lessonRef, States: []client.State{client.Queued}}), "")
			if count := env.probe.recordCount.Load() - recordCount; count > 100 {
				env.Fatalf("the lists read %d records", count)
			}
			env.prune()
		}
		requireEqual(env, "students by prefix", len(strings.Fields(env.findOperations(client.WriteFilter{RefPrefix: "sis:"}))), 600)
		operations := slices.Sorted(strings.FieldsSeq(env.findOperations(client.WriteFilter{RefPrefix: "class-7:"})))
		requireEqual(env, "lesson by prefix", fmt.Sprint(operations), "[createRecitation createSession putAttendance]")
	})
}
