package engine

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func TestMain(m *testing.M) {
	failpoint.VerifyEdits = true
	m.Run()
}

// testEnv runs transactions on a real file, with a manual clock and no dispatcher.
type testEnv struct {
	*testing.T
	env *environment
	now time.Time
}

// sharedFile makes a file pass for a shared store, in which leases have a term.
type sharedFile struct{ *bolt.Store }

func (sharedFile) Changes() <-chan struct{} { return nil }

// sameBodyDomain treats two requests as overlapping if their bodies are equal.
type sameBodyDomain struct{ Domain }

func (sameBodyDomain) Overwrites(earlier, later *record.Request) bool {
	return earlier.Body == later.Body
}

func newTestEnv(t *testing.T, isShared bool) *testEnv {
	file, err := bolt.Open(filepath.Join(t.TempDir(), "waqar.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	var store outbox.Store = file
	if isShared {
		store = sharedFile{file}
	}
	e := &testEnv{T: t, now: time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)}
	e.env = &environment{profile: profiles[0], store: newStoreHandle(store), api: new(apiclient.Client), digester: new(Digester), domain: sameBodyDomain{}}
	e.env.Now = func() time.Time { return e.now }
	e.env.SetDefaults()
	return e
}

func (e *testEnv) tryUpdate(fn func(*transaction)) (*transaction, error) {
	return runTransaction(e.Context(), e.env, e.env.store.Update, modeUpdate, func(tx *transaction) error {
		fn(tx)
		ordering{tx}.unblockDependents()
		return nil
	})
}

func (e *testEnv) update(fn func(*transaction)) *transaction {
	e.Helper()
	tx, err := e.tryUpdate(fn)
	if err != nil {
		e.Fatal(err)
	}
	return tx
}

func (e *testEnv) insert(ref string, request record.Request) {
	e.Helper()
	e.update(func(tx *transaction) {
		w, err := validateWrite(e.env, &Write{Ref: ref, Request: request}, "")
		abortIf(err)
		_, err = inserter{tx}.insertWrite(w, false)
		abortIf(err)
	})
}

func (e *testEnv) get(ref string) (r *record.Record) {
	e.update(func(tx *transaction) { r = tx.get(ref) })
	return r
}

func (e *testEnv) settle(ref string, state outbox.State, id string) {
	e.update(func(tx *transaction) {
		r := tx.get(ref)
		transitions{tx}.settle(r, state)
		r.ID = id
	})
}

func requireEqual[T comparable](e *testEnv, what string, got, expected T) {
	e.Helper()
	if got != expected {
		e.Fatalf("%s: got %v, expected %v", what, got, expected)
	}
}
