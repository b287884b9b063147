package postgres

import (
	"context"

	"github.com/waqargo/waqar-go/outbox"
)

// EraseSchool implements [outbox.Database]. It also waits for the transactions that are open in the
// database, and deletes what they staged. Dead rows stay on disk until the table is vacuumed.
func (db *Database) EraseSchool(ctx context.Context, label string) error {
	if err := outbox.ValidateLabel(label); err != nil {
		return err
	}
	if db.watcher.isStopped() {
		return outbox.ErrClosed
	}
	if _, err := db.pool.Exec(ctx, `DELETE FROM waqar.schools WHERE label = $1`, label); err != nil {
		return classifyError(err)
	}
	if err := db.waitForTransactions(ctx); err != nil {
		return err
	}
	// This also completes an earlier erasure that was interrupted. It probes the index once for each id.
	const orphansSQL = `WITH RECURSIVE used (id) AS (SELECT min(school) FROM waqar.writes
			UNION ALL SELECT (SELECT min(school) FROM waqar.writes WHERE school > id) FROM used WHERE id IS NOT NULL)
		DELETE FROM waqar.writes WHERE school = ANY (ARRAY(SELECT id FROM used EXCEPT SELECT id FROM waqar.schools))`
	_, err := db.pool.Exec(ctx, orphansSQL)
	return classifyError(err)
}
