package postgres_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// transaction is an integrator's own, through either driver.
type transaction struct {
	in   outbox.Transaction
	exec func(sql string) error
	end  func(commit bool) error
}

type driver func(t testing.TB, url string, store *postgres.Store) transaction

var drivers = map[string]driver{"pgx": beginPgx, "sql": beginSQL}

func connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	requireNoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.WithoutCancel(t.Context())) })
	return conn
}

func beginPgx(t testing.TB, url string, store *postgres.Store) transaction {
	t.Helper()
	tx, err := connect(t, url).Begin(t.Context())
	requireNoError(t, err)
	return transaction{
		in:   store.Tx(tx),
		exec: func(sql string) error { return errorOf(tx.Exec(t.Context(), sql)) },
		end: func(commit bool) error {
			if commit {
				return tx.Commit(t.Context())
			}
			return tx.Rollback(t.Context())
		},
	}
}

func beginSQL(t testing.TB, url string, store *postgres.Store) transaction {
	t.Helper()
	db, err := sql.Open("pgx", url)
	requireNoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	tx, err := db.BeginTx(t.Context(), nil)
	requireNoError(t, err)
	return transaction{
		in:   store.SQLTx(tx),
		exec: func(sql string) error { return errorOf(tx.ExecContext(t.Context(), sql)) },
		end: func(commit bool) error {
			if commit {
				return tx.Commit()
			}
			return tx.Rollback()
		},
	}
}
