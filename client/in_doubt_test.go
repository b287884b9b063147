package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// putInDoubt stores a write that the server applies, and whose response is lost.
func (env *testEnv) putInDoubt(ref string) {
	env.Helper()
	env.server.Inject(waqartest.LoseAnswer())
	env.enqueueStudent(ref)
	env.advanceTime(0)
	env.requireState(ref, client.Sending)
}

func (env *testEnv) enqueueStudents(prefix string, n int) {
	env.Helper()
	b := env.client.Batch(prefix)
	for i := range n {
		b.CreateStudent(client.NewStudent{FullName: fmt.Sprint(prefix, " name ", i)})
	}
	env.requireNoError(errorOf(b.Enqueue(env.ctx)))
}

func TestReplayWindow_NoReplayAfterExpiry(t *testing.T) {
	for name, wait := range map[string]func(*testEnv){
		"closed": func(env *testEnv) {
			env.closeClient()
			env.advanceTime(env.replayWindow + time.Hour)
			env.reopenClient()
		},
		"within the safety margin": func(env *testEnv) {
			env.closeClient()
			env.advanceTime(env.replayWindow - 30*time.Minute)
			env.reopenClient()
		},
		"offline": func(env *testEnv) {
			env.server.Offline()
			env.advanceTime(env.replayWindow)
			env.requireNoError(env.server.Online())
		},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				env.putInDoubt("sis:1")
				wait(env)
				env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "sis:1")), client.ErrUnknown, client.ErrNeedsPerson)
				env.advanceTime(30 * day)
				env.requireState("sis:1", client.Unknown)
				requireEqual(env, "requests", len(env.writeRequests()), 1)
			})
		})
	}
}

func TestReplayWindow_ReplayBeforeExpiry(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.putInDoubt("sis:1")
		env.closeClient()
		env.advanceTime(env.replayWindow - 2*time.Hour)
		env.reopenClient()
		env.flush()
		env.requireSingleEffect()
	})
}

func TestOffline_OneMonth(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Offline()
		env.enqueueStudents("class", 3)
		for range 10 {
			env.advanceTime(10 * time.Minute)
			env.closeClient()
			env.advanceTime(3 * day)
			env.reopenClient()
		}
		env.advanceTime(time.Minute)
		env.requireHold("class/1", client.Queued, "outage")
		requireEqual(env, "queued", env.status().Queued, 3)
		env.requireNoError(env.server.Online())
		env.flush()
		requireEqual(env, "students", len(env.server.Students()), 3)
	})
}

func TestOffline_ConnectionRefusedIsNotInDoubt(t *testing.T) {
	runOverTCP(t, func(env *testEnv) {
		env.server.Offline()
		env.reopenClient(client.WithHTTPClient(nil))
		env.enqueueStudent("sis:1")
		env.closeClient()
		env.clockOffset.Add(int64(30 * day))
		env.server.Advance(30 * day)
		env.reopenClient(client.WithoutDelivery())
		env.requireState("sis:1", client.Queued)
		env.requireNoError(env.server.Online())
		env.reopenClient()
		env.flush()
		env.requireSingleEffect()
	})
}

func TestReplay_ErrorResponseIsNeverRejection(t *testing.T) {
	for _, errorResponse := range []waqartest.Fault{waqartest.Status(404), waqartest.Status(422), waqartest.APIError(409, "session_finalized")} {
		runWithFakeClock(t, func(env *testEnv) {
			injectLostResponse := func() { env.server.Inject(waqartest.LoseAnswer(), errorResponse) }
			student, session := env.addStudent(), env.createSession("lesson")

			injectLostResponse()
			reconciled, err := env.client.Students.Create(env.ctx, "sis:1", client.NewStudent{FullName: "M", ExternalID: new("1")})
			env.requireNoError(err)
			requireEqual(env, "id", reconciled.ID, env.server.Students()[1].ID)
			env.server.ClearFaults() // the read before the replay has settled it
			injectLostResponse()
			env.requireNoError(errorOf(env.client.Students.Update(env.ctx, student, client.StudentPatch{Notes: client.Set("x")})))
			injectLostResponse()
			env.requireNoError(errorOf(env.client.Attendance.Put(env.ctx, session, newAttendance(student, client.Late))))
			injectLostResponse()
			env.requireNoError(errorOf(env.client.Sessions.Finalize(env.ctx, session)))

			injectLostResponse()
			_, err = env.client.Sessions.Create(env.ctx, "duplicate", client.NewSession{Date: today})
			env.requireErrorIs(err, client.ErrUnknown)
			env.requireErrorIsNot(err, client.ErrRejected, client.ErrUnprocessable, client.ErrLifecycle, client.ErrNotFound)

			// A read that shows no effect proves nothing.
			env.server.Inject(waqartest.Drop(), errorResponse)
			env.requireErrorIs(errorOf(env.client.Students.Update(env.ctx, student, client.StudentPatch{Notes: client.Set("y")})), client.ErrUnknown)
			// Nor do two students with one external_id.
			second := client.NewStudent{FullName: "N", ExternalID: new("2")}
			env.server.OnApply(func(waqartest.Effect) { env.server.AddStudent(second) })
			injectLostResponse()
			env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:2", second)), client.ErrUnknown)
			requireEqual(env, "rejected", env.status().Rejected, 0)
		})
	}
}

func TestReplay_MissingReadScopePausesNoWrites(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.SetScopes(env.key, "students:write")
		env.server.Inject(waqartest.LoseAnswer(), waqartest.Status(422))
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:1", client.NewStudent{FullName: "M", ExternalID: new("1")})), client.ErrUnknown)
		start := time.Now()
		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "sis:2", maryam)))
		requireEqual(env, "delay", time.Since(start), 0)

		env.server.AddKey(env.key)
		env.requireAccepted(env.client.Writes.LiftWait(env.ctx, "sis:1", client.Decision{}))
		env.flush()
		requireEqual(env, "students", len(env.server.Students()), 2)
	})
}

func TestReplay_GatewayTimeoutOnCreate(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Status(504).AfterApplying())
		_, err := env.client.Students.Create(env.ctx, "sis:1", maryam)
		if env.isAPI360() {
			env.requireErrorIs(err, client.ErrUnknown)
		} else {
			env.requireNoError(err)
		}
		env.advanceTime(time.Hour)
		env.requireSingleEffect()
	})
}

func TestAPIKey_Rotated(t *testing.T) {
	rotateKey := func(env *testEnv) (oldKey string) {
		env.putInDoubt("in-doubt")
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudent("unsent")
		oldKey, env.key = env.key, "rotated-key"
		env.server.AddKey(env.key)
		return oldKey
	}
	t.Run("blocked until the old key is restored", func(t *testing.T) {
		runWithFakeClock(t, func(env *testEnv) {
			oldKey := rotateKey(env)
			env.reopenClient()
			env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson, client.ErrPending)
			env.advanceTime(time.Hour)
			env.requireState("unsent", client.Delivered)
			requireEqual(env, "NeedsPerson", env.requireHold("in-doubt", client.Sending, "credential").NeedsPerson, true)
			requireEqual(env, "held", env.status().Held, 1)
			requireEqual(env, "requests", len(env.writeRequests()), 2)
			requireEqual(env, "key", env.writeRequests()[1].APIKey, "rotated-key")

			env.key = oldKey
			env.reopenClient()
			env.flush()
			requireEqual(env, "students", len(env.server.Students()), 2)
		}, waqartest.KeysPerAPIKey())
	})
	t.Run("keys declared equivalent", func(t *testing.T) {
		runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
			env.reopenClient(client.WithSameCaller(rotateKey(env), env.key))
			env.flush()
			requireEqual(env, "students", len(env.server.Students()), 2)
		})
	})
	t.Run("rotated by the source", func(t *testing.T) {
		runWithFakeClock(t, func(env *testEnv) {
			source := env.useRotatingKey()
			env.putInDoubt("in-doubt")
			env.server.AddKey("rotated-key")
			source.Store(new("rotated-key"))
			env.enqueueStudent("unsent")
			env.advanceTime(time.Hour)
			env.requireHold("in-doubt", client.Sending, "credential")
			requireEqual(env, "key", env.writeRequests()[1].APIKey, "rotated-key")
			source.Store(&env.key)
			env.advanceTime(time.Minute)
			env.flush()
			requireEqual(env, "students", len(env.server.Students()), 2)
		}, waqartest.KeysPerAPIKey())
	})
}

// useRotatingKey reopens the client with a credential source, which fails while it holds nil.
func (env *testEnv) useRotatingKey() *atomic.Pointer[string] {
	var current atomic.Pointer[string]
	current.Store(&env.key)
	env.reopenClient(client.WithCredentials(func(context.Context, string) (string, error) {
		if key := current.Load(); key != nil {
			return *key, nil
		}
		return "", errors.New("secret store unavailable")
	}))
	return &current
}

func TestAPIKey_UnauthorizedForOneHour(t *testing.T) {
	for _, fix := range []string{"key restored", "key replaced"} {
		t.Run(fix, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				source := env.useRotatingKey()
				env.server.RevokeKey(env.key)
				env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:1", maryam)), client.ErrAuth, client.ErrPending)
				env.enqueueStudents("class", 100)
				env.advanceTime(time.Hour)
				status := env.status()
				requireEqual(env, "queued", status.Queued, 101)
				requireEqual(env, "pause", string(status.Pauses[0].Reason), "paused")
				requireEqual(env, "warnings at the start and after 15 minutes", strings.Count(env.logs.String(), "level=WARN"), 2)
				if n := len(env.writeRequests()); n > 100 {
					env.Errorf("%d probes in an hour", n)
				}

				if fix == "key replaced" {
					source.Store(new("good-key"))
				}
				env.server.AddKey(*source.Load())
				env.advanceTime(2 * time.Minute)
				requireEqual(env, "delivered", env.status().Delivered, 101)
				requireEqual(env, "students", len(env.server.Students()), 101)
			})
		})
	}
}

func TestAPIKey_OneScopeForbidden(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.SetScopes(env.key, "sessions:write")
		env.enqueueStudent("sis:1")
		env.advanceTime(time.Minute)
		start := time.Now()
		env.createSession("lesson")
		requireEqual(env, "delay", time.Since(start), 0)
		env.requireHold("sis:1", client.Queued, "paused")
		requireEqual(env, "scope", env.status().Pauses[0].Scope, "students:write")
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrAuth, client.ErrPending)

		env.server.AddKey(env.key)
		env.advanceTime(2 * time.Minute)
		requireEqual(env, "applied", env.appliedOperations(), "createSession createStudent")
	})
}

func TestAPIKey_PerScope(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		for _, scope := range []string{"students:write", "students:read", "sessions:write", "attendance:write", "recitations:write"} {
			env.server.SetScopes("key-"+scope, scope)
		}
		env.reopenClient(client.WithCredentials(func(_ context.Context, scope string) (string, error) { return "key-" + scope, nil }))
		env.enqueueSessionBatch("lesson")
		env.flush()
		env.requireNoError(errorOf(env.client.Students.Get(env.ctx, env.addStudent())))
		for _, r := range env.server.Requests() {
			// The check that a new key belongs to the school reads under that key, which may not read.
			if isSchoolCheck := !r.IsWrite() && strings.HasSuffix(r.APIKey, ":write"); !isSchoolCheck {
				requireEqual(env, r.Operation+" succeeded", r.Status/100, 2)
			}
		}
	})
}

func TestAPIKey_FailingSourceLosesNoWrites(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		source := env.useRotatingKey()
		source.Store(nil)
		env.enqueueStudent("sis:1")
		env.advanceTime(time.Hour)
		env.requireHold("sis:1", client.Queued, "no_key")
		source.Store(&env.key)
		env.advanceTime(5 * time.Second) // until the source is called again
		env.flush()
		env.requireSingleEffect()
	})
}

func TestCircuitBreaker_TrafficIsIndependentOfQueueLength(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	for _, profile := range profiles {
		requestCounts := map[int]int{}
		for _, n := range []int{50, 1000} {
			runProfileWithFakeClock(t, profile, func(env *testEnv) {
				env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Status(503) })
				env.enqueueStudents("class", n)
				env.advanceTime(time.Hour)
				requestCounts[n] = len(env.writeRequests())
				if inDoubt := env.status().Sending; inDoubt > 50 {
					env.Errorf("%d of %d writes were put in doubt", inDoubt, n)
				}

				env.server.ClearFaults()
				env.flush()
				requireEqual(env, "students", len(env.server.Students()), n)
				effects := env.server.Effects()
				if rounds := effects[31].Time.Sub(effects[0].Time) / (50 * time.Millisecond); rounds < 3 {
					env.Errorf("32 writes were applied within %d round trips", rounds)
				}
			}, waqartest.Latency(50*time.Millisecond))
		}
		if requestCounts[1000] > requestCounts[50] || requestCounts[50] > 200 {
			t.Errorf("%s: requests while the server returned 503, by queue length: %v", profile, requestCounts)
		}
	}
}

func TestCircuitBreaker_FailingWritesDoNotDelayOthers(t *testing.T) {
	for _, failingCount := range []int{1, 20} {
		runWithFakeClock(t, func(env *testEnv) {
			env.server.InjectFunc(func(r waqartest.Request) waqartest.Fault {
				if strings.Contains(r.Body, "failing") {
					return waqartest.Status(500)
				}
				return waqartest.Fault{}
			})
			env.enqueueStudents("failing", failingCount)
			env.advanceTime(time.Hour)
			env.enqueueStudents("class", 200)
			env.advanceTime(2 * time.Second)
			requireEqual(env, "students", len(env.server.Students()), 200)
		}, waqartest.Latency(50*time.Millisecond))
	}
}

func TestWallClock_JumpsWhileTimersAreSuspended(t *testing.T) {
	for name, clientClockAdvances := range map[string]bool{"both clocks": true, "server clock only": false} {
		t.Run(name, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				env.putInDoubt("sis:1")
				env.server.Advance(8 * day)
				if clientClockAdvances {
					env.clockOffset.Add(int64(8 * day))
				} else {
					env.reopenClient()
				}
				env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "sis:1")), client.ErrUnknown)
				requireEqual(env, "requests", len(env.writeRequests()), 1)
			})
		})
	}
}

func TestWallClock_OneYearBehindAtRestart(t *testing.T) {
	for name, downtime := range map[string]time.Duration{"within the window": time.Hour, "past the window": 8 * day} {
		t.Run(name, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "first", maryam)))
				env.putInDoubt("in-doubt")
				env.server.Inject(waqartest.Status(429).RetryAfter("60"))
				env.enqueueStudent("waiting")
				env.closeClient()
				env.advanceTime(downtime)
				env.clockOffset.Store(int64(-365 * day))
				env.reopenClient()
				env.advanceTime(5 * time.Minute)
				env.requireState("waiting", client.Delivered)
				if downtime < env.replayWindow {
					env.requireState("in-doubt", client.Delivered)
				} else {
					env.requireState("in-doubt", client.Unknown)
				}
				requireEqual(env, "students", len(env.server.Students()), 3)
			})
		})
	}
}

func TestWallClock_OneYearAheadPrunesNothingUnresolved(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Status(400))
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "rejected", maryam)), client.ErrRejected)
		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "delivered", maryam)))
		env.putInDoubt("in-doubt")
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudent("queued")
		env.closeClient()
		env.clockOffset.Store(int64(365 * day))
		env.server.Offline()
		env.reopenClient()
		env.advanceTime(time.Minute)
		requireEqual(env, "erased", env.requireState("delivered", client.Delivered).Erased, true)
		for ref, state := range map[string]client.State{"rejected": client.Rejected, "in-doubt": client.Unknown, "queued": client.Queued} {
			request, err := env.client.Writes.Request(env.ctx, ref)
			env.requireNoError(err)
			requireEqual(env, ref+" lost its body", env.requireState(ref, state).Erased || request.Body == "", false)
		}

		// After the clock is corrected, delivery resumes without waiting for the year to elapse.
		env.closeClient()
		env.clockOffset.Store(0)
		env.requireNoError(env.server.Online())
		env.reopenClient()
		env.advanceTime(time.Minute)
		env.requireState("queued", client.Delivered)
		requireEqual(env, "students", len(env.server.Students()), 3)
	})
}
