package waqartest

import (
	"io"
	"mime"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	waqar "github.com/waqargo/waqar-go"
)

const maxBodyBytes = 1 << 20

// call is the state of one request inside the server.
type call struct {
	Request
	logIndex       int
	header         http.Header
	route          *route // nil if there is no such operation
	allowedMethods []string
	pathID         waqar.ID
	grant          grant

	fault      Fault
	onStall    func() // may be nil
	hasStalled bool
	replayable bool // a repeat would get the same response
	effect     Effect
}

// handle passes a request through the layers: proxy, quota, idempotency and provider.
func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	if err := s.trackHandler(); err != nil {
		panic(http.ErrAbortHandler)
	}
	defer s.goroutines.Done()

	c, err := s.readRequest(r)
	c.logIndex = s.log.recordRequest(c.Request)
	if err == nil {
		err = s.sleep(s.config.latency)
	}
	var resp response
	if err == nil {
		c.fault = s.faults.chooseFault(c, s.config.profile)
		if c.fault.retriedUpstream {
			c = s.startUpstreamRetry(c)
		}
		resp = s.serveWithFault(c)
	}
	s.logResponse(c, resp)
	s.config.envelope.encodeError(resp).send(w, s.Now())
}

// readRequest reads the whole body, so that no response races with the client's sending.
func (s *Server) readRequest(r *http.Request) (*call, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err == nil {
		_, err = io.Copy(io.Discard, r.Body)
	}
	c := &call{header: r.Header, Request: Request{
		Method: r.Method,
		Path:   r.URL.EscapedPath(),
		Query:  r.URL.RawQuery,
		Key:    r.Header.Get(keyHeader),
		APIKey: bearerToken(r.Header),
		Body:   string(body),
		Time:   s.Now(),
	}}
	s.authenticate(c)
	var id string
	c.route, id, c.allowedMethods = s.routes.find(c.Method, c.Path)
	if c.route != nil {
		c.Operation, c.pathID = c.route.operation, canonicalID(waqar.IDOf(id))
	}
	return c, err
}

// authenticate runs again after each delay, so that a key revoked during the delay gets 401.
func (s *Server) authenticate(c *call) {
	c.grant = s.keyring.lookupGrant(c.APIKey)
	if c.grant.school != nil {
		c.School = c.grant.school.Name
	}
}

func (s *Server) logResponse(c *call, resp response) {
	c.Status = resp.status
	s.log.recordResponse(c.logIndex, c.Request)
}

// startUpstreamRetry serves first in the background until it ends or stalls, discards its response,
// and returns the proxy's second attempt.
func (s *Server) startUpstreamRetry(first *call) *call {
	second := *first
	abandoned := make(chan struct{})
	first.Faulted, first.onStall = true, sync.OnceFunc(func() { close(abandoned) })
	s.goroutines.Go(func() {
		s.logResponse(first, s.serveWithFault(first))
		first.onStall()
	})
	<-abandoned
	second.fault, second.UpstreamRetry, second.Time = Fault{}, true, s.Now()
	second.logIndex = s.log.recordRequest(second.Request)
	return &second
}

// serveWithFault injects the faults that occur between the client and the service.
func (s *Server) serveWithFault(c *call) response {
	f := c.fault
	if f.replace != nil && !f.afterApplying && !f.fromProvider {
		return c.replaceResponse(response{})
	}
	resp := s.serve(c)
	if c.Applied {
		s.log.runApplyHook(c.effect)
	}
	if err := s.stallOnce(c); err != nil {
		return response{}
	}
	if f.replace != nil && !f.fromProvider && (c.replayable || !f.onlyIfReplayable) {
		return c.replaceResponse(resp)
	}
	return resp
}

// serve orders the checks. Waqar looks up the idempotency key after checkRequest, whereas the
// gateway looks it up first, and so saves the provider's errors too.
func (s *Server) serve(c *call) response {
	s.authenticate(c)
	gateway := s.config.profile.gateway
	if gateway || c.grant.school != nil {
		resp, exceeded := s.quota.checkQuota(c.APIKey, s.Now)
		if exceeded {
			return resp
		}
	}
	if !gateway {
		if resp, refused := c.checkRequest(); refused {
			return resp
		}
	}
	return s.serveIdempotently(c)
}

// serveProvider is the service behind the idempotency layer, with the faults that occur there.
func (s *Server) serveProvider(c *call) response {
	f := c.fault
	if !f.afterApplying {
		if err := s.stallOnce(c); err != nil {
			return response{}
		}
	}
	isReplaced := f.replace != nil && f.fromProvider
	if isReplaced && !f.afterApplying {
		return c.replaceResponse(response{})
	}
	if s.config.profile.gateway {
		s.authenticate(c)
		if resp, refused := c.checkRequest(); refused {
			return resp
		}
	}
	resp := s.executeOperation(c)
	if isReplaced {
		return c.replaceResponse(resp)
	}
	return resp
}

// checkRequest makes the checks that do not parse the body.
func (c *call) checkRequest() (resp response, refused bool) {
	switch {
	case c.grant.school == nil:
		return statusResponse(http.StatusUnauthorized, "The API key is missing or unknown.").
			withHeader("WWW-Authenticate", "Bearer"), true
	case c.route == nil && len(c.allowedMethods) == 0:
		return notFoundResponse(), true
	case c.route == nil:
		return statusResponse(http.StatusMethodNotAllowed, "The path does not take this method.").
			withHeader("Allow", strings.Join(c.allowedMethods, ", ")), true
	case !slices.Contains(c.grant.scopes, c.route.scope):
		return statusResponse(http.StatusForbidden, "The API key lacks the scope "+c.route.scope+"."), true
	case c.route.body != nil && !isJSON(c.header.Get("Content-Type")):
		return statusResponse(http.StatusUnsupportedMediaType, "The body must be application/json."), true
	case len(c.Body) > maxBodyBytes:
		return statusResponse(http.StatusRequestEntityTooLarge, "The body is over 1 MiB."), true
	}
	return response{}, false
}

func isJSON(contentType string) bool {
	mediaType, _, err := mime.ParseMediaType(contentType)
	return err == nil && mediaType == jsonType
}

// executeOperation runs a request that passed checkRequest against its school's records.
func (s *Server) executeOperation(c *call) response {
	in := input{id: c.pathID, path: c.Path, query: c.Query, pageSize: s.config.pageSize}
	if c.route.body != nil {
		value, ok := parseJSON(c.Body)
		if !ok {
			return errorResponse(http.StatusBadRequest, "malformed_json", "The body is not one JSON value in UTF-8.")
		}
		// Encoded again so that, of a repeated member, only the one that was validated is applied.
		in.body, in.details = string(encode(value)), validate(c.route.body, value, "")
	}

	school := c.grant.school
	school.mu.Lock()
	defer school.mu.Unlock()
	resp, changed := c.route.run(school, in)
	if !changed.IsZero() {
		c.Applied = true
		c.effect = Effect{
			School: school.Name, Operation: c.Operation, Path: c.Path, ID: changed,
			Key: c.Key, APIKey: c.APIKey, Body: c.Body, Time: s.Now(),
		}
		// Still under the school's lock, so that the logs have the order of application.
		school.effects = append(school.effects, c.effect)
		s.log.recordEffect(c.effect)
	}
	return resp
}

// stallOnce returns net.ErrClosed if the server closes first. A client's disconnection does not end it.
func (s *Server) stallOnce(c *call) error {
	f := c.fault
	if c.hasStalled || !f.stalls() {
		return nil
	}
	c.hasStalled, c.Faulted = true, true
	if c.onStall != nil {
		c.onStall()
	}
	if f.release == nil {
		return s.sleep(f.stall)
	}
	select {
	case <-f.release:
		return nil
	case <-s.closed:
		return net.ErrClosed
	}
}

func (c *call) replaceResponse(original response) response {
	c.Faulted = true
	resp := c.fault.replace(c, original)
	if c.fault.retryAfter != nil {
		resp = resp.withHeader("Retry-After", *c.fault.retryAfter)
	}
	return resp
}
