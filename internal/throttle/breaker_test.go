package throttle

import (
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
)

const start = clock.Timestamp(1000 * time.Hour)

func requireEqual[T comparable](t *testing.T, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Fatalf("%s: got %v, expected %v", what, got, expected)
	}
}

func newOpenBreaker() *CircuitBreaker {
	b := new(CircuitBreaker)
	for range failureThreshold {
		b.RecordFailure(start)
	}
	return b
}

func TestCircuitBreaker_OpensAfterConsecutiveFailures(t *testing.T) {
	var b CircuitBreaker
	for range 3 {
		for range failureThreshold - 1 {
			b.RecordFailure(start)
		}
		requireEqual(t, "open", b.IsOpen(), false)
		requireEqual(t, "concurrency", b.LimitConcurrency(32), 25)
		requireEqual(t, "low concurrency", b.LimitConcurrency(4), minConcurrency)
		b.RecordSuccess()
		requireEqual(t, "concurrency after a response", b.LimitConcurrency(32), 32)
	}
	requireEqual(t, "open", newOpenBreaker().IsOpen(), true)
}

func TestCircuitBreaker_ProbeIntervals(t *testing.T) {
	for name, c := range map[string]struct {
		isReplay, hasReplays, isCostly bool
		interval                       time.Duration
	}{
		"replay":                    {true, true, false, 30 * time.Second},
		"first send":                {false, false, false, 30 * time.Second},
		"first send beside replays": {false, true, false, time.Hour},
		"costly first send":         {false, false, true, time.Hour},
	} {
		b, now := newOpenBreaker(), start
		b.ProbesAreCostly = c.isCostly
		for range 20 {
			now = max(now, b.NextProbeAt(c.isReplay, c.hasReplays))
			b.RecordSend(now, c.isReplay)
		}
		requireEqual(t, name, b.NextProbeAt(c.isReplay, c.hasReplays).Sub(now), c.interval)
		b.ProbeNow()
		requireEqual(t, name+" is due", b.NextProbeAt(c.isReplay, c.hasReplays) <= now, true)
	}
}

func TestCircuitBreaker_RampsUpAfterClosing(t *testing.T) {
	b := newOpenBreaker()
	for expected := rampStart; expected <= 32; expected++ {
		b.RecordSuccess()
		requireEqual(t, "concurrency", b.LimitConcurrency(32), expected)
	}
	requireEqual(t, "next probe", b.NextProbeAt(false, false), 0)
}
