// Package throttle decides when requests may be sent. Its rate limiter, circuit breaker and auth
// pause are pure state machines: they take the time as an argument and do no I/O. Their exported
// fields are stored in the outbox's metadata, so all replicas share them.
package throttle

import (
	"maps"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
)

// State holds all the throttles of one outbox.
type State struct {
	Breaker CircuitBreaker
	Pauses  AuthPauses
	// Limiters has a rate limiter for each API key, by fingerprint.
	Limiters map[string]RateLimiter
	// RetryAt is the end of a 503's Retry-After, which delays every write.
	RetryAt clock.Timestamp
}

// UpdateLimiter applies change to the rate limiter of an API key.
func (s *State) UpdateLimiter(fingerprint string, change func(*RateLimiter)) {
	limiter := s.Limiters[fingerprint]
	change(&limiter)
	s.Limiters[fingerprint] = limiter
}

// OpensAt returns when the rate limiter, the auth pauses and Retry-After next allow a write.
func (s *State) OpensAt(fingerprint, scope string) clock.Timestamp {
	limiter := s.Limiters[fingerprint]
	pause, _ := s.Pauses.Find(fingerprint, scope)
	return max(limiter.HoldUntil, limiter.NextSendAt, pause.OpensAt(), s.RetryAt)
}

// IsClear reports whether no throttle is limiting requests or counting failures.
func (s *State) IsClear(now clock.Timestamp) bool {
	for _, limiter := range s.Limiters {
		if limiter.HoldUntil > now || limiter.learnedRate(now) > 0 {
			return false
		}
	}
	return len(s.Pauses) == 0 && s.Breaker.FailureCount == 0 && s.Breaker.RampLimit == 0 && s.RetryAt <= now
}

// HasRetryAfterBeyond reports whether any Retry-After ends more than d from now.
func (s *State) HasRetryAfterBeyond(now clock.Timestamp, d time.Duration) bool {
	latest := s.RetryAt
	for _, limiter := range s.Limiters {
		latest = max(latest, limiter.HoldUntil)
	}
	for _, pause := range s.Pauses {
		latest = max(latest, pause.RetryAt)
	}
	return latest > now.Add(d)
}

// ProbeNow makes every probe due. It does not shorten a Retry-After.
func (s *State) ProbeNow(now clock.Timestamp) {
	s.Pauses.ProbeNow(now)
	s.Breaker.ProbeNow()
}

// LiftWaits ends every wait on a key's scope, or on all keys if fingerprint is "".
func (s *State) LiftWaits(now clock.Timestamp, fingerprint, scope string) {
	s.Pauses.ClearRetryAfter(fingerprint, scope)
	for key := range s.Limiters {
		if fingerprint == "" || key == fingerprint {
			s.UpdateLimiter(key, func(l *RateLimiter) { l.HoldUntil = min(l.HoldUntil, now) })
		}
	}
	s.RetryAt = 0
	s.ProbeNow(now)
}

// DeleteIdle keeps the state small when API keys are rotated.
func (s *State) DeleteIdle(now clock.Timestamp) {
	s.Pauses.deleteIdle(now)
	maps.DeleteFunc(s.Limiters, func(_ string, l RateLimiter) bool {
		return max(l.HoldUntil, l.Current.LastSendAt, l.NextSendAt) < now.Add(-rateRetention)
	})
}
