package waqartest_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestErrorEnvelope_Bodies(t *testing.T) {
	const details = `"details":[{"field":"full_name","message":"is required"}],"message":"The body is not valid."`
	expected := map[waqartest.Envelope]struct{ contentType, body string }{
		waqartest.EnvelopeDefault:     {"application/json", `{"error":{"code":"validation_failed",` + details + `}}`},
		waqartest.EnvelopeNumericCode: {"application/json", `{"error":{"code":422,` + details + `}}`},
		waqartest.EnvelopeErrors:      {"application/json", `{"errors":[{"code":"validation_failed","field":"full_name","message":"is required"}]}`},
		waqartest.EnvelopeDetail:      {"application/json", `{"detail":[{"type":"validation_failed","loc":["body","full_name"],"msg":"is required"}]}`},
		waqartest.EnvelopeProblem:     {"application/problem+json", `{"type":"about:blank","title":"Unprocessable Entity","status":422,"detail":"The body is not valid."}`},
		waqartest.EnvelopeEmpty:       {},
	}
	requestID := regexp.MustCompile(`,"request_id":"[^"]*"`)
	for _, envelope := range waqartest.Envelopes() {
		t.Run(string(envelope), func(t *testing.T) {
			s := startServer(t, waqartest.ErrorEnvelope(envelope), waqartest.SaveFailures())
			for range 2 { // the second response is a replay
				actual := s.sendRequest(createStudentRequest("k").withBody(`{}`))
				requireEqual(t, actual.status, 422)
				requireEqual(t, actual.header.Get("Content-Type"), expected[envelope].contentType)
				requireEqual(t, requestID.ReplaceAllString(actual.body, ""), expected[envelope].body)
			}
			requireEqual(t, s.requireResponse(getRequest("/v1/students"), "200").body, `{"data":[],"next_cursor":null}`)
		})
	}
}

func TestErrorEnvelope_InjectedFault(t *testing.T) {
	s := startServer(t, waqartest.ErrorEnvelope(waqartest.EnvelopeDetail))
	s.Inject(waqartest.Status(503))
	requireEqual(t, s.sendRequest(createStudentRequest("k")).body, `{"detail":[{"type":"service_unavailable","loc":["body"],"msg":"A simulated fault."}]}`)
}

func TestInProgressCode_NoRetryAfter(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		s := startServer(t, append(p.opts, waqartest.InProgressCode("REQUEST_IN_PROGRESS"))...)
		s.Inject(waqartest.Stall(time.Hour).RetriedUpstream())
		requireEqual(t, s.requireResponse(createStudentRequest("k"), "409 REQUEST_IN_PROGRESS").header.Get("Retry-After"), "")
	})
}
