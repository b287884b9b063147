package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

var studentWithoutNotes = client.NewStudent{FullName: "مريم"}

func (env *rosterEnv) requireNotes(expected string) {
	env.Helper()
	env.flush()
	notes, _ := env.server.Students()[0].Notes.Get()
	if notes != expected {
		env.Fatalf("the server has the notes %q, expected %q", notes, expected)
	}
}

func (env *rosterEnv) countReads() int {
	count := 0
	for _, request := range env.server.Requests() {
		if !request.IsWrite() {
			count++
		}
	}
	return count
}

func TestRoster_KeepsValueEditedBySchool(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("synced"))
		env.server.EditStudent(env.server.Students()[0].ID, client.StudentPatch{Notes: client.Set("school")})
		env.sync("a", studentWithoutNotes, client.RosterUnchanged)
		env.requireNotes("school")
	})
}

func TestRoster_KeepsValueSetByUpdate(t *testing.T) {
	for _, notes := range []string{"teacher", "synced"} {
		runRosterTest(t, func(env *rosterEnv) {
			env.createStudent("a", newStudentWithNotes("synced"))
			readsBefore := env.countReads() // the create's duplicate check
			_, err := env.client.Students.EnqueueUpdate(env.Context(), client.Ref("a"), client.StudentPatch{Notes: client.Set(notes)})
			env.requireNoError(err)
			for range 2 { // the update is delivered by the second iteration
				env.sync("a", studentWithoutNotes, client.RosterUnchanged)
				env.requireNotes(notes)
			}
			if count := env.countReads() - readsBefore; count != 0 {
				env.Errorf("%d reads with no clear planned", count)
			}
			env.sync("a", newStudentWithNotes("patched"), client.RosterPatch)
			env.requireNotes("patched")
			env.sync("a", studentWithoutNotes, client.RosterPatch)
			env.requireNotes("")
		})
	}
}

func TestRoster_ClearsPendingValueOffline(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.server.Offline()
		env.sync("a", newStudentWithNotes("synced"), client.RosterCreate)
		env.sync("a", studentWithoutNotes, client.RosterPatch)
		env.requireNoError(env.server.Online())
		env.requireApplied(`{"full_name":"مريم","notes":"synced"}`, `{"notes":null}`)
	})
}

func TestRoster_DefersClearWhenReadFails(t *testing.T) {
	for name, disableReads := range map[string]func(*waqartest.Server){
		"offline":       (*waqartest.Server).Offline,
		"no read scope": func(server *waqartest.Server) { server.SetScopes(server.APIKey, "students:write") },
	} {
		t.Run(name, func(t *testing.T) {
			runRosterTest(t, func(env *rosterEnv) {
				env.createStudent("a", newStudentWithNotes("synced"))
				disableReads(env.server)
				renamed := client.NewStudent{FullName: "مريم أحمد"}
				env.sync("a", renamed, client.RosterPatch)
				env.requireNoError(env.server.Online())
				env.requireApplied(`{"full_name":"مريم أحمد"}`)

				env.server.SetScopes(env.server.APIKey, "students:write", "students:read")
				env.sync("a", renamed, client.RosterPatch)
				env.requireApplied(`{"notes":null}`)
			})
		})
	}
}

func TestRoster_ManyClearsShareOneListing(t *testing.T) {
	const studentCount, pageSize = 50, 25
	runRosterTest(t, func(env *rosterEnv) {
		before, after := studentsByRef{}, studentsByRef{}
		for i := range studentCount {
			before[fmt.Sprint(i)], after[fmt.Sprint(i)] = newStudentWithNotes("synced"), studentWithoutNotes
		}
		env.syncAll(maps.All(before), studentCount, 0, 0, 0)
		env.flush()
		env.server.EditStudent(env.server.Students()[0].ID, client.StudentPatch{Notes: client.Set("school")})

		readsBefore := env.countReads()
		env.syncAll(maps.All(after), 0, studentCount-1, 1, 0)
		if count := env.countReads() - readsBefore; count != studentCount/pageSize {
			env.Errorf("%d reads, expected %d", count, studentCount/pageSize)
		}
		env.requireNotes("school")
		for _, student := range env.server.Students()[1:] {
			if !student.Notes.IsNull() {
				env.Errorf("the notes of %v were not cleared", student.ID)
			}
		}
	}, waqartest.PageSize(pageSize))
}

func TestRoster_EmptyStringIsAbsent(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		existing := env.server.AddStudent(client.NewStudent{FullName: "مريم", GuardianPhone: new("0551234567")})
		env.requireNoError(env.client.Roster.Bind(env.Context(), "a", existing.ID))
		blank := client.NewStudent{FullName: "مريم", ExternalID: new(""), Gender: new(client.Gender("")), GuardianName: new(" "), GuardianPhone: new(""), Notes: new("")}
		env.sync("a", blank, client.RosterUnchanged)
		env.sync("b", blank, client.RosterCreate)
		env.requireApplied(`{"full_name":"مريم"}`)
	})
}

func TestRoster_LoggedErrorOmitsRefs(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.syncRejected("maryam-rejected", studentWithoutNotes, client.RosterCreate)
		_, err := env.client.Roster.SyncAll(env.Context(), maps.All(studentsByRef{"maryam-invalid": {}, "maryam-rejected": studentWithoutNotes}))
		_, isSDKError := errors.AsType[*client.Error](err)
		if !isSDKError || !errors.Is(err, client.ErrInvalid) || !errors.Is(err, client.ErrRejected) || !strings.Contains(err.Error(), "maryam-invalid") {
			env.Fatalf("the error is %v", err)
		}
		var output bytes.Buffer
		slog.New(slog.NewJSONHandler(&output, nil)).Error("sync failed", "error", err)
		if logged := output.String(); strings.Contains(logged, "maryam") || !strings.Contains(logged, "full_name") || !strings.Contains(logged, "422") {
			env.Errorf("logged %s", logged)
		}
	})
}
