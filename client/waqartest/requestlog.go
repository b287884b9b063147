package waqartest

import (
	"net/http"
	"slices"
	"sync"
	"time"

	waqar "github.com/waqargo/waqar-go"
)

// Request is a request that the server received.
type Request struct {
	School    string // the [School.Name] of the API key; empty for the default school or an unknown key
	Operation string // the operationId; empty if none matches
	Method    string
	Path      string
	Query     string
	Key       string // the Idempotency-Key
	APIKey    string
	Body      string    // cut just past 1 MiB
	Time      time.Time // of arrival, on the server's clock

	UpstreamRetry bool // it is the proxy's second attempt; see [Fault.RetriedUpstream]

	// The rest is set when the server is done with the request, just before it responds.

	Status   int  // 0 if no response was sent
	Applied  bool // it changed the school's records
	Replayed bool // it received a saved response
	Faulted  bool // a fault was injected into it
}

// IsWrite reports whether the method is neither GET nor HEAD.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// Effect is a write that the server applied.
type Effect struct {
	School    string // the [School.Name]; empty for the default school
	Operation string
	Path      string
	ID        waqar.ID // what was created or changed; for attendance, the session
	Key       string   // the Idempotency-Key, even if the gateway ignored it
	APIKey    string
	Body      string
	Time      time.Time // on the server's clock
}

// Counts summarizes the logs of all schools.
type Counts struct {
	Requests   int // received, reads included
	Applied    int // effects
	Replayed   int // requests that received a saved response
	Throttled  int // 429s, from the quota or a fault
	Faulted    int // requests with an injected fault
	Duplicated int // idempotency keys with more than one effect in a school, under any API key

	GoAways int // connections drained by [Server.GoAway]; refused streams are not in Requests
}

// Requests returns every request received, in order of arrival.
func (s *Server) Requests() []Request {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return slices.Clone(s.log.requests)
}

// Effects returns every write applied in any school, in order.
func (s *Server) Effects() []Effect {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return slices.Clone(s.log.effects)
}

// Counts takes constant time, so it suits polling.
func (s *Server) Counts() Counts {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.counts
}

// OnApply sets a hook that runs after a write is applied and its response saved, and before its response
// is sent: the point at which to kill a client. Calls may overlap. Nil removes the hook.
func (s *Server) OnApply(hook func(Effect)) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.onApply = hook
}

type requestLog struct {
	mu            sync.Mutex
	requests      []Request
	effects       []Effect
	effectsPerKey map[scopedKey]int
	counts        Counts
	onApply       func(Effect)
}

func (l *requestLog) recordRequest(r Request) (index int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests = append(l.requests, r)
	l.counts.Requests++
	return len(l.requests) - 1
}

func (l *requestLog) recordResponse(index int, r Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests[index] = r
	if r.Replayed {
		l.counts.Replayed++
	}
	if r.Status == http.StatusTooManyRequests {
		l.counts.Throttled++
	}
	if r.Faulted {
		l.counts.Faulted++
	}
}

func (l *requestLog) recordEffect(e Effect) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.effects = append(l.effects, e)
	l.counts.Applied++
	if e.Key == "" {
		return
	}
	key := scopedKey{scope: e.School, key: e.Key}
	setEntry(&l.effectsPerKey, key, l.effectsPerKey[key]+1)
	if l.effectsPerKey[key] == 2 {
		l.counts.Duplicated++
	}
}

func (l *requestLog) recordGoAway() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.GoAways++
}

// runApplyHook holds no lock while the hook runs, so the hook may use the server.
func (l *requestLog) runApplyHook(e Effect) {
	l.mu.Lock()
	hook := l.onApply
	l.mu.Unlock()
	if hook != nil {
		hook(e)
	}
}
