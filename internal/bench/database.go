package main

import (
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/internal/pgtest"
)

// withDatabase calls use with the URL of an empty database, on a server that syncs.
func (b *bench) withDatabase(use func(url string) error) (err error) {
	if b.postgres == nil {
		b.postgres, err = pgtest.Start()
		if err != nil {
			return err
		}
		b.cleanups = append(b.cleanups, b.postgres.Close)
	}
	url, err := b.postgres.NewDatabase()
	if err != nil {
		return err
	}
	conn, err := pgx.Connect(b.ctx, url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(b.ctx)) }()
	var fsyncEnabled bool
	if err := conn.QueryRow(b.ctx, "select current_setting('fsync')::bool").Scan(&fsyncEnabled); err != nil {
		return err
	}
	if !fsyncEnabled {
		return errors.New("the PostgreSQL server runs with fsync off, so its results would not be comparable")
	}
	if err := use(url); err != nil {
		return err
	}
	// Tables and dirty pages left behind would be vacuumed and written while the next row is timed.
	if _, err = conn.Exec(b.ctx, "drop schema if exists public, waqar cascade"); err == nil {
		_, err = conn.Exec(b.ctx, "checkpoint")
	}
	return err
}
