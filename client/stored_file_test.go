package client_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// These files were written by the release that introduced format 1. Never regenerate them.
const (
	format1File     = "testdata/format1/waqar.db.gz"
	format1Contents = "testdata/format1/contents.json"
	format1APIKey   = "format-1-api-key"
)

// format1Snapshot is a store's contents as reported by the release that wrote it.
type format1Snapshot struct {
	ClosedAt time.Time
	Writes   map[string]format1Write
	// Sent is what that release sent once it reopened the store, with refs in place of ids.
	Sent []format1Request
	// StagedRefs are student creates committed in a caller's transaction after the last client closed.
	StagedRefs []string
}

type format1Write struct {
	State                           client.State
	ID, Location, Resource          string `json:",omitempty"`
	Operation, Method, Target, Body string `json:",omitempty"`
	AcceptedAt                      time.Time
	Erased                          bool            `json:",omitempty"`
	Problem                         *client.Problem `json:",omitempty"`
	History, Parts                  []string        `json:",omitempty"`
}

type format1Request struct{ Key, Method, Path, Body string }

var format1States = map[string]client.State{
	"pruned": client.Delivered, "synced": client.Delivered, "bound": client.Delivered, "delivered": client.Delivered,
	"rejected": client.Rejected, "unknown": client.Unknown, "cancelled": client.Cancelled, "in-doubt": client.Sending,
	"queued": client.Queued, "lesson": client.Queued,
	"lesson/1": client.Queued, "lesson/2": client.Queued, "lesson/3": client.Queued, "lesson/4": client.Queued,
}

func newFormat1Student(ref string) client.NewStudent {
	return client.NewStudent{FullName: "مريم <&> " + ref, Notes: new("تحفظ جزء عم")}
}

func (env *testEnv) enqueueFormat1Student(ref string) client.Receipt {
	env.Helper()
	receipt, err := env.client.Students.EnqueueCreate(env.ctx, ref, newFormat1Student(ref))
	if ref == "cancelled" {
		env.requireErrorIs(err, client.ErrCancelled)
	} else {
		env.requireNoError(err)
	}
	return receipt
}

// enqueueFormat1Batch enqueues a batch with ref placeholders in its paths and bodies.
func (env *testEnv) enqueueFormat1Batch() []client.Receipt {
	env.Helper()
	b := env.client.Batch("lesson")
	session := b.CreateSession(client.NewSession{Date: today})
	b.PutAttendance(session, slices.Concat(newAttendance(client.Ref("in-doubt"), client.Present), newAttendance(client.Ref("queued"), client.Late)))
	b.CreateRecitation(session, newRecitation(client.Ref("queued"), 7))
	b.FinalizeSession(session)
	receipts, err := b.Enqueue(env.ctx)
	env.requireNoError(err)
	return receipts
}

func (env *testEnv) readFormat1Writes(stagedRefs []string) map[string]format1Write {
	env.Helper()
	states := maps.Clone(format1States)
	for _, ref := range stagedRefs {
		states[ref] = client.Queued
	}
	writes := map[string]format1Write{}
	for ref, state := range states {
		r := env.requireState(ref, state)
		request, err := env.client.Writes.Request(env.ctx, ref)
		env.requireNoError(err)
		write := format1Write{State: r.State, ID: r.ID, Location: r.Location, Resource: r.Resource(),
			Operation: request.Operation, Method: request.Method, Target: request.Target, Body: request.Body,
			AcceptedAt: r.AcceptedAt, Erased: r.Erased, Problem: r.Problem}
		for _, e := range r.History {
			write.History = append(write.History, e.What)
		}
		for _, part := range r.Parts {
			write.Parts = append(write.Parts, part.Ref)
		}
		writes[ref] = write
	}
	return writes
}

// deliverFormat1 opens the outbox and returns the requests sent, with refs in place of the
// simulator's ids, which differ between runs.
func (env *testEnv) deliverFormat1() (sent []format1Request) {
	env.Helper()
	before := len(env.writeRequests())
	env.reopenClient()
	env.requireAccepted(env.client.Writes.Wait(env.ctx, "lesson"))
	env.advanceTime(time.Hour)
	var ids []string
	for _, ref := range []string{"in-doubt", "queued", "lesson/1"} {
		ids = append(ids, env.requireState(ref, client.Delivered).ID, "@"+ref)
	}
	refs := strings.NewReplacer(ids...)
	for _, r := range env.writeRequests()[before:] {
		sent = append(sent, format1Request{r.Key, r.Method, refs.Replace(r.Path), refs.Replace(r.Body)})
	}
	slices.SortFunc(sent, func(a, b format1Request) int { return strings.Compare(a.Path+a.Body, b.Path+b.Body) })
	return sent
}

// loadSnapshot reads the snapshot at path, and advances the clock to its ClosedAt plus an hour.
func (env *testEnv) loadSnapshot(path string) (snapshot format1Snapshot) {
	text, err := os.ReadFile(path)
	env.requireNoError(err)
	env.requireNoError(json.Unmarshal(text, &snapshot))
	env.advanceTime(time.Until(snapshot.ClosedAt) + time.Hour)
	return snapshot
}

// loadFormat1 replaces the outbox file with the fixture.
func (env *testEnv) loadFormat1() format1Snapshot {
	env.closeClient()
	compressed, err := os.ReadFile(format1File)
	env.requireNoError(err)
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	env.requireNoError(err)
	file, err := io.ReadAll(reader)
	env.requireNoError(err)
	env.requireNoError(os.WriteFile(env.path, file, 0o600))
	return env.loadSnapshot(format1Contents)
}

// format1Checks run against each store's fixture.
var format1Checks = map[string]func(*testEnv, format1Snapshot){
	"contents":      checkFormat1Contents,
	"deduplication": checkFormat1Deduplication,
	"delivery":      checkFormat1Delivery,
}

func checkFormat1Contents(env *testEnv, expected format1Snapshot) {
	env.reopenClient(client.WithoutDelivery())
	env.requireNoError(env.client.Verify(env.ctx))
	for ref, got := range env.readFormat1Writes(expected.StagedRefs) {
		// The snapshot has the stored placeholder, where Target shows the session's ref.
		got.Target = strings.Replace(got.Target, `{"@ref":"lesson/1"}`, "{session_id}", 1)
		if !reflect.DeepEqual(got, expected.Writes[ref]) {
			env.Errorf("%s:\ngot  %+v\nexpected %+v", ref, got, expected.Writes[ref])
		}
	}
	requireEqual(env, "the old write is erased", expected.Writes["pruned"].Erased, true)

	counts := map[client.State]int{client.Queued: 5 + len(expected.StagedRefs), client.Sending: 1, client.Delivered: 4, client.Rejected: 1, client.Unknown: 1, client.Cancelled: 1}
	s, listed := env.status(), map[client.State]int{}
	counted := map[client.State]int{client.Queued: s.Queued, client.Sending: s.Sending, client.Delivered: s.Delivered,
		client.Rejected: s.Rejected, client.Unknown: s.Unknown, client.Cancelled: s.Cancelled}
	for r, err := range env.client.Writes.List(env.ctx) {
		env.requireNoError(err)
		listed[r.State]++
	}
	if !maps.Equal(counted, counts) || !maps.Equal(listed, counts) {
		env.Errorf("counted %v and listed %v, expected %v", counted, listed, counts)
	}
}

func checkFormat1Deduplication(env *testEnv, expected format1Snapshot) {
	env.reopenClient(client.WithoutDelivery())
	receipts := env.enqueueFormat1Batch()
	for _, ref := range append([]string{"pruned", "delivered", "rejected", "unknown", "cancelled", "in-doubt", "queued"}, expected.StagedRefs...) {
		receipts = append(receipts, env.enqueueFormat1Student(ref))
	}
	for _, r := range receipts {
		if stored := expected.Writes[r.Ref]; !r.Joined || r.State != stored.State || r.ID != stored.ID {
			env.Errorf("%s was not deduplicated against its %v write: %+v", r.Ref, stored.State, r)
		}
	}
	env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, "pruned", maryam)), client.ErrRefConflict)

	for _, ref := range []string{"synced", "bound"} {
		student := newFormat1Student(ref)
		change, err := env.client.Roster.Sync(env.ctx, ref, student)
		env.requireNoError(err)
		requireEqual(env, ref+" action", change.Action, client.RosterUnchanged)
		student.Notes = new("تحفظ جزء تبارك")
		change, err = env.client.Roster.Sync(env.ctx, ref, student)
		env.requireNoError(err)
		requireEqual(env, ref+" patched fields", strings.Join(change.Fields, " "), "notes")
	}
}

func checkFormat1Delivery(env *testEnv, expected format1Snapshot) {
	// This simulator is new, so it is given the attempt whose response was lost.
	lost := expected.Sent[slices.IndexFunc(expected.Sent, func(r format1Request) bool { return r.Body == expected.Writes["in-doubt"].Body })]
	request, err := http.NewRequestWithContext(env.ctx, lost.Method, env.server.URL+lost.Path, strings.NewReader(lost.Body))
	env.requireNoError(err)
	request.Header = http.Header{"Authorization": {"Bearer " + env.key}, "Content-Type": {"application/json"}, "Idempotency-Key": {lost.Key}}
	response, err := env.server.HTTPClient().Do(request)
	env.requireNoError(err)
	env.requireNoError(response.Body.Close())
	requireEqual(env, "status of the lost response", response.StatusCode, http.StatusCreated)

	if got := env.deliverFormat1(); !slices.Equal(got, expected.Sent) {
		env.Errorf("sent %+v\nexpected %+v", got, expected.Sent)
	}
	requireEqual(env, "students", len(env.server.Students()), 2+len(expected.StagedRefs))
	requireEqual(env, "effects", env.server.Counts().Applied, 6+len(expected.StagedRefs))
	batchOperations := strings.Fields(strings.ReplaceAll(env.appliedOperations(), "createStudent", ""))
	requireEqual(env, "batch order", strings.Join(batchOperations, " "), "createSession putAttendance createRecitation finalizeSession")
	for _, ref := range expected.StagedRefs {
		env.requireState(ref, client.Delivered)
	}
	env.requireState("unknown", client.Unknown)
}

// The fake clock always starts at the same time, and the in-memory simulator always has the same URL.
func TestStoredFile_Format1(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("a bbolt file has the byte order of the machine that wrote it")
	}
	for name, check := range format1Checks {
		t.Run(name, func(t *testing.T) {
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				check(env, env.loadFormat1())
			}, waqartest.APIKey(format1APIKey))
		})
	}
}
