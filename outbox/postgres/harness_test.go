package postgres_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestMain(m *testing.M) {
	failpoint.VerifyEdits = true
	os.Exit(pgtest.Main(m))
}

// testEnv is a simulator and a database for replicas to share. Leases run on the database's clock,
// which no test can fake, so these tests use short leases and wait for conditions.
type testEnv struct {
	*testing.T
	ctx  context.Context
	srv  *waqartest.Server
	url  string
	logs logs
}

func newTestEnv(t *testing.T, options ...waqartest.Option) *testEnv {
	t.Parallel()
	return newTestEnvAt(t, pgtest.URL(t), options...)
}

func newTestEnvAt(t *testing.T, url string, options ...waqartest.Option) *testEnv {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &testEnv{T: t, ctx: ctx, url: url, srv: waqartest.Start(t, options...)}
}

type replica struct {
	*client.Client
	store *postgres.Store
}

// withDefaults disables polling, so that a missed notification fails the test. A pooler does not
// carry notifications, so there it polls instead.
func withDefaults(options ...postgres.Option) []postgres.Option {
	if pgtest.IsPooled() {
		return append([]postgres.Option{postgres.WithoutListen(), postgres.PollEvery(20 * time.Millisecond)}, options...)
	}
	return append([]postgres.Option{postgres.PollEvery(time.Hour)}, options...)
}

func (env *testEnv) openStore(options ...postgres.Option) *postgres.Store {
	env.Helper()
	store, err := postgres.Open(env.ctx, env.url, withDefaults(options...)...)
	requireNoError(env, err)
	env.Cleanup(func() { _ = store.Close() })
	return store
}

// openPassiveStore neither listens nor polls.
func (env *testEnv) openPassiveStore() *postgres.Store {
	env.Helper()
	return env.openStore(postgres.WithoutListen(), postgres.PollEvery(time.Hour))
}

func (env *testEnv) openReplica(options ...client.Option) replica {
	env.Helper()
	return env.openReplicaOn(env.openStore(), options...)
}

func (env *testEnv) openReplicaOn(store *postgres.Store, options ...client.Option) replica {
	env.Helper()
	return replica{env.openClientOn(store, options...), store}
}

func (env *testEnv) openClientOn(store outbox.Store, options ...client.Option) *client.Client {
	env.Helper()
	logger := client.WithLogger(slog.New(slog.NewTextHandler(&env.logs, nil)))
	c, err := client.OpenStore(env.srv.URL, env.srv.APIKey, store, append([]client.Option{logger}, options...)...)
	requireNoError(env, err)
	env.Cleanup(func() { requireNoError(env, c.Close()) })
	return c
}

func (env *testEnv) enqueueStudent(r replica, ref string, options ...client.WriteOption) client.Receipt {
	env.Helper()
	receipt, err := r.Students.EnqueueCreate(env.ctx, ref, newStudent(ref), options...)
	requireNoError(env, err)
	return receipt
}

func (env *testEnv) getReceipt(r replica, ref string) client.Receipt {
	env.Helper()
	receipt, err := r.Writes.Get(env.ctx, ref)
	requireNoError(env, err)
	return receipt
}

func (env *testEnv) waitForOutcome(r replica, ref string) client.Receipt {
	env.Helper()
	receipt, err := r.Writes.Wait(env.ctx, ref)
	requireNoError(env, err)
	requireNoError(env, env.ctx.Err()) // a cancelled wait reads the state once more, which would hide a missed signal
	return receipt
}

func (env *testEnv) waitUntil(what string, condition func() bool) {
	env.Helper()
	for !condition() {
		if time.Sleep(10 * time.Millisecond); env.ctx.Err() != nil {
			env.Fatalf("timed out waiting until %s; logs:\n%s", what, env.logs.String())
		}
	}
}

// sentWrites returns the writes that reached the server.
func (env *testEnv) sentWrites() []waqartest.Request {
	return slices.DeleteFunc(env.srv.Requests(), func(r waqartest.Request) bool { return !r.IsWrite() })
}

// studentNames lists the server's students by name, oldest first.
func (env *testEnv) studentNames() string {
	var names []string
	for _, s := range env.srv.Students() {
		names = append(names, s.FullName)
	}
	return strings.Join(names, " ")
}

func (env *testEnv) exec(sql string) {
	env.Helper()
	requireNoError(env, errorOf(connect(env, env.url).Exec(env.ctx, sql)))
}

func (env *testEnv) queryInt(sql string) (n int) {
	env.Helper()
	conn := connect(env, env.url)
	requireNoError(env, conn.QueryRow(env.ctx, sql).Scan(&n))
	requireNoError(env, conn.Close(env.ctx))
	return n
}

func newStudent(name string) client.NewStudent { return client.NewStudent{FullName: name} }

var today = client.DateOf(time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC))

func newAttendance(student client.ID, status client.AttendanceStatus) []client.AttendanceRecord {
	return []client.AttendanceRecord{{StudentID: student, Status: status}}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	requireErrorIs(t, err, nil)
}

func requireErrorIs(t testing.TB, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("the error is %v, expected %v", err, expected)
	}
}

func requireEqual[T comparable](t testing.TB, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Fatalf("%s: got %v, expected %v", what, got, expected)
	}
}

// errorOf drops a call's result.
func errorOf[T any](_ T, err error) error { return err }

type logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

const shortLease = time.Second

// blockFirstWrite blocks the next write in the server until respond is called, and then injects
// fault. waitForRequest returns once that write has arrived.
func (env *testEnv) blockFirstWrite(fault waqartest.Fault) (waitForRequest, respond func()) {
	var held atomic.Bool
	release := make(chan struct{})
	env.srv.InjectFunc(func(r waqartest.Request) waqartest.Fault {
		if !r.IsWrite() || held.Swap(true) {
			return waqartest.Fault{}
		}
		<-release
		return fault
	})
	respond = sync.OnceFunc(func() { close(release) })
	env.Cleanup(respond)
	return func() { env.waitUntil("a write arrives", held.Load) }, respond
}

// requireIdenticalAttempts checks that the server has had the same write n times, and nothing else.
func (env *testEnv) requireIdenticalAttempts(n int) {
	env.Helper()
	sent := env.sentWrites()
	requireEqual(env, "attempts", len(sent), n)
	for _, r := range sent {
		requireEqual(env, "request", r.Key+r.Path+r.Body, sent[0].Key+sent[0].Path+sent[0].Body)
	}
}

// appliedOperations lists the operations that the server applied, in order.
func (env *testEnv) appliedOperations() string {
	var operations []string
	for _, e := range env.srv.Effects() {
		operations = append(operations, e.Operation)
	}
	return strings.Join(operations, " ")
}

// createSession returns a session that is open, and a student who was in the school before the test.
func (env *testEnv) createSession(r replica) (session, studentID client.ID) {
	env.Helper()
	created, err := r.Sessions.Create(env.ctx, "lesson", client.NewSession{Date: today})
	requireNoError(env, err)
	return created.ID, env.srv.AddStudent(newStudent("Pupil")).ID
}

// runInBackground runs fn, and returns a function that waits for its error.
func runInBackground(fn func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return func() error { return <-result }
}
