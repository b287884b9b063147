// Package client is the Go SDK for Waqar, an API for Quran schools. A write that it has accepted
// is never lost and never applied twice. Where it cannot know the outcome, it says so.
//
// The types come from a reconstruction of Waqar's OpenAPI document, which has never been run
// against the live service. [WithSpec] loads the official document.
//
// # Terms
//
// Every write is committed to the outbox, a local file or a PostgreSQL database, before it is
// sent. The client then delivers it in the background, also after a restart.
//
// A ref is your own permanent name for a write, such as "sis:4711". Submitting the same ref and
// content again returns the first write and sends nothing. [Ref] stands for the id that the write
// creates, so later writes can use it before it is delivered.
//
// A write is in doubt when an attempt may have been applied but no response says so, for example
// after a timeout. The client replays it with the same idempotency key, and the server returns its
// stored response instead of applying it again.
//
// The replay window is how long the server stores that response: 7 days by default. A write still
// in doubt at the end of it becomes [Unknown], and is not sent again without a decision.
//
// # A first write
//
//	c, err := client.Open(baseURL, apiKey, "waqar.db")
//	if err != nil {
//		return err
//	}
//	defer c.Close()
//	student, err := c.Students.Create(ctx, "sis:4711", client.NewStudent{FullName: "مريم أحمد"})
//
// A method such as [Students.Create] stores the write, sends it ahead of any backlog, and waits.
// A method such as [Students.EnqueueCreate] returns once the write is stored. A job that must
// deliver before it exits calls [Client.Flush].
//
// # Errors
//
// An error does not always mean that the write failed. Test it with [errors.Is]:
//
//	switch {
//	case err == nil: // applied; student.ID is the server's id
//	case errors.Is(err, client.ErrPending): // stored, and still being delivered
//	case errors.Is(err, client.ErrRejected): // not applied; correct it under the same ref
//	case errors.Is(err, client.ErrUnknown): // may have been applied; see Writes.Resolve
//	case errors.Is(err, client.ErrNotStored): // not accepted, for example invalid input
//	default: // submitting the same ref and content again is always safe
//	}
//
// [Error] has the HTTP status and the invalid fields. [Writes] inspects and fixes stored writes,
// singly or in bulk, and [github.com/waqargo/waqar-go/client/console] does so in a browser.
//
// # Batches
//
// A [Batch] stores related writes in one commit, online or not. Writes to one student or session
// are delivered in the order accepted.
//
//	b := c.Batch("class-7:2027-01-04")
//	session := b.CreateSession(client.NewSession{Date: client.DateOf(time.Now())})
//	b.PutAttendance(session, []client.AttendanceRecord{{StudentID: client.Ref("sis:4711"), Status: client.Present}})
//	b.FinalizeSession(session)
//	receipts, err := b.Enqueue(ctx)
//
// # Desired state
//
// [Sessions.Sync] takes a whole lesson after every edit, and [Roster] takes each student. Both store
// only the difference, so unchanged input sends nothing. A write that was never sent is replaced.
//
//	lesson, err := c.Sessions.Sync(ctx, "class-7:2027-01-05", state)
//	report, err := c.Roster.SyncAll(ctx, maps.All(students)) // map[string]client.NewStudent
//
// # Many schools
//
// A client serves one school. A [Manager] serves many from one directory or database, and
// [Manager.Client] returns the client of each.
//
// # Testing
//
// Package [github.com/waqargo/waqar-go/client/waqartest] is a simulator that can inject
// faults. It is not the live service.
//
//	server := waqartest.Start(t)
//	c, err := client.Open(server.URL, server.APIKey, filepath.Join(t.TempDir(), "waqar.db"))
package client
