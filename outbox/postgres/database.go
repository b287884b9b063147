package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/outbox"
)

// Database implements [outbox.Database] on one connection pool. Whatever the number of schools, it
// adds one LISTEN connection and one poll query in each [PollEvery].
type Database struct {
	pool     *pgxpool.Pool
	ownsPool bool
	// reserve has one connection, for use while the caller's transactions exhaust pool. It is nil if ownsPool.
	reserve         *pgxpool.Pool
	requireExisting bool
	// Each has one slot fewer than the pool has connections, so neither readers nor writers can
	// starve the other. A transaction takes its store's slot, one of these, and then one connection.
	writeSlots, readSlots semaphore
	watcher               *watcher
}

var _ outbox.Database = (*Database)(nil)

// OpenDatabase migrates the schema and returns the outboxes in pool's database. The pool remains
// the caller's: it is never reset or closed. ctx bounds the opening only.
//
// Enqueueing in a caller's transaction uses that transaction's connection alone. Other calls need
// another. While pool is exhausted they share one extra connection, so a call from inside a
// transaction cannot deadlock.
//
// Behind a pooler in transaction mode, pass [WithoutListen], and set default_query_exec_mode=exec
// unless the pooler supports prepared statements.
func OpenDatabase(ctx context.Context, pool *pgxpool.Pool, options ...Option) (*Database, error) {
	settings, err := resolveDatabaseSettings(options)
	if err != nil {
		return nil, err
	}
	if pool == nil {
		return nil, outbox.Invalid("pool", "is nil")
	}
	db, err := newDatabase(ctx, pool, settings)
	if err != nil {
		return nil, err
	}
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns, config.MaxConnIdleTime = 1, 0, 0, time.Minute
	db.reserve, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, wrapOpenError(err)
	}
	return db.watchAllSchools(ctx)
}

// OpenDatabaseURL is like [OpenDatabase], but creates a pool from url, and closes it on Close.
func OpenDatabaseURL(ctx context.Context, url string, options ...Option) (*Database, error) {
	settings, err := resolveDatabaseSettings(options)
	if err != nil {
		return nil, err
	}
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	db, err := connectDatabase(ctx, config, settings)
	if err != nil {
		return nil, err
	}
	return db.watchAllSchools(ctx)
}

// connectDatabase returns a Database that owns its pool.
func connectDatabase(ctx context.Context, config *pgxpool.Config, settings settings) (*Database, error) {
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, wrapOpenError(classifyError(err))
	}
	db, err := newDatabase(ctx, pool, settings)
	if err != nil {
		pool.Close()
		return nil, err
	}
	db.ownsPool = true
	return db, nil
}

func newDatabase(ctx context.Context, pool *pgxpool.Pool, settings settings) (*Database, error) {
	err := withSchemaLock(ctx, pool, func(tx pgx.Tx) error { return migrate(ctx, tx, settings.requireExisting) })
	if err != nil {
		return nil, wrapOpenError(err)
	}
	slotCount := max(pool.Stat().MaxConns()-1, 1)
	return &Database{
		pool: pool, requireExisting: settings.requireExisting, watcher: newWatcher(pool, settings),
		writeSlots: make(semaphore, slotCount), readSlots: make(semaphore, slotCount),
	}, nil
}

// reserveDelay is how long a call waits for the caller's pool before it uses the reserve.
const reserveDelay = 100 * time.Millisecond

// acquire returns a connection even if every one in the caller's pool is held by a transaction that
// is waiting for this call.
func (db *Database) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if db.reserve == nil {
		return db.pool.Acquire(ctx)
	}
	briefCtx, cancel := context.WithTimeout(ctx, reserveDelay)
	defer cancel()
	conn, err := db.pool.Acquire(briefCtx)
	if err != nil && briefCtx.Err() != nil {
		return db.reserve.Acquire(ctx)
	}
	return conn, err
}

// withConnection calls use with a connection from [Database.acquire].
func withConnection[T any](ctx context.Context, db *Database, use func(*pgxpool.Conn) (T, error)) (result T, err error) {
	conn, err := db.acquire(ctx)
	if err != nil {
		return result, classifyError(err)
	}
	defer conn.Release()
	return use(conn)
}

func wrapOpenError(err error) error { return fmt.Errorf("opening the PostgreSQL outbox: %w", err) }

// watchAllSchools reads the commit counts that later polls compare with. It closes db if it fails.
func (db *Database) watchAllSchools(ctx context.Context) (*Database, error) {
	schools, err := pollSchools(ctx, db.pool, 0, math.MaxInt32)
	if err != nil {
		_ = db.Close()
		return nil, wrapOpenError(err)
	}
	db.watcher.addSchools(schools)
	db.watcher.start(0, math.MaxInt32)
	return db, nil
}

// OpenSchool implements [outbox.Database]. The result is a [*Store]. A new label that differs from
// an existing one only by case or spaces is refused.
func (db *Database) OpenSchool(ctx context.Context, label string) (outbox.Store, error) {
	s, err := db.openStore(ctx, label)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (db *Database) openStore(ctx context.Context, label string) (*Store, error) {
	if err := outbox.ValidateLabel(label); err != nil {
		return nil, err
	}
	if db.watcher.isStopped() {
		return nil, outbox.ErrClosed
	}
	schoolID, err := withConnection(ctx, db, func(conn *pgxpool.Conn) (int32, error) { return db.findOrCreateSchool(ctx, conn, label) })
	if err != nil {
		return nil, wrapOpenError(err)
	}
	s := &Store{
		db: db, label: label, schoolID: schoolID, senderID: db.watcher.senderPrefix + rand.Text(), changes: make(chan struct{}, 1),
		writeSlots: make(semaphore, 1), readSlots: make(semaphore, cap(db.readSlots)),
	}
	db.watcher.addStore(s)
	return s, nil
}

func (db *Database) findOrCreateSchool(ctx context.Context, conn *pgxpool.Conn, label string) (id int32, err error) {
	const findSQL = `SELECT id FROM waqar.schools WHERE label = $1`
	err = conn.QueryRow(ctx, findSQL, label).Scan(&id)
	if !errors.Is(err, pgx.ErrNoRows) {
		return id, classifyError(err)
	}
	err = withSchemaLock(ctx, conn, func(tx pgx.Tx) error {
		labels, err := collectLabels(tx.Query(ctx, labelsSQL))
		if err != nil {
			return err
		}
		if slices.Contains(labels, label) { // another replica has just created it
			return tx.QueryRow(ctx, findSQL, label).Scan(&id)
		}
		labelErr := outbox.ValidateNewLabel(label, labels)
		if db.requireExisting {
			return errors.Join(fmt.Errorf("there is no outbox with the label %q: %w", label, fs.ErrNotExist), labelErr)
		}
		if labelErr != nil {
			return labelErr
		}
		return tx.QueryRow(ctx, `INSERT INTO waqar.schools (label) VALUES ($1) RETURNING id`, label).Scan(&id)
	})
	return id, err
}

const labelsSQL = `SELECT label FROM waqar.schools ORDER BY label COLLATE "C"`

func collectLabels(rows pgx.Rows, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Schools implements [outbox.Database].
func (db *Database) Schools(ctx context.Context) ([]string, error) {
	if db.watcher.isStopped() {
		return nil, outbox.ErrClosed
	}
	return withConnection(ctx, db, func(conn *pgxpool.Conn) ([]string, error) {
		labels, err := collectLabels(conn.Query(ctx, labelsSQL))
		return labels, classifyError(err)
	})
}

// ReadSummaries implements [outbox.Database] with one query.
func (db *Database) ReadSummaries(ctx context.Context, labels ...string) ([]outbox.SchoolSummary, error) {
	if db.watcher.isStopped() {
		return nil, outbox.ErrClosed
	}
	query, args := `SELECT label, meta, `+hasStagedSQL+` FROM waqar.schools s`, []any{}
	if len(labels) > 0 {
		// An invalid label names no school, and would fail the query for the others.
		valid := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return outbox.ValidateLabel(label) != nil })
		query, args = query+` WHERE label = ANY ($1::text[])`, []any{valid}
	}
	scanSummary := func(row pgx.CollectableRow) (summary outbox.SchoolSummary, err error) {
		err = row.Scan(&summary.Label, &summary.Meta, &summary.HasStaged)
		return summary, err
	}
	summaries, err := withConnection(ctx, db, func(conn *pgxpool.Conn) ([]outbox.SchoolSummary, error) {
		return queryRows(ctx, conn, scanSummary, query, args...)
	})
	slices.SortFunc(summaries, func(a, b outbox.SchoolSummary) int { return strings.Compare(a.Label, b.Label) })
	return summaries, err
}

// connection is a pool, or one of its connections.
type connection interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	BeginTx(context.Context, pgx.TxOptions) (pgx.Tx, error)
}

// queryRows runs query with the store's planner settings, in one implicit transaction.
func queryRows[T any](ctx context.Context, conn connection, scan pgx.RowToFunc[T], query string, args ...any) (results []T, err error) {
	var batch pgx.Batch
	batch.Queue(settingsSQL)
	batch.Queue(query, args...).Query(func(rows pgx.Rows) (err error) {
		results, err = pgx.CollectRows(rows, scan)
		return err
	})
	err = conn.SendBatch(ctx, &batch).Close()
	return results, classifyError(err)
}

// WaitForChanges implements [outbox.Database]. A school with staged rows is reported at every poll
// until a client has processed them.
func (db *Database) WaitForChanges(ctx context.Context) ([]string, error) {
	return db.watcher.waitForChanges(ctx)
}

// Format keeps the password out of any formatted output.
func (db *Database) Format(f fmt.State, _ rune) { fmt.Fprint(f, "PostgreSQL outbox database") }

// Close implements [outbox.Database]. It does not close a pool that was passed to [OpenDatabase].
func (db *Database) Close() error {
	db.watcher.stop()
	if db.ownsPool {
		db.pool.Close()
	} else {
		db.reserve.Close()
	}
	return nil
}
