package postgres_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
)

// storeServerID is the handler in docs/server-ids.md.
func storeServerID(ctx context.Context, conn *pgx.Conn, receipt client.Receipt) error {
	if receipt.State != client.Delivered || receipt.ID == "" {
		return nil
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		result, err := tx.Exec(ctx, `UPDATE pupils SET waqar_id = $2 WHERE ref = $1 AND waqar_id IS DISTINCT FROM $2`,
			receipt.Ref, receipt.ID)
		if err != nil || result.RowsAffected() == 0 {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO enrollments (ref) VALUES ($1)`, receipt.Ref)
		return err
	})
}

func TestSubscribe_StoresServerIDsExactlyOnce(t *testing.T) {
	env := newTestEnv(t)
	env.exec(`CREATE TABLE pupils (ref text PRIMARY KEY, waqar_id text);
		CREATE TABLE enrollments (ref text);
		INSERT INTO pupils (ref) VALUES ('a'), ('b'), ('c')`)
	conn, firstReplica := connect(t, env.url), env.openReplica()
	for _, ref := range []string{"a", "b", "c"} {
		env.enqueueStudent(firstReplica, ref)
		env.waitForOutcome(firstReplica, ref)
	}

	// Failing after the handler's commit leaves the cursor behind, as a crash does.
	errCrash := errors.New("crash after the commit")
	var handledRefs string
	subscribeUntil := func(r replica, name, lastRef string) {
		err := r.Writes.Subscribe(env.ctx, name, func(receipt client.Receipt) error {
			requireNoError(t, storeServerID(env.ctx, conn, receipt))
			handledRefs += receipt.Ref
			if receipt.Ref == lastRef {
				return errCrash
			}
			return nil
		})
		requireErrorIs(t, err, errCrash)
	}
	subscribeUntil(firstReplica, "server-ids", "b")
	secondReplica := env.openReplica()
	subscribeUntil(secondReplica, "server-ids", "c")
	subscribeUntil(secondReplica, "backfill", "c")

	requireEqual(t, "handled refs", handledRefs, "ab"+"bc"+"abc")
	requireEqual(t, "enrollment count", env.queryInt(`SELECT count(*) FROM enrollments`), 3)
	requireEqual(t, "student count", len(env.srv.Students()), 3)
	for _, student := range env.srv.Students() {
		var storedID client.ID
		requireNoError(t, conn.QueryRow(env.ctx, `SELECT waqar_id FROM pupils WHERE ref = $1`, student.FullName).Scan(&storedID))
		requireEqual(t, "stored id", storedID, student.ID)
	}
}
