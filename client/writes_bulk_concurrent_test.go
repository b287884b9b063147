package client_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// slowCommitStore makes each Update take a second while isSlow is set.
type slowCommitStore struct {
	outbox.Store
	isSlow *atomic.Bool
}

func (s slowCommitStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	if s.isSlow.Load() {
		defer time.Sleep(time.Second)
	}
	return s.Store.Update(ctx, fn)
}

// Each commit takes a second of the fake clock, and a request takes none, so the order is deterministic.
func TestBulk_DeliversOtherWritesMeanwhile(t *testing.T) {
	const rejectedCount = 4000 // eight chunks
	for _, action := range []client.Action{client.ActionRetry, client.ActionCancel} {
		t.Run(string(action), func(t *testing.T) {
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				var isSlow atomic.Bool
				env.openStore = func() (outbox.Store, error) {
					store, err := bolt.Open(env.path)
					return slowCommitStore{store, &isSlow}, err
				}
				env.reopenClient(client.WithConcurrency(200))
				env.rejectStudents("a", rejectedCount, 404, "missing")
				plan := env.previewBulk(action, client.Filter{}, client.Decision{})
				isSlow.Store(true)
				done := make(chan client.BulkResult, 1)
				go func() {
					result, err := env.client.Writes.ApplyBulk(env.ctx, plan)
					if err != nil {
						env.Error(err)
					}
					done <- result
				}()
				env.advanceTime(time.Second / 2)
				env.createSession("meanwhile")
				remainingCount := env.status().Rejected
				requireEqual(env, "applied count", (<-done).AppliedCount, rejectedCount)
				isSlow.Store(false)
				if remainingCount == 0 || remainingCount == rejectedCount {
					env.Fatalf("%d of %d writes were rejected when the session was delivered, expected only some", remainingCount, rejectedCount)
				}
				requireEqual(env, "sessions on the server", len(env.server.Sessions()), 1)
			})
		})
	}
}
