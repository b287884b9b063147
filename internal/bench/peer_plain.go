package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"go.etcd.io/bbolt"
)

func (b *bench) timePlainHTTP(l load) (_ time.Duration, err error) {
	p := b.newPoster()
	defer closeAndJoin(&err, p)
	return b.timeWrites(l.writes, func() error {
		return runConcurrently(b.ctx, l.callers, l.writes, func(i int) error {
			j, err := newJob(i)
			if err == nil {
				_, err = p.post(b.ctx, j)
			}
			return err
		})
	})
}

type mutation = func(*bbolt.Tx) error

// committer returns a commit function for db. Any goroutine that it starts runs until ctx is canceled.
type committer func(ctx context.Context, db *bbolt.DB) func(mutation) error

func byUpdate(_ context.Context, db *bbolt.DB) func(mutation) error { return db.Update }
func byBatch(_ context.Context, db *bbolt.DB) func(mutation) error  { return db.Batch }

// byFullBatch commits as soon as all 64 callers have joined the batch, or else after 10 ms.
func byFullBatch(_ context.Context, db *bbolt.DB) func(mutation) error {
	db.MaxBatchSize = maxInFlight
	return db.Batch
}

// byGroupCommit has one writer commit whatever is waiting, with no timer.
func byGroupCommit(ctx context.Context, db *bbolt.DB) func(mutation) error {
	type waiter struct {
		apply mutation
		done  chan error
	}
	queue := make(chan waiter, maxInFlight)
	context.AfterFunc(ctx, func() { close(queue) })
	go func() {
		for first := range queue {
			group := []waiter{first}
			for len(queue) > 0 {
				group = append(group, <-queue)
			}
			err := db.Update(func(tx *bbolt.Tx) (err error) {
				for _, w := range group {
					err = errors.Join(err, w.apply(tx))
				}
				return err
			})
			for _, w := range group {
				w.done <- err
			}
		}
	}()
	return func(apply mutation) error {
		w := waiter{apply, make(chan error, 1)}
		queue <- w
		return <-w.done
	}
}

// bareStore is a bbolt file with one bucket, with ascending keys, which is bbolt's fastest case.
type bareStore struct {
	commit func(mutation) error
}

var bareBucket = []byte("outbox")

func (s bareStore) put(i int, value []byte) error {
	return s.commit(func(tx *bbolt.Tx) error {
		return tx.Bucket(bareBucket).Put(binary.BigEndian.AppendUint64(nil, uint64(i)), value)
	})
}

func (b *bench) withBareStore(by committer, use func(bareStore) error) error {
	return b.withFile(func(path string) (err error) {
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{FreelistType: bbolt.FreelistMapType, NoStatistics: true, InitialMmapSize: 1 << 30})
		if err != nil {
			return err
		}
		defer closeAndJoin(&err, db)
		err = db.Update(func(tx *bbolt.Tx) error {
			_, err := tx.CreateBucket(bareBucket)
			return err
		})
		if err != nil {
			return err
		}
		inUse, done := context.WithCancel(context.Background())
		defer done()
		return use(bareStore{by(inUse, db)})
	})
}

// timeMinimalOutbox measures a minimal outbox: no validation, no indexes.
func (b *bench) timeMinimalOutbox(by committer) func(load) (time.Duration, error) {
	return func(l load) (elapsed time.Duration, err error) {
		p := b.newPoster()
		defer closeAndJoin(&err, p)
		err = b.withBareStore(by, func(s bareStore) error {
			elapsed, err = b.timeWrites(l.writes, func() error {
				return runConcurrently(b.ctx, l.callers, l.writes, func(i int) error {
					j, record, err := newEncodedJob(i)
					if err == nil {
						err = s.put(i, record)
					}
					if err != nil {
						return err
					}
					responseBody, err := p.post(b.ctx, j)
					if err != nil {
						return err
					}
					return s.put(i, responseBody)
				})
			})
			return err
		})
		return elapsed, err
	}
}

func newEncodedJob(i int) (job, []byte, error) {
	j, err := newJob(i)
	record, encodeErr := json.Marshal(j)
	return j, record, errors.Join(err, encodeErr)
}
