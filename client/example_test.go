package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// The first response is lost, and the caller submits twice. The student is enrolled once.
func Example() {
	ctx, school := exampleStart() // the simulator of package waqartest, and a temporary directory
	defer school.Stop()
	school.Inject(waqartest.LoseAnswer())

	c, err := client.Open(school.URL, school.APIKey, school.Outbox)
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = c.Close() }()
	for range 2 {
		student, err := c.Students.Create(ctx, "sis:4711", client.NewStudent{FullName: "مريم أحمد"})
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("joined:", student.Receipt.Joined, "attempts:", student.Receipt.Attempts, student.Resource.FullName)
	}
	fmt.Println("students:", len(school.Students()))
	// Output:
	// joined: false attempts: 2 مريم أحمد
	// joined: true attempts: 2 مريم أحمد
	// students: 1
}

// When the context ends first the write is not lost, and can be awaited after a restart.
func Example_pending() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	impatient, cancel := context.WithCancel(ctx)
	defer cancel()
	school.Inject(waqartest.LoseAnswer())
	school.OnApply(func(waqartest.Effect) { cancel(); school.Offline() })

	_, err := c.Students.Create(impatient, "sis:4711", exampleMaryam)
	fmt.Println("pending:", errors.Is(err, client.ErrPending))

	exampleCheck(c.Close())
	exampleCheck(school.Online())
	c = school.Open()
	fmt.Println(exampleMust(c.Writes.Wait(ctx, "sis:4711")).State, len(school.Students()))
	// Output:
	// pending: true
	// delivered 1
}

// A rejected write is corrected by submitting the new content under the same ref.
func Example_correction() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Inject(waqartest.APIError(422, "validation_failed", waqartest.Detail{Field: "full_name", Message: "needs a family name"}))

	_, err := c.Students.Create(ctx, "sis:4711", client.NewStudent{FullName: "مريم"})
	if refusal, ok := errors.AsType[*client.Error](err); ok && errors.Is(err, client.ErrUnprocessable) {
		fmt.Println(refusal.State, refusal.Fields)
	}
	fmt.Println(exampleMust(c.Students.Create(ctx, "sis:4711", client.NewStudent{FullName: "مريم أحمد"})).Receipt.State)
	// Output:
	// rejected [{full_name needs a family name}]
	// delivered
}

func ExampleError() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	_, err := c.Students.Create(ctx, "sis:4711", client.NewStudent{})
	if e, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(e.Fields[0].Field, "invalid:", errors.Is(err, client.ErrInvalid), "not stored:", errors.Is(err, client.ErrNotStored))
	}

	exampleMust(c.Students.Create(ctx, "sis:4711", exampleMaryam))
	_, err = c.Students.Create(ctx, "sis:4711", exampleYusuf)
	fmt.Println("ref conflict:", errors.Is(err, client.ErrRefConflict))

	session := exampleMust(c.Sessions.Create(ctx, "lesson-1", exampleLesson))
	exampleMust(c.Sessions.Finalize(ctx, session.ID))
	_, err = c.Sessions.Update(ctx, session.ID, client.SessionPatch{Title: client.Set("too late")})
	fmt.Println("lifecycle:", errors.Is(err, client.ErrLifecycle), "rejected:", errors.Is(err, client.ErrRejected))

	_, err = c.Students.Get(ctx, session.ID)
	fmt.Println("not found:", errors.Is(err, client.ErrNotFound))
	// Output:
	// full_name invalid: true not stored: true
	// ref conflict: true
	// lifecycle: true rejected: true
	// not found: true
}

// A field of a patch is absent, null or a value.
func ExampleStudents_Update() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	student := exampleMust(c.Students.Create(ctx, "sis:4711", client.NewStudent{FullName: "مريم أحمد", Notes: new("new")}))

	exampleMust(c.Students.Update(ctx, student.ID, client.StudentPatch{Gender: client.Set(client.Female), Notes: client.Null[string]()}))
	fmt.Println(school.Effects()[1].Body)
	// Output: {"gender":"female","notes":null}
}

func ExampleStudents_All() {
	ctx, school := exampleStart(waqartest.PageSize(2))
	defer school.Stop()
	c := school.Open()
	for _, name := range []string{"Maryam", "Yusuf", "Zaynab"} {
		school.AddStudent(client.NewStudent{FullName: name, ExternalID: new("sis-" + name)})
	}

	for _, filter := range []client.StudentFilter{{}, {ExternalID: "sis-Yusuf"}} {
		var names []string
		for student, err := range c.Students.All(ctx, filter) {
			exampleCheck(err)
			names = append(names, student.FullName)
		}
		fmt.Println(names)
	}
	// Output:
	// [Maryam Yusuf Zaynab]
	// [Yusuf]
}

// Enqueueing returns once the write is on disk. A ref is a placeholder for an id that does not exist yet.
func ExampleRef() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	exampleMust(c.Students.EnqueueCreate(ctx, "sis:4711", exampleMaryam))
	exampleMust(c.Students.EnqueueUpdate(ctx, client.Ref("sis:4711"), client.StudentPatch{Status: new(client.Graduated)}))
	receipt := exampleMust(c.Writes.Wait(ctx, "sis:4711"))
	exampleCheck(c.Flush(ctx))
	fmt.Println(exampleMust(c.Students.Get(ctx, client.IDOf(receipt.ID))).Status)
	// Output: graduated
}

// An update with a name is applied once, however often it is submitted.
func ExampleNamed() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	id := school.AddStudent(exampleMaryam).ID

	for range 2 {
		exampleMust(c.Students.Update(ctx, id, client.StudentPatch{Status: new(client.Inactive)}, client.Named("event:981")))
	}
	fmt.Println("requests:", school.Counts().Requests)
	// Output: requests: 1
}

func ExampleSessions() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	session := exampleMust(c.Sessions.Create(ctx, "class-7:2027-01-04", client.NewSession{Date: exampleMust(client.ParseDate("2027-01-04"))}))
	exampleMust(c.Sessions.Update(ctx, session.ID, client.SessionPatch{Title: client.Set("Fajr circle")}))
	fmt.Println(exampleMust(c.Sessions.Get(ctx, session.ID)).Status)
	exampleMust(c.Sessions.Finalize(ctx, session.ID))
	for s, err := range c.Sessions.All(ctx) {
		exampleCheck(err)
		fmt.Println(s.Date, s.Title.MustGet(), s.Status)
	}
	// Output:
	// open
	// 2027-01-04 Fajr circle finalized
}

// Attendance beyond one request's limits is split into parts.
func ExampleAttendanceService() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	session := exampleMust(c.Sessions.Create(ctx, "assembly", exampleLesson))
	var records []client.AttendanceRecord
	for range 1200 {
		records = append(records, client.AttendanceRecord{StudentID: school.AddStudent(exampleYusuf).ID, Status: client.Present})
	}

	result := exampleMust(c.Attendance.Put(ctx, session.ID, records, client.Named("assembly:attendance")))
	for _, part := range result.Receipt.Parts {
		fmt.Println(part.Ref, part.State)
	}
	counts := map[client.AttendanceStatus]int{}
	for record, err := range c.Attendance.All(ctx, session.ID) {
		exampleCheck(err)
		counts[record.Status]++
	}
	fmt.Println(counts)
	// Output:
	// assembly:attendance#1 delivered
	// assembly:attendance#2 delivered
	// map[present:1200]
}

func ExampleRecitations() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	session := exampleMust(c.Sessions.Create(ctx, "lesson-1", exampleLesson))

	exampleMust(c.Recitations.Create(ctx, "lesson-1:sis:4711", session.ID, client.NewRecitation{
		StudentID:  school.AddStudent(exampleMaryam).ID,
		Type:       client.Memorization,
		Range:      client.QuranRange{From: client.Verse{Surah: 1, Ayah: 1}, To: client.Verse{Surah: 1, Ayah: 7}},
		Evaluation: new(client.Excellent),
	}))
	for r, err := range c.Recitations.All(ctx, session.ID) {
		exampleCheck(err)
		fmt.Println(r.Type, "to ayah", r.Range.To.Ayah, *r.Evaluation)
	}
	// Output: memorization to ayah 7 excellent
}

func ExampleLearningPlans() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.AddLearningPlan(client.LearningPlan{StudentID: school.AddStudent(exampleMaryam).ID, Title: "Juz Amma"})

	for plan, err := range c.LearningPlans.All(ctx) {
		exampleCheck(err)
		fmt.Println(plan.Title, exampleMust(c.LearningPlans.Get(ctx, plan.ID)).StudentID == plan.StudentID)
	}
	// Output: Juz Amma true
}

func ExampleDateOf() {
	justAfterMidnight := time.Date(2027, 1, 4, 0, 30, 0, 0, time.FixedZone("Riyadh", 3*60*60))
	fmt.Println(client.DateOf(justAfterMidnight))
	// Output: 2027-01-04
}

func ExampleParseDate() {
	_, err := client.ParseDate("2027-02-30")
	fmt.Println(err)
	// Output: date: must be a real date in the form YYYY-MM-DD
}

// A session and its dependent writes are stored in one commit, with or without a network.
func ExampleBatch() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	school.Offline()

	b := c.Batch("class-7:2027-01-04")
	student := b.CreateStudent(exampleMaryam, client.Named("sis:4711"))
	lesson := b.CreateSession(exampleLesson)
	b.PutAttendance(lesson, []client.AttendanceRecord{{StudentID: student, Status: client.Present}})
	b.FinalizeSession(lesson)
	for _, receipt := range exampleMust(b.Enqueue(ctx)) {
		fmt.Println(receipt.Ref, receipt.Operation)
	}

	exampleCheck(school.Online())
	exampleCheck(c.Flush(ctx))
	fmt.Println(school.Sessions()[0].Status)
	// Output:
	// sis:4711 createStudent
	// class-7:2027-01-04/2 createSession
	// class-7:2027-01-04/3 putAttendance
	// class-7:2027-01-04/4 finalizeSession
	// finalized
}

func ExampleCall() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	exampleMust(c.Enqueue(ctx, client.Call{Op: "createSession", Ref: "lesson-1", Body: []byte(`{"date":"2027-01-04"}`)}))
	receipt := exampleMust(c.Send(ctx, client.Call{Op: "finalizeSession", Path: client.Params{"session_id": client.Param(client.Ref("lesson-1"))}}))
	fmt.Println(receipt.State, school.Sessions()[0].Status)
	// Output: delivered finalized
}

func ExampleClient_EnqueueAll() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	first := client.Call{Op: "createStudent", Ref: "sis:1", Body: []byte(`{"full_name":"Maryam"}`)}
	second := client.Call{Op: "createStudent", Ref: "sis:2", Body: []byte(`{"full_name":"Yusuf"}`)}

	exampleMust(c.EnqueueAll(ctx, []client.Call{first}))
	for _, receipt := range exampleMust(c.EnqueueAll(ctx, []client.Call{first, second})) {
		fmt.Println(receipt.Ref, "joined:", receipt.Joined)
	}
	// Output:
	// sis:1 joined: true
	// sis:2 joined: false
}

func ExampleClient_Rehearse() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	for _, preview := range exampleMust(c.Rehearse().Try(ctx, []client.Call{
		{Op: "createStudent", Ref: "sis:1", Body: []byte(`{"full_name":"Maryam"}`)},
		{Op: "createStudent", Ref: "sis:1", Body: []byte(`{"full_name":"Maryam"}`)},
		{Op: "createStudent", Ref: "sis:2", Body: []byte(`{"name":"Yusuf"}`)},
	})) {
		fmt.Println("joins:", preview.Joins, "invalid:", errors.Is(preview.Err, client.ErrInvalid))
	}
	fmt.Println("bytes stored:", exampleMust(c.Writes.Status(ctx)).PendingBytes)
	// Output:
	// joins: false invalid: false
	// joins: true invalid: false
	// joins: false invalid: true
	// bytes stored: 0
}

func ExampleRoster_Sync() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()

	for _, phone := range []string{"0500000001", "0500000001", "0500000002"} {
		change := exampleMust(c.Roster.Sync(ctx, "sis:4711", client.NewStudent{FullName: "مريم أحمد", GuardianPhone: &phone}))
		fmt.Println(change.Action, change.Fields)
	}
	exampleCheck(c.Flush(ctx))
	fmt.Println("writes:", school.Counts().Applied)
	// Output:
	// create []
	// unchanged []
	// patch [guardian_phone]
	// writes: 2
}

// The first sync of a school that already has students: bind them, look at the plan, then sync.
func ExampleRoster() {
	ctx, school := exampleStart()
	defer school.Stop()
	c := school.Open()
	existing := school.AddStudent(exampleMaryam)
	roster := map[string]client.NewStudent{"sis:4711": exampleMaryam, "sis:4712": exampleYusuf}

	exampleCheck(c.Roster.Bind(ctx, "sis:4711", existing.ID))
	for _, change := range exampleMust(c.Roster.Plan(ctx, maps.All(roster))).Changes {
		fmt.Println("would", change.Action, change.Ref)
	}
	report := exampleMust(c.Roster.SyncAll(ctx, maps.All(roster)))
	exampleCheck(c.Flush(ctx))
	fmt.Println("created:", report.Created, "unchanged:", report.Unchanged, "students:", len(school.Students()))
	// Output:
	// would create sis:4712
	// created: 1 unchanged: 1 students: 2
}
