package client_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// enqueueRoster enqueues the students with the external ids 0 to count-1 in one commit.
func (env *testEnv) enqueueRoster(count int) {
	env.Helper()
	calls := make([]client.Call, count)
	for i := range calls {
		calls[i] = client.Call{Op: "createStudent", Ref: "sis:" + strconv.Itoa(i), Body: fmt.Appendf(nil, `{"full_name":"Student %d","external_id":"%d"}`, i, i)}
	}
	env.requireNoError(errorOf(env.client.EnqueueAll(env.ctx, calls)))
}

func (env *testEnv) addOtherStudents(count int) {
	for i := range count {
		env.server.AddStudent(newStudentWithExternalID("other-" + strconv.Itoa(i)))
	}
}

func (env *testEnv) requireAlreadyExists(ref string, id client.ID) {
	env.Helper()
	receipt := env.waitForState(ref, client.Rejected)
	env.requireErrorIs(receipt.Err(), client.ErrRejected, client.ErrAlreadyExists)
	requireEqual(env, "SuggestedID", receipt.Problem.SuggestedID, id.String())
}

func TestDuplicateCheck_IdenticalStudentIsDelivered(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		for name, options := range map[string][]client.Option{"default": nil, "verification": {client.WithVerification()}, "confirmation": {client.WithConfirmation()}} {
			env.reopenClient(options...)
			existing := env.server.AddStudent(newStudentWithExternalID(name))
			result, err := env.client.Students.Create(env.ctx, name, newStudentWithExternalID(name))
			env.requireNoError(err)
			requireEqual(env.testEnv, name+": id", result.ID, existing.ID)
			requireEqual(env.testEnv, name+": write requests", len(env.writeRequests()), 0)
		}
	})
}

func TestDuplicateCheck_DifferentValuesAreRejected(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		for _, ref := range []string{"bound", "forced"} {
			existing := env.server.AddStudent(client.NewStudent{FullName: "Other", ExternalID: &ref})
			env.enqueueCreate(ref, newStudentWithExternalID(ref))
			env.requireAlreadyExists(ref, existing.ID)
			env.requireAccepted(env.client.Writes.Retry(env.ctx, ref, client.Decision{}))
			env.requireAlreadyExists(ref, existing.ID)
		}
		boundID := env.server.Students()[0].ID
		env.requireAccepted(env.client.Writes.Bind(env.ctx, "bound", boundID, client.Decision{}))
		requireEqual(env.testEnv, "bound id", env.requireState("bound", client.Delivered).ID, boundID.String())
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 0)

		env.requireAccepted(env.client.Writes.Retry(env.ctx, "forced", client.Decision{Force: true}))
		requireEqual(env.testEnv, "forced id", env.waitForState("forced", client.Delivered).ID, env.server.Students()[2].ID.String())
		env.requireSingleEffect()
	})
}

func TestDuplicateCheck_SeveralMatchesAreRejected(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		first := env.server.AddStudent(newStudentWithExternalID("1"))
		env.server.AddStudent(newStudentWithExternalID("1"))
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.requireAlreadyExists("a", first.ID)
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 0)
	})
}

// Force applies to the content that the operator saw, and not to a later correction.
func TestDuplicateCheck_CorrectionIsCheckedAgain(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		first := env.server.AddStudent(client.NewStudent{FullName: "Other", ExternalID: new("1")})
		second := env.server.AddStudent(client.NewStudent{FullName: "Other", ExternalID: new("2")})
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.requireAlreadyExists("a", first.ID)
		env.server.Inject(waqartest.Status(422))
		env.requireAccepted(env.client.Writes.Retry(env.ctx, "a", client.Decision{Force: true}))
		env.requireErrorIs(env.waitForState("a", client.Rejected).Err(), client.ErrUnprocessable)
		env.enqueueCreate("a", newStudentWithExternalID("2"))
		env.requireAlreadyExists("a", second.ID)
		env.requireStudentCount(2)
	})
}

func TestDuplicateCheck_LostOutbox(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		for range 2 {
			env.enqueueRoster(40)
			env.flush()
			env.requireStudentCount(40)
			requireEqual(env.testEnv, "delivered", env.status().Delivered, 40)
			env.discardOutbox()
			env.reopenClient()
		}
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 40)
	}, waqartest.PageSize(7))
}

func TestDuplicateCheck_OldCopyOfOutbox(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.reopenClient(client.WithoutDelivery())
		env.enqueueRoster(10)
		revert := env.snapshotStore()
		for range 2 {
			env.reopenClient()
			env.enqueueRoster(20)
			env.flush()
			env.requireStudentCount(20)
			env.closeClient()
			revert()
			env.advanceTime(env.replayWindow + time.Hour) // the idempotency keys no longer help
		}
	})
}

func TestDuplicateCheck_RosterBindsAndPatches(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		birthDate := client.DateOf(time.Date(1990, 3, 4, 0, 0, 0, 0, time.UTC))
		for ref, existing := range map[string]client.NewStudent{"name": {FullName: "Student name"}, "date": {FullName: "Other", DateOfBirth: &birthDate}, "neither": {FullName: "Other"}} {
			existing.ExternalID = &ref
			id := env.server.AddStudent(existing).ID
			student := newStudentWithExternalID(ref)
			student.DateOfBirth, student.Notes = &birthDate, new("first")
			env.requireNoError(errorOf(env.client.Roster.Sync(env.ctx, ref, student)))
			if ref == "neither" {
				env.requireAlreadyExists(ref, id)
				continue
			}
			requireEqual(env.testEnv, "id", env.waitForState(ref, client.Delivered).ID, id.String())
			stored, err := env.client.Students.Get(env.ctx, client.Ref(ref))
			env.requireNoError(err)
			requireEqual(env.testEnv, "name", stored.FullName, student.FullName)
			requireEqual(env.testEnv, "notes", stored.Notes.MustGet(), "first")
			change, err := env.client.Roster.Sync(env.ctx, ref, student)
			env.requireNoError(err)
			requireEqual(env.testEnv, "action of the next sync", change.Action, client.RosterUnchanged)
		}
		requireEqual(env.testEnv, "applied", env.appliedOperations(), "updateStudent updateStudent")
	})
}

func TestDuplicateCheck_RosterEditFollowsBinding(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		student := newStudentWithExternalID("1")
		env.server.AddStudent(student)
		env.reopenClient(client.WithoutDelivery())
		for _, notes := range []string{"first", "second"} {
			student.Notes = &notes
			env.requireNoError(errorOf(env.client.Roster.Sync(env.ctx, "a", student)))
		}
		env.server.Inject(waqartest.Stall(time.Second))
		env.reopenClient()
		env.flush()
		env.requireStudentCount(1)
		requireEqual(env.testEnv, "notes", env.server.Students()[0].Notes.MustGet(), "second")
	})
}

func TestDuplicateCheck_WithoutExternalID(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		titled, untitled := client.NewSession{Date: today, Title: new("Fajr")}, client.NewSession{Date: today}
		studentID, sessionID := env.server.AddStudent(maryam).ID, env.server.AddSession(titled).ID
		env.server.AddSession(untitled)
		env.enqueueCreate("student", maryam)
		env.requireAlreadyExists("student", studentID)
		env.requireAccepted(env.client.Sessions.EnqueueCreate(env.ctx, "titled", titled))
		env.requireAlreadyExists("titled", sessionID)
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 0)

		// The listings are stored, and later namesakes are legitimate.
		env.reopenClient()
		for _, ref := range []string{"first", "namesake"} {
			env.createStudent(ref, client.NewStudent{FullName: "Yusuf"}, client.Delivered)
		}
		env.createSession("untitled")
		titled.Date = client.DateOf(today.AddDate(0, 0, 1))
		env.requireNoError(errorOf(env.client.Sessions.Create(env.ctx, "next day", titled)))
		env.enqueueCreate("again", maryam)
		env.requireAlreadyExists("again", studentID)
		requireEqual(env.testEnv, "applied", env.appliedOperations(), "createStudent createStudent createSession createSession")
		requireEqual(env.testEnv, "read requests", len(env.readRequests()), 2)
	})
}

func TestDuplicateCheck_WithoutReadScope(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.SetScopes(env.key, "students:write")
		for ref, student := range map[string]client.NewStudent{"a": maryam, "b": newStudentWithExternalID("1")} {
			env.requireContains("history", formatDecisions(env.createStudent(ref, student, client.Delivered)), "duplicate_check_skipped")
		}
		env.requireStudentCount(2)
	})
}

func TestDuplicateCheck_FailedReadDelaysWrite(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		existing := env.server.AddStudent(newStudentWithExternalID("1"))
		for _, fault := range []waqartest.Fault{waqartest.Status(500), waqartest.ProxyPage(403), waqartest.ProxyPage(404), waqartest.Portal(), waqartest.Status(429), waqartest.CutOff()} {
			env.server.Inject(fault.On("listStudents"))
		}
		requireEqual(env.testEnv, "id", env.createStudent("a", newStudentWithExternalID("1"), client.Delivered).ID, existing.ID.String())
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 0)
	})
}

func TestDuplicateCheck_TwoRefsWithOneExternalID(t *testing.T) {
	for name, backlogSize := range map[string]int{"single reads": 0, "shared listing": 20} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				env.reopenClient(client.WithoutDelivery())
				env.enqueueCreate("a", client.NewStudent{FullName: "A", ExternalID: new("same")})
				env.enqueueCreate("b", client.NewStudent{FullName: "B", ExternalID: new("same")})
				env.enqueueCreate("c", client.NewStudent{FullName: "C", ExternalID: new("same")})
				for i := range backlogSize {
					env.enqueueCreate(strconv.Itoa(i), newStudentWithExternalID(strconv.Itoa(i)))
				}
				env.reopenClient()
				env.advanceTime(time.Minute)
				env.requireStudentCount(backlogSize + 1)
				requireEqual(env.testEnv, "rejected", env.status().Rejected, 2)
			}, withLatency)
		})
	}
}

// The first write is still running on the server when a new process checks the second.
func TestDuplicateCheck_TwoRefsAcrossRestart(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.Inject(waqartest.Stall(time.Minute))
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.advanceTime(35 * time.Second)
		env.reopenClient()
		env.enqueueCreate("b", newStudentWithExternalID("1"))
		env.advanceTime(5 * time.Minute)
		env.requireStudentCount(1)
	})
}

func TestDuplicateCheck_CrashDuringRead(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.AddStudent(newStudentWithExternalID("existing"))
		env.server.AddStudent(client.NewStudent{FullName: "Other", ExternalID: new("different")})
		env.server.Inject(waqartest.Stall(20 * time.Second).On("listStudents").Times(4))
		for _, ref := range []string{"existing", "different", "new"} {
			env.enqueueCreate(ref, newStudentWithExternalID(ref))
		}
		env.enqueueCreate("no external id", maryam)
		env.crashClient()
		env.server.ClearFaults()
		env.reopenClient()
		env.advanceTime(time.Minute)
		requireEqual(env.testEnv, "applied", env.appliedOperations(), "createStudent createStudent")
		requireEqual(env.testEnv, "delivered", env.status().Delivered, 3)
		env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "different")), client.ErrNeedsPerson)
	})
}

// A check that is repeated after a crash can find the write's own effect.
func TestDuplicateCheck_CrashAfterSendIsNeverRejected(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.Inject(waqartest.Stall(20 * time.Second).AfterApplying())
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.crashClient()
		env.server.EditStudent(env.server.Students()[0].ID, client.StudentPatch{FullName: new("Edited")})
		env.reopenClient()
		env.requireErrorIsNot(errorOf(env.client.Writes.Wait(env.ctx, "a")), client.ErrRejected, client.ErrPending)
		env.requireSingleEffect()
	})
}

func TestDuplicateCheck_BackupDuringRead(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		backup := filepath.Join(env.TempDir(), "backup.db")
		env.server.Inject(waqartest.Stall(time.Second).On("listStudents").Times(2))
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.enqueueCreate("b", maryam)
		env.advanceTime(0)
		env.requireNoError(env.client.Backup(backup))
		env.flush()
		env.closeClient()
		env.requireNoError(os.Rename(backup, env.path))
		env.reopenClient()
		env.requireNoError(env.client.Writes.AcknowledgeRestore(env.ctx, client.Decision{}))
		env.waitForState("a", client.Delivered)
		env.requireErrorIsNot(errorOf(env.client.Writes.Wait(env.ctx, "b")), client.ErrRejected, client.ErrPending)
		env.requireStudentCount(2)
	})
}

func TestDuplicateCheck_StoresNoListedData(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		secrets := []string{"Zaynab Listed", "listed-4711", "+966551234567", "has asthma"}
		env.server.AddStudent(client.NewStudent{FullName: secrets[0], ExternalID: &secrets[1], GuardianPhone: &secrets[2], Notes: &secrets[3]})
		env.server.AddSession(client.NewSession{Date: today, Title: &secrets[0]})
		env.enqueueRoster(10)
		env.enqueueCreate("a", client.NewStudent{FullName: "Submitted Name"})
		env.requireNoError(errorOf(env.client.Sessions.Create(env.ctx, "s", client.NewSession{Date: today, Title: new("Fajr")})))
		env.flush()
		env.closeClient()
		stored := env.dumpStore()
		requireEqual(env.testEnv, "the dump has the submitted name", strings.Contains(stored, "Submitted Name"), true)
		for _, secret := range secrets {
			requireEqual(env.testEnv, "the store or log has "+secret, strings.Contains(stored+env.logs.String(), secret), false)
		}
	})
}

func TestDuplicateCheck_LoneCreateCostsOneRead(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.addOtherStudents(1000)
		for i := 1; i <= 3; i++ {
			env.createStudent(strconv.Itoa(i), newStudentWithExternalID(strconv.Itoa(i)), client.Delivered)
			requireEqual(env.testEnv, "requests", env.server.Counts().Requests, 2*i)
			env.advanceTime(time.Minute)
		}
	})
}

func TestDuplicateCheck_RequestBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	createInParallel := func(env *testEnv, count, workerCount int) {
		var workers sync.WaitGroup
		for worker := range workerCount {
			workers.Go(func() {
				for i := worker; i < count; i += workerCount {
					if _, err := env.client.Students.Create(env.ctx, strconv.Itoa(i), newStudentWithExternalID(strconv.Itoa(i))); err != nil {
						env.Error(err)
					}
				}
			})
		}
		workers.Wait()
	}
	// A short run does not amortize its first reads, so its budget is 2% of 10,000 in proportion, plus 50.
	for name, run := range map[string]struct {
		createCount, maxReadCount int
		submit                    func(env *testEnv, count int)
	}{
		"bulk":       {10_000, 200, (*testEnv).enqueueRoster},
		"sequential": {300, 56, func(env *testEnv, count int) { createInParallel(env, count, 1) }},
		"concurrent": {2000, 90, func(env *testEnv, count int) { createInParallel(env, count, 32) }},
	} {
		t.Run(name, func(t *testing.T) {
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				env.addOtherStudents(1000)
				run.submit(env, run.createCount)
				env.flush()
				env.requireStudentCount(1000 + run.createCount)
				extraCount := env.server.Counts().Requests - run.createCount
				env.Logf("%d creates cost %d extra requests", run.createCount, extraCount)
				if extraCount > run.maxReadCount {
					env.Fatalf("expected at most %d extra requests", run.maxReadCount)
				}
			}, withLatency)
		})
	}
}

func TestDuplicateCheck_ReadsObeyQuota(t *testing.T) {
	for name, count := range map[string]int{"single reads": 7, "shared listing": 40} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				env.addOtherStudents(100)
				env.reopenClient(client.WithQuota(5))
				env.enqueueRoster(count)
				env.flush()
				env.requireStudentCount(100 + count)
				requireEqual(env.testEnv, "429 responses", env.server.Counts().Throttled, 0)
			}, waqartest.TokenBucket(5, 5), waqartest.PageSize(5))
		})
	}
}

func TestOpen_NewOutboxIsLoggedOrRefused(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.discardOutbox()
		for range 2 { // a refusal must not leave an outbox that the next attempt accepts
			_, err := env.openClient(client.WithExistingOutbox())
			requireEqual(env.testEnv, fmt.Sprintf("%v matches fs.ErrNotExist", err), errors.Is(err, fs.ErrNotExist), true)
		}
		logLength := len(env.logs.String())
		env.reopenClient()
		env.reopenClient(client.WithExistingOutbox())
		requireEqual(env.testEnv, "log lines", strings.Count(env.logs.String()[logLength:], "new outbox"), 1)
	})
}

// The listing that a backlog shares is older than this outbox's own change of an external_id.
func TestDuplicateCheck_ExternalIDMovedToNewStudent(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.addOtherStudents(40)
		env.enqueueRoster(50)
		env.flush()
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, env.server.Students()[0].ID, client.StudentPatch{ExternalID: client.Set("archived")})))
		receipt := env.createStudent("new", newStudentWithExternalID("other-0"), client.Delivered)
		env.requireStudentCount(91)
		requireEqual(env.testEnv, "id", receipt.ID, env.server.Students()[90].ID.String())
	}, waqartest.PageSize(1))
}
