package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// Package outbox/postgres has the store for several replicas, and shows In and WithLease.
func ExampleOpenStore() {
	ctx, school := exampleStart()
	defer school.Stop()

	c := exampleMust(client.OpenStore(school.URL, school.APIKey, exampleMust(bolt.Open(school.Outbox))))
	fmt.Println(exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam)).Receipt.State, c.Close())
	// Output: delivered <nil>
}

// Each scope has its own least-privileged key.
func ExampleWithCredentials() {
	ctx, school := exampleStart()
	defer school.Stop()
	school.SetScopes("registrar-key", "students:write")
	school.SetScopes("teacher-key", "sessions:write")
	keys := map[string]string{"students:write": "registrar-key", "sessions:write": "teacher-key"}

	c := school.Open(client.WithCredentials(func(_ context.Context, scope string) (string, error) { return keys[scope], nil }))
	exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam))
	exampleMust(c.Sessions.Create(ctx, "lesson-1", exampleLesson))
	for _, effect := range school.Effects() {
		fmt.Println(effect.Operation, effect.APIKey)
	}
	// Output:
	// createStudent registrar-key
	// createSession teacher-key
}

// A write in doubt is replayed under a new API key only if the two are declared to share idempotency keys.
func ExampleWithSameCaller() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.Status(503).AfterApplying().RetryAfter("3600"))
	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))
	exampleAfterAttempt(ctx, c, "sis:4711")

	oldKey := school.APIKey
	school.AddKey("new-key")
	rotated := client.WithCredentials(func(context.Context, string) (string, error) { return "new-key", nil })
	c = school.Open(rotated, client.WithSameCaller(oldKey, "new-key"))
	exampleMust(c.Writes.LiftWait(ctx, "sis:4711", client.Decision{}))
	fmt.Println(exampleMust(c.Writes.Wait(ctx, "sis:4711")).State, len(school.Students()))
	// Output: delivered 1
}

func ExampleWithProfile() {
	ctx, school := exampleStart(waqartest.API360())
	defer school.Stop()
	c := school.Open(client.WithProfile(client.ProfileAPI360))

	_, err := c.Students.Create(ctx, "sis:4711", client.NewStudent{FullName: "مريم أحمد", Notes: new(strings.Repeat("n", 70_000))})
	fmt.Println("too large for the gateway to protect:", errors.Is(err, client.ErrInvalid))
	// Output: too large for the gateway to protect: true
}

// An outbox is pinned to its URL, profile and school, and changes them only on purpose.
func ExampleWithSchool() {
	ctx, school := exampleStart()
	defer school.Stop()
	exampleCheck(school.Open(client.WithSchool("north")).Close())

	_, err := client.Open(school.URL, school.APIKey, school.Outbox, client.WithSchool("south"))
	fmt.Println("pinned:", errors.Is(err, client.ErrPinned))
	c := school.Open(client.WithSchool("north-campus"), client.WithMoveFrom(school.URL))
	fmt.Println(exampleMust(c.Writes.Status(ctx)).School)
	// Output:
	// pinned: true
	// north-campus
}

func ExampleWithoutDelivery() {
	ctx, school := exampleStart()
	defer school.Stop()

	c := school.Open(client.WithoutDelivery())
	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))
	fmt.Println("delivers:", c.Delivers(), "requests:", school.Counts().Requests)
	exampleCheck(school.Open().Flush(ctx))
	fmt.Println("applied:", school.Counts().Applied)
	// Output:
	// delivers: false requests: 0
	// applied: 1
}

// Limit the load on a small server: one request at a time, and at most 50 a second.
func ExampleWithConcurrency() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithConcurrency(1), client.WithQuota(50), client.WithAttemptTimeout(10*time.Second))

	for _, name := range []string{"Maryam", "Yusuf", "Zaynab"} {
		exampleMust(c.Students.EnqueueCreate(ctx, "sis:"+name, client.NewStudent{FullName: name}))
	}
	exampleCheck(c.Flush(ctx))
	for _, student := range school.Students() {
		fmt.Println(student.FullName)
	}
	// Output:
	// Maryam
	// Yusuf
	// Zaynab
}

// A write in doubt becomes unknown shortly before its replay window ends.
func ExampleWithReplayWindow() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithReplayWindow(10 * time.Hour))
	school.Inject(waqartest.Status(503).RetryAfter("3600"))
	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))

	receipt := exampleAfterAttempt(ctx, c, "sis:4711")
	fmt.Println(receipt.WindowEnds.Sub(receipt.AcceptedAt).Round(10 * time.Minute))
	// Output: 9h30m0s
}

func ExampleWithMaxPendingBytes() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithMaxPendingBytes(500))
	school.Offline()

	for _, ref := range []string{"sis:1", "sis:2"} {
		_, err := c.Students.EnqueueCreate(ctx, ref, exampleMaryam)
		fmt.Println(ref, "full:", errors.Is(err, client.ErrFull))
	}
	// Output:
	// sis:1 full: false
	// sis:2 full: true
}

func ExampleWithVerification() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithVerification())
	exampleMust(c.Sessions.Create(ctx, "lesson-1", exampleLesson))

	stranger := client.IDOf("0b8f6c1e-7d52-4c39-9a41-5e2f8d7c6b10")
	result, _ := c.Attendance.Put(ctx, client.Ref("lesson-1"), []client.AttendanceRecord{{StudentID: stranger, Status: client.Present}})
	fmt.Println(result.Receipt.State, "attempts:", result.Receipt.Attempts, result.Receipt.Problem.Fields)
	// Output: rejected attempts: 0 [{records[0].student_id is not in this school}]
}

func ExampleWithConfirmation() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithConfirmation())

	fmt.Println(exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam)).Receipt.Confirmation)
	// Output: confirmed
}

// This school holds one session a day, so its date identifies it.
func ExampleWithReconciler() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithReconciler(func(_ context.Context, write client.StoredRequest) (client.Finding, error) {
		var sent client.NewSession
		if write.Operation == "createSession" && json.Unmarshal([]byte(write.Body), &sent) == nil {
			for _, session := range school.Sessions() {
				if session.Date.Equal(sent.Date.Time) {
					return client.Applied(session.ID.String(), "it is that day's only session"), nil
				}
			}
		}
		return client.Finding{}, nil
	}))
	school.Inject(waqartest.LoseAnswer(), waqartest.Status(422))

	for _, event := range exampleMust(c.Sessions.Create(ctx, "lesson-1", exampleLesson)).Receipt.History {
		fmt.Println(event.What)
	}
	// Output:
	// in_doubt
	// refused
	// reconciled_applied
}

func ExampleWithAyahCounts() {
	ctx, school := exampleStart()
	defer school.Stop()
	var counts [114]int
	counts[1] = 285 // al-Baqarah has 286 in Hafs; give all 114 of your own reading
	for i := range counts {
		counts[i] = max(counts[i], 3)
	}
	c := school.Open(client.WithAyahCounts(counts))
	exampleMust(c.Sessions.EnqueueCreate(ctx, "lesson-1", exampleLesson))

	for _, ayah := range []int{286, 285} {
		_, err := c.Recitations.EnqueueCreate(ctx, "recitation-1", client.Ref("lesson-1"), client.NewRecitation{
			StudentID: school.AddStudent(exampleMaryam).ID,
			Type:      client.Review,
			Range:     client.QuranRange{From: client.Verse{Surah: 2, Ayah: 280}, To: client.Verse{Surah: 2, Ayah: ayah}},
		})
		fmt.Println(ayah, "invalid:", errors.Is(err, client.ErrInvalid))
	}
	// Output:
	// 286 invalid: true
	// 285 invalid: false
}

func ExampleWithSpec() {
	ctx, school := exampleStart()
	defer school.Stop()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL.Path)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"award":{"serial":"A-17"}}`)
	}))
	defer other.Close()
	const document = `
openapi: 3.1.0
paths:
  /awards:
    post:
      operationId: issueAward
      requestBody: {content: {application/json: {schema: {type: object, required: [juz]}}}}
      responses: {"201": {description: Issued.}}
`
	c := exampleMust(client.Open(other.URL, "api-key", school.Outbox, client.WithSpec([]byte(document))))
	receipt := exampleMust(c.Send(ctx, client.Call{Op: "issueAward", Ref: "award:4711:30", Body: []byte(`{"juz":30}`), IDAt: "award.serial"}))
	fmt.Println(receipt.ID)
	exampleCheck(c.Close())
	// Output:
	// POST /awards
	// A-17
}

// A typed call that the loaded document would refuse fails before it is stored.
func ExampleWithSpecFile() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithSpecFile("testdata/spec/madrasa.yaml"))

	_, err := c.Students.Create(ctx, "sis:4711", exampleMaryam)
	fmt.Println(err)
	// Output: write "sis:4711": op: the loaded document has no createStudent
}

// An in-memory simulator can only be reached through its own HTTP client.
func ExampleWithHTTPClient() {
	ctx, school := exampleStart(waqartest.InMemory())
	defer school.Stop()
	c := school.Open(client.WithHTTPClient(school.HTTPClient()))

	fmt.Println(exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam)).Receipt.State)
	// Output: delivered
}

// Only conditions that need an operator are logged.
func ExampleWithLogger() {
	ctx, school := exampleStart()
	defer school.Stop()
	messageOnly := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key != slog.MessageKey {
			return slog.Attr{}
		}
		return a
	}
	c := school.Open(client.WithLogger(slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: messageOnly}))))

	school.Inject(waqartest.LoseAnswer())
	exampleMust(c.Students.Create(ctx, "sis:1", exampleMaryam))
	school.Inject(waqartest.Status(422))
	_, _ = c.Students.Create(ctx, "sis:2", exampleYusuf)
	// Output:
	// msg="waqar: created a new outbox; if this school had one before, check the path or label and the volume"
	// msg="waqar: a write was rejected: correct or cancel it"
}

func ExampleWithExtension() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open(client.WithExtension(client.Extension{Start: func(c *client.Client) (func() error, error) {
		return func() error {
			status, err := c.Writes.Status(ctx)
			fmt.Println("delivered by closing time:", status.Delivered)
			return err
		}, nil
	}}))

	exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam))
	// Output: delivered by closing time: 1
}
