package postgres

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/outbox"
)

// The range of the keys of staged rows.
const (
	stagedFrom = outbox.StagedPrefix
	stagedTo   = "j"
)

const (
	getSQL = `SELECT place, record FROM waqar.get($1, $2)`
	putSQL = `SELECT waqar.put($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`
)

var keyColumns = [outbox.NumIndexes]string{
	outbox.ByQueue: "queue_key", outbox.ByLine: "line_key", outbox.ByOrder: "order_key", outbox.ByAttention: "attention_key",
}

// tx is one of the store's own transactions. What it puts is pipelined with its next read or its commit.
type tx struct {
	ctx     context.Context
	store   *Store
	conn    *pgxpool.Conn
	slots   []semaphore // held until end
	locking bool
	batch   pgx.Batch
	failed  error

	now     time.Time
	meta    []byte
	commits int64
	changed bool
	// hasStaged serves a scan for staged rows as long as nothing else has been read.
	hasStaged, isAtStart bool
	// prefetched serves a Get as long as nothing has been put.
	prefetched map[string][]byte
}

// run calls fn and converts a panic into an error. It quotes only a [runtime.Error], because
// another panic value can contain personal data.
func (t *tx) run(fn func(outbox.Tx) error) (err error) {
	defer func() {
		panicValue := recover()
		switch cause := panicValue.(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("the transaction function panicked: %w", cause)
		default:
			err = fmt.Errorf("the transaction function panicked with a value of type %T", cause)
		}
	}()
	return fn(t)
}

func (t *tx) send() error {
	if t.failed == nil {
		t.failed = classifyError(t.conn.SendBatch(t.ctx, &t.batch).Close())
	}
	t.batch, t.isAtStart = pgx.Batch{}, false
	return t.failed
}

// end rolls back what was not committed. Where that fails, the pool closes the connection.
func (t *tx) end() {
	if conn := t.conn.Conn().PgConn(); !conn.IsClosed() && conn.TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), stallTimeout)
		defer cancel()
		_ = conn.Exec(ctx, "ROLLBACK").Close()
	}
	isUnavailable := errors.Is(t.failed, outbox.ErrUnavailable) && t.ctx.Err() == nil
	if isUnavailable { // after a failover, it may be connected to a standby
		_ = t.conn.Conn().Close(t.ctx)
	}
	t.conn.Release()
	releaseSlots(t.slots)
	// After a restart or a failover the other connections are unusable too.
	if isUnavailable && t.store.db.ownsPool {
		t.store.db.pool.Reset()
	}
}

func (t *tx) Now() time.Time { return t.now }

func (t *tx) Meta() ([]byte, error) { return t.meta, nil }

func (t *tx) SetMeta(meta []byte) error {
	t.meta, t.changed = meta, true
	return nil
}

func (t *tx) Get(refs []string) ([][]byte, error) {
	found := make([][]byte, len(refs))
	var missing []string
	var indexes []int
	for i, ref := range refs {
		data, isPrefetched := t.prefetched[ref]
		found[i] = data
		if !isPrefetched {
			missing, indexes = append(missing, ref), append(indexes, i)
		}
	}
	if len(missing) == 0 {
		return found, nil
	}
	t.queueGet(missing, func(i int, data []byte) { found[indexes[i]] = data })
	return found, t.send()
}

func (t *tx) queueGet(refs []string, use func(i int, data []byte)) {
	t.batch.Queue(getSQL, t.store.schoolID, toByteArrays(refs)).Query(func(rows pgx.Rows) error { return forEachRecord(rows, use) })
}

// queuePrefetch reads records along with whatever is sent next.
func (t *tx) queuePrefetch(refs []string) {
	t.prefetched = make(map[string][]byte, len(refs))
	for _, ref := range refs {
		t.prefetched[ref] = nil
	}
	if len(refs) > 0 {
		t.queueGet(refs, func(i int, data []byte) { t.prefetched[refs[i]] = data })
	}
}

// scanKind is what the ranges that share one statement have in common.
type scanKind struct {
	index outbox.Index
	claim bool
}

func (k scanKind) sql() string {
	lock := ""
	if k.claim {
		lock = "FOR UPDATE SKIP LOCKED"
	}
	return fmt.Sprintf(`SELECT r.n, w.data
		FROM unnest($2::bytea[], $3::bytea[], $4::bigint[]) WITH ORDINALITY r (low, high, most, n),
		LATERAL (SELECT data FROM waqar.writes WHERE school = $1 AND %[1]s >= r.low AND %[1]s < r.high
			ORDER BY %[1]s LIMIT r.most %[2]s) w`, keyColumns[k.index], lock)
}

func (t *tx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	found := make([][][]byte, len(ranges))
	indexes := map[scanKind][]int{}
	for i, r := range ranges {
		if knownEmpty := t.isAtStart && !t.hasStaged && r.From == stagedFrom && r.To == stagedTo; !knownEmpty {
			kind := scanKind{r.Index, r.Claim && t.locking}
			indexes[kind] = append(indexes[kind], i)
		}
	}
	if len(indexes) == 0 {
		return found, nil
	}
	for kind, indexes := range indexes {
		t.batch.Queue(kind.sql(), buildScanArgs(t.store.schoolID, ranges, indexes)...).Query(func(rows pgx.Rows) error {
			return forEachRecord(rows, func(i int, data []byte) { found[indexes[i]] = append(found[indexes[i]], data) })
		})
	}
	return found, t.send()
}

// buildScanArgs returns the arguments of [scanKind.sql] for the ranges at indexes.
func buildScanArgs(school int32, ranges []outbox.Range, indexes []int) []any {
	from, to, limits := make([]string, len(indexes)), make([]string, len(indexes)), make([]int64, len(indexes))
	for i, index := range indexes {
		from[i], to[i], limits[i] = ranges[index].From, ranges[index].To, int64(ranges[index].Limit)
	}
	return []any{school, toByteArrays(from), toByteArrays(to), limits}
}

// ScanRefs implements [outbox.RefScanner].
func (t *tx) ScanRefs(from, to string, limit int) (found [][]byte, _ error) {
	const query = `SELECT 1::bigint, data FROM waqar.writes WHERE school = $1 AND ref >= $2 AND ref < $3 ORDER BY ref LIMIT $4`
	t.batch.Queue(query, t.store.schoolID, []byte(from), []byte(to), int64(limit)).Query(func(rows pgx.Rows) error {
		return forEachRecord(rows, func(_ int, data []byte) { found = append(found, data) })
	})
	err := t.send()
	return found, err
}

func (t *tx) Put(rows []outbox.Row) error {
	if len(rows) > 0 {
		t.changed, t.prefetched = true, nil
		t.batch.Queue(putSQL, buildPutArgs(t.store.schoolID, rows)...)
	}
	return nil
}
