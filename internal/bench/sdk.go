package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

const (
	onBolt     = "waqar-go on bbolt"
	onPostgres = "waqar-go on PostgreSQL"
)

// store is one of the SDK's stores. A location is a file's path or a database's URL.
type store struct {
	name         string
	withLocation func(use func(location string) error) error
	open         func(location string) (outbox.Store, error)
}

func (b *bench) boltStore() store {
	return store{onBolt, b.withFile, func(path string) (outbox.Store, error) { return bolt.Open(path) }}
}

func (b *bench) stores() []store {
	return []store{b.boltStore(), {onPostgres, b.withDatabase, func(url string) (outbox.Store, error) { return postgres.Open(b.ctx, url) }}}
}

// withClient opens a client of the sink, with default options except for the concurrency.
func (b *bench) withClient(s store, location string, use func(*client.Client) error, options ...client.Option) error {
	if b.responseDelay > 0 {
		options = append(options, client.WithHeader(delayHeader, b.responseDelay.String()))
	}
	return withClientOf(b.sink.url, s, location, use, options...)
}

func withClientOf(url string, s store, location string, use func(*client.Client) error, options ...client.Option) (err error) {
	opened, err := s.open(location)
	if err != nil {
		return err
	}
	c, err := client.OpenStore(url, apiKey, opened, append(options, client.WithConcurrency(maxInFlight), withoutLogs())...)
	if err != nil {
		return err
	}
	defer closeAndJoin(&err, c)
	return use(c)
}

// timeOnEmptyStore times work on a client with an empty store, and checks that every write is then delivered.
func (b *bench) timeOnEmptyStore(s store, writes int, work func(*client.Client) error, options ...client.Option) (elapsed time.Duration, err error) {
	err = s.withLocation(func(location string) error {
		return b.withClient(s, location, func(c *client.Client) error {
			elapsed, err = b.timeProfiledWrites(writes, func() error { return work(c) })
			if err != nil {
				return err
			}
			return b.checkDeliveredCount(c, writes)
		}, options...)
	})
	return elapsed, err
}

func (b *bench) checkDeliveredCount(c *client.Client, writes int) error {
	status, err := c.Writes.Status(b.ctx)
	if err == nil && status.Delivered != writes {
		return fmt.Errorf("the store has %d writes delivered, not %d", status.Delivered, writes)
	}
	return err
}

func (b *bench) timeSendAndWait(s store) func(load) (time.Duration, error) {
	return func(l load) (time.Duration, error) {
		return b.timeOnEmptyStore(s, l.writes, func(c *client.Client) error { return b.createStudents(c, l.callers, 0, l.writes) })
	}
}

func (b *bench) createStudents(c *client.Client, callers, from, to int) error {
	return runConcurrently(b.ctx, callers, to-from, func(i int) error {
		_, err := c.Students.Create(b.ctx, studentRef(from+i), newStudent(from+i))
		return err
	})
}

func (b *bench) timeEnqueue(s store) func(load) (time.Duration, error) {
	return func(l load) (time.Duration, error) {
		return b.timeOnEmptyStore(s, l.writes, func(c *client.Client) error {
			if l.callers == 0 {
				return b.flush(c, b.enqueueStudents(c, 0, l.writes))
			}
			return b.flush(c, runConcurrently(b.ctx, l.callers, l.writes, func(i int) error {
				_, err := c.Students.EnqueueCreate(b.ctx, studentRef(i), newStudent(i))
				return err
			}))
		})
	}
}

// flush waits for delivery, unless enqueueing has failed.
func (b *bench) flush(c *client.Client, enqueueErr error) error {
	if enqueueErr != nil {
		return enqueueErr
	}
	return c.Flush(b.ctx)
}

// enqueueBatches stores the writes with indexes in [from, to), one batch for each chunk.
func (b *bench) enqueueBatches(c *client.Client, name string, from, to int, add func(batch *client.Batch, i int)) error {
	return forEachChunk(from, to, func(from, to int) error {
		batch := c.Batch(name + ":" + strconv.Itoa(from))
		for i := from; i < to; i++ {
			add(batch, i)
		}
		_, err := batch.Enqueue(b.ctx)
		return err
	})
}

func (b *bench) enqueueStudents(c *client.Client, from, to int) error {
	return b.enqueueBatches(c, "import", from, to, func(batch *client.Batch, i int) {
		batch.CreateStudent(newStudent(i), client.Named(studentRef(i)))
	})
}
