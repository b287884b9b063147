package waqartest

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

// serveIdempotently runs a request, unless its key says that it has run or is running.
func (s *Server) serveIdempotently(c *call) response {
	p := s.config.profile
	if !p.honorsKey(c) {
		if p.requiresKey(c) {
			return statusResponse(http.StatusBadRequest, "This operation needs an Idempotency-Key.")
		}
		return s.serveProvider(c)
	}
	if !isWellFormedKey(c.header.Values(keyHeader)) {
		return p.malformedKey.response("An Idempotency-Key is 1 to 255 characters from ! to ~.")
	}

	key := scopedKey{scope: c.School, key: c.Key}
	if p.perAPIKey {
		key.scope = c.APIKey
	}
	request, now := fingerprint{c.Method, c.Path, c.Query, c.Body}, s.Now()
	existing, inUse := s.idempotency.claim(key, request, now, p.window)
	switch {
	case !inUse:
		return s.serveAndSave(c, key)
	case existing.request != request:
		return p.keyReused.response("The Idempotency-Key was used for another request.")
	case existing.running || now.Before(existing.inProgressUntil):
		return p.inProgress.response("The first request with this Idempotency-Key is still running.")
	}
	c.Replayed, c.replayable = true, true
	return existing.response
}

func (s *Server) serveAndSave(c *call, key scopedKey) response {
	resp := s.serveProvider(c)
	c.replayable = s.config.profile.saves(resp, c.fault)
	if !c.replayable {
		s.idempotency.delete(key)
		return resp
	}
	var inProgressUntil time.Time
	if c.fault.savedLate > 0 {
		c.Faulted = true
		inProgressUntil = s.Now().Add(c.fault.savedLate)
	}
	s.idempotency.save(key, resp, inProgressUntil)
	return resp
}

func isWellFormedKey(values []string) bool {
	key := values[0]
	return len(values) == 1 && len(key) >= 1 && len(key) <= 255 &&
		!strings.ContainsFunc(key, func(r rune) bool { return r < '!' || r > '~' })
}

// idempotencyStore maps each idempotency key to its request and saved response.
type idempotencyStore struct {
	mu      sync.Mutex
	entries map[scopedKey]*idempotencyEntry
}

// scopedKey is an idempotency key within its scope: the school's name, or the API key.
type scopedKey struct{ scope, key string }

type fingerprint struct{ method, path, query, body string }

type idempotencyEntry struct {
	request         fingerprint
	expires         time.Time
	running         bool
	response        response
	inProgressUntil time.Time
}

// claim marks a free or expired key as running. If the key is in use, it returns the existing entry.
func (s *idempotencyStore) claim(key scopedKey, request fingerprint, now time.Time, window time.Duration) (existing idempotencyEntry, inUse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[key]; e != nil && (e.running || now.Before(e.expires)) {
		return *e, true
	}
	setEntry(&s.entries, key, &idempotencyEntry{request: request, expires: now.Add(window), running: true})
	return idempotencyEntry{}, false
}

func (s *idempotencyStore) save(key scopedKey, resp response, inProgressUntil time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key]
	e.running, e.response, e.inProgressUntil = false, resp, inProgressUntil
}

func (s *idempotencyStore) delete(key scopedKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, key)
}
