package client_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// These files were written by the release that introduced schema version 1. Never regenerate them.
// They hold the same writes as the format 1 file, and one staged by a caller's transaction. The dump
// includes the DDL, so opening it runs every later migration on populated tables.
const (
	schema1Dump     = "testdata/schema1/waqar.sql"
	schema1Contents = "testdata/schema1/contents.json"
	schema1School   = "al-noor"
)

// fakeClockSQL shadows clock_timestamp for new connections, with a time (%s) in a database (%s). The
// store reads the database's clock, by which the fixture's replay windows would have expired.
const fakeClockSQL = `
	CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS $$ SELECT '%s'::timestamptz $$;
	ALTER DATABASE %s SET search_path = public, pg_catalog`

// loadSchema1 restores the fixture into the empty database at url and makes it env's store. It sets
// the client's and the database's clocks to ClosedAt plus an hour.
func (env *testEnv) loadSchema1(url string) format1Snapshot {
	env.closeClient()
	snapshot := env.loadSnapshot(schema1Contents)
	dump, err := os.ReadFile(schema1Dump)
	env.requireNoError(err)
	conn, err := pgx.Connect(env.ctx, url)
	env.requireNoError(err)
	defer func() { env.requireNoError(conn.Close(env.ctx)) }()
	env.requireNoError(errorOf(conn.Exec(env.ctx, string(dump))))
	database := pgx.Identifier{conn.Config().Database}.Sanitize()
	env.requireNoError(errorOf(conn.Exec(env.ctx, fmt.Sprintf(fakeClockSQL, time.Now().Format(time.RFC3339Nano), database))))

	env.openStore = func() (outbox.Store, error) {
		// A goroutine blocked in LISTEN would stop the fake clock.
		return postgres.Open(env.ctx, url, postgres.School(schema1School), postgres.WithoutListen(), postgres.PollEvery(time.Minute))
	}
	return snapshot
}

func TestStoredPostgres_Schema1(t *testing.T) {
	for name, check := range format1Checks {
		t.Run(name, func(t *testing.T) {
			url := pgtest.URL(t)
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				check(env, env.loadSchema1(url))
			}, waqartest.APIKey(format1APIKey))
		})
	}
}
