package engine

import (
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// The last 1/windowMarginDivisor of the window, at most maxWindowMargin, is not used.
	windowMarginDivisor, maxWindowMargin = 20, time.Hour
	// An estimated start of doubt is allowed to be wrong by 1/estimateErrorDivisor of the window.
	estimateErrorDivisor = 12
)

// replayWindow decides how long a write in doubt may be replayed.
//
// The server forgets an idempotency key after the profile's window, and a later replay would apply
// the write again. The window starts when the first attempt in doubt is claimed, and ends with a
// margin, so that a replay in transit cannot arrive late.
//
// Invariants:
//   - Elapsed time is the larger of the local clock's and the server's Date header's, so one wrong
//     clock can shorten the window but not extend it.
//   - No replay is claimed until this process has seen a recent response, which gives the Date.
//   - Metadata.EarliestDoubt is at or before the start of every confirmed doubt.
type replayWindow struct{ *transaction }

func (w replayWindow) usableLength() time.Duration {
	length := min(w.meta.ReplayWindow, w.env.profile.ReplayWindow)
	if w.env.ReplayWindow > 0 {
		length = min(length, w.env.ReplayWindow)
	}
	return length - min(length/windowMarginDivisor, maxWindowMargin)
}

func (w replayWindow) newDoubt(keyFingerprint string) record.Doubt {
	d := record.Doubt{Since: w.now, KeyFingerprint: keyFingerprint, ServerTime: w.env.api.Clock.Now()}
	if d.ServerTime == 0 {
		d.ServerTime, d.EstimatedBy = w.meta.WallTime(w.now).UnixNano(), w.env.processID
	}
	return d
}

// refineEstimate replaces an estimate of the server's time once the same process has seen a Date.
func (w replayWindow) refineEstimate(d *record.Doubt) {
	if server := w.env.api.Clock.Now(); server != 0 && d.EstimatedBy == w.env.processID {
		d.ServerTime, d.EstimatedBy = server-int64(w.now.Sub(d.Since)), ""
	}
}

// remaining returns how much of the window is left. It may be negative.
func (w replayWindow) remaining(d record.Doubt) time.Duration {
	w.refineEstimate(&d)
	elapsed := w.now.Sub(d.Since)
	if server := w.env.api.Clock.Now(); server != 0 {
		serverElapsed := time.Duration(server - d.ServerTime)
		if d.EstimatedBy != "" {
			// An estimate from a clock that was ahead hides elapsed time. If that clock was far off, or
			// has been set back since, neither clock can be trusted. If it has lost time, allow for more.
			length := w.env.profile.ReplayWindow
			if serverElapsed < -length/2 || (serverElapsed < -time.Minute && w.meta.ClockResetAt >= d.Since) {
				return 0
			}
			serverElapsed += min(max(serverElapsed-elapsed, 0), length/estimateErrorDivisor)
		}
		elapsed = max(elapsed, serverElapsed)
	}
	return w.usableLength() - elapsed
}

func (w replayWindow) endTime(d record.Doubt) time.Time {
	return w.meta.WallTime(w.now.Add(w.remaining(d)))
}

// confirmDoubt records that an attempt which may have been applied has ended.
func (w replayWindow) confirmDoubt(r *record.Record) {
	w.edit(r)
	r.Doubt.Confirmed = true
	w.refineEstimate(&r.Doubt)
	if w.meta.EarliestDoubt == 0 || r.Doubt.Since < w.meta.EarliestDoubt {
		w.meta.EarliestDoubt = r.Doubt.Since
	}
}

func (w replayWindow) expire(r *record.Record) {
	transitions(w).abandon(r, outbox.Problem{Code: outbox.CodeWindowEnded, Message: "the replay window ended before a response arrived"})
}

// nextExpiry returns when the first window ends on the local clock, or 0.
func (w replayWindow) nextExpiry() clock.Timestamp {
	if w.meta.EarliestDoubt == 0 {
		return 0
	}
	return w.meta.EarliestDoubt.Add(w.usableLength())
}

// expireWindows ends a page of the windows of writes that the scheduler does not reach, because
// they are paused, delayed or waiting for another API key.
func (w replayWindow) expireWindows() {
	if next := w.nextExpiry(); next == 0 || next > w.now {
		return
	}
	w.meta.EarliestDoubt = 0
	expiredCount := 0
	for r := range w.all(record.InDoubt()) {
		if r.Doubt.Since.Add(w.usableLength()) > w.now || expiredCount == pageSize {
			w.meta.EarliestDoubt = r.Doubt.Since
			return
		}
		if r.LeaseID == "" { // one in flight comes back through confirmDoubt
			w.expire(r)
			expiredCount++
		}
	}
}
