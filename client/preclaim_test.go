package client_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const (
	backlogConcurrency = 8
	backlogSize        = 10 * backlogConcurrency
	backlogLatency     = 100 * time.Millisecond
)

// runDuringBacklog runs a test while a backlog's second round of requests is in flight.
func runDuringBacklog(t *testing.T, profile string, concurrency int, test func(*testEnv)) {
	runProfileWithFakeClock(t, profile, func(env *testEnv) {
		env.reopenClient(client.WithConcurrency(concurrency))
		b := env.client.Batch("backlog")
		for i := range backlogSize {
			b.CreateStudent(client.NewStudent{FullName: "Student " + strconv.Itoa(i)})
		}
		env.requireNoError(errorOf(b.Enqueue(env.ctx)))
		env.advanceTime(backlogLatency) // for the listing of the school's students
		env.advanceTime(backlogLatency + time.Millisecond)

		status := env.status()
		requireEqual(env, "delivered", status.Delivered, concurrency)
		if preclaimed := status.Sending - concurrency; preclaimed > concurrency || (preclaimed > 0) == env.isAPI360() {
			env.Fatalf("%d writes are pre-claimed", preclaimed)
		}
		test(env)
	}, waqartest.Latency(backlogLatency))
}

func TestPreclaim_RespectsConcurrencyLimit(t *testing.T) {
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			runDuringBacklog(t, profile, backlogConcurrency, func(env *testEnv) {
				for round := 2; round <= backlogSize/backlogConcurrency; round++ {
					env.advanceTime(backlogLatency)
					requireEqual(env, "delivered", env.status().Delivered, round*backlogConcurrency)
				}
				requireEqual(env, "effects", len(env.server.Effects()), backlogSize)
				requireEqual(env, "requests", len(env.writeRequests()), backlogSize)
			})
		})
	}
}

func TestPreclaim_WritesStayQueuedAfterFailure(t *testing.T) {
	for name, c := range map[string]struct {
		fault      waqartest.Fault
		maxInDoubt int
	}{
		"429": {waqartest.Status(429).RetryAfter("60"), 0},
		"401": {waqartest.Status(401), 0},
		"503": {waqartest.Status(503), backlogConcurrency + 2}, // with the last slot and the first probe
	} {
		t.Run(name, func(t *testing.T) {
			runDuringBacklog(t, client.ProfileWaqar, backlogConcurrency, func(env *testEnv) {
				env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return c.fault })
				env.advanceTime(3 * backlogLatency)
				status := env.status()
				if status.Sending > c.maxInDoubt {
					env.Fatalf("%d writes are in doubt", status.Sending)
				}
				requireEqual(env, "requests", len(env.writeRequests()), backlogConcurrency+max(backlogConcurrency, status.Sending))
			})
		})
	}
}

func TestPreclaim_WaitingCallerHasPriority(t *testing.T) {
	// With one slot, there is always a write pre-claimed for it.
	runDuringBacklog(t, client.ProfileWaqar, 1, func(env *testEnv) {
		for range 3 {
			start := time.Now()
			env.requireNoError(errorOf(env.client.Students.Create(env.ctx, start.String(), maryam)))
			requireEqual(env, "elapsed time", time.Since(start), 2*backlogLatency-time.Millisecond)
			env.advanceTime(backlogLatency + time.Millisecond)
		}
		env.flush()
		requireEqual(env, "effects", len(env.server.Effects()), backlogSize+3)
		requireEqual(env, "requests", len(env.writeRequests()), backlogSize+3)
	})
}

func TestPreclaim_CloseLeavesWritesQueued(t *testing.T) {
	runDuringBacklog(t, client.ProfileWaqar, backlogConcurrency, func(env *testEnv) {
		env.reopenClient(client.WithoutDelivery())
		requireEqual(env, "requests", len(env.writeRequests()), 2*backlogConcurrency)
		requireEqual(env, "queued", env.status().Queued, backlogSize-2*backlogConcurrency)
		requireEqual(env, "attempts of the next", env.requireState("backlog/"+strconv.Itoa(2*backlogConcurrency+1), client.Queued).Attempts, 0)
	})
}

// runWithStalledRequest runs a test while the only slot is held by a slow request, and the write after it is pre-claimed.
func runWithStalledRequest(t *testing.T, test func(env *testEnv, nextRef string)) {
	runDuringBacklog(t, client.ProfileWaqar, 1, func(env *testEnv) {
		env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Stall(20 * time.Second) })
		env.advanceTime(time.Second)
		env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Fault{} })
		nextRef := "backlog/" + strconv.Itoa(env.status().Delivered+2)
		env.requireState(nextRef, client.Sending)
		test(env, nextRef)
	})
}

func TestPreclaim_WriteCanBeCanceled(t *testing.T) {
	runWithStalledRequest(t, func(env *testEnv, nextRef string) {
		env.requireNoError(errorOf(env.client.Writes.Cancel(env.ctx, nextRef, client.Decision{})))
		env.flush()
		requireEqual(env, "attempts", env.requireState(nextRef, client.Cancelled).Attempts, 0)
		requireEqual(env, "effects", len(env.server.Effects()), backlogSize-1)
	})
}

func TestPreclaim_CallerKeepsPriorityAfterTimeout(t *testing.T) {
	runWithStalledRequest(t, func(env *testEnv, nextRef string) {
		ctx, cancel := context.WithTimeout(env.ctx, time.Second)
		defer cancel()
		_, err := env.client.Students.Create(ctx, "urgent", maryam)
		if !errors.Is(err, client.ErrPending) {
			env.Fatalf("got %v, expected ErrPending", err)
		}
		env.requireState(nextRef, client.Queued)
		env.requireNoError(errorOf(env.client.Writes.Wait(env.ctx, "urgent")))
		if r, err := env.client.Writes.Get(env.ctx, nextRef); err != nil || r.State == client.Delivered {
			env.Fatalf("the backlog was delivered before the urgent write (%v)", err)
		}
	})
}

func TestPreclaim_CloseStartsNoQueuedRead(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		const patchCount = 10
		env.reopenClient(client.WithVerification(), client.WithoutDelivery())
		b := env.client.Batch("backlog")
		for range patchCount {
			b.UpdateStudent(env.addStudent(), client.StudentPatch{FullName: new("Renamed")})
		}
		env.requireNoError(errorOf(b.Enqueue(env.ctx)))
		effects := len(env.server.Effects())
		env.reopenClient(client.WithVerification(), client.WithConcurrency(1))
		env.advanceTime(3*backlogLatency + time.Millisecond) // the second patch is in flight

		start := time.Now()
		env.closeClient()
		requireEqual(env, "time to close", time.Since(start), backlogLatency-time.Millisecond)

		env.reopenClient(client.WithVerification())
		env.flush()
		requireEqual(env, "effects", len(env.server.Effects()), effects+patchCount)
		readCount := 0
		for _, r := range env.server.Requests() {
			if r.Method == http.MethodGet {
				readCount++
			}
		}
		requireEqual(env, "reads", readCount, patchCount)
	}, waqartest.Latency(backlogLatency))
}
