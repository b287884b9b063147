package waqartest_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

type profileCase struct {
	opts               []waqartest.Option
	window             time.Duration
	inProgress, reused string
	retryAfter         string
}

func forEachProfile(t *testing.T, test func(*testing.T, profileCase)) {
	t.Run("waqar", func(t *testing.T) {
		test(t, profileCase{nil, 7 * 24 * time.Hour, "409 idempotency_request_in_progress", "409 idempotency_key_conflict", "1"})
	})
	t.Run("api360", func(t *testing.T) {
		test(t, profileCase{[]waqartest.Option{waqartest.API360()}, 24 * time.Hour, "409 idempotency_key_conflict", "422 idempotency_key_mismatch", ""})
	})
}

func TestIdempotency_ReplayWindow(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		runInBubble(t, func(t *testing.T, s testServer) {
			first := s.requireResponse(createStudentRequest("k"), "201")
			s.Advance(p.window - time.Second)
			again := s.requireResponse(createStudentRequest("k"), "201")
			requireEqual(t, again.body, first.body)
			requireEqual(t, again.header.Get("Location"), first.header.Get("Location"))
			requireEqual(t, again.header.Get("Date") == first.header.Get("Date"), false)

			time.Sleep(time.Second)
			s.requireResponse(createStudentRequest("k"), "201")
			requireEqual(t, s.Counts(), waqartest.Counts{Requests: 3, Applied: 2, Replayed: 1, Duplicated: 1})
		}, p.opts...)
	})
}

func TestIdempotency_KeyReused(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		s := startServer(t, p.opts...)
		s.requireResponse(createStudentRequest("k"), "201")
		s.requireResponse(createStudentRequest("k").withBody(studentBody+" "), p.reused)
		s.requireResponse(request{method: "POST", path: "/v1/students?a=1", key: "k", body: studentBody}, p.reused)
		s.requireResponse(request{method: "POST", path: "/v1/sessions", key: "k", body: studentBody}, p.reused)
		s.requireResponse(createStudentRequest("k"), "201")
		requireEqual(t, s.Counts().Applied, 1)
	})
}

func TestStall_InProgressAfterDisconnect(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		runInBubble(t, func(t *testing.T, s testServer) {
			s.Inject(waqartest.Stall(time.Minute))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			requireEqual(t, sendRequest(ctx, s.Server, createStudentRequest("k")).String(), "aborted")
			requireEqual(t, s.requireResponse(createStudentRequest("k"), p.inProgress).header.Get("Retry-After"), p.retryAfter)
			s.requireResponse(createStudentRequest("k").withBody(`{}`), p.reused)
			requireEqual(t, s.Counts().Applied, 0)

			time.Sleep(time.Minute)
			requireEqual(t, s.Counts().Applied, 1)
			s.requireResponse(createStudentRequest("k"), "201")
			requireEqual(t, s.Counts().Applied, 1)
		}, p.opts...)
	})
}

func TestStallUntil_Release(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		release := make(chan struct{})
		s.Inject(waqartest.StallUntil(release), waqartest.StallUntil(release).AfterApplying())
		responses := make(chan response, 2)
		for _, key := range []string{"before", "after"} {
			go func() { responses <- s.sendRequest(createStudentRequest(key)) }()
			synctest.Wait()
		}
		s.requireResponse(createStudentRequest("before"), "409 idempotency_request_in_progress")
		s.requireResponse(createStudentRequest("after"), "201")
		requireEqual(t, len(responses), 0)
		close(release)
		requireEqual(t, fmt.Sprint(<-responses, <-responses), "201 201")
	})
}

func TestIdempotency_ConcurrentRetries(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		s := startServer(t, p.opts...)
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for i := range 50 {
					actual := s.sendRequest(createStudentRequest(fmt.Sprint(i))).String()
					if actual != "201" && actual != p.inProgress {
						t.Errorf("actual %s", actual)
					}
				}
			})
		}
		clients.Wait()
		requireEqual(t, len(s.Students()), 50)
	})
}

func TestIdempotency_KeyScope(t *testing.T) {
	for name, tc := range map[string]struct {
		opts    []waqartest.Option
		applied int
	}{
		"the school":      {nil, 1},
		"the API key":     {[]waqartest.Option{waqartest.KeysPerAPIKey()}, 2},
		"gateway callers": {[]waqartest.Option{waqartest.API360()}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, tc.opts...)
			s.AddKey("rotated")
			s.requireResponse(createStudentRequest("k"), "201")
			s.requireResponse(createStudentRequest("k").withAPIKey("rotated"), "201")
			requireEqual(t, s.Counts().Applied, tc.applied)
		})
	}
}

func TestSaveFailures_OptIn(t *testing.T) {
	const refused = "422 validation_failed full_name"
	s := startServer(t)
	s.requireResponse(createStudentRequest("k").withBody(`{}`), refused)
	s.requireResponse(createStudentRequest("k"), "201")

	s = startServer(t, waqartest.SaveFailures())
	s.requireResponse(createStudentRequest("k").withBody(`{}`), refused)
	s.requireResponse(createStudentRequest("k").withBody(`{}`), refused)
	s.requireResponse(createStudentRequest("k"), "409 idempotency_key_conflict")
	requireEqual(t, s.Counts().Replayed, 1)
}

func TestAPI360_ReplaysAuthErrors(t *testing.T) {
	s := startServer(t, waqartest.API360())
	s.requireResponse(createStudentRequest("a").withAPIKey("new"), "401 unauthorized")
	s.SetScopes("new")
	s.requireResponse(createStudentRequest("b").withAPIKey("new"), "403 forbidden")
	s.AddKey("new")
	s.requireResponse(createStudentRequest("a").withAPIKey("new"), "401 unauthorized")
	s.requireResponse(createStudentRequest("b").withAPIKey("new"), "403 forbidden")
	s.requireResponse(createStudentRequest("c").withAPIKey("new"), "201")
}

func TestAPI360_SavedResponses(t *testing.T) {
	s := startServer(t, waqartest.API360())
	for _, tc := range []struct {
		status, size int
		saved        bool
	}{
		{200, 64_000, true}, {200, 64_001, false}, {404, 0, true}, {499, 0, true},
		{408, 0, false}, {429, 0, false}, {500, 0, false},
	} {
		r := createStudentRequest(fmt.Sprint(tc.status, "-", tc.size))
		s.Inject(waqartest.Answer(tc.status, nil, strings.Repeat("a", tc.size)).FromProvider())
		s.requireResponse(r, fmt.Sprint(tc.status))
		saved := s.sendRequest(r).status == tc.status
		if saved != tc.saved {
			t.Errorf("%+v: saved is %v", tc, saved)
		}
	}
}

func TestAPI360_SizeLimits(t *testing.T) {
	s := startServer(t, waqartest.API360())
	// This request is keyed, but its response is larger.
	s.requireResponse(createStudentRequest("a b").withBody(studentBodyOfSize(64_000)), "400 idempotency_key_invalid")
	s.requireResponse(createStudentRequest("response").withBody(studentBodyOfSize(64_000)), "201")
	s.requireResponse(createStudentRequest("response").withBody(studentBodyOfSize(64_000)), "201")
	requireEqual(t, s.Counts().Duplicated, 1)

	padded := studentBody + strings.Repeat(" ", 64_001-len(studentBody))
	s.requireResponse(createStudentRequest("request"), "201")
	s.requireResponse(createStudentRequest("request").withBody(padded), "201")
	s.requireResponse(createStudentRequest("a b").withBody(padded), "201")
	requireEqual(t, s.Counts(), waqartest.Counts{Requests: 6, Applied: 5, Duplicated: 2})
}

func TestAPI360_ReplaysOnlyCreatesAndPuts(t *testing.T) {
	s := startServer(t, waqartest.API360())
	s.requireResponse(createStudentRequest(""), "201")
	session := s.openSession()
	put, patch := writeRequest("PUT", session+"/attendance", attendanceBody("late", s.addStudent())), writeRequest("PATCH", session, `{}`)
	for _, r := range []request{put, put, patch, patch} {
		s.requireResponse(r, "200")
	}
	finalize := writeRequest("POST", session+"/finalize", `{}`)
	s.requireResponse(finalize, "200")
	s.requireResponse(finalize, "409 session_finalized")
	requireEqual(t, s.Counts(), waqartest.Counts{Requests: 8, Applied: 6, Replayed: 1, Duplicated: 1})
}

func TestAPI360_TimeoutNotSaved(t *testing.T) {
	s := startServer(t, waqartest.API360())
	s.Inject(waqartest.Status(504).AfterApplying())
	s.requireResponse(createStudentRequest("k"), "504 gateway_timeout")
	s.requireResponse(createStudentRequest("k"), "201")
	requireEqual(t, s.Counts().Duplicated, 1)
}

func TestAPI360_SavedLate(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		s.Inject(waqartest.Fault{}.SavedLate(time.Second))
		s.requireResponse(createStudentRequest("k"), "201")
		s.requireResponse(createStudentRequest("k"), "409 idempotency_key_conflict")
		time.Sleep(time.Second)
		s.requireResponse(createStudentRequest("k"), "201")
		requireEqual(t, s.Counts().Applied, 1)
	}, waqartest.API360())
}
