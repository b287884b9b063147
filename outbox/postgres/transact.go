package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/outbox"
)

// stallTimeout is how long a replica may be idle inside a transaction. It is less than the two
// thirds of a default lease that the others always have left, so one stall expires no other replica's lease.
const stallTimeout = 5 * time.Second

// Settings are local to each transaction, so they work through a pooler and affect no other session.
// The planner settings leave an index scan as the only plan, whatever the table's size when it was made.
var settingsSQL = fmt.Sprintf(`SELECT
	set_config('idle_in_transaction_session_timeout', '%d', true), set_config('lock_timeout', '1s', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true)`, stallTimeout.Milliseconds())

// hasStagedSQL is an expression that tests whether the school s has staged rows.
const hasStagedSQL = `(SELECT queue_key FROM waqar.writes
	WHERE school = s.id AND queue_key >= '` + stagedFrom + `' AND queue_key < '` + stagedTo + `' ORDER BY queue_key LIMIT 1) IS NOT NULL`

const (
	// The label is compared because a restored database can give the id to another school.
	schoolSQL = `SELECT meta, commits FROM waqar.schools WHERE id = $1 AND label = $2`

	// This follows the school's lock, so the clock is read after any wait for it. From here on only
	// a caller's open transaction can block, and the whole school would wait, hence the short timeout.
	startSQL = `SELECT clock_timestamp(), set_config('lock_timeout', '20ms', true), ` + hasStagedSQL + ` FROM (SELECT $1::integer AS id) s`

	// The commit then takes the lock that serializes all notifying transactions, with no timeout.
	finishSQL = `UPDATE waqar.schools SET meta = $2, commits = commits + 1 WHERE id = $1
		RETURNING waqar.announce(id, $3), set_config('lock_timeout', '0', true)`

	// The server's own timeout misses a replica that stalls partway through sending or receiving.
	evictSQL = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE backend_xid = (SELECT xmax FROM waqar.schools WHERE id = $1) AND usename = current_user
		AND wait_event_type = 'Client' AND state_change < clock_timestamp() - make_interval(secs => $2)`
)

// PrefetchNext implements [outbox.PrefetchStore].
func (s *Store) PrefetchNext(refs []string) { s.prefetchRefs.Store(&refs) }

// Update implements [outbox.Store].
func (s *Store) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	t, err := s.lockSchool(ctx)
	if err != nil {
		return err
	}
	defer t.end()
	if err := t.run(fn); err != nil {
		return err
	}
	if t.changed {
		t.batch.Queue(finishSQL, s.schoolID, t.meta, s.senderID)
		t.batch.Queue("COMMIT")
		if err := t.send(); err != nil {
			return err
		}
		t.commits++
	}
	s.db.watcher.recordUpdate(s, t.commits)
	return nil
}

// lockSchool gives up its connection after each lock timeout, so other schools' writers can run.
func (s *Store) lockSchool(ctx context.Context) (*tx, error) {
	for {
		t, err := s.begin(ctx, true)
		if sqlState(err) != lockNotAvailable {
			return t, err
		}
		_, err = withConnection(ctx, s.db, func(conn *pgxpool.Conn) (pgconn.CommandTag, error) {
			return conn.Exec(ctx, evictSQL, s.schoolID, stallTimeout.Seconds())
		})
		if err != nil {
			return nil, classifyError(err)
		}
	}
}

// View implements [outbox.Store].
func (s *Store) View(ctx context.Context, fn func(outbox.Tx) error) error {
	t, err := s.begin(ctx, false)
	if err != nil {
		return err
	}
	defer t.end()
	return t.run(fn)
}

// begin starts a transaction, which holds the school's lock if locking is true. After a server
// restart every connection in a caller's pool can be dead, so it tries up to that many.
func (s *Store) begin(ctx context.Context, locking bool) (*tx, error) {
	for attempt := 0; ; attempt++ {
		t, err := s.acquireConnection(ctx, locking)
		if err != nil {
			return nil, err
		}
		err = t.start()
		if err == nil {
			return t, nil
		}
		isDead := t.conn.Conn().IsClosed()
		t.end()
		if !isDead || s.db.ownsPool || ctx.Err() != nil || attempt > cap(s.db.readSlots) {
			return nil, err
		}
	}
}

func (s *Store) acquireConnection(ctx context.Context, locking bool) (*tx, error) {
	if s.isClosed.Load() || s.db.watcher.isStopped() {
		return nil, outbox.ErrClosed
	}
	slots := []semaphore{s.readSlots, s.db.readSlots}
	if locking {
		slots = []semaphore{s.writeSlots, s.db.writeSlots}
	}
	if err := acquireSlots(ctx, slots); err != nil {
		return nil, classifyError(err)
	}
	conn, err := s.db.acquire(ctx)
	if err != nil {
		releaseSlots(slots)
		return nil, classifyError(err)
	}
	return &tx{ctx: ctx, store: s, conn: conn, slots: slots, locking: locking}, nil
}

// start begins the transaction and reads, in the same round trip, what every transaction needs first.
func (t *tx) start() error {
	s := t.store
	beginSQL, lockClause := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ""
	if t.locking {
		beginSQL, lockClause = "BEGIN ISOLATION LEVEL READ COMMITTED", " FOR UPDATE"
	}
	exists := false
	t.batch.Queue(beginSQL)
	t.batch.Queue(settingsSQL)
	t.batch.Queue(schoolSQL+lockClause, s.schoolID, s.label).Query(func(rows pgx.Rows) error {
		exists = rows.Next()
		if !exists {
			return nil
		}
		return rows.Scan(&t.meta, &t.commits)
	})
	t.batch.Queue(startSQL, s.schoolID).QueryRow(func(row pgx.Row) error { return row.Scan(&t.now, nil, &t.hasStaged) })
	if t.locking {
		refs := s.prefetchRefs.Swap(nil)
		if refs != nil {
			t.queuePrefetch(*refs)
		}
	}
	if err := t.send(); err != nil {
		return err
	}
	if !exists {
		return fmt.Errorf("%w: its row in waqar.schools is missing", outbox.ErrDamaged)
	}
	t.isAtStart = true
	return nil
}
