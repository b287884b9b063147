package postgres_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestOpen_ConcurrentMigration(t *testing.T) {
	env := newTestEnv(t)
	env.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$`)
	var group sync.WaitGroup
	for i := range 6 {
		group.Go(func() {
			store, err := postgres.Open(env.ctx, env.url)
			if err != nil {
				t.Error(err)
				return
			}
			c, err := client.OpenStore(env.srv.URL, env.srv.APIKey, store)
			if err == nil {
				err = errors.Join(errorOf(c.Students.Create(env.ctx, fmt.Sprint(i%2), newStudent("Pupil"))), c.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	requireEqual(t, "schools", env.queryInt(`SELECT count(*) FROM waqar.schools`), 1)
	requireEqual(t, "students", len(env.srv.Students()), 2)
}

func TestOpen_NewerSchema(t *testing.T) {
	env := newTestEnv(t)
	env.openStore()
	env.exec(`INSERT INTO waqar.migrations SELECT max(version) + 1 FROM waqar.migrations`)
	requireErrorIs(t, errorOf(postgres.Open(env.ctx, env.url, postgres.School("new"))), outbox.ErrNewerFormat)
	requireEqual(t, "schools", env.queryInt(`SELECT count(*) FROM waqar.schools`), 1)
}

func TestOpen_SimilarLabel(t *testing.T) {
	env := newTestEnv(t)
	env.openStore(postgres.School("Al Noor"))
	for _, label := range []string{"al noor", "Al Noor ", "AlNoor", "Al\u00a0Noor"} {
		_, err := postgres.Open(env.ctx, env.url, postgres.School(label))
		requireErrorIs(t, err, outbox.ErrInvalid)
		requireEqual(t, "names the existing label: "+err.Error(), strings.Contains(err.Error(), `"Al Noor"`), true)
	}
	env.exec(`INSERT INTO waqar.schools (label) VALUES ('al noor')`) // as an earlier release could
	env.openStore(postgres.School("al noor"))
	env.openStore(postgres.School("Al Noor"))
	requireEqual(t, "schools", env.queryInt(`SELECT count(*) FROM waqar.schools`), 2)
}

func TestOpen_RequireExisting(t *testing.T) {
	env := newTestEnv(t)
	requireErrorIs(t, errorOf(postgres.Open(env.ctx, env.url, postgres.RequireExisting())), fs.ErrNotExist)
	requireEqual(t, "schemas", env.queryInt(`SELECT count(*) FROM pg_namespace WHERE nspname = 'waqar'`), 0)
	env.openStore(postgres.School("noor"))
	env.openStore(postgres.School("noor"), postgres.RequireExisting())
	requireErrorIs(t, errorOf(postgres.Open(env.ctx, env.url, postgres.School("huda"), postgres.RequireExisting())), fs.ErrNotExist)
	requireEqual(t, "schools", env.queryInt(`SELECT count(*) FROM waqar.schools`), 1)
}

func TestVerify_ChecksEveryRow(t *testing.T) {
	env := newTestEnv(t)
	r, otherSchool := env.openReplica(client.WithoutDelivery()), env.openStore(postgres.School("other"))
	batch := r.Batch("import")
	for range 600 { // more than one page
		batch.CreateStudent(newStudent("Pupil"))
	}
	requireNoError(t, errorOf(batch.Enqueue(env.ctx)))
	for _, flipBit := range []string{
		`UPDATE waqar.writes SET data = set_byte(data, 5, get_byte(data, 5) # 1) WHERE ref = 'import'`,
		`UPDATE waqar.writes SET data = set_byte(data, 5, get_byte(data, 5) # 1) WHERE ref = 'import/99'`,
		`UPDATE waqar.schools SET meta = set_byte(meta, 5, get_byte(meta, 5) # 1)`,
	} {
		requireNoError(t, r.store.Verify(env.ctx))
		env.exec(flipBit)
		requireErrorIs(t, r.store.Verify(env.ctx), outbox.ErrDamaged)
		requireNoError(t, otherSchool.Verify(env.ctx))
		env.exec(flipBit)
	}
}

func TestGet_CorruptRecord(t *testing.T) {
	env := newTestEnv(t)
	r := env.openReplica(client.WithoutDelivery())
	env.enqueueStudent(r, "Maryam")
	env.exec(`UPDATE waqar.writes SET data = set_byte(data, 40, get_byte(data, 40) # 1)`)
	requireErrorIs(t, errorOf(r.Writes.Get(env.ctx, "Maryam")), client.ErrDamaged)
}

func TestUpdate_EvictsReplicaStalledMidMessage(t *testing.T) {
	env := newTestEnv(t)
	r := env.openReplica()
	// A pipeline that is never finished is not idle, so the server would wait indefinitely.
	stalled := connect(t, env.url).PgConn()
	requireNoError(t, stalled.Exec(env.ctx, `BEGIN; SET LOCAL idle_in_transaction_session_timeout = '1s'; SELECT FROM waqar.schools FOR UPDATE`).Close())
	stalled.Frontend().SendParse(&pgproto3.Parse{Query: "SELECT"})
	requireNoError(t, stalled.Frontend().Flush())
	requireNoError(t, errorOf(r.Students.Create(env.ctx, "Maryam", newStudent("Maryam"))))
}

// startAsyncCommitServer commits asynchronously by default, and then writes its log only every 10 s.
func startAsyncCommitServer(t *testing.T) (*pgtest.Server, *testEnv) {
	t.Parallel()
	server := pgtest.Private(t, "synchronous_commit=off", "wal_writer_delay=10s", "bgwriter_lru_maxpages=0", "autovacuum=off")
	database, err := server.NewDatabase()
	requireNoError(t, err)
	return server, newTestEnvAt(t, database)
}

func TestUpdate_DurableWithAsyncCommitDefault(t *testing.T) {
	server, env := startAsyncCommitServer(t)
	// This replica does not notice a caller's commit, so no commit of its own makes that durable.
	passive := func() replica {
		return env.openReplicaOn(env.openPassiveStore(), client.WithoutDelivery())
	}
	env.enqueueStudent(passive(), "Maryam")
	requireNoError(t, server.Restart())

	r := passive()
	tx := beginSQL(t, env.url, r.store)
	env.enqueueStudent(r, "Zaid", client.In(tx.in))
	requireNoError(t, tx.exec(`SET LOCAL synchronous_commit = off`))
	requireNoError(t, tx.end(true))
	requireNoError(t, server.Restart())

	requireNoError(t, env.openReplica(client.WithConcurrency(1)).Flush(env.ctx))
	requireEqual(t, "students", env.studentNames(), "Maryam Zaid")
}

func TestDelivery_SurvivesDatabaseCrashes(t *testing.T) {
	server, env := startAsyncCommitServer(t)
	replicas := []replica{env.openReplica(client.WithLease(shortLease)), env.openReplica(client.WithLease(shortLease))}
	// Each crash comes between a write's effect and its response.
	var applied atomic.Int32
	var crashing sync.Mutex
	env.srv.OnApply(func(waqartest.Effect) {
		if n := applied.Add(1); n == 30 || n == 80 {
			crashing.Lock()
			defer crashing.Unlock()
			if err := server.Restart(); err != nil {
				t.Error(err)
			}
		}
	})
	const callers, each = 4, 30
	var results []func() error
	for caller := range callers {
		results = append(results, runInBackground(func() error {
			for i := 0; i < each; {
				ref := fmt.Sprint(caller, "/", i)
				switch _, err := replicas[caller%2].Students.Create(env.ctx, ref, newStudent(ref)); {
				case err == nil:
					i++
				case !errors.Is(err, client.ErrMaybeStored):
					return err
				}
			}
			return nil
		}))
	}
	for _, result := range results {
		requireNoError(t, result())
	}
	requireNoError(t, replicas[0].Flush(env.ctx))
	requireEqual(t, "students", len(env.srv.Students()), callers*each)

	// Nothing polls here, so this is delivered only if one has come back to listening.
	submitter := env.openReplica(client.WithoutDelivery())
	requireNoError(t, errorOf(submitter.Students.Create(env.ctx, "last", newStudent("last"))))

	password := parsePassword(t, env.url)
	requireNoError(t, server.Close())
	_, err := replicas[0].Students.EnqueueCreate(env.ctx, "down", newStudent("down"))
	requireErrorIs(t, err, outbox.ErrUnavailable)
	requireErrorIs(t, replicas[0].Health(env.ctx), outbox.ErrUnavailable)
	requireRedacted(t, password, err, errorOf(postgres.Open(env.ctx, env.url)), env.logs.String())
	requireRedacted(t, env.srv.APIKey, err, env.logs.String())
}

func parsePassword(t *testing.T, database string) string {
	u, err := url.Parse(database)
	requireNoError(t, err)
	password, _ := u.User.Password()
	return password
}

// requireRedacted checks every way of printing the values, and the errors that they wrap.
func requireRedacted(t *testing.T, secret string, values ...any) {
	t.Helper()
	for _, v := range values {
		if text := fmt.Sprintf("%v %+v %#v %s", v, v, v, v); strings.Contains(text, secret) {
			t.Errorf("a secret shows in %s", text)
		}
		switch err := v.(type) {
		case *pgconn.ConnectError:
			t.Errorf("an error holds the connection's settings: %v", err)
		case interface{ Unwrap() error }:
			requireRedacted(t, secret, err.Unwrap())
		case interface{ Unwrap() []error }:
			for _, cause := range err.Unwrap() {
				requireRedacted(t, secret, cause)
			}
		}
	}
}

func TestOpen_RedactsPassword(t *testing.T) {
	env := newTestEnv(t)
	u, err := url.Parse(env.url)
	requireNoError(t, err)
	password := parsePassword(t, env.url)
	if len(password) < 10 { // it is no marker, or the server asks for none
		password = "s3cr3t-marker"
	} else {
		r := env.openReplica()
		requireRedacted(t, password, r.store, r.Client, r, []*postgres.Store{r.store})
	}
	for _, wrong := range []string{
		"postgres://no_such_user:" + password + "@" + u.Host + "/none",
		"postgres://no_such_user@" + u.Host + "/none?password=" + password,
		"postgres://user:" + password + "@" + u.Host + "/none?sslmode=wrong",
		"postgres://user:" + password + "@" + u.Host + "/none?sslmode=verify-full&sslrootcert=" + t.TempDir() + "/absent",
		"postgres://user:" + password + "%zz@" + u.Host + "/none",
		"postgres://user:a@" + password + "@" + u.Host + "/none",
		"postgres://user:1/" + password + "@" + u.Host + "/none",
		"postgres://user:" + password,
		"password = '" + password,
		"password=a " + password,
	} {
		_, err := postgres.Open(env.ctx, wrong)
		requireEqual(t, "refused", err != nil, true)
		requireRedacted(t, password, err)
	}
}

func TestOpen_InvalidOptions(t *testing.T) {
	env := newTestEnv(t)
	requireErrorIs(t, errorOf(postgres.Open(env.ctx, " ")), outbox.ErrInvalid)
	for _, option := range []postgres.Option{postgres.PollEvery(0), postgres.School("a\x00"), postgres.School("\xff"), postgres.School(strings.Repeat("a", 256))} {
		requireErrorIs(t, errorOf(postgres.Open(env.ctx, env.url, option)), outbox.ErrInvalid)
	}
}
