package engine

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const patchedID = "0b9e7c1a-52d4-4f6b-9a3e-7d1c2b8f4e60"

// The kinds of request that differ in their success criteria.
const (
	createRequest = iota
	patchRequest
	bareRequest
	declaredRequest
)

var classifiedRequests = []record.Request{
	createRequest: {Creates: true, Success: record.SuccessCriteria{ResourcePath: "data", IDPath: "data.id", NeedsID: true}},
	patchRequest: {Repeatable: true, OrderingKey: record.OrderingKeyOf("student", patchedID),
		Success: record.SuccessCriteria{ResourcePath: "data", IDPath: "data.id", SubjectPath: "data.id"}},
	bareRequest:     {},
	declaredRequest: {Success: record.SuccessCriteria{Statuses: []int{200, 204}, ResourcePath: "data"}},
}

func bodyWithID(id string) string { return `{"data":{"id":` + id + `}}` }

func newResponse(status int, body string) apiclient.Response {
	return apiclient.Response{Status: status, Body: body}
}

func newAPIError(status int, code string) apiclient.Response {
	return newResponse(status, `{"error":{"code":"`+code+`"}}`)
}

// stateAfter gives, for each result, the next state without and with earlier doubt.
var stateAfter = map[result][2]outbox.State{
	resultApplied:      {outbox.Delivered, outbox.Delivered},
	resultRefused:      {outbox.Rejected, outbox.Unknown},
	resultKeyReused:    {outbox.Unknown, outbox.Unknown},
	resultInProgress:   {outbox.Sending, outbox.Sending},
	resultInDoubt:      {outbox.Sending, outbox.Sending},
	resultDenied:       {outbox.Queued, outbox.Sending},
	resultThrottled:    {outbox.Queued, outbox.Sending},
	resultNotProcessed: {outbox.Queued, outbox.Sending},
	resultUnsent:       {outbox.Queued, outbox.Sending},
}

var classifierCases = []struct {
	name     string
	profile  string // empty for both
	request  int
	response apiclient.Response
	result   result
	lookup   record.EffectLookup
	// isAbandoned overrides stateAfter with unknown.
	isAbandoned bool
}{
	{name: "201", response: newResponse(201, bodyWithID(`"s1"`)), result: resultApplied},
	{name: "201 that is cut off", response: apiclient.Response{Status: 201, Failure: "cut off"}, result: resultInDoubt},
	{name: "202", response: newResponse(202, bodyWithID(`"job"`)), result: resultInDoubt, lookup: record.LookupIfPossible},
	{name: "200 with an error", response: newResponse(200, `{"data":{"id":"s1"},"error":{"code":"x"}}`), result: resultInDoubt, lookup: record.LookupIfPossible},
	{name: "204 to a patch", request: patchRequest, response: newResponse(204, ""), result: resultApplied},
	{name: "no connection", response: apiclient.Response{Unsent: true, Failure: "connection refused"}, result: resultUnsent},
	{name: "timeout", response: apiclient.Response{Failure: "timed out"}, result: resultInDoubt},
	{name: "redirect", response: newAPIError(302, "moved"), result: resultInDoubt},

	{name: "400 in any JSON", response: newResponse(400, `{"reason":"no"}`), result: resultRefused},
	{name: "400 with text after its JSON", response: newResponse(400, `{"code":"x"}<hr>`), result: resultInDoubt},
	{name: "400 nested too deeply", response: newResponse(400, strings.Repeat("[", 1<<20)+strings.Repeat("]", 1<<20)), result: resultInDoubt},
	{name: "401", response: newAPIError(401, "unauthorized"), result: resultDenied},
	{name: "401 page", response: newResponse(401, "<html>"), result: resultDenied},
	{name: "403", response: newResponse(403, `{"message":"Forbidden"}`), result: resultDenied},
	{name: "403 page", response: newResponse(403, "<html>"), result: resultInDoubt},
	{name: "404", response: newResponse(404, `{"error":{"code":404}}`), result: resultRefused},
	{name: "404 page", response: newResponse(404, "<html>"), result: resultInDoubt},
	{name: "408", response: newAPIError(408, "timeout"), result: resultInDoubt},
	{name: "lifecycle 409", request: patchRequest, response: newAPIError(409, "session_finalized"), result: resultRefused},
	{name: "lifecycle 409 elsewhere in the body", response: newResponse(409, `{"detail":[{"type":"session_finalized"}]}`), result: resultRefused},
	{name: "409 with another code", response: newAPIError(409, "duplicate_phone"), result: resultRefused},
	{name: "409 that says in progress", response: newAPIError(409, "REQUEST_IN_PROGRESS"), result: resultInProgress},
	{name: "409 with no code", response: newResponse(409, `{"error":"Conflict"}`), result: resultInProgress},
	{name: "409 with Retry-After", response: apiclient.Response{Status: 409, RetryAfter: "1", Body: `{"code":"busy"}`}, result: resultInProgress},
	{name: "413 page", response: newResponse(413, "<html>"), result: resultRefused},
	{name: "421", response: newAPIError(421, "misdirected"), result: resultNotProcessed},
	{name: "422", response: newAPIError(422, "invalid"), result: resultRefused},
	{name: "422 as RFC 9457", response: newResponse(422, `{"title":"Invalid"}`), result: resultRefused},
	{name: "422 with no body", response: newResponse(422, ""), result: resultRefused},
	{name: "422 that is cut off", response: apiclient.Response{Status: 422, Failure: "cut off"}, result: resultInDoubt},
	{name: "425", response: newResponse(425, ""), result: resultNotProcessed},
	{name: "429 with no body", response: newResponse(429, ""), result: resultThrottled},
	{name: "500", response: newAPIError(500, "internal"), result: resultInDoubt, lookup: record.LookupRequired},
	{name: "500 to a patch", request: patchRequest, response: newResponse(500, ""), result: resultInDoubt},
	{name: "504 to a patch", request: patchRequest, response: newResponse(504, ""), result: resultInDoubt},

	{name: "502", profile: "waqar", response: newResponse(502, ""), result: resultInDoubt},
	{name: "503", profile: "waqar", response: newResponse(503, ""), result: resultInDoubt},
	{name: "in progress", profile: "waqar", response: newResponse(409, `{"code":"conflict","errors":["idempotency_request_in_progress"]}`), result: resultInProgress},
	{name: "key conflict", profile: "waqar", response: newAPIError(409, "idempotency_key_conflict"), result: resultKeyReused},

	{name: "502", profile: "api360", response: newResponse(502, ""), result: resultInDoubt, lookup: record.LookupRequired, isAbandoned: true},
	{name: "503", profile: "api360", response: newResponse(503, ""), result: resultInDoubt, lookup: record.LookupIfPossible},
	{name: "504", profile: "api360", response: newAPIError(504, "timeout"), result: resultInDoubt, lookup: record.LookupRequired, isAbandoned: true},
	{name: "key conflict", profile: "api360", response: newAPIError(409, "idempotency_key_conflict"), result: resultInProgress},
	{name: "key mismatch", profile: "api360", response: newAPIError(422, "idempotency_key_mismatch"), result: resultKeyReused},
}

func classify(p Profile, request int, isInDoubt bool, response apiclient.Response) attemptOutcome {
	r := &record.Record{Request: classifiedRequests[request], Doubt: record.Doubt{Confirmed: isInDoubt}}
	return classifyResponse(&p, r, response, time.Unix(1_800_000_000, 0), nil)
}

func TestClassifyResponse(t *testing.T) {
	for _, c := range classifierCases {
		for _, p := range profiles {
			if c.profile != "" && c.profile != p.Name {
				continue
			}
			states := stateAfter[c.result]
			if c.isAbandoned {
				states = [2]outbox.State{outbox.Unknown, outbox.Unknown}
			}
			check := func(when string, got attemptOutcome, state outbox.State, needsNewKey bool) {
				if got.result != c.result || got.state != state || got.needsNewKey != needsNewKey || got.effectLookup != c.lookup {
					t.Errorf("%s under %s, %s: got %+v; expected %s, %v, new key %t, lookup %d", c.name, p.Name, when, got, c.result, state, needsNewKey, c.lookup)
				}
			}
			resent := c.response
			resent.Resent = true
			check("at first", classify(p, c.request, false, c.response), states[0], c.result == resultDenied && p.Name == "api360")
			check("in doubt", classify(p, c.request, true, c.response), states[1], false)
			check("resent by the transport", classify(p, c.request, false, resent), states[1], false)
		}
	}
}

var successCases = []struct {
	name            string
	request, status int
	body            string
	isProven        bool
	id              string
}{
	{"unknown members", createRequest, 200, `{"data":{"id":"s1","new":1},"meta":{}}`, true, "s1"},
	{"empty error members", createRequest, 201, `{"data":{"id":"s1"},"error":null,"errors":[]}`, true, "s1"},
	{"a large number as the id", createRequest, 201, bodyWithID("90071992547409931"), true, "90071992547409931"},
	{"no id", createRequest, 201, `{"data":{}}`, false, ""},
	{"a null id", createRequest, 201, bodyWithID("null"), false, ""},
	{"an id that would change a path", createRequest, 201, bodyWithID(`".."`), false, ""},
	{"an id with a NUL", createRequest, 201, bodyWithID(`"a\u0000"`), false, ""},
	{"an id too long to index", createRequest, 201, bodyWithID(`"` + strings.Repeat("a", 513) + `"`), false, ""},
	{"a number too long to index", createRequest, 201, bodyWithID(strings.Repeat("9", 513)), false, ""},
	{"an id that is not UTF-8", createRequest, 201, bodyWithID("\"\xe3\xd1\""), false, ""},
	{"a list", createRequest, 200, `{"data":[{"id":"s1"}]}`, false, ""},
	{"half a body", createRequest, 201, `{"data":{"id":"s1"}`, false, ""},
	{"no content", createRequest, 204, "", false, ""},
	{"the same id in capitals", patchRequest, 200, bodyWithID(`"` + strings.ToUpper(patchedID) + `"`), true, strings.ToUpper(patchedID)},
	{"no id where none is needed", patchRequest, 200, `{"data":{}}`, true, ""},
	{"another resource's id", patchRequest, 200, bodyWithID(`"s2"`), false, ""},
	{"an error with a 200", patchRequest, 200, `{"error":{"code":"invalid"}}`, false, ""},
	{"text where no object is required", bareRequest, 200, "OK", true, ""},
	{"a page where no object is required", bareRequest, 200, "\n<html>", false, ""},
	{"a declared 204", declaredRequest, 204, "", true, ""},
	{"an undeclared 202", declaredRequest, 202, `{"data":{}}`, false, ""},
}

func TestClassifyResponse_SuccessCriteria(t *testing.T) {
	for _, c := range successCases {
		expected := map[bool]outbox.State{true: outbox.Delivered, false: outbox.Sending}[c.isProven]
		if got := classify(profiles[0], c.request, false, newResponse(c.status, c.body)); got.state != expected || got.id != c.id {
			t.Errorf("%s: got %v with id %.40q, expected %v with %q", c.name, got.state, got.id, expected, c.id)
		}
	}
}

func TestClassifyResponse_TruncatedBody(t *testing.T) {
	for body, expectedID := range map[string]string{`{"data":{"id":"s1","notes":"aaaa`: "s1", `{"data":{"id":123`: "", `{"data":{"notes":"aaaa`: ""} {
		got := classify(profiles[0], createRequest, false, apiclient.Response{Status: 201, Body: body, Truncated: true})
		if got.id != expectedID || (got.state == outbox.Delivered) != (expectedID != "") || got.resource != "" {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestClassifyResponse_ResourceProblemAndDelay(t *testing.T) {
	if got := classify(profiles[0], createRequest, false, newResponse(201, bodyWithID(`"s1"`))); got.resource != `{"id":"s1"}` {
		t.Errorf("the resource is %s", got.resource)
	}
	response := newAPIError(503, "unavailable")
	response.RetryAfter = "90"
	if got := classify(profiles[0], createRequest, false, response); got.retryAfter != 90*time.Second || got.problem.Code != "unavailable" {
		t.Errorf("got %+v", got)
	}
}

func FuzzClassifyResponse(f *testing.F) {
	for _, c := range classifierCases {
		f.Add(uint8(c.request), c.response.Unsent, c.response.Failure, uint16(c.response.Status), c.response.Body[:min(len(c.response.Body), 1000)])
	}
	for _, c := range successCases {
		f.Add(uint8(c.request), false, "", uint16(c.status), c.body)
	}
	f.Fuzz(func(t *testing.T, kind uint8, isUnsent bool, failure string, status uint16, body string) {
		request := int(kind) % len(classifiedRequests)
		response := apiclient.Response{Unsent: isUnsent, Failure: failure, Status: int(status), Body: body}
		for _, p := range profiles {
			first, replay := classify(p, request, false, response), classify(p, request, true, response)
			checkOutcome(t, p, classifiedRequests[request], response, first)
			checkOutcome(t, p, classifiedRequests[request], response, replay)
			if replay.state == outbox.Queued || replay.state == outbox.Rejected || replay.needsNewKey {
				t.Fatalf("under %s, a write in doubt lost its doubt or its key: %+v", p.Name, replay)
			}
			if replay.result != first.result || replay.id != first.id {
				t.Fatalf("under %s, doubt changed the meaning of the response: %+v and %+v", p.Name, first, replay)
			}
		}
	})
}

// checkOutcome checks what must hold whether or not the write is in doubt.
func checkOutcome(t *testing.T, p Profile, r record.Request, response apiclient.Response, o attemptOutcome) {
	require := func(rule string, holds bool) {
		if !holds {
			t.Fatalf("under %s, %s: got %+v", p.Name, rule, o)
		}
	}
	status := response.Status
	isClientError := !response.Unsent && status/100 == 4 && status != 408
	isUnprocessed := slices.Contains([]int{401, 421, 425, 429}, status) || (status == 403 && response.IsJSON())
	require("only a delivered write has an id or a resource", o.state == outbox.Delivered || o.id+o.resource == "")
	require("a new key follows only the gateway's 401 or 403", !o.needsNewKey || p.Name == "api360" && o.state == outbox.Queued && (status == 401 || status == 403))
	switch o.state {
	case outbox.Delivered:
		require("delivered needs a complete 2xx", !response.Unsent && response.Failure == "" && status/100 == 2 && status != 202)
		require("delivered needs a declared status", r.Success.Statuses == nil || slices.Contains(r.Success.Statuses, status))
		require("a page is no success", status == 204 || !strings.HasPrefix(strings.TrimSpace(response.Body), "<"))
		require("a required resource is there", r.Success.ResourcePath == "" || status == 204 || strings.HasPrefix(o.resource, "{"))
		require("a create has a usable id", !r.Success.NeedsID || isUsableID(o.id))
		require("a patch is about its own resource", r.Success.SubjectPath == "" || o.id == "" || strings.EqualFold(o.id, patchedID))
	case outbox.Queued:
		require("queued needs proof that nothing ran", response.Unsent || isUnprocessed)
	case outbox.Rejected:
		require("rejected needs a refusal", isClientError && !isUnprocessed && (response.IsJSON() || status == 409 || status == 413 || status == 422))
		for _, documented := range []documentedError{p.inProgress, p.keyReused} {
			require("a response about the key is no rejection", status != documented.status || !strings.Contains(response.Body, documented.code))
		}
	case outbox.Unknown:
		require("a transient failure never ends the replays", isClientError && !isUnprocessed || p.Name == "api360" && !r.Repeatable && (status == 502 || status == 504))
	default:
		require("any other response leaves it sending", o.state == outbox.Sending)
	}
}
