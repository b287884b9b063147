package engine

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/outbox"
)

// readEvent tells the rate limiter of a read that was sent, or refused with a 429.
type readEvent struct {
	keyFingerprint string
	isRefused      bool
	retryAfter     time.Duration
}

// readQuota makes reads obey the rate limiter of writes. It implements [apiclient.Quota].
type readQuota struct {
	env      *environment
	notifier *notifier
	report   func(readEvent)

	mu sync.Mutex
	// nextSlot spaces the requests that do not go through the scheduler.
	nextSlot time.Time
}

func (q *readQuota) ObserveRateLimit(apiKey string, retryAfter time.Duration) {
	q.report(readEvent{keyFingerprint: q.env.digester.Fingerprint(apiKey), isRefused: true, retryAfter: retryAfter})
}

// WaitToRead waits until an API key's hold has ended and its rate allows a request, and counts it.
func (q *readQuota) WaitToRead(ctx context.Context, apiKey string) error {
	fingerprint := q.env.digester.Fingerprint(apiKey)
	latest := q.notifier.latest()
	now, limiter := latest.now(), latest.Throttle.Limiters[fingerprint]
	delay := limiter.HoldUntil.Sub(now)
	if delay > apiclient.MaxReadDelay {
		e := outbox.NewError(fmt.Sprintf("the API key is over its quota for another %v", delay.Round(time.Second)), &apiclient.RetryAfterError{Delay: delay})
		e.Status = http.StatusTooManyRequests
		return e
	}
	rate := limiter.Limit(now, q.env.Quota)
	if rate > 0 {
		q.mu.Lock()
		delay = max(delay, limiter.NextSendAt.Sub(now), time.Until(q.nextSlot), 0)
		q.nextSlot = time.Now().Add(delay + time.Duration(float64(time.Second)/rate))
		q.mu.Unlock()
	}
	err := clock.Sleep(ctx, delay)
	if rate > 0 && err == nil {
		q.report(readEvent{keyFingerprint: fingerprint})
	}
	return err
}
