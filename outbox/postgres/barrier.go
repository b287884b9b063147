package postgres

import (
	"context"
	"time"

	"github.com/waqargo/waqar-go/outbox"
)

const barrierPollInterval = 50 * time.Millisecond

// Every transaction holds a lock on its own virtual id, which any role can see. Autovacuum has no user.
const openTransactionsSQL = `SELECT coalesce(array_agg(l.virtualxid), '{}') FROM pg_locks l JOIN pg_stat_activity a USING (pid)
	WHERE l.locktype = 'virtualxid' AND l.granted AND a.datname = current_database() AND a.usesysid IS NOT NULL
	AND pid <> pg_backend_pid() AND ($1::text[] IS NULL OR l.virtualxid = ANY ($1))`

var _ outbox.StagingStore = (*Store)(nil)

// WaitForTransactions implements [outbox.StagingStore].
func (s *Store) WaitForTransactions(ctx context.Context) error { return s.db.waitForTransactions(ctx) }

// waitForTransactions waits for every transaction that is open in the database, since one that has
// not used the outbox yet may still read it from an old snapshot.
func (db *Database) waitForTransactions(ctx context.Context) error {
	var open []string
	for {
		if err := db.pool.QueryRow(ctx, openTransactionsSQL, open).Scan(&open); err != nil || len(open) == 0 {
			return classifyError(err)
		}
		select {
		case <-time.After(barrierPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
