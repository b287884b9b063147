package client_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func ExampleWrites_Get() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.Status(503))
	exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam))

	for _, event := range exampleMust(c.Writes.Get(ctx, "sis:4711")).History {
		fmt.Println(event.Status, event.What)
	}
	// Output:
	// 503 in_doubt
	// 201 applied
}

// List the writes that need an operator, and inspect their requests.
func ExampleWrites_List() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.APIError(422, "holiday").On("createSession"))
	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))
	exampleMust(c.Sessions.EnqueueCreate(ctx, "lesson-1", exampleLesson))
	fmt.Println("needs a person:", errors.Is(c.Flush(ctx), client.ErrNeedsPerson))

	status := exampleMust(c.Writes.Status(ctx))
	fmt.Println("delivered:", status.Delivered, "rejected:", status.Rejected)
	for receipt, err := range c.Writes.List(ctx, client.Rejected, client.Unknown) {
		exampleCheck(err)
		request := exampleMust(c.Writes.Request(ctx, receipt.Ref))
		fmt.Println(receipt.Ref, receipt.Problem.Code, request.Method, request.Target, request.Body)
	}
	// Output:
	// needs a person: true
	// delivered: 1 rejected: 1
	// lesson-1 holiday POST /v1/sessions {"date":"2027-01-04"}
}

func ExampleWrites_WaitAll() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	exampleMust(c.Sessions.EnqueueCreate(ctx, "lesson-1", exampleLesson))
	exampleMust(c.Sessions.EnqueueFinalize(ctx, client.Ref("lesson-1"), client.Named("end")))
	exampleMust(c.Sessions.EnqueueUpdate(ctx, client.Ref("lesson-1"), client.SessionPatch{Notes: client.Set("late")}, client.Named("note")))

	for _, receipt := range exampleMust(c.Writes.WaitAll(ctx, []string{"end", "note"})) {
		fmt.Println(receipt.Ref, receipt.Err())
	}
	// Output:
	// end <nil>
	// note write "note": rejected, and not applied: HTTP 409 session_finalized
}

// After a restart, a subscription resumes from its cursor.
func ExampleWrites_Subscribe() {
	ctx, school := exampleStart()
	defer school.Stop()

	for _, ref := range []string{"sis:1", "sis:2"} {
		c := school.Open()
		exampleMust(c.Students.Create(ctx, ref, exampleMaryam))
		listening, stop := context.WithCancel(ctx)
		_ = c.Writes.Subscribe(listening, "copy-ids", func(r client.Receipt) error {
			fmt.Println(r.Ref, r.State)
			stop() // a service would listen until it shuts down
			return nil
		})
		stop()
	}
	// Output:
	// sis:1 delivered
	// sis:2 delivered
}

func ExampleWrites_Outcomes() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	handled := exampleMust(c.Students.Create(ctx, "sis:1", exampleMaryam)).Receipt.Cursor
	exampleMust(c.Students.Create(ctx, "sis:2", exampleYusuf))

	for receipt, err := range c.Writes.Outcomes(ctx, handled) {
		exampleCheck(err)
		fmt.Println(receipt.Ref, receipt.State)
	}
	// Output: sis:2 delivered
}

func ExampleWrites_Cancel() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithoutDelivery())
	exampleMust(c.Sessions.EnqueueCreate(ctx, "lesson-1", exampleLesson))
	exampleMust(c.Sessions.EnqueueFinalize(ctx, client.Ref("lesson-1")))

	_, err := c.Writes.Cancel(ctx, "lesson-1", client.Decision{Why: "a holiday"})
	fmt.Println("refused, since another write needs it:", errors.Is(err, client.ErrWrongState))
	exampleMust(c.Writes.Cancel(ctx, "lesson-1", client.Decision{Why: "a holiday", WithDependents: true}))
	fmt.Println("cancelled:", exampleMust(c.Writes.Status(ctx)).Cancelled)
	// Output:
	// refused, since another write needs it: true
	// cancelled: 2
}

func ExampleWrites_Retry() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.APIError(409, "enrolment_closed"))
	result, _ := c.Students.Create(ctx, "sis:4711", exampleMaryam)
	fmt.Println(result.Receipt.State)

	exampleMust(c.Writes.Retry(ctx, "sis:4711", client.Decision{Why: "enrolment is open again"}))
	fmt.Println(exampleMust(c.Writes.Wait(ctx, "sis:4711")).State)
	// Output:
	// rejected
	// delivered
}

func ExampleWrites_LiftWait() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.Status(503).RetryAfter("3600"))
	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))
	fmt.Println(exampleAfterAttempt(ctx, c, "sis:4711").Hold.Reason)

	exampleMust(c.Writes.LiftWait(ctx, "sis:4711", client.Decision{Why: "the maintenance ended early"}))
	fmt.Println(exampleMust(c.Writes.Wait(ctx, "sis:4711")).State)
	// Output:
	// retry_after
	// delivered
}

// A write in doubt can be resolved manually: stop its replays, then record its outcome.
func ExampleWrites_Stop() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.Status(503).RetryAfter("3600"))
	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))
	fmt.Println(exampleAfterAttempt(ctx, c, "sis:4711").State)

	fmt.Println(exampleMust(c.Writes.Stop(ctx, "sis:4711", client.Decision{Why: "she has left"})).State)
	fmt.Println(exampleMust(c.Writes.Resolve(ctx, "sis:4711", client.NotApplied("the school has no record of her"))).State)
	// Output:
	// sending
	// unknown
	// rejected
}

// The response is lost and the replay is refused, so an operator must determine the outcome.
func ExampleWrites_Resolve() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.LoseAnswer(), waqartest.Status(422))
	_, err := c.Sessions.Create(ctx, "lesson-1", exampleLesson)
	fmt.Println("unknown:", errors.Is(err, client.ErrUnknown))

	id := school.Sessions()[0].ID.String()
	receipt := exampleMust(c.Writes.Resolve(ctx, "lesson-1", client.Applied(id, "seen in the school's dashboard")))
	fmt.Println(receipt.State, receipt.ID == id)
	// Output:
	// unknown: true
	// delivered true
}

func ExampleRestore() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	exampleMust(c.Students.Create(ctx, "sis:1", exampleMaryam))
	backup := filepath.Join(school.Dir, "backup.db")
	exampleCheck(c.Backup(backup))

	school.Outbox = filepath.Join(school.Dir, "restored.db")
	exampleCheck(client.Restore(backup, school.Outbox))
	c = school.Open()
	result, _ := c.Students.Create(ctx, "sis:2", exampleYusuf)
	fmt.Println(result.Receipt.State, result.Receipt.Hold.Reason)

	exampleCheck(c.Writes.AcknowledgeRestore(ctx, client.Decision{Why: "nobody was enrolled after the backup"}))
	exampleCheck(c.Flush(ctx))
	fmt.Println("students:", len(school.Students()))
	// Output:
	// queued restore
	// students: 2
}

// Once the replay window has passed, a write's key and body are erased. Its ref and id stay.
func ExampleClient_Compact() {
	ctx, school := exampleStart()
	defer school.Stop()
	student := exampleMust(school.Open().Students.Create(ctx, "sis:4711", exampleMaryam))

	c := school.Open(client.WithWallClock(func() time.Time { return time.Now().AddDate(0, 0, 8) }))
	exampleCheck(c.Compact(ctx))
	receipt := exampleMust(c.Writes.Get(ctx, "sis:4711"))
	fmt.Println("erased:", receipt.Erased, "same id:", receipt.ID == student.ID.String(), "damage:", c.Verify(ctx))
	// Output: erased: true same id: true damage: <nil>
}

func ExampleClient_Health() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	school.Offline()
	fmt.Println(filepath.Base(c.Path()), c.Health(ctx))
	exampleCheck(c.Close())
	fmt.Println(c.Health(ctx))
	// Output:
	// waqar.db <nil>
	// the outbox is closed
}

func ExampleClient_CheckAccess() {
	ctx, school := exampleStart(waqartest.ClockSkew(time.Hour))
	defer school.Stop()
	c := school.Open()
	school.SetScopes(school.APIKey, "students:read", "sessions:read")

	for _, access := range c.CheckAccess(ctx) {
		fmt.Println(access.Scope, access.Err == nil)
	}
	if skew, known := c.ClockSkew(); known {
		fmt.Println("the server is ahead by", skew.Round(time.Minute))
	}
	// Output:
	// students:read true
	// sessions:read true
	// attendance:read false
	// recitations:read false
	// learning_plans:read false
	// the server is ahead by 1h0m0s
}
