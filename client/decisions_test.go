package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func formatDecisions(r client.Receipt) string {
	var entries []string
	for _, e := range r.History {
		if !e.Attempt {
			entries = append(entries, e.What+":"+e.Why)
		}
	}
	return strings.Join(entries, " ")
}

func TestDecision_RefusedWhileSending(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		writes := env.client.Writes
		env.server.Inject(waqartest.Stall(time.Second).AfterApplying())
		env.enqueueStudent("in-flight")
		env.advanceTime(0)
		env.requireErrorIs(errorOf(writes.Stop(env.ctx, "in-flight", client.Decision{})), client.ErrWrongState)
		env.flush()

		env.putInDoubt("sis:1")
		env.requireErrorIs(errorOf(writes.Cancel(env.ctx, "sis:1", client.Decision{})), client.ErrWrongState)
		env.requireErrorIs(errorOf(writes.Retry(env.ctx, "sis:1", client.Decision{})), client.ErrWrongState)
		env.requireErrorIs(errorOf(writes.Resolve(env.ctx, "sis:1", client.NotApplied(""))), client.ErrWrongState)
		env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, "sis:1", maryam)), client.ErrRefConflict)

		env.requireAccepted(writes.Stop(env.ctx, "sis:1", client.Decision{Why: "looking"}))
		env.advanceTime(time.Hour)
		requireEqual(env, "requests", len(env.writeRequests()), 2)
		env.requireErrorIs(errorOf(writes.Cancel(env.ctx, "sis:1", client.Decision{})), client.ErrWrongState)
		env.requireErrorIs(errorOf(writes.Retry(env.ctx, "sis:1", client.Decision{})), client.ErrWrongState)
		env.requireErrorIs(errorOf(writes.Resolve(env.ctx, "sis:1", client.Applied("", ""))), client.ErrInvalid)
		env.requireErrorIs(errorOf(writes.Resolve(env.ctx, "sis:1", client.Applied("42", ""))), client.ErrInvalid)

		env.requireAccepted(env.client.Students.EnqueueUpdate(env.ctx, client.Ref("sis:1"), client.StudentPatch{Notes: client.Set("x")}))
		env.requireAccepted(writes.Resolve(env.ctx, "sis:1", client.Applied(env.server.Students()[1].ID.String(), "found")))
		env.flush()
		env.reopenClient()
		requireEqual(env, "decisions", formatDecisions(env.requireState("sis:1", client.Delivered)), "replays_stopped:looking resolved_applied:found")
		requireEqual(env, "notes", env.server.Students()[1].Notes.MustGet(), "x")
	})
}

func TestResolve_NotAppliedThenRetry(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.makeUnknown("sis:1", waqartest.Drop())
		env.requireAccepted(env.client.Writes.Resolve(env.ctx, "sis:1", client.NotApplied("looked")))
		env.requireAccepted(env.client.Writes.Retry(env.ctx, "sis:1", client.Decision{Why: "again"}))
		env.flush()
		requireEqual(env, "decisions", formatDecisions(env.requireState("sis:1", client.Delivered)), "resolved_not_applied:looked retried:again")
		requireEqual(env, "key reused", env.writeRequests()[0].Key == env.writeRequests()[2].Key, false)
		requireEqual(env, "applied", env.appliedOperations(), "createStudent")
	})
}

func TestCancel_CascadesOnlyOnRequest(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Status(400))
		env.enqueueSessionBatch("lesson")
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		env.requireErrorIs(errorOf(env.client.Writes.Cancel(env.ctx, "lesson/1", client.Decision{})), client.ErrWrongState)
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "lesson/1", client.Decision{WithDependents: true}))
		env.flush()
		requireEqual(env, "cancelled", env.status().Cancelled, 5)
		env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "lesson/3")), client.ErrCancelled)
		env.requireErrorIs(errorOf(env.client.Writes.Retry(env.ctx, "lesson/3", client.Decision{})), client.ErrInvalid)
		requireEqual(env, "applied", env.appliedOperations(), "")

		env.requireAccepted(env.client.Writes.Retry(env.ctx, "lesson", client.Decision{}))
		env.flush()
		requireEqual(env, "applied", env.appliedOperations(), sessionBatchOperations)
	})
}

func TestCancel_RejectedAttendanceUnblocksFinalize(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Status(422).On("putAttendance"))
		env.enqueueSessionBatch("lesson")
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "lesson/2", client.Decision{}))
		env.flush()
		requireEqual(env, "session", env.server.Sessions()[0].Status, client.SessionFinalized)
	})
}

func TestCorrection_CannotOverwriteLaterWrite(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		id := env.addStudent()
		patch := func(ref string, p client.StudentPatch) error {
			return errorOf(env.client.Students.Update(env.ctx, id, p, client.Named(ref)))
		}
		env.server.Inject(waqartest.Status(400))
		env.requireErrorIs(patch("first", client.StudentPatch{Notes: client.Set("old")}), client.ErrRejected)
		env.requireNoError(patch("second", client.StudentPatch{Notes: client.Set("new")}))
		env.requireErrorIs(patch("first", client.StudentPatch{Notes: client.Set("older")}), client.ErrWrongState)
		env.requireErrorIs(errorOf(env.client.Writes.Retry(env.ctx, "first", client.Decision{})), client.ErrWrongState)
		env.requireNoError(patch("first", client.StudentPatch{GuardianName: client.Set("G")}))
		requireEqual(env, "notes", env.server.Students()[0].Notes.MustGet(), "new")
	})
}

func TestReconciler_CalledWhenReadsAreInconclusive(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		failures := 1
		env.reopenClient(client.WithReconciler(func(_ context.Context, write client.StoredRequest) (client.Finding, error) {
			failures--
			switch {
			case failures >= 0:
				return client.Finding{}, errors.New("busy")
			case write.Ref == "applied":
				return client.Applied(env.server.Students()[0].ID.String(), "webhook"), nil
			}
			return client.NotApplied("no webhook"), nil
		}))
		env.makeUnknown("applied", waqartest.LoseAnswer())
		env.advanceTime(time.Minute)
		requireEqual(env, "decisions", formatDecisions(env.requireState("applied", client.Delivered)), "reconcile_failed:the reconciler failed: busy reconciled_applied:webhook")
		env.server.Inject(waqartest.Drop(), waqartest.Status(404))
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "dropped", maryam)), client.ErrRejected)
		requireEqual(env, "students", len(env.server.Students()), 1)
	})
}

func TestList_OperatorActionsFirst(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.createSession("delivered")
		env.server.Inject(waqartest.Status(400))
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "rejected", maryam)), client.ErrRejected)
		env.makeUnknown("unknown", waqartest.Drop())
		env.putInDoubt("sending")
		list := func(states ...client.State) (refs string) {
			for receipt, err := range env.client.Writes.List(env.ctx, states...) {
				env.requireNoError(err)
				refs += receipt.Ref + " "
			}
			return refs
		}
		requireEqual(env, "all", list(), "unknown rejected sending delivered ")
		requireEqual(env, "rejected", list(client.Rejected), "rejected ")
		remaining := time.Until(env.status().NearestWindowEnd)
		requireEqual(env, "time until the replay window ends", remaining.Round(time.Minute), env.replayWindow-time.Hour)
	})
}

func TestSubscriber_RecoversMissedEvents(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		var outcomes []string
		subscribe := func() (stop func()) {
			ctx, cancel := context.WithCancel(env.ctx)
			done := make(chan error)
			go func() {
				done <- env.client.Writes.Subscribe(ctx, "audit", func(r client.Receipt) error {
					outcomes = append(outcomes, r.Ref+":"+r.State.String())
					return nil
				})
			}()
			return func() { env.advanceTime(0); cancel(); env.requireErrorIs(<-done, context.Canceled) }
		}
		stop := subscribe()
		env.createSession("live")
		stop()
		env.server.Inject(waqartest.Status(400))
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "missed", maryam)), client.ErrRejected)
		env.reopenClient()
		stop = subscribe()
		env.advanceTime(0)
		env.requireAccepted(env.client.Writes.Retry(env.ctx, "missed", client.Decision{}))
		stop()
		requireEqual(env, "outcomes", strings.Join(outcomes, " "), "live:delivered missed:rejected missed:delivered")
	})
}
