package client_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

const slowCommitTime = 4 * time.Millisecond

// instrumentedStore counts transactions, and adds commitTime to each update.
type instrumentedStore struct {
	outbox.Store
	commitTime             time.Duration
	viewCount, updateCount atomic.Int64
}

func (s *instrumentedStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	s.updateCount.Add(1)
	defer time.Sleep(s.commitTime)
	return s.Store.Update(ctx, fn)
}

func (s *instrumentedStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	s.viewCount.Add(1)
	return s.Store.View(ctx, fn)
}

// reopenInstrumented also delivers one write, so that the one-time checks are done.
func (env *testEnv) reopenInstrumented(commitTime time.Duration, options ...client.Option) *instrumentedStore {
	store := &instrumentedStore{commitTime: commitTime}
	env.openStore = func() (_ outbox.Store, err error) {
		store.Store, err = bolt.Open(env.path)
		return store, err
	}
	env.reopenClient(options...)
	env.createStudent("first", client.NewStudent{FullName: "First"}, client.Delivered)
	env.advanceTime(time.Second)
	return store
}

// measureMeanCallTime runs callers who each make callCount calls, with a different pause before each.
func (env *testEnv) measureMeanCallTime(callerCount, callCount int, pause func(caller int) time.Duration) time.Duration {
	var total atomic.Int64
	var callers sync.WaitGroup
	for caller := range callerCount {
		callers.Go(func() {
			for i := range callCount {
				time.Sleep(pause(caller))
				ref, start := fmt.Sprintf("student:%d:%d", caller, i), time.Now()
				if _, err := env.client.Students.Create(env.ctx, ref, client.NewStudent{FullName: ref}); err != nil {
					env.Error(err)
				}
				total.Add(int64(time.Since(start)))
			}
		})
	}
	callers.Wait()
	env.requireStudentCount(1 + callerCount*callCount)
	return time.Duration(total.Load() / int64(callerCount*callCount))
}

func TestCommitBatching_MeanCallTime(t *testing.T) {
	staggered := func(caller int) time.Duration { return time.Duration(caller+1) * 10 * time.Microsecond }
	for name, c := range map[string]struct {
		callerCount           int
		commitTime, latency   time.Duration
		pause                 func(caller int) time.Duration
		maxCommitTimesPerCall float64
	}{
		"a lone caller is not delayed": {1, slowCommitTime, time.Millisecond, staggered, 2},
		"fast commits are not delayed": {16, 0, time.Millisecond, staggered, 0},
	} {
		t.Run(name, func(t *testing.T) {
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				env.reopenInstrumented(c.commitTime)
				mean := env.measureMeanCallTime(c.callerCount, 20, c.pause)
				env.Logf("mean call time: %v", mean)
				if limit := c.latency + time.Duration(c.maxCommitTimesPerCall*float64(c.commitTime)); mean > limit {
					env.Errorf("the mean call time is %v, expected at most %v", mean, limit)
				}
			}, waqartest.Latency(c.latency))
		})
	}
}

func TestCommitBatching_BacklogKeepsWorkersBusy(t *testing.T) {
	const concurrency, roundCount, latency = 16, 20, 20 * time.Millisecond
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		store := env.reopenInstrumented(slowCommitTime, client.WithConcurrency(concurrency))
		store.updateCount.Store(0)
		batch, start := env.client.Batch("backlog"), time.Now()
		for i := range concurrency * roundCount {
			batch.CreateStudent(client.NewStudent{FullName: fmt.Sprint("Student ", i)})
		}
		env.requireNoError(errorOf(batch.Enqueue(env.ctx)))
		env.flush()
		env.requireStudentCount(1 + concurrency*roundCount)
		if elapsed, limit := time.Since(start), (roundCount+1)*latency; elapsed > limit {
			env.Errorf("the backlog took %v, expected at most %v", elapsed, limit)
		}
		if commitCount := store.updateCount.Load(); commitCount > 2*roundCount {
			env.Errorf("%d rounds of requests took %d commits", roundCount, commitCount)
		}
	}, waqartest.Latency(latency))
}
