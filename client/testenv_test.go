package client_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
)

const day = 24 * time.Hour

// testEnv holds a simulator, a client connected to it, and the client's outbox file.
type testEnv struct {
	*testing.T
	server       *waqartest.Server
	client       *client.Client
	ctx          context.Context
	path         string
	key          string
	profile      string
	replayWindow time.Duration
	logs         lockedBuffer
	// clockOffset is added to the client's wall clock, in nanoseconds. It does not affect timers.
	clockOffset atomic.Int64
	// openStore, if set, is used instead of the outbox file at path.
	openStore func() (outbox.Store, error)
}

func newTestEnv(t *testing.T, profile string, options ...waqartest.Option) *testEnv {
	env := &testEnv{T: t, profile: profile, replayWindow: 7 * day, path: filepath.Join(t.TempDir(), "waqar.db"), ctx: t.Context()}
	if env.isAPI360() {
		options, env.replayWindow = append(slices.Clone(options), waqartest.API360()), day
	}
	env.server = waqartest.Start(t, options...)
	env.key = env.server.APIKey
	t.Cleanup(func() {
		if env.client != nil {
			_ = env.client.Close()
		}
	})
	return env
}

func (env *testEnv) isAPI360() bool { return env.profile == client.ProfileAPI360 }

var profiles = []string{client.ProfileWaqar, client.ProfileAPI360}

// runWithFakeClock runs a test under both profiles, with an open client. Sleeping takes no time.
func runWithFakeClock(t *testing.T, test func(*testEnv), options ...waqartest.Option) {
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) { runProfileWithFakeClock(t, profile, test, options...) })
	}
}

func runProfileWithFakeClock(t *testing.T, profile string, test func(*testEnv), options ...waqartest.Option) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, profile, append(slices.Clone(options), waqartest.InMemory())...)
		// A stalled write fails the test instead of hanging it.
		var cancel context.CancelFunc
		env.ctx, cancel = context.WithTimeout(env.ctx, 1000*day)
		defer cancel()
		env.reopenClient()
		test(env)
	})
}

// runOverTCP runs a test under both profiles over TCP, with no client open yet.
func runOverTCP(t *testing.T, test func(*testEnv), options ...waqartest.Option) {
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			env := newTestEnv(t, profile, options...)
			var cancel context.CancelFunc
			env.ctx, cancel = context.WithTimeout(env.ctx, 2*time.Minute)
			defer cancel()
			test(env)
		})
	}
}

func (env *testEnv) clientOptions(extraOptions ...client.Option) []client.Option {
	return append([]client.Option{
		client.WithProfile(env.profile),
		client.WithHTTPClient(env.server.HTTPClient()),
		client.WithLogger(slog.New(slog.NewTextHandler(&env.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))),
		client.WithWallClock(func() time.Time { return time.Now().Add(time.Duration(env.clockOffset.Load())) }),
	}, extraOptions...)
}

func (env *testEnv) openClient(options ...client.Option) (*client.Client, error) {
	if env.openStore == nil {
		return client.Open(env.server.URL, env.key, env.path, env.clientOptions(options...)...)
	}
	store, err := env.openStore()
	if err != nil {
		return nil, err
	}
	return client.OpenStore(env.server.URL, env.key, store, env.clientOptions(options...)...)
}

func (env *testEnv) closeClient() {
	env.Helper()
	if env.client != nil {
		env.requireNoError(env.client.Close())
		env.client = nil
	}
}

func (env *testEnv) reopenClient(options ...client.Option) {
	env.Helper()
	env.closeClient()
	c, err := env.openClient(options...)
	env.requireNoError(err)
	env.client = c
}

// advanceTime advances the fake clock by d, then waits until every goroutine is blocked.
func (env *testEnv) advanceTime(d time.Duration) {
	synctest.Sleep(d)
}

func (env *testEnv) requireNoError(err error) {
	env.Helper()
	if err != nil {
		env.Fatal(err)
	}
}

func (env *testEnv) requireAccepted(_ client.Receipt, err error) {
	env.Helper()
	env.requireNoError(err)
}

func (env *testEnv) requireErrorIs(err error, targets ...error) {
	env.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			env.Fatalf("the error is %v, expected one that matches %q", err, target)
		}
	}
}

func (env *testEnv) requireErrorIsNot(err error, targets ...error) {
	env.Helper()
	for _, target := range targets {
		if errors.Is(err, target) {
			env.Fatalf("the error %v must not match %q", err, target)
		}
	}
}

func requireEqual[T comparable](env *testEnv, label string, got, expected T) {
	env.Helper()
	if got != expected {
		env.Fatalf("%s: got %v, expected %v", label, got, expected)
	}
}

// errorOf discards a call's result and returns its error.
func errorOf[T any](_ T, err error) error { return err }

func (env *testEnv) requireState(ref string, state client.State) client.Receipt {
	env.Helper()
	receipt, err := env.client.Writes.Get(env.ctx, ref)
	env.requireNoError(err)
	if receipt.State != state {
		env.Fatalf("%s is %v, expected %v; hold %v, history %+v", ref, receipt.State, state, receipt.Hold, receipt.History)
	}
	return receipt
}

func (env *testEnv) requireHold(ref string, state client.State, reason string) *client.Hold {
	env.Helper()
	hold := env.requireState(ref, state).Hold
	if hold == nil || string(hold.Reason) != reason {
		env.Fatalf("%s is held by %+v, expected %s", ref, hold, reason)
	}
	return hold
}

func (env *testEnv) status() client.Status {
	env.Helper()
	status, err := env.client.Writes.Status(env.ctx)
	env.requireNoError(err)
	return status
}

func (env *testEnv) flush() {
	env.Helper()
	env.requireNoError(env.client.Flush(env.ctx))
}

// writeRequests returns the write requests that reached the server.
func (env *testEnv) writeRequests() []waqartest.Request {
	return slices.DeleteFunc(env.server.Requests(), func(r waqartest.Request) bool { return !r.IsWrite() })
}

// appliedOperations lists the operations that the server applied, in order.
func (env *testEnv) appliedOperations() string {
	var operations []string
	for _, e := range env.server.Effects() {
		operations = append(operations, e.Operation)
	}
	return strings.Join(operations, " ")
}

// requireSingleEffect checks that all write requests were identical and were applied once.
func (env *testEnv) requireSingleEffect() {
	env.Helper()
	sent := env.writeRequests()
	for _, r := range sent {
		if first := sent[0]; r.Key == "" || r.Key != first.Key || r.Body != first.Body || r.Path != first.Path || r.Method != first.Method {
			env.Fatalf("attempts differ: %+v and %+v", first, r)
		}
	}
	requireEqual(env, "effects", len(env.server.Effects()), 1)
}

var maryam = client.NewStudent{FullName: "مريم أحمد"}

func (env *testEnv) enqueueStudent(ref string) {
	env.Helper()
	env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, ref, client.NewStudent{FullName: "Student " + ref}))
}

// addStudent creates a student directly on the server, without a request.
func (env *testEnv) addStudent() client.ID {
	return env.server.AddStudent(client.NewStudent{FullName: "عائشة علي"}).ID
}

var today = client.DateOf(time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC))

func (env *testEnv) createSession(ref string) client.ID {
	env.Helper()
	session, err := env.client.Sessions.Create(env.ctx, ref, client.NewSession{Date: today})
	env.requireNoError(err)
	return session.ID
}

func newAttendance(student client.ID, status client.AttendanceStatus) []client.AttendanceRecord {
	return []client.AttendanceRecord{{StudentID: student, Status: status}}
}

func newRecitation(student client.ID, lastAyah int) client.NewRecitation {
	return client.NewRecitation{StudentID: student, Type: client.Review,
		Range: client.QuranRange{From: client.Verse{Surah: 1, Ayah: 1}, To: client.Verse{Surah: 1, Ayah: lastAyah}}}
}

// makeUnknown stores a write whose first attempt fails with firstFault and whose replay gets a 404.
func (env *testEnv) makeUnknown(ref string, firstFault waqartest.Fault) {
	env.Helper()
	env.server.Inject(firstFault, waqartest.Status(404))
	env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, ref, maryam)), client.ErrUnknown)
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
