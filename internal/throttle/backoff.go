package throttle

import (
	"math/rand/v2"
	"time"
)

// maxDoublings keeps the shift in [Exponential] from overflowing.
const maxDoublings = 24

// Exponential returns first, doubled for each step after step 1, up to limit.
func Exponential(step int, first, limit time.Duration) time.Duration {
	return min(first<<min(max(step-1, 0), maxDoublings), limit)
}

// Backoff returns the jittered delay after failureCount consecutive failures: 0.1 to 0.2 s at
// first, growing to a minute.
func Backoff(failureCount int) time.Duration {
	return Jitter(Exponential(failureCount, 200*time.Millisecond, time.Minute))
}

// Jitter returns a random delay from half of d up to d, which must be at least 2 ns.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }

func probeInterval(probeCount int, limit time.Duration) time.Duration {
	return Exponential(probeCount, time.Second, limit)
}
