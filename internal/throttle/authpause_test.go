package throttle

import (
	"testing"
	"time"
)

func isPaused(p AuthPauses, fingerprint, scope string) bool {
	_, found := p.Find(fingerprint, scope)
	return found
}

func TestAuthPauses_LevelByStatus(t *testing.T) {
	for status, pausesOtherScopes := range map[int]bool{401: true, 403: false, 404: true} {
		p := AuthPauses{}
		requireEqual(t, "the first denial is new", p.RecordDenial(start, "key", "students:write", status, 0), true)
		requireEqual(t, "the second denial is new", p.RecordDenial(start, "key", "students:write", status, 0), false)
		requireEqual(t, "own scope", isPaused(p, "key", "students:write"), true)
		requireEqual(t, "other scope", isPaused(p, "key", "sessions:write"), pausesOtherScopes)
		requireEqual(t, "other key", isPaused(p, "other", "students:write"), false)
	}
}

func TestAuthPauses_OnlyALaterRequestEndsAPause(t *testing.T) {
	p := AuthPauses{}
	p.RecordDenial(start, "key", "scope", 401, 0)
	p.RecordSuccess(start-1, "key", "scope")
	requireEqual(t, "paused after a request that was already in flight", isPaused(p, "key", "scope"), true)
	p.RecordSuccess(start+1, "key", "scope")
	requireEqual(t, "paused after a probe", isPaused(p, "key", "scope"), false)
}

func TestState_ProbesBackOffAndKeepRetryAfter(t *testing.T) {
	s, now := State{Pauses: AuthPauses{}, Limiters: map[string]RateLimiter{}}, start
	s.Pauses.RecordDenial(now, "key", "scope", 403, 0)
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
		requireEqual(t, "interval", s.OpensAt("key", "scope").Sub(now), seconds*time.Second)
		now = s.OpensAt("key", "scope")
		s.Pauses.RecordSend(now, "key", "scope")
	}
	s.Pauses.RecordDenial(now, "key", "scope", 403, time.Hour)
	s.ProbeNow(now)
	requireEqual(t, "delay after ProbeNow", s.OpensAt("key", "scope").Sub(now), time.Hour)
	s.LiftWaits(now, "key", "scope")
	requireEqual(t, "delay after LiftWaits", s.OpensAt("key", "scope").Sub(now), 0)
}
