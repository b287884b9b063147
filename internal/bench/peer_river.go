package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

const (
	riverConnections = 16
	riverPoll        = 20 * time.Millisecond
)

// Kind makes a job River's JobArgs.
func (job) Kind() string { return "create_student" }

func (b *bench) timeRiverOnSQLite(l load) (elapsed time.Duration, err error) {
	err = b.withSQLite(func(db *sql.DB) error {
		elapsed, err = runRiver(b, riversqlite.New(db), l)
		return err
	})
	return elapsed, err
}

func (b *bench) timeRiverOnPostgres(l load) (elapsed time.Duration, err error) {
	err = b.withDatabase(func(url string) error {
		config, err := pgxpool.ParseConfig(url)
		if err != nil {
			return err
		}
		config.MaxConns, config.MinConns = riverConnections, riverConnections
		config.ConnConfig.RuntimeParams["synchronous_commit"] = "on"
		pool, err := pgxpool.NewWithConfig(b.ctx, config)
		if err != nil {
			return err
		}
		defer pool.Close()
		elapsed, err = runRiver(b, riverpgxv5.New(pool), l)
		return err
	})
	return elapsed, err
}

func runRiver[Tx any](b *bench, driver riverdriver.Driver[Tx], l load) (_ time.Duration, err error) {
	logger, ctx := slog.New(slog.DiscardHandler), context.WithoutCancel(b.ctx)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return 0, err
	}

	p := b.newPoster()
	defer closeAndJoin(&err, p)
	var posted atomic.Int64
	allPosted := make(chan struct{})
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, j *river.Job[job]) error {
		_, err := p.post(ctx, j.Args)
		postCount := posted.Add(1)
		if postCount == int64(l.writes) {
			close(allPosted)
		}
		return err
	}))
	queue, err := river.NewClient(driver, &river.Config{
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: maxInFlight}},
		Workers: workers, Logger: logger, FetchCooldown: river.FetchCooldownMin, FetchPollInterval: riverPoll,
	})
	if err != nil {
		return 0, err
	}
	outcomes, unsubscribe := queue.SubscribeConfig(&river.SubscribeConfig{ChanSize: l.writes, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	defer unsubscribe()
	if err := queue.Start(ctx); err != nil {
		return 0, err
	}
	// River saves outcomes on a timer, or at once when it stops. Stopping it after the last POST
	// excludes that timer's 250 ms from the measurement.
	running, stop := context.WithCancel(b.ctx)
	stopped := make(chan error)
	go func() {
		select {
		case <-allPosted:
		case <-running.Done():
		}
		stopped <- queue.Stop(ctx)
	}()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	return b.timeWrites(l.writes, func() error {
		if err := insertIntoRiver(b.ctx, queue, l); err != nil {
			return err
		}
		for completed := range l.writes {
			_, open := <-outcomes
			if !open {
				return fmt.Errorf("only %d jobs were completed", completed)
			}
		}
		return nil
	})
}

func insertIntoRiver[Tx any](ctx context.Context, queue *river.Client[Tx], l load) error {
	uncancelableCtx := context.WithoutCancel(ctx)
	if l.callers > 0 {
		return runConcurrently(ctx, l.callers, l.writes, func(i int) error {
			j, err := newJob(i)
			if err == nil {
				_, err = queue.Insert(uncancelableCtx, j, nil)
			}
			return err
		})
	}
	return forEachChunk(0, l.writes, func(from, to int) error {
		var jobs []river.InsertManyParams
		for i := from; i < to; i++ {
			j, err := newJob(i)
			if err != nil {
				return err
			}
			jobs = append(jobs, river.InsertManyParams{Args: j})
		}
		_, err := queue.InsertManyFast(uncancelableCtx, jobs)
		return err
	})
}
