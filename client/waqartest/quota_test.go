package waqartest_test

import (
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

const throttled = "429 too_many_requests"

func TestTokenBucket_PerAPIKey(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		s.requireResponse(createStudentRequest("a"), "201")
		s.requireResponse(createStudentRequest("b"), "201")
		requireEqual(t, s.requireResponse(createStudentRequest("c"), throttled).header.Get("Retry-After"), "3")
		s.AddKey("other")
		s.requireResponse(createStudentRequest("d").withAPIKey("other"), "201")

		for range 10 {
			time.Sleep(2500 * time.Millisecond)
			s.requireResponse(createStudentRequest("c"), "201")
		}
		s.requireResponse(getRequest("/v1/students"), throttled)
		requireEqual(t, s.Counts().Throttled, 2)
	}, waqartest.TokenBucket(0.4, 2))
}

func TestFixedWindow_ThrottlingNotSaved(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		time.Sleep(900 * time.Millisecond)
		s.requireResponse(createStudentRequest("a"), "201")
		s.requireResponse(createStudentRequest("b"), "201")
		requireEqual(t, s.requireResponse(createStudentRequest("c"), throttled).header.Get("Retry-After"), "1")
		time.Sleep(100 * time.Millisecond)
		s.requireResponse(createStudentRequest("c"), "201")
		s.requireResponse(createStudentRequest("d"), "201")
		s.requireResponse(createStudentRequest("e"), throttled)
	}, waqartest.FixedWindow(2), waqartest.API360())
}
