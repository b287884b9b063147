package client_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// runForServerErrors runs test for each status after which a create's effect is looked up.
func runForServerErrors(t *testing.T, test func(env *storeEnv, status int)) {
	runOnBothStores(t, func(env *storeEnv) { test(env, 500) })
	t.Run("503", func(t *testing.T) {
		runProfileWithFakeClock(t, client.ProfileAPI360, func(env *testEnv) { test(&storeEnv{testEnv: env}, 503) })
	})
}

func TestServerError_NoEffectIsReplayed(t *testing.T) {
	runForServerErrors(t, func(env *storeEnv, status int) {
		env.server.Inject(waqartest.Status(status).Times(3))
		env.createStudent("a", maryam, client.Delivered)
		env.requireSingleEffect()
		requests := env.server.Requests()
		for i, request := range requests {
			if request.IsWrite() && requests[i-1].Operation != "listStudents" {
				env.Fatalf("no lookup precedes request %d", i)
			}
		}
	})
}

func TestServerError_ExternalIDProvesDelivery(t *testing.T) {
	runForServerErrors(t, func(env *storeEnv, status int) {
		env.failWrites(waqartest.FailAfterCommit(status))
		env.enqueueRoster(20)
		env.flush()
		env.requireStudentCount(20)
		for _, student := range env.server.Students() {
			requireEqual(env.testEnv, "id", env.requireState("sis:"+student.ExternalID.MustGet(), client.Delivered).ID, student.ID.String())
		}
	})
}

func TestServerError_IdenticalResourceIsSuggested(t *testing.T) {
	runForServerErrors(t, func(env *storeEnv, status int) {
		env.enqueueCreate("student", maryam)
		env.requireAccepted(env.client.Sessions.EnqueueCreate(env.ctx, "session", client.NewSession{Date: today}))
		env.flush()
		env.failWrites(waqartest.FailAfterCommit(status))
		// Each has an identical resource that another write owns, except for the first recitation.
		recitation := newRecitation(client.Ref("student"), 7)
		for i, enqueue := range []func(ref string) (client.Receipt, error){
			func(ref string) (client.Receipt, error) {
				return env.client.Students.EnqueueCreate(env.ctx, ref, maryam)
			},
			func(ref string) (client.Receipt, error) {
				return env.client.Sessions.EnqueueCreate(env.ctx, ref, client.NewSession{Date: today})
			},
			func(ref string) (client.Receipt, error) {
				return env.client.Recitations.EnqueueCreate(env.ctx, ref, client.Ref("session"), recitation)
			},
		} {
			ref := strconv.Itoa(i)
			env.requireAccepted(enqueue(ref))
			suggestedID := env.waitForState(ref, client.Unknown).Problem.SuggestedID
			requireEqual(env.testEnv, "effects", len(env.server.Effects()), 3+i)
			requireEqual(env.testEnv, "SuggestedID", suggestedID, env.server.Effects()[2+i].ID.String())
			env.requireAccepted(env.client.Writes.Resolve(env.ctx, ref, client.Applied(suggestedID, "checked")))
		}
	})
}

func TestServerError_OwnedResourceIsIgnored(t *testing.T) {
	runForServerErrors(t, func(env *storeEnv, status int) {
		env.createStudent("first", maryam, client.Delivered)
		env.server.Inject(waqartest.Status(status))
		env.createStudent("namesake", maryam, client.Delivered)
		env.requireStudentCount(2)
	})
}

func TestServerError_FailedLookupIsRepeated(t *testing.T) {
	runForServerErrors(t, func(env *storeEnv, status int) {
		env.server.Inject(waqartest.FailAfterCommit(status))
		env.server.OnApply(func(waqartest.Effect) {
			env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Status(503) })
		})
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.advanceTime(5 * time.Minute)
		env.requireState("a", client.Sending)
		env.crashClient()
		env.server.ClearFaults()
		env.reopenClient()
		env.waitForState("a", client.Delivered)
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 1)
	})
}

// A listing that is longer than the quota's burst must still complete.
func TestServerError_LookupCompletesUnderQuota(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.addOtherStudents(30)
		env.failWrites(waqartest.FailAfterCommit(500))
		env.enqueueCreate("a", maryam)
		env.advanceTime(10 * time.Minute)
		env.requireState("a", client.Unknown)
		env.requireSingleEffect()
	}, waqartest.FixedWindow(3), waqartest.PageSize(2))
}

func TestServerError_WithoutReadScope(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.SetScopes(env.key, "students:write")
		env.server.Inject(waqartest.FailAfterCommit(500))
		env.createStudent("500", newStudentWithExternalID("1"), client.Unknown)
		env.requireSingleEffect()
		env.server.Inject(waqartest.Status(503))
		env.createStudent("503", newStudentWithExternalID("2"), client.Delivered)
		env.reopenClient(client.WithSafeServerErrors())
		env.server.Inject(waqartest.Status(500))
		env.createStudent("declared safe", newStudentWithExternalID("3"), client.Delivered)
		env.requireStudentCount(3)
	})
}

func TestServerError_OperationOfAnotherDocument(t *testing.T) {
	for _, profile := range profiles {
		for name, c := range map[string]struct {
			status, appliedCount int
			options              []client.Option
			expected             client.State
		}{
			"500":           {500, 0, nil, client.Unknown},
			"503":           {503, 1, nil, client.Delivered},
			"declared safe": {500, 1, []client.Option{client.WithSafeServerErrors()}, client.Delivered},
		} {
			t.Run(profile+"/"+name, func(t *testing.T) {
				t.Parallel()
				server := startStubServer(t, stubResponse{status: c.status})
				options := append([]client.Option{client.WithProfile(profile), client.WithSpecFile(madrasaSpecPath)}, c.options...)
				receipt, err := openSpecClient(t, server.URL, stubAPIKey, t.TempDir(), options...).Send(t.Context(), newEnrolPupilCall("a"))
				server.mu.Lock()
				defer server.mu.Unlock()
				if receipt.State != c.expected || len(server.applied) != c.appliedCount {
					t.Fatalf("got %v with %d effects (%v), expected %v with %d", receipt.State, len(server.applied), err, c.expected, c.appliedCount)
				}
			})
		}
	}
}

func TestServerError_LongRunKeepsBacklog(t *testing.T) {
	const backlogSize, concurrency, maxProbeCount = 100, 4, 12
	for name, canRead := range map[string]bool{"with lookups": true, "without read scope": false} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				maxUnknownCount := 0
				if !canRead {
					env.server.SetScopes(env.key, "students:write")
					maxUnknownCount = concurrency + maxProbeCount
				}
				env.reopenClient(client.WithConcurrency(concurrency))
				env.failWrites(waqartest.Status(500))
				env.enqueueRoster(backlogSize)
				env.advanceTime(time.Hour)
				env.server.ClearFaults()
				env.advanceTime(2 * time.Hour)
				status := env.status()
				if status.Unknown > maxUnknownCount || status.Delivered != backlogSize-status.Unknown {
					env.Fatalf("the status is %+v, expected at most %d unknown writes and the rest delivered", status, maxUnknownCount)
				}
				env.requireStudentCount(status.Delivered)
			}, withLatency)
		})
	}
}

// The process dies before it stores the 500, so the next one knows only that the write was claimed.
func TestServerError_CrashBeforeResponseIsStored(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.Inject(waqartest.FailAfterCommit(500))
		env.enqueueCreate("a", newStudentWithExternalID("1"))
		env.advanceTime(75 * time.Millisecond) // between the duplicate check and the response
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 1)
		env.crashClient()
		env.reopenClient()
		env.waitForState("a", client.Delivered)
		env.requireSingleEffect()
	}, withLatency)
}
