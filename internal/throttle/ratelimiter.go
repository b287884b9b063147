package throttle

import (
	"math"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
)

const (
	// rateRetention is how long a learned rate outlives its last 429.
	rateRetention = 10 * time.Minute
	// SendSlack lets sends catch up after a late timer or a slow commit.
	SendSlack = 20 * time.Millisecond
	// rateMargin is the share of the estimated quota at which sending resumes.
	rateMargin = 0.99
	// maxConfidence caps [RateLimiter.Confidence]. Each level slows the rate's growth by confidenceFactor.
	maxConfidence, confidenceFactor = 3, 7
	// maxDoublingSeconds is the longest time in which the learned rate doubles.
	maxDoublingSeconds = 150
	// shortSeconds separates a sample or a hold on the scale of a per-second quota from a longer one.
	shortSeconds = 2
	// minSampleGapSeconds is the least difference in length that lets two samples reveal a refill rate.
	minSampleGapSeconds = 0.2
	// maxRateDrop is the least share of the previous rate that one long sample can lower it to.
	maxRateDrop = 0.8
)

// RateLimiter holds the requests of one API key after a 429, and then limits their rate.
//
// The quota is not published, so the limiter estimates it. Sending is divided into samples, each
// of which runs from an idle period to a 429. The first sample cannot tell the quota's rate from
// the burst that it allows, so a second one is taken at a lower rate, and the two are compared:
//   - A fixed window accepts the same number in one second of the server's clock in both.
//   - A token bucket accepts more in the longer sample, in proportion to its refill rate.
//
// Sending resumes just below the estimate. The rate then grows with the cube of the time since the
// hold until the next 429, so that a raised quota is found. A hold can cost a second of the quota,
// so each estimate that is confirmed makes that growth slower.
//
// Invariants: nothing is sent before HoldUntil or NextSendAt. Requests that were in flight together
// count as one hold. Rate is at least 1 once it is set.
type RateLimiter struct {
	HoldSince, HoldUntil clock.Timestamp
	// ConsecutiveHolds counts the holds with no accepted request between them.
	ConsecutiveHolds int
	// Rate is in requests a second, and 0 if there has been no 429.
	Rate       float64
	Confidence int
	NextSendAt clock.Timestamp

	Current, Shortest Sample

	// WindowCount counts the accepted requests since WindowStart, and PreviousWindowCount those of
	// the second before it.
	WindowStart                      clock.Timestamp
	WindowCount, PreviousWindowCount float64
}

// Sample measures the requests from an idle period to a hold.
type Sample struct {
	FirstSendAt, LastSendAt clock.Timestamp
	AcceptedCount           int
	// SecondCount counts the requests accepted in one Second of the server's clock, up to the first 429.
	Second      int64
	SecondCount int
	// RefusedCount counts the 429s, and TrailingCount the accepted requests in flight with them.
	RefusedCount, TrailingCount int
	// LearnedRate and MeasuredRate are the rates at the first 429.
	LearnedRate, MeasuredRate float64
}

func (s Sample) seconds() float64 { return s.LastSendAt.Sub(s.FirstSendAt).Seconds() }

// isShort reports that the rate was far too high from the start of the sample.
func (s Sample) isShort() bool { return s.seconds() < shortSeconds }

func (l *RateLimiter) holdSeconds() float64 { return max(l.HoldUntil.Sub(l.HoldSince).Seconds(), 1) }

// learnedRate returns the rate that the 429s allow now, or 0 for no limit.
func (l *RateLimiter) learnedRate(now clock.Timestamp) float64 {
	sinceHold := max(now.Sub(l.HoldUntil), 0)
	if sinceHold > rateRetention {
		return 0
	}
	// A low rate doubles sooner, so that 429s which are unrelated to the rate cannot starve sending.
	doublingSeconds := min(2*math.Pow(confidenceFactor, float64(l.Confidence)), l.holdSeconds()*(4+2*l.Rate), maxDoublingSeconds)
	return l.Rate * (1 + math.Pow(sinceHold.Seconds()/doublingSeconds, 3))
}

// Limit returns the lower of the learned and the configured rate, or 0 for no limit.
func (l *RateLimiter) Limit(now clock.Timestamp, configured float64) float64 {
	// Catching up and network jitter must not put more than the quota into one second.
	configured /= 1 + 2*SendSlack.Seconds()
	learned := l.learnedRate(now)
	if configured == 0 || (learned > 0 && learned < configured) {
		return learned
	}
	return configured
}

// RecordSend counts a request against the rate.
func (l *RateLimiter) RecordSend(now clock.Timestamp, configured float64) {
	if l.Current.RefusedCount > 0 {
		l.updateRate()
		l.Current = Sample{FirstSendAt: now}
	} else if now.Sub(max(l.Current.LastSendAt, l.NextSendAt)) > time.Second {
		l.Current = Sample{FirstSendAt: now}
	}
	l.Current.LastSendAt = now
	if rate := l.Limit(now, configured); rate > 0 {
		l.NextSendAt = max(l.NextSendAt, now.Add(-SendSlack)).Add(time.Duration(float64(time.Second) / rate))
	}
}

// RecordDelay corrects a sample whose first request was counted at countedAt but sent at sentAt.
func (l *RateLimiter) RecordDelay(countedAt, sentAt clock.Timestamp) {
	if s := &l.Current; s.FirstSendAt == countedAt && s.AcceptedCount+s.RefusedCount == 0 {
		s.FirstSendAt, s.LastSendAt = sentAt, max(s.LastSendAt, sentAt)
	}
}

// RecordAccepted counts a response other than 429. serverSecond is its Date header.
func (l *RateLimiter) RecordAccepted(now, sentAt clock.Timestamp, serverSecond int64) {
	l.advanceWindow(now)
	l.WindowCount++
	if sentAt > l.HoldSince {
		l.ConsecutiveHolds = 0
	}
	s := &l.Current
	if sentAt < s.FirstSendAt {
		return
	}
	s.AcceptedCount++
	if s.RefusedCount > 0 {
		s.TrailingCount++
	} else if serverSecond > s.Second {
		s.Second, s.SecondCount = serverSecond, 0
	}
	if serverSecond == s.Second {
		s.SecondCount++
	}
}

// RecordRefused starts or extends a hold after a 429.
func (l *RateLimiter) RecordRefused(now, sentAt clock.Timestamp, retryAfter time.Duration) {
	if s := &l.Current; sentAt >= s.FirstSendAt {
		s.RefusedCount++
		if s.RefusedCount == 1 {
			l.advanceWindow(now)
			s.LearnedRate = l.learnedRate(now)
			s.MeasuredRate = l.WindowCount + l.PreviousWindowCount*(1-now.Sub(l.WindowStart).Seconds())
			l.HoldSince = now
			l.ConsecutiveHolds++
		}
	}
	if retryAfter == 0 {
		retryAfter = probeInterval(l.ConsecutiveHolds, time.Minute) / 4
	}
	l.HoldUntil = max(l.HoldUntil, now.Add(retryAfter))
}

func (l *RateLimiter) advanceWindow(now clock.Timestamp) {
	switch age := now.Sub(l.WindowStart); {
	case age >= 2*time.Second:
		l.WindowStart, l.WindowCount, l.PreviousWindowCount = now, 0, 0
	case age >= time.Second:
		l.WindowStart, l.WindowCount, l.PreviousWindowCount = l.WindowStart.Add(time.Second), 0, l.WindowCount
	}
}

// updateRate sets the rate from a sample that ended in a hold, once all its responses have arrived.
func (l *RateLimiter) updateRate() {
	s := l.Current
	switch {
	case s.LearnedRate > 0:
		rate, isFirm := l.estimateQuota()
		switch {
		case rate < s.LearnedRate/8:
			l.Confidence = 0
		case !isFirm || rate > 1.5*l.Rate:
			l.Confidence = 1
		default:
			l.Confidence = min(l.Confidence+2, maxConfidence)
		}
		l.Rate = rate * rateMargin
	case s.isShort() && l.holdSeconds() < shortSeconds: // take a second, slower sample
		attemptedRate := float64(s.AcceptedCount+s.RefusedCount) / l.HoldSince.Sub(s.FirstSendAt).Seconds()
		l.Confidence, l.Rate = 0, min(attemptedRate/2, 20*float64(s.AcceptedCount))
	default:
		l.Confidence, l.Rate = 0, min(s.MeasuredRate, float64(s.AcceptedCount)/(s.seconds()+l.holdSeconds()))*rateMargin
	}
	l.Rate = max(l.Rate, 1)
	if s.LearnedRate == 0 || s.AcceptedCount < l.Shortest.AcceptedCount {
		l.Shortest = s
	}
}

// estimateQuota compares a rate-limited sample with the shortest one before it.
func (l *RateLimiter) estimateQuota() (rate float64, isFirm bool) {
	s, shortest := l.Current, l.Shortest
	// The requests in flight with the first 429 met an empty bucket, so they passed at its refill rate.
	resolution := s.LearnedRate / float64(s.TrailingCount+s.RefusedCount)
	trailingRate := resolution * float64(s.TrailingCount)
	extraSeconds := s.seconds() - shortest.seconds()
	refillRate := l.minRefillRate()
	averageRate := float64(s.AcceptedCount) / (s.seconds() + l.holdSeconds())
	countGap := math.Abs(float64(s.SecondCount - shortest.SecondCount))
	isFixedWindow := countGap <= 0.03*float64(s.SecondCount) && (s.TrailingCount <= 1 || countGap+2 < trailingRate*math.Abs(extraSeconds)/2)
	isTokenBucket := extraSeconds > minSampleGapSeconds && math.Abs(refillRate-trailingRate) <= 2*resolution+0.1*trailingRate
	switch {
	case isFixedWindow && l.holdSeconds() < shortSeconds && s.SecondCount >= int(averageRate):
		return min(float64(s.SecondCount), s.LearnedRate), countGap == 0 || s.TrailingCount <= 1
	case isTokenBucket && refillRate <= s.LearnedRate:
		return max(refillRate, averageRate), true
	case !s.isShort():
		return max(min(s.MeasuredRate, s.LearnedRate)*rateMargin, maxRateDrop*l.Rate, min(averageRate, s.LearnedRate)), true
	case s.TrailingCount <= 1: // a quota that refills all at once
		return max(averageRate, min(float64(min(s.AcceptedCount, shortest.AcceptedCount))/l.holdSeconds(), maxRateDrop*s.LearnedRate)), false
	}
	return max(averageRate, trailingRate), false
}

// minRefillRate returns the lowest rate at which a token bucket could have accepted the current
// sample. Any suffix of it got at most the burst, which the shortest sample shows, plus the refill.
func (l *RateLimiter) minRefillRate() (rate float64) {
	const suffixCount = 32
	s, shortest := l.Current, l.Shortest
	growth := max(s.LearnedRate/l.Rate-1, 0) / 4 // the rate grew as a cube, so its sum as a fourth power
	for start := 0.0; start < 1; start += 1.0 / suffixCount {
		share := (1 - start + growth*(1-math.Pow(start, 4))) / (1 + growth)
		if extraSeconds := (1-start)*s.seconds() - shortest.seconds(); extraSeconds > minSampleGapSeconds {
			rate = max(rate, (share*float64(s.AcceptedCount)-float64(shortest.AcceptedCount))/extraSeconds)
		}
	}
	return rate
}
