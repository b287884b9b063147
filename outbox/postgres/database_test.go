package postgres_test

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func newPool(t *testing.T, url string, size int32) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	requireNoError(t, err)
	config.MaxConns = size
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	requireNoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func openDatabase(t *testing.T, pool *pgxpool.Pool, options ...postgres.Option) *postgres.Database {
	t.Helper()
	db, err := postgres.OpenDatabase(t.Context(), pool, withDefaults(options...)...)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, db.Close()) })
	return db
}

func (env *testEnv) openSchool(db outbox.Database, label string) *postgres.Store {
	env.Helper()
	store, err := db.OpenSchool(env.ctx, label)
	requireNoError(env, err)
	return store.(*postgres.Store)
}

func (env *testEnv) setMeta(store outbox.Store, meta string) error {
	return store.Update(env.ctx, func(tx outbox.Tx) error { return tx.SetMeta([]byte(meta)) })
}

func (env *testEnv) waitForLabel(db outbox.Database, label string) {
	env.Helper()
	var labels []string
	for !slices.Contains(labels, label) {
		var err error
		labels, err = db.WaitForChanges(env.ctx)
		requireNoError(env, err)
	}
}

func (env *testEnv) formatSummaries(db outbox.Database, labels ...string) (text string) {
	env.Helper()
	summaries, err := db.ReadSummaries(env.ctx, labels...)
	requireNoError(env, err)
	for _, summary := range summaries {
		text += fmt.Sprintf("[%s %s %t]", summary.Label, summary.Meta, summary.HasStaged)
	}
	return text
}

func stageRow(tx outbox.Tx) error {
	return tx.Put([]outbox.Row{{Ref: "staged", Version: 1, Staged: true, State: outbox.Queued, Data: []byte{1}}})
}

func TestDatabase_ReadSummaries(t *testing.T) {
	env := newTestEnv(t)
	pool := newPool(t, env.url, 2)
	db := openDatabase(t, pool)
	requireNoError(t, env.setMeta(env.openSchool(db, "noor"), "meta"))
	env.openSchool(db, "huda")
	requireNoError(t, pgx.BeginFunc(env.ctx, pool, func(tx pgx.Tx) error {
		requireErrorIs(t, db.Tx("absent", tx)(env.ctx, stageRow), outbox.ErrInvalid)
		return db.Tx("huda", tx)(env.ctx, stageRow)
	}))
	requireEqual(t, "all", env.formatSummaries(db), "[huda  true][noor meta false]")
	requireEqual(t, "selected", env.formatSummaries(db, "noor", "absent", "\xff"), "[noor meta false]")
	labels, err := db.Schools(env.ctx)
	requireNoError(t, err)
	requireEqual(t, "labels", fmt.Sprint(labels), "[huda noor]")
}

func TestDatabase_WaitForChanges(t *testing.T) {
	env := newTestEnv(t)
	existing := env.openStore(postgres.School("existing"))
	pool := newPool(t, env.url, 2)
	db := openDatabase(t, pool)
	for range 3 {
		requireNoError(t, env.setMeta(existing, "changed"))
		env.waitForLabel(db, "existing")
	}
	requireNoError(t, env.openSchool(db, "opened later").Close())
	requireNoError(t, pgx.BeginFunc(env.ctx, pool, func(tx pgx.Tx) error { return db.Tx("opened later", tx)(env.ctx, stageRow) }))
	env.waitForLabel(db, "opened later")

	// With the default options, which must also work behind a pooler, a poll discovers a new school.
	defaults, err := postgres.OpenDatabaseURL(env.ctx, env.url)
	requireNoError(t, err)
	env.openStore(postgres.School("created elsewhere"))
	env.waitForLabel(defaults, "created elsewhere")
	requireEqual(t, "formatted", fmt.Sprintf("%#v", defaults), "PostgreSQL outbox database")
	requireNoError(t, defaults.Close())
	requireErrorIs(t, errorOf(defaults.OpenSchool(env.ctx, "existing")), outbox.ErrClosed)
}

func TestDatabase_CloseKeepsCallerPool(t *testing.T) {
	env := newTestEnv(t)
	pool := newPool(t, env.url, 2)
	db := openDatabase(t, pool)
	closed, open := env.openSchool(db, "noor"), env.openSchool(db, "huda")
	requireNoError(t, closed.Close())
	requireErrorIs(t, env.setMeta(closed, "meta"), outbox.ErrClosed)
	requireNoError(t, env.setMeta(open, "meta"))
	requireNoError(t, db.Close())
	requireErrorIs(t, env.setMeta(open, "meta"), outbox.ErrClosed)
	requireNoError(t, pool.Ping(env.ctx))
}

func TestOpenDatabase_InvalidArguments(t *testing.T) {
	env := newTestEnv(t)
	pool := newPool(t, env.url, 1)
	requireErrorIs(t, errorOf(postgres.OpenDatabase(env.ctx, nil)), outbox.ErrInvalid)
	requireErrorIs(t, errorOf(postgres.OpenDatabase(env.ctx, pool, postgres.School("noor"))), outbox.ErrInvalid)
	requireErrorIs(t, errorOf(postgres.OpenDatabase(env.ctx, pool, postgres.RequireExisting())), fs.ErrNotExist)
	requireErrorIs(t, errorOf(openDatabase(t, pool).OpenSchool(env.ctx, "a\x00")), outbox.ErrInvalid)
}

func TestDatabase_ReadersAndWritersDoNotStarve(t *testing.T) {
	env := newTestEnv(t)
	db := openDatabase(t, newPool(t, env.url, 3))
	other := env.openSchool(db, "other")
	for _, blockWriters := range []bool{false, true} {
		var running atomic.Int32
		release := make(chan struct{})
		var blocked sync.WaitGroup
		var transactions []outbox.Transaction
		for i := range 6 {
			store := env.openSchool(db, fmt.Sprint("busy", i))
			transactions = append(transactions, map[bool]outbox.Transaction{false: store.View, true: store.Update}[blockWriters])
		}
		for _, begin := range transactions {
			blocked.Go(func() { _ = begin(env.ctx, func(outbox.Tx) error { running.Add(1); <-release; return nil }) })
		}
		env.waitUntil("all slots are taken", func() bool { return running.Load() >= 2 })
		begin := map[bool]outbox.Transaction{false: other.Update, true: other.View}[blockWriters]
		err := begin(env.ctx, func(outbox.Tx) error { return nil })
		close(release)
		blocked.Wait()
		requireNoError(t, err)
		requireEqual(t, "transactions run", running.Load(), 6)
	}
}

func TestDatabase_EnqueueWithPoolExhausted(t *testing.T) {
	env := newTestEnv(t)
	pool := newPool(t, env.url, 1)
	db := openDatabase(t, pool)
	r := env.openReplicaOn(env.openSchool(db, "noor"))
	requireNoError(t, pgx.BeginFunc(env.ctx, pool, func(tx pgx.Tx) error {
		return errorOf(r.Students.EnqueueCreate(env.ctx, "Maryam", newStudent("Maryam"), client.In(db.Tx("noor", tx))))
	}))
	env.waitForOutcome(r, "Maryam")
	requireEqual(t, "students", env.studentNames(), "Maryam")
}

func TestDatabase_DeadConnectionDoesNotResetCallerPool(t *testing.T) {
	if pgtest.IsPooled() {
		t.Skip("behind a pooler, a client connection has no backend of its own")
	}
	env := newTestEnv(t)
	pool := newPool(t, env.url, 4)
	store := env.openSchool(openDatabase(t, pool, postgres.WithoutListen()), "noor")
	var conns []*pgxpool.Conn
	for range 4 {
		conn, err := pool.Acquire(env.ctx)
		requireNoError(t, err)
		conns = append(conns, conn)
	}
	survivor := conns[0].Conn()
	requireNoError(t, errorOf(survivor.Exec(env.ctx, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
		WHERE datname = current_database() AND pid <> pg_backend_pid()`)))
	for _, conn := range conns[1:] {
		conn.Release()
	}
	err := env.setMeta(store, "meta")
	conns[0].Release()
	requireNoError(t, err)
	idle := pool.AcquireAllIdle(env.ctx)
	isKept := slices.ContainsFunc(idle, func(conn *pgxpool.Conn) bool { return conn.Conn() == survivor })
	for _, conn := range idle {
		conn.Release()
	}
	requireEqual(t, "the caller's connection is kept", isKept, true)
}

func TestDatabase_ThousandSchoolsShareOnePoll(t *testing.T) {
	env := newTestEnv(t)
	first := env.openPassiveStore()
	requireNoError(t, first.Close())
	env.exec(`INSERT INTO waqar.schools (label) SELECT 'school ' || n FROM generate_series(1, 1000) n`)
	pool := newPool(t, env.url, 4)
	start := time.Now()
	db := openDatabase(t, pool, postgres.PollEvery(time.Second))
	summaries, err := db.ReadSummaries(env.ctx)
	requireNoError(t, err)
	requireEqual(t, "summaries", len(summaries), 1001)
	t.Logf("opened and read all summaries in %v", time.Since(start))
	for _, summary := range summaries {
		env.openSchool(db, summary.Label)
	}

	start, acquiredBefore := time.Now(), pool.Stat().AcquireCount()
	ctx, cancel := context.WithTimeout(env.ctx, 3*time.Second)
	defer cancel()
	requireErrorIs(t, errorOf(db.WaitForChanges(ctx)), context.DeadlineExceeded)
	// One poll follows the LISTEN, and one may straddle the start.
	polls, maxPolls := pool.Stat().AcquireCount()-acquiredBefore, int64(time.Since(start).Seconds())+2
	if polls > maxPolls {
		t.Fatalf("got %d queries while idle, expected at most %d", polls, maxPolls)
	}
	if !pgtest.IsPooled() {
		const countSQL = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'`
		const testConnections = 2
		requireEqual(t, "within the pool and one listener", env.queryInt(countSQL) <= int(pool.Stat().TotalConns())+1+testConnections, true)
	}
}
