package client_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func newNumberedStudents(prefix string, count int) (calls []client.Call) {
	for i := range count {
		calls = append(calls, client.Call{Op: "createStudent", Ref: fmt.Sprint(prefix, i), Body: fmt.Appendf(nil, `{"full_name":"Student %s%d"}`, prefix, i)})
	}
	return calls
}

// settleAll enqueues calls, and waits until nothing can progress.
func (env *testEnv) settleAll(calls []client.Call) {
	env.Helper()
	env.requireNoError(errorOf(env.client.EnqueueAll(env.ctx, calls)))
	env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
}

func (env *testEnv) rejectStudents(prefix string, count, status int, code string) {
	env.Helper()
	env.server.Inject(waqartest.APIError(status, code).On("createStudent").Times(count))
	env.settleAll(newNumberedStudents(prefix, count))
}

func newPatchCall(ref, studentRef, notes string) client.Call {
	return client.Call{Op: "updateStudent", Ref: ref, Path: client.Params{"student_id": client.Param(client.Ref(studentRef))}, Body: fmt.Appendf(nil, `{"notes":%q}`, notes)}
}

func (env *testEnv) describeCauses() string {
	env.Helper()
	causes, err := env.client.Writes.Causes(env.ctx)
	env.requireNoError(err)
	var lines []string
	for _, c := range causes {
		name := fmt.Sprint(c.State, " ", c.Code)
		if c.Hold != nil {
			name = string(c.Hold.Reason)
		}
		lines = append(lines, fmt.Sprintf("%s %d+%d", name, c.Count, c.Blocked))
	}
	return strings.Join(lines, "; ")
}

func (env *testEnv) previewBulk(action client.Action, filter client.Filter, d client.Decision) client.BulkPlan {
	env.Helper()
	plan, err := env.client.Writes.PreviewBulk(env.ctx, action, filter, d)
	env.requireNoError(err)
	return plan
}

func (env *testEnv) applyBulk(plan client.BulkPlan, expectedApplied, expectedRefused int) {
	env.Helper()
	result, err := env.client.Writes.ApplyBulk(env.ctx, plan)
	env.requireNoError(err)
	if result.AppliedCount != expectedApplied || len(result.Refusals) != expectedRefused {
		env.Fatalf("got %+v, expected %d applied and %d refused", result, expectedApplied, expectedRefused)
	}
}

func (env *testEnv) sumHourlyOutcomes() (sum client.HourCounts) {
	env.Helper()
	hours, err := env.client.Writes.HourlyOutcomes(env.ctx)
	env.requireNoError(err)
	for _, h := range hours {
		sum.Delivered, sum.Rejected = sum.Delivered+h.Delivered, sum.Rejected+h.Rejected
		sum.Unknown, sum.Cancelled = sum.Unknown+h.Unknown, sum.Cancelled+h.Cancelled
	}
	return sum
}

func TestCauses_GroupsAndBlockedWrites(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.rejectStudents("a", 3, 422, "invalid")
		env.rejectStudents("b", 2, 404, "Maryam is not a code")
		env.settleAll([]client.Call{newPatchCall("p1", "a0", "1"), newPatchCall("p2", "a0", "2"), newPatchCall("p3", "b1", "3")})
		env.reopenClient()
		requireEqual(env, "causes", env.describeCauses(), "rejected 422:invalid 3+2; rejected 404:none 2+1")
		blocked, hasMore, err := env.client.Writes.ListBlocked(env.ctx, "a0", 1)
		env.requireNoError(err)
		requireEqual(env, "blocked", fmt.Sprint(len(blocked), blocked[0].Ref, hasMore), "1p1true")

		causes, err := env.client.Writes.Causes(env.ctx)
		env.requireNoError(err)
		env.applyBulk(env.previewBulk(causes[1].SuggestFixes()[0].Action, causes[1].Filter(), client.Decision{Actor: "aisha"}), 2, 0)
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		requireEqual(env, "causes", env.describeCauses(), "rejected 422:invalid 3+2")
		requireEqual(env, "applied", env.server.Counts().Applied, 3)
		requireEqual(env, "actor", env.requireState("b0", client.Delivered).History[1].Actor, "aisha")

		requireEqual(env, "outcomes", env.sumHourlyOutcomes(), client.HourCounts{Delivered: 3, Rejected: 3})
		env.advanceTime(25 * time.Hour)
		env.requireAccepted(env.client.Writes.Cancel(env.ctx, "a2", client.Decision{}))
		requireEqual(env, "outcomes", env.sumHourlyOutcomes(), client.HourCounts{Cancelled: 1})
	})
}

func TestCauses_TableIsBounded(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		for i := range 70 {
			env.server.Inject(waqartest.APIError(404, fmt.Sprint("code_", i)).On("createStudent"))
		}
		env.settleAll(newNumberedStudents("a", 70))
		causes := strings.Split(env.describeCauses(), "; ")
		requireEqual(env, "causes", fmt.Sprint(len(causes), causes[0]), "65rejected  6+0")
		env.applyBulk(env.previewBulk(client.ActionCancel, client.Filter{}, client.Decision{}), 70, 0)
		requireEqual(env, "causes", env.describeCauses(), "")
	})
}

func TestCauses_Format1(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.loadFormat1()
		env.reopenClient(client.WithoutDelivery())
		env.requireAccepted(env.client.Writes.Resolve(env.ctx, "unknown", client.NotApplied("")))
		var expected client.HourCounts
		counters := map[client.State]*int{client.Delivered: &expected.Delivered, client.Rejected: &expected.Rejected, client.Cancelled: &expected.Cancelled}
		for receipt, err := range env.client.Writes.Outcomes(env.ctx, 0) {
			env.requireNoError(err)
			if env.status().At.Sub(receipt.SettledAt) < 23*time.Hour {
				*counters[receipt.State]++
			}
		}
		requireEqual(env, "outcomes", env.sumHourlyOutcomes(), expected)
		oldCode := env.requireState("rejected", client.Rejected).Problem.CauseCode()
		requireEqual(env, "causes", env.describeCauses(), "rejected "+oldCode+" 1+0; rejected declared_not_applied 1+0")
	}, waqartest.APIKey(format1APIKey))
}

func TestSearch_PagesAndFilters(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.rejectStudents("a", 3, 422, "invalid")
		env.advanceTime(time.Hour)
		middle := time.Now()
		env.rejectStudents("b", 2, 404, "missing")
		env.settleAll(append(newNumberedStudents("c", 1), newPatchCall("p", "a0", "1")))
		for expected, filter := range map[string]client.Filter{
			"a0 a1 a2 b0 b1 c0 p": {}, "a0 a1 a2": {Code: "422", Until: middle}, "b0 b1": {Code: "missing"}, "b1": {RefPrefix: "b1"},
			"b0 b1 c0 p": {Since: middle}, "p": {Operation: "updateStudent"}, "c0": {States: []client.State{client.Delivered}},
		} {
			var refs []string
			for page, isFirst := (client.Page{}), true; isFirst || page.Next != ""; isFirst = false {
				var err error
				page, err = env.client.Writes.Search(env.ctx, filter, page.Next, 2)
				env.requireNoError(err)
				for _, receipt := range page.Writes {
					refs = append(refs, receipt.Ref)
				}
			}
			requireEqual(env, "refs", strings.Join(slices.Sorted(slices.Values(refs)), " "), expected)
		}
		env.requireErrorIs(errorOf(env.client.Writes.Search(env.ctx, client.Filter{}, "-1.0", 1)), client.ErrInvalid)
	})
}

func TestBulk_RetryAppliesSingleWriteRules(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.rejectStudents("a", 3, 404, "missing")
		env.rejectStudents("b", 1, 422, "invalid")
		env.settleAll(newNumberedStudents("c", 1))
		env.server.Inject(waqartest.Status(404).On("updateStudent"))
		env.settleAll([]client.Call{newPatchCall("old", "c0", "old"), newPatchCall("new", "c0", "new")})
		plan := env.previewBulk(client.ActionRetry, client.Filter{}, client.Decision{})
		requireEqual(env, "plan", fmt.Sprint(len(plan.Writes), plan.Refusals[0].Ref, plan.Refusals[1].Ref), "3b0old")

		env.rejectStudents("later", 1, 404, "missing")
		env.server.Inject(waqartest.Status(404).On("createStudent"))
		env.requireAccepted(env.client.Writes.Retry(env.ctx, "a0", client.Decision{}))
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		env.applyBulk(plan, 2, 1)
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrNeedsPerson)
		env.applyBulk(plan, 0, 3)
		env.requireState("later0", client.Rejected)
		requireEqual(env, "students", len(env.server.Students()), 3)
	})
}

func TestBulk_CancelAndRetryDependents(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.rejectStudents("a", 2, 404, "missing")
		env.settleAll([]client.Call{newPatchCall("p0", "a0", "0"), newPatchCall("p1", "a1", "1")})
		creates := client.Filter{Operation: "createStudent"}
		requireEqual(env, "refusals", len(env.previewBulk(client.ActionCancel, creates, client.Decision{}).Refusals), 2)
		plan := env.previewBulk(client.ActionCancel, creates, client.Decision{WithDependents: true})
		requireEqual(env, "dependents", len(plan.Dependents), 2)
		env.settleAll([]client.Call{newPatchCall("p2", "a1", "2")})
		env.applyBulk(plan, 2, 1)
		env.requireState("p1", client.Queued)
		env.applyBulk(env.previewBulk(client.ActionCancel, client.Filter{}, client.Decision{}), 3, 0)
		requireEqual(env, "applied", env.server.Counts().Applied, 0)

		env.applyBulk(env.previewBulk(client.ActionRetry, client.Filter{States: []client.State{client.Cancelled}}, client.Decision{}), 5, 0)
		env.flush()
		requireEqual(env, "applied", env.server.Counts().Applied, 5)
	})
}

func TestBulk_ResolveUsesSuggestedIDs(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		for _, call := range newNumberedStudents("a", 2) {
			env.server.Inject(waqartest.FailAfterCommit(500).On("createStudent"))
			env.settleAll([]client.Call{call})
		}
		env.server.Inject(waqartest.APIError(409, "idempotency_key_conflict").On("createStudent"))
		env.settleAll(newNumberedStudents("b", 1))
		plan := env.previewBulk(client.ActionResolveApplied, client.Filter{}, client.Decision{})
		requireEqual(env, "the refusal", plan.Refusals[0].Ref, "b0")
		env.applyBulk(plan, 2, 0)
		requireEqual(env, "the id", env.requireState("a1", client.Delivered).ID, env.server.Students()[1].ID.String())
		env.applyBulk(env.previewBulk(client.ActionResolveNotApplied, client.Filter{}, client.Decision{}), 1, 0)
		env.applyBulk(env.previewBulk(client.ActionRetry, client.Filter{}, client.Decision{}), 1, 0)
		env.flush()
		requireEqual(env, "students", len(env.server.Students()), 3)
	})
}

func TestExport_LinesAreCorrections(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.rejectStudents("a/{?}", 1, 422, "invalid")
		env.settleAll(append(newNumberedStudents("b", 1), newPatchCall("blocked", "a/{?}0", "x")))
		env.server.Inject(waqartest.Status(422).On("updateStudent"))
		env.settleAll([]client.Call{newPatchCall("patch", "b0", "Student")})
		blocked, err := env.client.Writes.Call(env.ctx, "blocked")
		env.requireNoError(err)
		receipt, err := env.client.Enqueue(env.ctx, blocked)
		env.requireNoError(err)
		requireEqual(env, "deduplicated", receipt.Joined, true)

		for call, err := range env.client.Writes.Export(env.ctx, client.Filter{}) {
			env.requireNoError(err)
			call.Body = json.RawMessage(bytes.ReplaceAll(call.Body, []byte("Student"), []byte("Corrected")))
			env.requireAccepted(env.client.Enqueue(env.ctx, call))
		}
		env.flush()
		students := env.server.Students()
		requireEqual(env, "students", students[0].Notes.MustGet()+", "+students[1].FullName, "Corrected, Corrected a/{?}0")
	})
}

func TestPause_LastsAcrossRestart(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.requireNoError(env.client.Writes.Pause(env.ctx, client.Decision{Actor: "aisha", Why: "audit"}))
		_, err := env.client.Send(env.ctx, newNumberedStudents("a", 1)[0])
		env.requireErrorIs(err, client.ErrPending, client.ErrNeedsPerson)
		env.reopenClient()
		env.advanceTime(day)
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrPending, client.ErrNeedsPerson)
		requireEqual(env, "causes", env.describeCauses(), "operator_pause 1+0")
		requireEqual(env, "the actor", env.status().PausedBy, "aisha")
		requireEqual(env, "requests", len(env.server.Requests()), 0)
		env.requireNoError(env.client.Writes.Unpause(env.ctx))
		env.flush()
		env.requireSingleEffect()
	})
}
