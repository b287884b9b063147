package throttle

import (
	"math"
	"testing"
	"time"
)

func TestExponential(t *testing.T) {
	for step, expected := range map[int]time.Duration{
		-1: 5 * time.Second, 0: 5 * time.Second, 1: 5 * time.Second, 2: 10 * time.Second, 10: 2560 * time.Second,
		11: time.Hour, 64: time.Hour, math.MaxInt: time.Hour,
	} {
		if got := Exponential(step, 5*time.Second, time.Hour); got != expected {
			t.Errorf("step %d: got %v, expected %v", step, got, expected)
		}
	}
}

func TestBackoff_JitterStaysInUpperHalf(t *testing.T) {
	for failures, limit := range map[int]time.Duration{
		0: 200 * time.Millisecond, 1: 200 * time.Millisecond, 4: 1600 * time.Millisecond, 10: time.Minute, math.MaxInt: time.Minute,
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			got := Backoff(failures)
			seen[got] = true
			if got < limit/2 || got >= limit {
				t.Fatalf("after %d failures: got %v, expected from %v to %v", failures, got, limit/2, limit)
			}
		}
		if len(seen) < 50 {
			t.Errorf("after %d failures: only %d different waits in 100", failures, len(seen))
		}
	}
}
