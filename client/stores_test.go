package client_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// storeEnv is a testEnv whose outbox is a file or in PostgreSQL.
type storeEnv struct {
	*testEnv
	// databaseURL is empty for a file. label selects the outbox in the database.
	databaseURL, label string
}

// runOnBothStores is runWithFakeClock on a file and on PostgreSQL.
func runOnBothStores(t *testing.T, test func(*storeEnv), options ...waqartest.Option) {
	t.Run("file", func(t *testing.T) {
		runWithFakeClock(t, func(env *testEnv) { test(&storeEnv{testEnv: env}) }, options...)
	})
	t.Run("postgres", func(t *testing.T) { runOnPostgres(t, test, options...) })
}

func runOnPostgres(t *testing.T, test func(*storeEnv), options ...waqartest.Option) {
	url := pgtest.URL(t)
	runWithFakeClock(t, func(base *testEnv) {
		env := &storeEnv{base, url, base.profile}
		env.openStore = func() (outbox.Store, error) {
			// A goroutine blocked in LISTEN would stop the fake clock.
			store, err := postgres.Open(env.ctx, url, postgres.School(env.label), postgres.WithoutListen(), postgres.PollEvery(time.Hour))
			return fakeClockStore{store}, err
		}
		env.reopenClient()
		test(env)
	}, options...)
}

// fakeClockStore replaces the database's clock with the test's.
type fakeClockStore struct{ *postgres.Store }

type fakeClockTx struct {
	outbox.Tx
	now time.Time
}

func (tx fakeClockTx) Now() time.Time { return tx.now }

func (s fakeClockStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.Update(ctx, func(tx outbox.Tx) error { return fn(fakeClockTx{tx, time.Now()}) })
}

func (s fakeClockStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.View(ctx, func(tx outbox.Tx) error { return fn(fakeClockTx{tx, time.Now()}) })
}

// discardOutbox closes the client. The next one starts with an empty outbox.
func (env *storeEnv) discardOutbox() {
	env.closeClient()
	env.label += "-new"
	env.path += ".new"
}

func (env *storeEnv) executeSQL(sql string) {
	env.Helper()
	conn, err := pgx.Connect(env.ctx, env.databaseURL)
	env.requireNoError(err)
	defer func() { env.requireNoError(conn.Close(env.ctx)) }()
	env.requireNoError(errorOf(conn.Exec(env.ctx, sql)))
}

// snapshotStore copies the store as a crash would leave it, without marking the copy as a backup.
// It returns the function that writes the copy back.
func (env *storeEnv) snapshotStore() (revert func()) {
	env.advanceTime(0)
	if env.databaseURL == "" {
		data, err := os.ReadFile(env.path)
		env.requireNoError(err)
		return func() { env.requireNoError(os.WriteFile(env.path, data, 0o600)) }
	}
	env.executeSQL(`DROP TABLE IF EXISTS saved_schools, saved_writes;
		CREATE TABLE saved_schools AS TABLE waqar.schools; CREATE TABLE saved_writes AS TABLE waqar.writes`)
	return func() {
		env.executeSQL(`DELETE FROM waqar.writes; DELETE FROM waqar.schools;
			INSERT INTO waqar.schools OVERRIDING SYSTEM VALUE TABLE saved_schools; INSERT INTO waqar.writes TABLE saved_writes`)
	}
}

// crashClient closes the client, and discards whatever it commits while closing.
func (env *storeEnv) crashClient() {
	revert := env.snapshotStore()
	env.closeClient()
	revert()
}

// readRequests returns the read requests that reached the server.
func (env *testEnv) readRequests() []waqartest.Request {
	return slices.DeleteFunc(env.server.Requests(), waqartest.Request.IsWrite)
}

func (env *testEnv) requireStudentCount(expected int) {
	env.Helper()
	requireEqual(env, "students on the server", len(env.server.Students()), expected)
}

func (env *testEnv) requireContains(label, text, expected string) {
	env.Helper()
	if !strings.Contains(text, expected) {
		env.Fatalf("%s is %q, expected it to contain %q", label, text, expected)
	}
}

// waitForState waits until ref is settled or needs an operator, and checks its state.
func (env *testEnv) waitForState(ref string, expected client.State) client.Receipt {
	env.Helper()
	_, _ = env.client.Writes.Wait(env.ctx, ref)
	return env.requireState(ref, expected)
}

func (env *testEnv) enqueueCreate(ref string, student client.NewStudent) {
	env.Helper()
	env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, ref, student))
}

// createStudent submits a student, and checks the state in which the write settles.
func (env *testEnv) createStudent(ref string, student client.NewStudent, expected client.State) client.Receipt {
	env.Helper()
	env.enqueueCreate(ref, student)
	return env.waitForState(ref, expected)
}

func newStudentWithExternalID(externalID string) client.NewStudent {
	return client.NewStudent{FullName: "Student " + externalID, ExternalID: &externalID}
}

// failWrites injects fault into every write request.
func (env *testEnv) failWrites(fault waqartest.Fault) {
	env.server.InjectFunc(func(r waqartest.Request) waqartest.Fault {
		if r.IsWrite() {
			return fault
		}
		return waqartest.Fault{}
	})
}

// dumpStore returns the stored bytes of every record.
func (env *storeEnv) dumpStore() string {
	if env.databaseURL == "" {
		return string(env.readOutboxFile())
	}
	conn, err := pgx.Connect(env.ctx, env.databaseURL)
	env.requireNoError(err)
	defer func() { env.requireNoError(conn.Close(env.ctx)) }()
	var data []byte
	env.requireNoError(conn.QueryRow(env.ctx, `SELECT string_agg(data, '') FROM waqar.writes`).Scan(&data))
	return string(data)
}
