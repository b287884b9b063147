package postgres

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/outbox"
)

// Tx lets client.In enqueue in a pgx transaction on the store's database. The write is accepted
// if and when tx commits, and that commit is made synchronous. If enqueueing is refused, tx remains usable.
func (s *Store) Tx(tx pgx.Tx) outbox.Transaction { return s.db.Tx(s.label, tx) }

// SQLTx is [Store.Tx] for a database/sql transaction.
func (s *Store) SQLTx(tx *sql.Tx) outbox.Transaction { return s.db.SQLTx(s.label, tx) }

// Tx is [Store.Tx] for the school with this label, whose outbox must exist.
func (db *Database) Tx(label string, tx pgx.Tx) outbox.Transaction {
	if tx == nil {
		return rejectNilTransaction
	}
	return newStagingTransaction(label, func(ctx context.Context, read func(rows) error, query string, args ...any) error {
		if read == nil {
			_, err := tx.Exec(ctx, query, args...)
			return err
		}
		found, err := tx.Query(ctx, query, args...)
		if err != nil {
			return err
		}
		defer found.Close()
		return read(found)
	})
}

// SQLTx is [Database.Tx] for a database/sql transaction.
func (db *Database) SQLTx(label string, tx *sql.Tx) outbox.Transaction {
	if tx == nil {
		return rejectNilTransaction
	}
	return newStagingTransaction(label, func(ctx context.Context, read func(rows) error, query string, args ...any) error {
		if read == nil {
			_, err := tx.ExecContext(ctx, query, args...)
			return err
		}
		found, err := tx.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		return errors.Join(read(found), found.Close())
	})
}

func rejectNilTransaction(context.Context, func(outbox.Tx) error) error {
	return outbox.Invalid("transaction", "is nil")
}

// queryRunner runs a statement in a caller's transaction, and passes its rows to read unless that is nil.
type queryRunner func(ctx context.Context, read func(rows) error, query string, args ...any) error

// newStagingTransaction never takes the school's lock, so a caller's transaction may stay open for any time.
func newStagingTransaction(label string, run queryRunner) outbox.Transaction {
	return func(ctx context.Context, fn func(outbox.Tx) error) error {
		if err := outbox.ValidateLabel(label); err != nil {
			return err
		}
		t := &callerTx{ctx: ctx, queryRunner: run}
		if err := t.run(nil, `SAVEPOINT waqar`); err != nil {
			return err
		}
		err := t.run(t.scanSchoolRow, `SELECT id, meta, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint FROM waqar.schools WHERE label = $1`, label)
		if err == nil && t.school == 0 {
			err = outbox.Invalid("transaction", fmt.Sprintf("sees no outbox with the label %q: it belongs to another database than the client's store, or began before that outbox was created", label))
		}
		if err == nil {
			err = fn(t)
		}
		if err == nil {
			err = t.run(nil, `RELEASE waqar`)
		}
		if err == nil {
			return nil
		}
		// If this fails too, the transaction can no longer commit.
		rollbackCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
		defer cancel()
		if run(rollbackCtx, nil, `ROLLBACK TO waqar`) == nil {
			_ = run(rollbackCtx, nil, `RELEASE waqar`)
		}
		return err
	}
}

type callerTx struct {
	ctx         context.Context
	queryRunner queryRunner
	school      int32
	meta        []byte
	micros      int64
}

func (t *callerTx) run(read func(rows) error, query string, args ...any) error {
	for i, arg := range args {
		args[i] = encodePortable(arg)
	}
	const undefinedTable = "42P01"
	err := t.queryRunner(t.ctx, read, query, args...)
	switch {
	case errors.Is(err, pgx.ErrTxClosed) || errors.Is(err, sql.ErrTxDone):
		return outbox.Invalid("transaction", "has already been committed or rolled back")
	case sqlState(err) == undefinedTable:
		return outbox.Invalid("transaction", "belongs to another database than the client's store")
	default:
		return classifyError(err)
	}
}

func (t *callerTx) scanSchoolRow(found rows) error {
	for found.Next() {
		if err := found.Scan(&t.school, &t.meta, &t.micros); err != nil {
			return err
		}
	}
	return found.Err()
}

func (t *callerTx) Now() time.Time { return time.UnixMicro(t.micros) }

func (t *callerTx) Meta() ([]byte, error) { return t.meta, nil }

func (t *callerTx) Get(refs []string) ([][]byte, error) {
	found := make([][]byte, len(refs))
	return found, t.run(func(rows rows) error {
		return forEachRecord(rows, func(i int, data []byte) { found[i] = data })
	}, getSQL, t.school, toByteArrays(refs))
}

func (t *callerTx) Put(rows []outbox.Row) error {
	if len(rows) > 0 && !rows[0].Staged {
		return t.run(nil, putSQL, buildPutArgs(t.school, rows)...)
	}
	return t.run(nil, `WITH put AS (`+putSQL+`) INSERT INTO waqar.stagings (school, prefix, refs) SELECT $1, $11, $2 FROM put`,
		append(buildPutArgs(t.school, rows), []byte(outbox.StagedPrefix))...)
}

var errStagingOnly = fmt.Errorf("a caller's transaction can only stage writes: %w", errors.ErrUnsupported)

func (t *callerTx) SetMeta([]byte) error { return errStagingOnly }

// Scan takes no locks, and ignores [outbox.Range.Claim].
func (t *callerTx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	found := make([][][]byte, len(ranges))
	indexesByKind := map[scanKind][]int{}
	for i, r := range ranges {
		kind := scanKind{index: r.Index}
		indexesByKind[kind] = append(indexesByKind[kind], i)
	}
	for kind, indexes := range indexesByKind {
		err := t.run(func(rows rows) error {
			return forEachRecord(rows, func(i int, data []byte) { found[indexes[i]] = append(found[indexes[i]], data) })
		}, kind.sql(), buildScanArgs(t.school, ranges, indexes)...)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// encodePortable writes an array as text, which is the only way that every driver can send one.
func encodePortable(arg any) any {
	switch array := arg.(type) {
	case []int64:
		return formatArray(array, func(n int64) string { return strconv.FormatInt(n, 10) })
	case []string: // names of states
		return formatArray(array, strconv.Quote)
	case [][]byte:
		return formatArray(array, func(b []byte) string {
			if b == nil {
				return "NULL"
			}
			return `\\x` + hex.EncodeToString(b)
		})
	}
	return arg
}

func formatArray[T any](array []T, text func(T) string) string {
	texts := make([]string, len(array))
	for i, element := range array {
		texts[i] = text(element)
	}
	return "{" + strings.Join(texts, ",") + "}"
}
