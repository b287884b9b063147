package syncmodel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestMain(m *testing.M) {
	failpoint.VerifyEdits = true
	os.Exit(pgtest.Main(m))
}

// crashMode says what happens to the next commit.
type crashMode = int32

const (
	noCrash crashMode = iota
	crashBeforeCommit
	crashAfterCommit
)

// probe wraps a store's transactions: it counts their work, injects crashes, and shows them the fake clock.
type probe struct {
	commitCount, recordCount atomic.Int64
	crash                    atomic.Int32
}

type probedTx struct {
	outbox.Tx
	probe *probe
}

func (tx probedTx) Now() time.Time {
	if tx.Tx.Now().IsZero() {
		return time.Time{}
	}
	return time.Now()
}

func (tx probedTx) SetMeta(meta []byte) error {
	tx.probe.commitCount.Add(1)
	return tx.Tx.SetMeta(meta)
}

func (tx probedTx) Get(refs []string) ([][]byte, error) {
	tx.probe.recordCount.Add(int64(len(refs)))
	return tx.Tx.Get(refs)
}

func (tx probedTx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	found, err := tx.Tx.Scan(ranges)
	tx.probe.recordCount.Add(int64(len(slices.Concat(found...))))
	return found, err
}

func (tx probedTx) ScanRefs(from, to string, limit int) ([][]byte, error) {
	found, err := tx.Tx.(outbox.RefScanner).ScanRefs(from, to, limit)
	tx.probe.recordCount.Add(int64(len(found)))
	return found, err
}

func (p *probe) wrap(fn func(outbox.Tx) error) func(outbox.Tx) error {
	return func(tx outbox.Tx) error { return fn(probedTx{tx, p}) }
}

var errCrashed = errors.New("crashed")

func (p *probe) update(ctx context.Context, store outbox.Store, fn func(outbox.Tx) error) error {
	mode := p.crash.Load()
	if mode == crashBeforeCommit {
		return errCrashed
	}
	err := store.Update(ctx, p.wrap(fn))
	if mode == crashAfterCommit {
		return errCrashed
	}
	return err
}

type boltStore struct {
	*bolt.Store
	probe *probe
}

func (s boltStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.probe.update(ctx, s.Store, fn)
}

func (s boltStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.View(ctx, s.probe.wrap(fn))
}

type postgresStore struct {
	*postgres.Store
	probe *probe
}

func (s postgresStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.probe.update(ctx, s.Store, fn)
}

func (s postgresStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.View(ctx, s.probe.wrap(fn))
}

// testEnv is a client and a simulator on a fake clock.
type testEnv struct {
	*testing.T
	ctx    context.Context
	server *waqartest.Server
	client *client.Client
	probe  probe
	// url is empty if the store is the file at path.
	profile, path, url, school string
	postgres                   *postgres.Store
}

var schoolCount atomic.Int64

// runScenario runs test on the file store if url is empty, and otherwise in a new school of that database.
func runScenario(t *testing.T, url, profile string, test func(*testEnv), options ...waqartest.Option) {
	synctest.Test(t, func(t *testing.T) {
		options = append(slices.Clone(options), waqartest.InMemory())
		if profile == client.ProfileAPI360 {
			options = append(options, waqartest.API360())
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10_000*time.Hour)
		defer cancel()
		env := &testEnv{T: t, ctx: ctx, server: waqartest.Start(t, options...), profile: profile, url: url,
			path: filepath.Join(t.TempDir(), "waqar.db"), school: fmt.Sprint("school-", schoolCount.Add(1))}
		env.client = env.openClient()
		defer func() { env.requireNoError(env.client.Close()) }()
		test(env)
	})
}

func forEachStore(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("bolt", func(t *testing.T) { test(t, "") })
	t.Run("postgres", func(t *testing.T) { test(t, pgtest.URL(t)) })
}

func runOnBothStores(t *testing.T, test func(*testEnv), options ...waqartest.Option) {
	forEachStore(t, func(t *testing.T, url string) { runScenario(t, url, client.ProfileWaqar, test, options...) })
}

func (env *testEnv) openClient() *client.Client {
	var store outbox.Store
	if env.url == "" {
		file, err := bolt.Open(env.path)
		env.requireNoError(err)
		store = boltStore{file, &env.probe}
	} else {
		database, err := postgres.Open(context.Background(), env.url, postgres.School(env.school), postgres.WithoutListen(), postgres.PollEvery(24*time.Hour))
		env.requireNoError(err)
		store, env.postgres = postgresStore{database, &env.probe}, database
	}
	c, err := client.OpenStore(env.server.URL, env.server.APIKey, store, client.WithProfile(env.profile),
		client.WithHTTPClient(env.server.HTTPClient()), client.WithLogger(slog.New(slog.DiscardHandler)))
	env.requireNoError(err)
	return c
}

func (env *testEnv) requireNoError(err error) {
	env.Helper()
	if err != nil {
		env.Fatal(err)
	}
}

func requireEqual[T comparable](env *testEnv, label string, got, expected T) {
	env.Helper()
	if got != expected {
		env.Fatalf("%s: got %v, expected %v", label, got, expected)
	}
}

func (env *testEnv) flush() {
	env.Helper()
	_, _ = env.client.Sessions.GetLocal(env.ctx, lessonRef) // it adopts staged writes without waiting for a poll
	env.requireNoError(env.client.Flush(env.ctx))
}

// prune passes the replay window, and erases the bodies of resolved writes.
func (env *testEnv) prune() {
	synctest.Sleep(8 * 24 * time.Hour)
	env.requireNoError(env.client.Compact(env.ctx))
}

func (env *testEnv) countWrites(operation string) (count int) {
	for _, request := range env.server.Requests() {
		if request.IsWrite() && (operation == "" || request.Operation == operation) {
			count++
		}
	}
	return count
}

// requireIdle checks that action makes no commit and causes no write request.
func (env *testEnv) requireIdle(action func()) {
	env.Helper()
	synctest.Sleep(time.Minute)
	commitCount, writeCount := env.probe.commitCount.Load(), env.countWrites("")
	action()
	synctest.Sleep(time.Minute)
	requireEqual(env, "commits", env.probe.commitCount.Load(), commitCount)
	requireEqual(env, "write requests", env.countWrites(""), writeCount)
}

const lessonRef = "class-7:2027-01-04"

var lessonDate = client.DateOf(time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC))

func formatStudentRef(index int) string { return fmt.Sprint("sis:", index) }

func newRoster(size int) []client.RosterEntry {
	entries := make([]client.RosterEntry, size)
	for i := range entries {
		entries[i] = client.RosterEntry{Ref: formatStudentRef(i), Student: client.NewStudent{FullName: fmt.Sprint("Student ", i), ExternalID: new(fmt.Sprint(i))}}
	}
	return entries
}

func (env *testEnv) syncRoster(entries []client.RosterEntry, options client.RosterOptions, writeOptions ...client.WriteOption) client.RosterReport {
	env.Helper()
	report, err := env.client.Roster.SyncEntries(env.ctx, entries, options, writeOptions...)
	env.requireNoError(err)
	return report
}

func (env *testEnv) findStudent(index int) client.Student {
	env.Helper()
	for _, student := range env.server.Students() {
		if student.ExternalID.MustGet() == fmt.Sprint(index) {
			return student
		}
	}
	env.Fatalf("the server has no student %d", index)
	return client.Student{}
}

// newLesson returns a lesson in which student i has statuses[i].
func newLesson(statuses ...client.AttendanceStatus) client.SessionState {
	state := client.SessionState{Session: client.NewSession{Date: lessonDate}, Recitations: map[string]client.NewRecitation{}}
	for i, status := range statuses {
		state.Attendance = append(state.Attendance, client.AttendanceRecord{StudentID: client.Ref(formatStudentRef(i)), Status: status})
	}
	return state
}

func newRecitation(studentIndex, lastAyah int) client.NewRecitation {
	return client.NewRecitation{StudentID: client.Ref(formatStudentRef(studentIndex)), Type: client.Review,
		Range: client.QuranRange{From: client.Verse{Surah: 2, Ayah: 1}, To: client.Verse{Surah: 2, Ayah: lastAyah}}}
}

func (env *testEnv) syncLesson(state client.SessionState, options ...client.WriteOption) client.SessionReport {
	env.Helper()
	report, err := env.client.Sessions.Sync(env.ctx, lessonRef, state, options...)
	env.requireNoError(err)
	return report
}

func valueOrZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// requireLesson checks that the server has exactly one session, and that it equals state.
func (env *testEnv) requireLesson(state client.SessionState) {
	env.Helper()
	resolve := func(id client.ID) string {
		if !id.IsRef() {
			return id.String()
		}
		receipt, err := env.client.Writes.Get(env.ctx, id.String())
		env.requireNoError(err)
		return receipt.ID
	}
	requireEqual(env, "sessions", len(env.server.Sessions()), 1)
	session := env.server.Sessions()[0]
	title, _ := session.Title.Get()
	got := []string{fmt.Sprint("session ", title, session.Status == client.SessionFinalized)}
	expected := []string{fmt.Sprint("session ", valueOrZero(state.Session.Title), state.Finalize)}
	for _, row := range env.server.Attendance(session.ID) {
		got = append(got, fmt.Sprintln(row.StudentID, row.Status, valueOrZero(row.Note)))
	}
	for _, row := range state.Attendance {
		expected = append(expected, fmt.Sprintln(resolve(row.StudentID), row.Status, valueOrZero(row.Note)))
	}
	for _, recitation := range env.server.Recitations(session.ID) {
		got = append(got, fmt.Sprintln(recitation.StudentID, recitation.Range))
	}
	for _, recitation := range state.Recitations {
		expected = append(expected, fmt.Sprintln(resolve(recitation.StudentID), recitation.Range))
	}
	slices.Sort(got)
	slices.Sort(expected)
	if !slices.Equal(got, expected) {
		env.Fatalf("the server has\n%q\nexpected\n%q", got, expected)
	}
}
