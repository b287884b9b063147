// Package clock defines the timestamps that an outbox stores.
package clock

import (
	"context"
	"time"
)

// Timestamp is a time in Unix nanoseconds on an outbox's own clock, which never runs backward.
// The zero value means never.
type Timestamp int64

// Add returns t plus d.
func (t Timestamp) Add(d time.Duration) Timestamp { return t + Timestamp(d) }

// Sub returns the time from earlier to t.
func (t Timestamp) Sub(earlier Timestamp) time.Duration { return time.Duration(t - earlier) }

// Sleep waits for d, or returns the error of ctx if it ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
