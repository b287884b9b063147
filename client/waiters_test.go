package client_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

const waiterLatency = time.Second

func (env *testEnv) rejectMarkedWrites() {
	env.server.InjectFunc(func(r waqartest.Request) waqartest.Fault {
		if strings.Contains(r.Body, "Invalid") {
			return waqartest.Status(422)
		}
		return waqartest.Fault{}
	})
}

// checkWaitersAfterRejection waits on env.client for a rejected write, its dependents and unrelated
// writes. The dependents are behind a backlog, so the scheduler reaches them long after the rejection.
func (env *testEnv) checkWaitersAfterRejection(startDelivery func()) {
	const backlogCount = 20
	env.rejectMarkedWrites()
	env.enqueueCreate("invalid", client.NewStudent{FullName: "Invalid"})
	expected := map[string]error{"invalid": client.ErrRejected, "patch:0": client.ErrNeedsPerson, "patch:1": client.ErrNeedsPerson}
	for i := range backlogCount {
		ref := "student:" + strconv.Itoa(i)
		env.enqueueCreate(ref, client.NewStudent{FullName: ref})
		expected[ref] = nil
	}
	for _, ref := range []string{"patch:0", "patch:1"} {
		env.requireAccepted(env.client.Students.EnqueueUpdate(env.ctx, client.Ref("invalid"), client.StudentPatch{FullName: &ref}, client.Named(ref)))
	}
	var waiters sync.WaitGroup
	start := time.Now()
	for ref, expectedErr := range expected {
		waiters.Go(func() {
			_, err := env.client.Writes.Wait(env.ctx, ref)
			if !errors.Is(err, expectedErr) {
				env.Errorf("%s: got %v, expected %v", ref, err, expectedErr)
			}
			if elapsed := time.Since(start); expectedErr != nil && elapsed > 4*waiterLatency {
				env.Errorf("%s: the wait ended after %v, not at the rejection", ref, elapsed)
			}
		})
	}
	env.advanceTime(waiterLatency / 2)
	startDelivery()
	waiters.Wait()
	env.requireStudentCount(backlogCount)
}

func TestWait_RejectionWakesDependents(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithConcurrency(1))
		env.checkWaitersAfterRejection(func() {})
	}, waqartest.Latency(waiterLatency))
}

func TestWait_RejectionInAnotherReplica(t *testing.T) {
	runOnPostgres(t, func(env *storeEnv) {
		env.openStore = func() (outbox.Store, error) {
			store, err := postgres.Open(env.ctx, env.databaseURL, postgres.School(env.label), postgres.WithoutListen(), postgres.PollEvery(waiterLatency/2))
			return fakeClockStore{store}, err
		}
		env.reopenClient(client.WithoutDelivery())
		env.checkWaitersAfterRejection(func() {
			replica, err := env.openClient(client.WithConcurrency(1))
			env.requireNoError(err)
			env.Cleanup(func() { env.requireNoError(replica.Close()) })
		})
	}, waqartest.Latency(waiterLatency))
}

func TestWait_RejectionWakesNoUnrelatedCaller(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		const callerCount = 40
		store := env.reopenInstrumented(0, client.WithConcurrency(1))
		env.rejectMarkedWrites()
		env.createStudent("earlier", client.NewStudent{FullName: "Invalid"}, client.Rejected)
		store.viewCount.Store(0)
		var callers sync.WaitGroup
		for i := range callerCount {
			callers.Go(func() {
				name, expectedErr := "Student "+strconv.Itoa(i), error(nil)
				if i%2 == 0 {
					name, expectedErr = "Invalid "+name, client.ErrRejected
				}
				if _, err := env.client.Students.Create(env.ctx, "student:"+strconv.Itoa(i), client.NewStudent{FullName: name}); !errors.Is(err, expectedErr) {
					env.Errorf("caller %d: got %v, expected %v", i, err, expectedErr)
				}
			})
		}
		callers.Wait()
		env.requireStudentCount(1 + callerCount/2)
		if viewCount := store.viewCount.Load(); viewCount > callerCount {
			env.Errorf("%d callers caused %d read transactions", callerCount, viewCount)
		}
	}, waqartest.Latency(waiterLatency))
}
