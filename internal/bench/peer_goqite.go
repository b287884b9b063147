package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3" // the C library: no pure-Go port should slow the peers
	"golang.org/x/sync/errgroup"
	"maragu.dev/goqite"
)

// withSQLite opens a new database on one connection, as both peers advise, and with every commit synced.
func (b *bench) withSQLite(use func(*sql.DB) error) error {
	return b.withFile(func(path string) (err error) {
		db, err := sql.Open("sqlite3", path+"?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=5000&_txlock=immediate")
		if err != nil {
			return err
		}
		defer closeAndJoin(&err, db)
		db.SetMaxOpenConns(1)
		return use(db)
	})
}

func (b *bench) timeGoqite(l load) (elapsed time.Duration, err error) {
	// goqite ships its schema as a file for its users to apply.
	source, err := b.moduleDir("maragu.dev/goqite")
	if err != nil {
		return 0, err
	}
	schema, err := os.ReadFile(filepath.Join(source, "schema_sqlite.sql"))
	if err != nil {
		return 0, err
	}
	p := b.newPoster()
	defer closeAndJoin(&err, p)
	err = b.withSQLite(func(db *sql.DB) error {
		if _, err := db.Exec(string(schema)); err != nil {
			return err
		}
		queue := goqite.New(goqite.NewOpts{DB: db, Name: "students", Timeout: time.Hour})
		elapsed, err = b.timeWrites(l.writes, func() error { return runGoqite(b.ctx, queue, p, l) })
		return err
	})
	return elapsed, err
}

// runGoqite notifies the workers of each message, so that they neither poll nor find the queue empty.
func runGoqite(ctx context.Context, queue *goqite.Queue, p poster, l load) error {
	group, groupCtx := errgroup.WithContext(ctx)
	// A cancelable context costs the driver a goroutine for each statement.
	ctx = context.WithoutCancel(ctx)
	stored := make(chan struct{}, l.writes)
	group.Go(func() error {
		defer close(stored)
		return runConcurrently(groupCtx, l.callers, l.writes, func(i int) error {
			_, record, err := newEncodedJob(i)
			if err == nil {
				err = queue.Send(ctx, goqite.Message{Body: record})
			}
			if err == nil {
				stored <- struct{}{}
			}
			return err
		})
	})
	group.Go(func() error {
		return runConcurrently(groupCtx, maxInFlight, l.writes, func(int) error {
			_, more := <-stored
			if !more {
				return nil
			}
			return deliverFromGoqite(ctx, queue, p)
		})
	})
	return group.Wait()
}

func deliverFromGoqite(ctx context.Context, queue *goqite.Queue, p poster) error {
	message, err := queue.Receive(ctx)
	if message == nil {
		return errors.Join(errors.New("a stored message was not received"), err)
	}
	var j job
	if err := json.Unmarshal(message.Body, &j); err != nil {
		return err
	}
	if _, err := p.post(ctx, j); err != nil {
		return err
	}
	return queue.Delete(ctx, message.ID)
}
