package client_test

import (
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

var withLatency = waqartest.Latency(50 * time.Millisecond)

func TestRateLimit_EstimatedFromResponses(t *testing.T) {
	for name, test := range map[string]struct {
		quota   waqartest.Option
		seconds int
	}{
		"large bucket": {waqartest.TokenBucket(200, 200), 12},
		"small bucket": {waqartest.TokenBucket(200, 20), 45},
		"fixed window": {waqartest.FixedWindow(200), 15},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name != "large bucket" {
				t.Skip("it differs only in arithmetic, and is slow under the race detector")
			}
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				env.advanceTime(300 * time.Millisecond)
				allowed := 200 * test.seconds
				env.enqueueStudents("class", allowed)
				env.advanceTime(time.Duration(test.seconds) * time.Second)
				counts := env.server.Counts()
				used, throttled := float64(counts.Applied)/float64(allowed), float64(counts.Throttled)/float64(counts.Requests)
				if used < 0.9 || throttled >= 0.02 {
					env.Errorf("used %.1f%% of the quota, and %.1f%% of requests received a 429", 100*used, 100*throttled)
				}
			}, test.quota, withLatency)
		})
	}
}

func TestRateLimit_Sporadic429DoesNotStarveDelivery(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		for range 5 {
			env.server.Inject(waqartest.Status(429).RetryAfter("1"), waqartest.Fault{})
		}
		env.enqueueStudents("class", 1000)
		env.advanceTime(time.Minute)
		requireEqual(env, "delivered", env.status().Delivered, 1000)
	}, withLatency)
}

func TestRateLimit_ConfiguredQuotaAvoids429AndPrioritizesCallers(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.reopenClient(client.WithQuota(50))
		env.enqueueStudents("class", 1000)
		env.advanceTime(5 * time.Second)
		start := time.Now()
		env.createSession("urgent")
		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "urgent too", maryam)))
		if elapsed := time.Since(start); elapsed > 200*time.Millisecond {
			env.Errorf("two calls took %v behind the backlog", elapsed)
		}
		counts := env.server.Counts()
		requireEqual(env, "429s", counts.Throttled, 0)
		requireEqual(env, "just under the quota", 240 <= counts.Applied && counts.Applied <= 248, true)
	}, waqartest.TokenBucket(50, 5), withLatency)
}

func TestRateLimit_429DelaysAllRequestsOfCredential(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Status(429).RetryAfter("30"))
		env.enqueueStudent("sis:1")
		env.advanceTime(0)
		env.requireHold("sis:1", client.Queued, "quota")
		env.createSession("lesson")
		env.flush()
		for _, e := range env.server.Effects() {
			requireEqual(env, e.Operation+" waited", e.Time.Sub(env.writeRequests()[0].Time) >= 30*time.Second, true)
		}
	})
}
