package waqartest

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

// quotaRule consumes one request, or returns the time until one is available.
type quotaRule func(u *usage, now time.Time) (wait time.Duration)

type usage struct {
	since time.Time
	used  float64
}

func tokenBucket(perSecond float64, burst int) quotaRule {
	// Absorbs rounding errors, so that a client at exactly the rate is never refused.
	const tolerance = 1e-6
	return func(u *usage, now time.Time) time.Duration {
		refilled := max(0, now.Sub(u.since).Seconds()) * perSecond
		u.since, u.used = now, max(0, u.used-refilled)
		if deficit := u.used + 1 - float64(burst) - tolerance; deficit > 0 {
			return max(1, time.Duration(deficit/perSecond*float64(time.Second)))
		}
		u.used++
		return 0
	}
}

func fixedWindow(perSecond int) quotaRule {
	return func(u *usage, now time.Time) time.Duration {
		if start := now.Truncate(time.Second); !start.Equal(u.since) {
			*u = usage{since: start}
		}
		if u.used >= float64(perSecond) {
			return u.since.Add(time.Second).Sub(now)
		}
		u.used++
		return 0
	}
}

type quota struct {
	consume quotaRule // nil for no quota

	mu     sync.Mutex
	usages map[string]usage
}

// checkQuota reads the clock under the lock: times out of order would refill a quota twice.
func (q *quota) checkQuota(apiKey string, now func() time.Time) (response, bool) {
	if q.consume == nil {
		return response{}, false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.usages[apiKey]
	wait := q.consume(&u, now())
	setEntry(&q.usages, apiKey, u)
	if wait == 0 {
		return response{}, false
	}
	seconds := int((wait + time.Second - 1) / time.Second)
	return statusResponse(http.StatusTooManyRequests, "The quota is exceeded.").
		withHeader("Retry-After", strconv.Itoa(seconds)), true
}
