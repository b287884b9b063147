package waqartest

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Fault is a failure injected into one request. The zero Fault has no effect.
//
// By default a fault responds in front of the service: nothing is applied, and the key is
// neither looked up nor saved. [Fault.AfterApplying] and [Fault.FromProvider] change that.
type Fault struct {
	replace    func(c *call, original response) response
	status     int // of the replacement, if it has its own
	retryAfter *string
	stall      time.Duration
	release    <-chan struct{}
	savedLate  time.Duration

	afterApplying    bool
	fromProvider     bool
	onlyIfReplayable bool
	neverSaved       bool
	retriedUpstream  bool

	operation string
	repeats   int // one less than Times, so that the zero Fault applies once
}

// Drop closes the connection without applying the request.
func Drop() Fault { return Fault{replace: func(*call, response) response { return response{} }} }

// LoseAnswer applies the request, then closes the connection.
func LoseAnswer() Fault { return Drop().AfterApplying() }

// CutOff applies the request, then closes the connection halfway through the response's body.
func CutOff() Fault {
	return Fault{afterApplying: true, replace: func(_ *call, original response) response {
		original.cutOff = true
		return original
	}}
}

// Status responds with this status in the server's [Envelope].
func Status(status int) Fault { return respondWith(statusResponse(status, "A simulated fault.")) }

// APIError responds with this status, code and details in the server's [Envelope].
func APIError(status int, code string, details ...Detail) Fault {
	return respondWith(errorResponse(status, code, "A simulated fault.", details...))
}

// Answer responds with exactly this status, header and body. The header may be nil, and may
// replace Date and Content-Length.
func Answer(status int, header http.Header, body string) Fault {
	return respondWith(response{status: status, header: header.Clone(), body: []byte(body)})
}

// Portal responds 200 with the HTML page of a network's sign-in portal.
func Portal() Fault {
	return Answer(http.StatusOK, http.Header{"Content-Type": {"text/html; charset=utf-8"}},
		"<!doctype html><title>Sign in</title><h1>Sign in to use this network</h1>")
}

// ProxyPage responds with this status and a proxy's or firewall's HTML error page.
func ProxyPage(status int) Fault {
	page := fmt.Sprintf("<html><head><title>%[1]d %[2]s</title></head><body><h1>%[1]d %[2]s</h1></body></html>",
		status, http.StatusText(status))
	return Answer(status, http.Header{"Content-Type": {"text/html"}}, page)
}

// EmptyBody responds with this status and no body, as a load balancer may.
func EmptyBody(status int) Fault { return Answer(status, nil, "") }

// FailAfterCommit applies the request, then responds with this status, typically 500. The idempotency
// layer saves nothing under any profile or option, so a repeat with the same key is applied again.
func FailAfterCommit(status int) Fault {
	f := Status(status).FromProvider().AfterApplying()
	f.neverSaved = true
	return f
}

// Redirect responds 302 to /portal on the same server, where [Server.Requests] shows who followed.
func Redirect() Fault { return Answer(http.StatusFound, http.Header{"Location": {"/portal"}}, "") }

func respondWith(resp response) Fault {
	return Fault{status: resp.status, replace: func(*call, response) response { return resp }}
}

// Echo responds with an API error that quotes the request's Authorization, idempotency key and body
// in its code, message, details, request id and headers, to show whether a client leaks them.
func Echo(status int) Fault {
	return Fault{status: status, replace: func(c *call, _ response) response {
		quote := c.header.Get("Authorization") + " " + c.Key + " " + c.Body
		problem := newProblem(quote, quote, []Detail{{Field: quote, Message: quote}})
		problem.RequestID = &quote
		resp := problemResponse(status, problem)
		for _, name := range []string{"Location", "WWW-Authenticate", "X-Request-Id", "X-Echo"} {
			resp = resp.withHeader(name, sanitizeHeaderValue(quote))
		}
		return resp
	}}
}

func sanitizeHeaderValue(text string) string {
	const maxBytes = 2048
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f {
			return ' '
		}
		return r
	}, text[:min(len(text), maxBytes)])
}

// Stall holds the request for d with its key in progress, then applies it, even if the client has disconnected.
func Stall(d time.Duration) Fault { return Fault{stall: d} }

// StallUntil is like [Stall], but lasts until release is closed.
func StallUntil(release <-chan struct{}) Fault { return Fault{release: release} }

// AfterApplying serves the request as usual first, and then replaces or stalls only its response.
// The real response is saved for replay, except that [API360] saves nothing when the fault is a 5xx:
// Status(504).AfterApplying() is a gateway that timed out on a provider that then finished.
func (f Fault) AfterApplying() Fault {
	f.afterApplying = true
	return f
}

// FromProvider gives the fault's response from behind the idempotency layer, which saves it or not by
// its usual rules. A request that is replayed or refused earlier does not trigger the fault.
func (f Fault) FromProvider() Fault {
	f.fromProvider = true
	return f
}

// RetriedUpstream adds a proxy that retries, as nginx does with proxy_next_upstream. The fault applies
// to the proxy's first attempt. When that attempt ends or starts to stall, the proxy sends the request
// again, and the client receives only the second response. [Server.Requests] lists both attempts.
//
//	LoseAnswer().RetriedUpstream()       // the client receives a replay
//	Stall(time.Second).RetriedUpstream() // it receives the in-progress 409, and the write is applied later
//
// A write whose key the profile ignores can be applied twice.
func (f Fault) RetriedUpstream() Fault {
	f.retriedUpstream = true
	return f
}

// RetryAfter adds a Retry-After header with this text, valid or not, to the fault's response.
func (f Fault) RetryAfter(text string) Fault {
	f.retryAfter = &text
	return f
}

// SavedLate keeps the key in progress for d after the response, as [API360] may briefly.
// Use it on [LoseAnswer], or on the zero Fault to deliver the response too.
func (f Fault) SavedLate(d time.Duration) Fault {
	f.savedLate = d
	return f
}

// On makes a fault given to [Server.Inject] wait for this operationId, which may be a read's.
// It panics on an operation that the API does not have.
func (f Fault) On(operation string) Fault {
	if operations[operation] == nil {
		panic("waqartest: unknown operation " + operation)
	}
	f.operation = operation
	return f
}

// Times makes a fault given to [Server.Inject] apply to n requests instead of one.
func (f Fault) Times(n int) Fault {
	f.repeats = n - 1
	return f
}

func (f Fault) stalls() bool { return f.stall > 0 || f.release != nil }

func (f Fault) isNoOp() bool {
	return f.replace == nil && !f.stalls() && f.savedLate <= 0 && !f.retriedUpstream
}
