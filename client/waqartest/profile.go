package waqartest

import (
	"net/http"
	"time"
)

// gatewayMaxBytes is the stricter reading of the gateway's "64 KB".
const gatewayMaxBytes = 64_000

// profile is one set of idempotency rules.
type profile struct {
	gateway       bool
	window        time.Duration
	perAPIKey     bool
	savesFailures bool

	malformedKey, inProgress, keyReused keyError
}

type keyError struct {
	status     int
	code       string
	retryAfter string
}

var waqarProfile = profile{
	window:       7 * 24 * time.Hour,
	malformedKey: keyError{status: http.StatusBadRequest, code: "bad_request"},
	inProgress:   keyError{status: http.StatusConflict, code: "idempotency_request_in_progress", retryAfter: "1"},
	keyReused:    keyError{status: http.StatusConflict, code: "idempotency_key_conflict"},
}

var api360Profile = profile{
	gateway:      true,
	window:       24 * time.Hour,
	perAPIKey:    true,
	malformedKey: keyError{status: http.StatusBadRequest, code: "idempotency_key_invalid"},
	inProgress:   keyError{status: http.StatusConflict, code: "idempotency_key_conflict"},
	keyReused:    keyError{status: http.StatusUnprocessableEntity, code: "idempotency_key_mismatch"},
}

func (r keyError) response(message string) response {
	resp := errorResponse(r.status, r.code, message)
	if r.retryAfter != "" {
		return resp.withHeader("Retry-After", r.retryAfter)
	}
	return resp
}

// honorsKey reports whether the request has a key that the profile uses.
func (p profile) honorsKey(c *call) bool {
	if c.route == nil || !c.IsWrite() || len(c.header.Values(keyHeader)) == 0 {
		return false
	}
	if p.gateway {
		return (c.route.creates || c.Method == http.MethodPut) && len(c.Body) <= gatewayMaxBytes
	}
	return true
}

// requiresKey is never true of the gateway, which documents the header as optional.
func (p profile) requiresKey(c *call) bool {
	return !p.gateway && c.route != nil && c.route.requiresKey
}

// saves reports whether the provider's response is kept for replay.
func (p profile) saves(resp response, f Fault) bool {
	switch {
	case f.neverSaved, resp.status == 0, resp.cutOff, resp.status == http.StatusRequestTimeout, resp.status == http.StatusTooManyRequests:
		return false
	case p.gateway:
		gatewayFailed := f.status >= 500
		return resp.status < 500 && len(resp.body) <= gatewayMaxBytes && !gatewayFailed
	}
	return resp.succeeded() || p.savesFailures
}
