package throttle

import (
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
)

const (
	// failureThreshold is how many failures, with no response from the API between them, open the breaker.
	failureThreshold = 8
	// After the breaker closes, concurrency restarts at rampStart and grows by one for each
	// response. The ramp ends at rampEnd, which is above any allowed concurrency.
	rampStart, rampEnd = 4, 1024
	// minConcurrency is what failures leave of the concurrency while the breaker is closed.
	minConcurrency = 2

	// MaxProbeInterval bounds the interval between probes that put no further write at risk.
	MaxProbeInterval = 30 * time.Second
	// maxRareProbeInterval bounds the interval between the other probes.
	maxRareProbeInterval = time.Hour
)

// CircuitBreaker limits requests while the server is down. An open breaker probes with replays,
// which are in doubt already. It risks a first send ever more rarely, in case all the replays fail
// for reasons of their own.
type CircuitBreaker struct {
	// Generation increases with each response from the API. It lets a write that keeps failing
	// count once in a generation.
	Generation   uint64
	FailureCount int
	// OpenedAt delays the first costly probe.
	OpenedAt clock.Timestamp

	LastReplayProbe, LastFirstSendProbe   clock.Timestamp
	ReplayProbeCount, FirstSendProbeCount int
	// ProbesAreCostly means that a failure in this generation made a write unknown, so each failed
	// first send is expected to cost an operator's time.
	ProbesAreCostly bool

	// RampLimit limits concurrency after the breaker has closed. 0 means no limit.
	RampLimit int
}

// IsOpen reports whether only probes may be sent.
func (b *CircuitBreaker) IsOpen() bool { return b.FailureCount >= failureThreshold }

// RecordFailure counts a request that got no usable response.
func (b *CircuitBreaker) RecordFailure(now clock.Timestamp) {
	b.FailureCount++
	if b.FailureCount == failureThreshold {
		b.OpenedAt, b.LastReplayProbe, b.RampLimit = now, now, 0
	}
}

// RecordSuccess closes the breaker, because the API has responded.
func (b *CircuitBreaker) RecordSuccess() {
	limit := 0
	switch {
	case b.IsOpen():
		limit = rampStart
	case b.RampLimit > 0:
		limit = (b.RampLimit + 1) % rampEnd
	}
	*b = CircuitBreaker{Generation: b.Generation + 1, RampLimit: limit}
}

// RecordSend counts a request as a probe if the breaker is open.
func (b *CircuitBreaker) RecordSend(now clock.Timestamp, isReplay bool) {
	switch {
	case !b.IsOpen():
	case isReplay:
		b.LastReplayProbe = now
		b.ReplayProbeCount++
	default:
		b.LastFirstSendProbe = now
		b.FirstSendProbeCount++
	}
}

// NextProbeAt returns when a replay or a first send is next allowed, or 0 if the breaker is closed.
// hasReplays says whether there are replays to probe with.
func (b *CircuitBreaker) NextProbeAt(isReplay, hasReplays bool) clock.Timestamp {
	switch {
	case !b.IsOpen():
		return 0
	case isReplay:
		return b.LastReplayProbe.Add(probeInterval(b.ReplayProbeCount, MaxProbeInterval))
	case b.ProbesAreCostly:
		return max(b.LastFirstSendProbe, b.OpenedAt).Add(Exponential(b.FirstSendProbeCount+1, MaxProbeInterval, maxRareProbeInterval))
	case hasReplays:
		return b.LastFirstSendProbe.Add(probeInterval(b.FirstSendProbeCount, maxRareProbeInterval))
	}
	return b.LastFirstSendProbe.Add(probeInterval(b.FirstSendProbeCount, MaxProbeInterval))
}

// ProbeNow makes both kinds of probe due.
func (b *CircuitBreaker) ProbeNow() {
	if b.IsOpen() {
		b.OpenedAt, b.LastFirstSendProbe, b.LastReplayProbe, b.ReplayProbeCount = 0, 0, 0, 0
	}
}

// LimitConcurrency returns how many requests may be in flight. Each failure removes one from the
// configured limit, so that an outage puts about one round of writes in doubt.
func (b *CircuitBreaker) LimitConcurrency(configured int) int {
	limit := configured
	if !b.IsOpen() {
		limit = max(configured-b.FailureCount, min(configured, minConcurrency))
	}
	if b.RampLimit > 0 {
		return min(limit, b.RampLimit)
	}
	return limit
}
