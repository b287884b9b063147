package client_test

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const rosterMonth = 30 * 24 * time.Hour

type studentsByRef = map[string]client.NewStudent

// rosterEnv is a client and a simulator on a fake clock.
type rosterEnv struct {
	*testing.T
	server             *waqartest.Server
	client             *client.Client
	path               string
	checkedEffectCount int
}

func runRosterTest(t *testing.T, test func(env *rosterEnv), options ...waqartest.Option) {
	synctest.Test(t, func(t *testing.T) {
		env := &rosterEnv{T: t, server: waqartest.Start(t, append(options, waqartest.InMemory())...), path: filepath.Join(t.TempDir(), "waqar.db")}
		env.reopenClient()
		t.Cleanup(func() { env.requireNoError(env.client.Close()) })
		test(env)
	})
}

func (env *rosterEnv) requireNoError(err error) {
	env.Helper()
	if err != nil {
		env.Fatal(err)
	}
}

func (env *rosterEnv) reopenClient(options ...client.Option) {
	env.Helper()
	if env.client != nil {
		env.requireNoError(env.client.Close())
	}
	c, err := client.Open(env.server.URL, env.server.APIKey, env.path,
		append(options, client.WithHTTPClient(env.server.HTTPClient()), client.WithLogger(slog.New(slog.DiscardHandler)))...)
	env.requireNoError(err)
	env.client = c
}

// sync syncs one student, after checking that Plan predicts the same change.
func (env *rosterEnv) sync(ref string, student client.NewStudent, expected client.RosterAction) client.RosterChange {
	env.Helper()
	plan, _ := env.client.Roster.Plan(env.Context(), maps.All(studentsByRef{ref: student}))
	planned := append(plan.Changes, client.RosterChange{Action: client.RosterUnchanged})[0]
	change, err := env.client.Roster.Sync(env.Context(), ref, student)
	if change.Action != expected || planned.Action != expected || !slices.Equal(planned.Fields, change.Fields) || (err != nil) != (expected == client.RosterFailed) {
		env.Fatalf("planned %+v, and did %+v with the error %v; expected %s", planned, change, err, expected)
	}
	return change
}

func (env *rosterEnv) syncAll(students iter.Seq2[string, client.NewStudent], created, patched, unchanged, failed int) client.RosterReport {
	env.Helper()
	report, err := env.client.Roster.SyncAll(env.Context(), students)
	got := [...]int{report.Created, report.Patched, report.Unchanged, report.Failed}
	if expected := [...]int{created, patched, unchanged, failed}; got != expected || (err != nil) != (failed > 0) {
		env.Fatalf("created, patched, unchanged and failed = %v, with the error %v; expected %v", got, err, expected)
	}
	return report
}

func (env *rosterEnv) flush() {
	env.Helper()
	err := env.client.Flush(env.Context())
	if !errors.Is(err, client.ErrNeedsPerson) {
		env.requireNoError(err)
	}
}

// requireApplied checks the bodies that the server has applied since it was last called.
func (env *rosterEnv) requireApplied(expected ...string) {
	env.Helper()
	env.flush()
	var got []string
	for _, e := range env.server.Effects()[env.checkedEffectCount:] {
		got = append(got, e.Body)
	}
	env.checkedEffectCount += len(got)
	if !slices.Equal(got, expected) {
		env.Fatalf("the server applied %q, expected %q", got, expected)
	}
}

func (env *rosterEnv) createStudent(ref string, student client.NewStudent) {
	env.Helper()
	env.sync(ref, student, client.RosterCreate)
	env.flush()
	env.checkedEffectCount++
}

func (env *rosterEnv) syncRejected(ref string, student client.NewStudent, action client.RosterAction) client.RosterChange {
	env.Helper()
	env.server.Inject(waqartest.Status(422))
	change := env.sync(ref, student, action)
	env.requireApplied()
	return change
}

func iterateRoster(students studentsByRef, refs ...string) iter.Seq2[string, client.NewStudent] {
	return func(yield func(string, client.NewStudent) bool) {
		for _, ref := range refs {
			if !yield(ref, students[ref]) {
				return
			}
		}
	}
}

func newStudentWithNotes(note string) client.NewStudent {
	return client.NewStudent{FullName: "مريم", Notes: &note}
}

func TestRoster_ReorderEditAndRevert(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		students := studentsByRef{"a": {FullName: "محمد علي"}, "b": {FullName: "محمد علي"}, "c": newStudentWithNotes("marker-note")}
		env.syncAll(iterateRoster(students, "a", "b", "c"), 3, 0, 0, 0)
		env.flush()
		env.checkedEffectCount = 3

		time.Sleep(rosterMonth)
		env.reopenClient()
		b, err := env.client.Writes.Get(env.Context(), "b")
		env.requireNoError(err)
		file, err := os.ReadFile(env.path)
		env.requireNoError(err)
		if !b.Erased || strings.Contains(string(file), "marker-note") || strings.Contains(string(file), "محمد") {
			env.Fatal("the bodies have not been pruned")
		}

		students["b"] = client.NewStudent{FullName: "محمد علي حسن"}
		env.syncAll(iterateRoster(students, "c", "b", "a"), 0, 1, 2, 0)
		env.requireApplied(`{"full_name":"محمد علي حسن"}`)
		time.Sleep(rosterMonth)
		env.syncAll(maps.All(students), 0, 0, 3, 0)

		students["b"] = students["a"]
		env.syncAll(iterateRoster(students, "b", "a", "c"), 0, 1, 2, 0)
		env.requireApplied(`{"full_name":"محمد علي"}`)
		effects := env.server.Effects()
		if len(env.server.Students()) != 3 || effects[3].ID.String() != b.ID || effects[4].ID.String() != b.ID {
			env.Errorf("expected 3 students, and both patches on %s: %+v", b.ID, effects)
		}
	})
}

func TestRoster_RejectedEditIsNotDelivered(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("first"))
		env.syncRejected("a", newStudentWithNotes("rejected"), client.RosterPatch)
		time.Sleep(rosterMonth)

		requests := env.server.Counts().Requests
		again := env.sync("a", newStudentWithNotes("rejected"), client.RosterFailed)
		if !errors.Is(again.Err, client.ErrUnprocessable) {
			env.Errorf("the same edit returned %v, expected the 422", again.Err)
		}
		env.sync("a", newStudentWithNotes("first"), client.RosterUnchanged)
		env.requireApplied()
		if env.server.Counts().Requests != requests {
			env.Error("a 422 was repeated unchanged")
		}

		env.sync("a", newStudentWithNotes("corrected"), client.RosterPatch)
		env.requireApplied(`{"notes":"corrected"}`)
		env.requireNoError(env.client.Flush(env.Context())) // the corrected edit replaced the rejected one
	})
}

func TestRoster_BindsExistingStudents(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		birthDate, err := client.ParseDate("2015-03-01")
		env.requireNoError(err)
		unchanged := client.NewStudent{FullName: "مريم & <أحمد>", DateOfBirth: &birthDate, Gender: new(client.Female)}
		a := env.server.AddStudent(unchanged)
		b := env.server.AddStudent(client.NewStudent{FullName: "يوسف", GuardianPhone: new("entered by the school")})
		for range 2 {
			env.requireNoError(errors.Join(env.client.Roster.Bind(env.Context(), "a", a.ID), env.client.Roster.Bind(env.Context(), "b", b.ID)))
		}
		students := studentsByRef{"a": unchanged, "b": {FullName: "يوسف علي"}}
		env.syncAll(maps.All(students), 0, 1, 1, 0)
		env.requireApplied(`{"full_name":"يوسف علي"}`)

		time.Sleep(rosterMonth)
		env.requireNoError(env.client.Roster.Bind(env.Context(), "b", b.ID))
		env.syncAll(maps.All(students), 0, 0, 2, 0)
		if got, err := env.client.Students.Get(env.Context(), client.Ref("b")); err != nil || got.ID != b.ID || got.GuardianPhone.IsNull() || len(env.server.Students()) != 2 {
			env.Errorf("the bound student is %+v, %v, among %d", got, err, len(env.server.Students()))
		}
	})
}

func TestRoster_BindWithoutReadScope(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		a := env.server.AddStudent(newStudentWithNotes("entered by the school"))
		env.server.SetScopes(env.server.APIKey, "students:write")
		env.requireNoError(env.client.Roster.Bind(env.Context(), "a", a.ID))
		env.sync("a", client.NewStudent{FullName: "مريم"}, client.RosterPatch)
		env.requireApplied(`{"full_name":"مريم"}`)
		env.sync("a", client.NewStudent{FullName: "مريم"}, client.RosterUnchanged)
	})
}

func TestRoster_InvalidBindStoresNothing(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("taken", newStudentWithNotes(""))
		other := env.server.AddStudent(client.NewStudent{FullName: "يوسف"}).ID
		session, err := env.client.Sessions.Create(env.Context(), "lesson", client.NewSession{Date: client.DateOf(time.Now())})
		env.requireNoError(err)
		for _, scopes := range [][]string{{"students:read"}, {"students:write"}} {
			env.server.SetScopes(env.server.APIKey, scopes...)
			for _, testCase := range []struct {
				name, ref string
				id        client.ID
				expected  error
			}{
				{"no id", "a", client.ID{}, client.ErrInvalid},
				{"a ref for an id", "a", client.Ref("taken"), client.ErrInvalid},
				{"a malformed id", "a", client.IDOf("4711"), client.ErrInvalid},
				{"no ref", "", other, client.ErrInvalid},
				{"another student's ref", "taken", other, client.ErrRefConflict},
				{"a session's ref", "lesson", other, client.ErrRefConflict},
			} {
				err := env.client.Roster.Bind(env.Context(), testCase.ref, testCase.id)
				if !errors.Is(err, testCase.expected) {
					env.Errorf("%s, with %v: got %v, expected %v", testCase.name, scopes, err, testCase.expected)
				}
			}
		}
		env.server.AddKey(env.server.APIKey)
		err = env.client.Roster.Bind(env.Context(), "a", session.ID)
		if !errors.Is(err, client.ErrNotFound) {
			env.Errorf("a session's id: got %v, expected not found", err)
		}
		if status, err := env.client.Writes.Status(env.Context()); err != nil || status.Delivered != 2 || status.Queued != 0 {
			env.Errorf("status = %+v, %v", status, err)
		}
		change := env.sync("lesson", newStudentWithNotes(""), client.RosterFailed)
		if !errors.Is(change.Err, client.ErrInvalid) {
			env.Errorf("syncing a session's ref returned %v", change.Err)
		}
	})
}

func TestRoster_BindAfterRejectedCreate(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		existing := env.server.AddStudent(newStudentWithNotes("old"))
		env.syncRejected("a", newStudentWithNotes("new"), client.RosterCreate)
		env.requireNoError(env.client.Roster.Bind(env.Context(), "a", existing.ID))
		env.sync("a", newStudentWithNotes("new"), client.RosterPatch)
		env.requireApplied(`{"notes":"new"}`)
		env.requireNoError(env.client.Flush(env.Context()))
	})
}

func TestRoster_BindSupersedesEarlierUpdatesByID(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		existing := env.server.AddStudent(newStudentWithNotes("old"))
		_, err := env.client.Students.Update(env.Context(), existing.ID, client.StudentPatch{Notes: client.Set("by id")})
		env.requireNoError(err)
		env.requireNoError(env.client.Roster.Bind(env.Context(), "a", existing.ID))
		env.sync("a", newStudentWithNotes("by id"), client.RosterUnchanged)
		env.sync("a", newStudentWithNotes("old"), client.RosterPatch)
		env.requireApplied(`{"notes":"by id"}`, `{"notes":"old"}`)
	})
}

func TestRoster_CountsPendingWrites(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.server.Offline()
		env.sync("a", newStudentWithNotes("1"), client.RosterCreate)
		env.sync("a", newStudentWithNotes("1"), client.RosterUnchanged)
		env.sync("a", newStudentWithNotes("2"), client.RosterPatch)
		env.sync("a", newStudentWithNotes("2"), client.RosterUnchanged)
		env.sync("a", newStudentWithNotes("1"), client.RosterPatch)
		env.requireNoError(env.server.Online())
		env.requireApplied(`{"full_name":"مريم","notes":"1"}`, `{"notes":"2"}`, `{"notes":"1"}`)
		env.sync("a", newStudentWithNotes("1"), client.RosterUnchanged)
	})
}

func TestRoster_CorrectsRejectedCreate(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.syncRejected("a", newStudentWithNotes("rejected"), client.RosterCreate)
		again := env.sync("a", newStudentWithNotes("rejected"), client.RosterFailed)
		if !errors.Is(again.Err, client.ErrRejected) {
			env.Errorf("the same student returned %v", again.Err)
		}
		env.sync("a", newStudentWithNotes("corrected"), client.RosterCreate)
		env.requireApplied(`{"full_name":"مريم","notes":"corrected"}`)
	})
}

func TestRoster_ConvergesWithPatchBlockedByRejectedCreate(t *testing.T) {
	for _, last := range []string{"2", "3"} {
		runRosterTest(t, func(env *rosterEnv) {
			env.server.Offline()
			env.sync("a", newStudentWithNotes("1"), client.RosterCreate)
			env.sync("a", newStudentWithNotes("2"), client.RosterPatch)
			env.server.Inject(waqartest.Status(422))
			env.requireNoError(env.server.Online())
			env.requireApplied()
			env.sync("a", newStudentWithNotes(last), client.RosterCreate)
			env.requireNoError(env.client.Flush(env.Context()))
			if students := env.server.Students(); len(students) != 1 || students[0].Notes.MustGet() != last {
				env.Errorf("the server has %+v, expected the note %s", students, last)
			}
		})
	}
}

func TestRoster_DoesNotRepeatSupersededRejectedEdit(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("first"))
		env.syncRejected("a", newStudentWithNotes("rejected"), client.RosterPatch)
		_, err := env.client.Students.Update(env.Context(), client.Ref("a"), client.StudentPatch{Status: new(client.Inactive)})
		env.requireNoError(err)
		env.sync("a", newStudentWithNotes("rejected"), client.RosterFailed)
		env.sync("a", newStudentWithNotes("corrected"), client.RosterPatch)
		env.requireApplied(`{"status":"inactive"}`, `{"notes":"corrected"}`)
	})
}

func TestRoster_ResubmitsCanceledEdit(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("first"))
		for range 3 {
			change := env.syncRejected("a", newStudentWithNotes("second"), client.RosterPatch)
			_, err := env.client.Writes.Cancel(env.Context(), change.Write, client.Decision{})
			env.requireNoError(err)
		}
		env.sync("a", newStudentWithNotes("second"), client.RosterPatch)
		env.requireApplied(`{"notes":"second"}`)
		env.sync("a", newStudentWithNotes("second"), client.RosterUnchanged)
		env.sync("a", newStudentWithNotes("third"), client.RosterPatch)
		env.requireApplied(`{"notes":"third"}`)
	})
}

func TestRoster_ContinuesAfterCanceledEditIsReplaced(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("first"))
		for _, note := range []string{"second", "third"} {
			change := env.syncRejected("a", newStudentWithNotes("rejected"), client.RosterPatch)
			_, err := env.client.Writes.Cancel(env.Context(), change.Write, client.Decision{})
			env.requireNoError(err)
			env.sync("a", newStudentWithNotes(note), client.RosterPatch)
			env.requireApplied(`{"notes":"` + note + `"}`)
		}
	})
}

func TestRoster_ClearsOnlySyncedFields(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("a note"))
		_, err := env.client.Students.Update(env.Context(), client.Ref("a"), client.StudentPatch{Status: new(client.Graduated)})
		env.requireNoError(err)
		time.Sleep(rosterMonth)
		withoutNotes := client.NewStudent{FullName: "مريم"}
		env.sync("a", withoutNotes, client.RosterPatch)
		env.sync("a", withoutNotes, client.RosterUnchanged)
		env.requireApplied(`{"status":"graduated"}`, `{"notes":null}`)
		time.Sleep(rosterMonth)
		env.sync("a", withoutNotes, client.RosterUnchanged)
		env.sync("a", newStudentWithNotes(""), client.RosterUnchanged)
		env.requireApplied()
	})
}

func TestRoster_PlanIsReadOnly(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.createStudent("a", newStudentWithNotes("1"))
		env.createStudent("b", newStudentWithNotes("1"))
		synctest.Wait()
		requestCount := env.server.Counts().Requests
		before, err := os.ReadFile(env.path)
		env.requireNoError(err)
		plan, err := env.client.Roster.Plan(env.Context(), maps.All(studentsByRef{"a": newStudentWithNotes("1"), "b": newStudentWithNotes("2"), "c": newStudentWithNotes("1"), "d": {}}))
		if !errors.Is(err, client.ErrInvalid) || [...]int{plan.Created, plan.Patched, plan.Unchanged, plan.Failed} != [...]int{1, 1, 1, 1} {
			env.Errorf("plan = %+v, %v", plan, err)
		}
		synctest.Wait()
		after, err := os.ReadFile(env.path)
		env.requireNoError(err)
		if !slices.Equal(before, after) || env.server.Counts().Requests != requestCount {
			env.Error("the dry run changed the file, or sent a request")
		}
	})
}

func TestRoster_SyncAllContinuesAfterInvalidStudent(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		const size = 1100 // spans more than one commit
		students, refs := studentsByRef{}, []string{}
		for n := range size {
			refs = append(refs, fmt.Sprint("sis:", n))
			students[refs[n]] = client.NewStudent{FullName: fmt.Sprint("طالب ", n)}
		}
		students["sis:3"], students["sis:1050"] = client.NewStudent{}, client.NewStudent{FullName: "\xe3\xd1\xed\xe3"}
		students["line\nbreak"], students[""] = newStudentWithNotes(""), newStudentWithNotes("")
		stream := iterateRoster(students, append(refs, "line\nbreak", "", "sis:0", "sis:1099")...)

		var failed []string
		for _, change := range env.syncAll(stream, size-2, 0, 0, 6).Changes {
			if errors.Is(change.Err, client.ErrInvalid) && change.Action == client.RosterFailed && change.Write == "" {
				failed = append(failed, change.Ref)
			}
		}
		if !slices.Equal(failed, []string{"sis:3", "sis:1050", "line\nbreak", "", "sis:0", "sis:1099"}) {
			env.Errorf("failed as invalid, with no write: %q", failed)
		}
		env.requireNoError(env.client.Flush(env.Context()))
		env.syncAll(stream, 0, 0, size-2, 6)
		env.flush()
		if env.server.Counts().Applied != size-2 {
			env.Errorf("the server applied %d writes", env.server.Counts().Applied)
		}
	})
}

func TestRoster_DuplicateRefKeepsFirst(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		report := env.syncAll(func(yield func(string, client.NewStudent) bool) {
			_ = yield("a", newStudentWithNotes("1")) && yield("a", newStudentWithNotes("2"))
		}, 1, 0, 0, 1)
		if err := report.Changes[1].Err; !strings.Contains(err.Error(), "twice") {
			env.Errorf("the error is %v", err)
		}
		env.requireApplied(`{"full_name":"مريم","notes":"1"}`)
	})
}

func TestRoster_PlanValidatesRefsLikeSync(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		for _, ref := range []string{"", "line\nbreak", strings.Repeat("r", 256)} {
			env.sync(ref, newStudentWithNotes(""), client.RosterFailed)
		}
		env.requireApplied()
	})
}

func TestRoster_PatchWithMaxLengthRef(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		ref := strings.Repeat("م", 127)
		env.createStudent(ref, newStudentWithNotes("1"))
		env.sync(ref, newStudentWithNotes("2"), client.RosterPatch)
		env.requireApplied(`{"notes":"2"}`)
	})
}

func TestRoster_ConcurrentSyncsOfOneRef(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		syncConcurrently := func(student func(n int) client.NewStudent) {
			var syncs sync.WaitGroup
			for n := range 8 {
				syncs.Go(func() {
					if _, err := env.client.Roster.Sync(env.Context(), "a", student(n)); err != nil {
						env.Error(err)
					}
				})
			}
			syncs.Wait()
		}
		syncConcurrently(func(int) client.NewStudent { return newStudentWithNotes("1") })
		syncConcurrently(func(int) client.NewStudent { return newStudentWithNotes("2") })
		env.requireApplied(`{"full_name":"مريم","notes":"1"}`, `{"notes":"2"}`)

		// Conflicting syncs are serialized, so the final state is one sync's input and never a mix.
		syncConcurrently(func(n int) client.NewStudent {
			if n%2 == 0 {
				return client.NewStudent{FullName: fmt.Sprint("name ", n), Notes: new("2")}
			}
			return newStudentWithNotes(fmt.Sprint("note ", n))
		})
		env.flush()
		got := env.server.Students()
		if len(got) != 1 || (got[0].FullName == "مريم") == (got[0].Notes.MustGet() == "2") {
			env.Fatalf("the server has %+v", got)
		}
		env.sync("a", client.NewStudent{FullName: got[0].FullName, Notes: new(got[0].Notes.MustGet())}, client.RosterUnchanged)
	})
}

func TestRoster_ReportsFullOutbox(t *testing.T) {
	runRosterTest(t, func(env *rosterEnv) {
		env.reopenClient(client.WithMaxPendingBytes(100))
		change, err := env.client.Roster.Sync(env.Context(), "a", newStudentWithNotes(""))
		if !errors.Is(err, client.ErrFull) || change.Action != client.RosterFailed {
			env.Errorf("got %+v, %v", change, err)
		}
		env.reopenClient()
		env.sync("a", newStudentWithNotes(""), client.RosterCreate)
	})
}
