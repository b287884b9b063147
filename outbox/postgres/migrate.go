package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/outbox"
)

// A migration's version is its position in file name order. A released one is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrationLock is "waqar" in ASCII.
const migrationLock int64 = 0x7761716172

var errNoSchema = fmt.Errorf("the database has no outbox schema: %w", fs.ErrNotExist)

// withSchemaLock runs fn in a transaction that excludes other migrations and school creations.
func withSchemaLock(ctx context.Context, conn connection, fn func(pgx.Tx) error) error {
	return classifyError(pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = %d;
			SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(%d)`, stallTimeout.Milliseconds(), migrationLock))
		if err != nil {
			return err
		}
		return fn(tx)
	}))
}

func migrate(ctx context.Context, tx pgx.Tx, requireExisting bool) error {
	names, err := fs.Glob(migrations, "migrations/*")
	if err != nil {
		return err
	}
	version, err := readSchemaVersion(ctx, tx, requireExisting)
	if err != nil {
		return err
	}
	if version > len(names) {
		return fmt.Errorf("%w: its schema is version %d, and this release knows %d", outbox.ErrNewerFormat, version, len(names))
	}
	for i, name := range names[version:] {
		script, err := migrations.ReadFile(name)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, fmt.Sprintf("%s; INSERT INTO waqar.migrations VALUES (%d)", script, version+i+1)); err != nil {
			return err
		}
	}
	return nil
}

// readSchemaVersion creates the version table if it is missing. It avoids IF NOT EXISTS, which needs
// the CREATE privilege even when nothing is missing.
func readSchemaVersion(ctx context.Context, tx pgx.Tx, requireExisting bool) (version int, err error) {
	var hasSchema, hasTable bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'waqar'),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = 'waqar' AND tablename = 'migrations')`).Scan(&hasSchema, &hasTable)
	if err == nil && !hasTable && requireExisting {
		return 0, errNoSchema
	}
	if err == nil && !hasSchema {
		_, err = tx.Exec(ctx, `CREATE SCHEMA waqar`)
	}
	if err == nil && !hasTable {
		_, err = tx.Exec(ctx, `CREATE TABLE waqar.migrations (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())`)
	}
	if err == nil {
		err = tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM waqar.migrations`).Scan(&version)
	}
	return version, err
}
