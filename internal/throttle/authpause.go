package throttle

import (
	"maps"
	"net/http"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
)

const (
	maxAuthProbeInterval = time.Minute
	// pauseRetention is how long a pause that nothing probes is kept.
	pauseRetention = time.Hour
)

// AuthPauseKey identifies an API key, or one scope of it.
type AuthPauseKey struct {
	KeyFingerprint string
	// Scope is "/" and the scope's name, or "" for the whole key. A scope's name can be empty.
	Scope string
}

// AuthPause stops the writes of a refused API key, except for probes at growing intervals.
type AuthPause struct {
	Since, NextProbeAt clock.Timestamp
	// RetryAt comes from Retry-After.
	RetryAt clock.Timestamp
	// Status is 401, 403, or 404 if the key cannot see the resources that the outbox delivered.
	Status     int
	ProbeCount int
}

// OpensAt returns when the next probe may be sent.
func (p AuthPause) OpensAt() clock.Timestamp { return max(p.NextProbeAt, p.RetryAt) }

// IsWrongSchool reports whether the key appears to belong to another school.
func (p AuthPause) IsWrongSchool() bool { return p.Status == http.StatusNotFound }

// AuthPauses holds the pauses of one outbox.
type AuthPauses map[AuthPauseKey]AuthPause

// pauseKeys returns the keys of the pauses that can apply to a write: the API key's, then the scope's.
func pauseKeys(fingerprint, scope string) [2]AuthPauseKey {
	return [2]AuthPauseKey{{fingerprint, ""}, {fingerprint, "/" + scope}}
}

func keyForStatus(fingerprint, scope string, status int) AuthPauseKey {
	if status == http.StatusForbidden {
		return pauseKeys(fingerprint, scope)[1]
	}
	return pauseKeys(fingerprint, scope)[0]
}

// update applies change to each pause that applies to a write.
func (p AuthPauses) update(fingerprint, scope string, change func(*AuthPause)) {
	if len(p) == 0 {
		return
	}
	for _, key := range pauseKeys(fingerprint, scope) {
		if pause, found := p[key]; found {
			change(&pause)
			p[key] = pause
		}
	}
}

// Find returns the pause on a key's scope, if there is one. Its OpensAt covers both levels.
func (p AuthPauses) Find(fingerprint, scope string) (AuthPause, bool) {
	if len(p) == 0 {
		return AuthPause{}, false
	}
	keys := pauseKeys(fingerprint, scope)
	scopePause, found := p[keys[1]]
	if keyPause, found := p[keys[0]]; found {
		keyPause.NextProbeAt = max(keyPause.NextProbeAt, scopePause.OpensAt())
		return keyPause, true
	}
	return scopePause, found
}

// HasDenial reports whether the pause that status would start exists.
func (p AuthPauses) HasDenial(fingerprint, scope string, status int) bool {
	_, found := p[keyForStatus(fingerprint, scope, status)]
	return found
}

// RecordDenial starts or continues a pause, on the scope after a 403 and otherwise on the whole
// key. It reports whether the pause, or its status, is new.
func (p AuthPauses) RecordDenial(now clock.Timestamp, fingerprint, scope string, status int, retryAfter time.Duration) (isNew bool) {
	key := keyForStatus(fingerprint, scope, status)
	pause, found := p[key]
	if !found {
		pause = AuthPause{Since: now, NextProbeAt: now.Add(time.Second)}
	}
	isNew = pause.Status != status
	pause.Status, pause.RetryAt = status, max(pause.RetryAt, now.Add(retryAfter))
	p[key] = pause
	return isNew
}

// RecordSend counts a request as a probe of each pause that applies to it.
func (p AuthPauses) RecordSend(now clock.Timestamp, fingerprint, scope string) {
	p.update(fingerprint, scope, func(pause *AuthPause) {
		pause.ProbeCount++
		pause.NextProbeAt = now.Add(probeInterval(pause.ProbeCount+1, maxAuthProbeInterval))
	})
}

// RecordSuccess ends the pauses that began before an accepted request was sent.
func (p AuthPauses) RecordSuccess(sentAt clock.Timestamp, fingerprint, scope string) {
	if len(p) == 0 {
		return
	}
	for _, key := range pauseKeys(fingerprint, scope) {
		if p[key].Since < sentAt {
			delete(p, key)
		}
	}
}

// ClearRetryAfter discards the Retry-After of a key's scope, or of every pause if fingerprint is "".
func (p AuthPauses) ClearRetryAfter(fingerprint, scope string) {
	for key, pause := range p {
		keys := pauseKeys(fingerprint, scope)
		if fingerprint == "" || key == keys[0] || key == keys[1] {
			pause.RetryAt = 0
			p[key] = pause
		}
	}
}

// ProbeNow makes every probe due. It does not shorten a Retry-After.
func (p AuthPauses) ProbeNow(now clock.Timestamp) {
	for key, pause := range p {
		pause.NextProbeAt = now
		p[key] = pause
	}
}

func (p AuthPauses) deleteIdle(now clock.Timestamp) {
	maps.DeleteFunc(p, func(_ AuthPauseKey, pause AuthPause) bool { return pause.OpensAt() < now.Add(-pauseRetention) })
}
