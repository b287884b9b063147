package client_test

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/failpoint"
)

func TestClient_LinksNoOptionalDependency(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(linked), "go.etcd.io/bbolt") {
		t.Fatalf("go list: %v", err)
	}
	for _, name := range []string{"spf13", "progressbar", "internal/cli", "waqartest", "jackc", "opentelemetry", "\ntesting\n"} {
		if strings.Contains(string(linked), name) {
			t.Errorf("a program that imports client links %s", name)
		}
	}
}

func TestOpen_InvalidOptionsCreateNoFile(t *testing.T) {
	env := newTestEnv(t, client.ProfileWaqar)
	for name, err := range map[string]error{
		"https":         errorOf(client.Open("http://waqar.example", "key", env.path)),
		"base URL":      errorOf(client.Open("", "key", env.path)),
		"API key":       errorOf(client.Open(env.server.URL, "key\n", env.path)),
		"profile":       errorOf(env.openClient(client.WithProfile("other"))),
		"concurrency":   errorOf(env.openClient(client.WithConcurrency(-1))),
		"replay window": errorOf(env.openClient(client.WithReplayWindow(8 * day))),
	} {
		env.requireErrorIs(err, client.ErrInvalid)
		requireEqual(env, err.Error()+" names "+name, strings.Contains(err.Error(), name), true)
	}
	env.requireErrorIs(errorOf(os.Stat(env.path)), fs.ErrNotExist)

	env.reopenClient()
	info, err := os.Stat(env.path)
	env.requireNoError(err)
	requireEqual(env, "mode", info.Mode().Perm(), 0o600)
}

func TestOpen_StoreIsPinnedUntilMoved(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.reopenClient(client.WithSchool("north"))
		env.putInDoubt("in-doubt")
		env.closeClient()
		env.requireErrorIs(errorOf(env.openClient(client.WithSchool("south"))), client.ErrPinned)
		env.requireErrorIs(errorOf(env.openClient(client.WithSchool("north"), client.WithProfile(client.ProfileAPI360))), client.ErrPinned)

		old := env.server
		env.server = waqartest.Start(env, waqartest.InMemory())
		env.server.URL = strings.Replace(old.URL, "127.0.0.1", "localhost", 1)
		env.requireErrorIs(errorOf(env.openClient(client.WithSchool("north"))), client.ErrPinned)
		env.reopenClient(client.WithSchool("north"), client.WithMoveFrom(old.URL))
		env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "in-doubt")), client.ErrUnknown)
		requireEqual(env, "requests", len(env.writeRequests()), 0)
		env.reopenClient(client.WithSchool("north"))
	})
}

func TestEnqueue_PendingBytesLimit(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithMaxPendingBytes(1000))
		env.server.Offline()
		for _, ref := range []string{"a", "b", "c"} {
			env.enqueueStudent(ref)
		}
		env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, "d", maryam)), client.ErrFull, client.ErrNotStored)
		env.requireErrorIs(env.client.Health(env.ctx), client.ErrFull)
		env.enqueueStudent("a") // a deduplicated write uses no capacity
		env.requireNoError(env.server.Online())
		env.flush()
		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "d", maryam)))
		requireEqual(env, "students", len(env.server.Students()), 4)
	})
}

func TestOpen_NewerFormatIsRefused(t *testing.T) {
	env := newTestEnv(t, client.ProfileWaqar)
	env.reopenClient()
	env.closeClient()
	db, err := bbolt.Open(env.path, 0o600, nil)
	env.requireNoError(err)
	env.requireNoError(db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("layout"), []byte("99")) }))
	env.requireNoError(db.Close())
	before := string(env.readOutboxFile())
	env.requireErrorIs(errorOf(env.openClient()), client.ErrNewerFormat)
	requireEqual(env, "unmodified", string(env.readOutboxFile()) == before, true)
}

func TestCommitCount_TwoPerWriteAndNoneWhenIdle(t *testing.T) {
	var commits atomic.Int64
	failpoint.Hook = func(step string) {
		if step == "commit:after" {
			commits.Add(1)
		}
	}
	defer func() { failpoint.Hook = nil }()
	runWithFakeClock(t, func(env *testEnv) {
		env.advanceTime(time.Second)
		commits.Store(0)
		for _, ref := range []string{"a", "b", "c"} {
			env.createSession(ref)
		}
		env.advanceTime(23 * time.Hour)
		requireEqual(env, "commits", commits.Load(), 6)
	})
}
