package waqartest_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestFault_RetryAppliesOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		fault    waqartest.Fault
		expected string
		applied  int
	}{
		"lose response":    {waqartest.LoseAnswer(), "aborted", 1},
		"drop":             {waqartest.Drop(), "aborted", 0},
		"cut off":          {waqartest.CutOff(), "aborted", 1},
		"status":           {waqartest.Status(503), "503 service_unavailable", 0},
		"status after":     {waqartest.Status(502).AfterApplying(), "502 bad_gateway", 1},
		"API error":        {waqartest.APIError(422, "no", waqartest.Detail{Field: "notes"}), "422 no notes", 0},
		"portal":           {waqartest.Portal(), "200", 0},
		"proxy page":       {waqartest.ProxyPage(403), "403", 0},
		"proxy page after": {waqartest.ProxyPage(502).AfterApplying(), "502", 1},
		"empty body":       {waqartest.EmptyBody(401), "401", 0},
		"redirect":         {waqartest.Redirect(), "302", 0},
		"custom after":     {waqartest.Answer(202, nil, "{}").AfterApplying(), "202", 1},
	} {
		t.Run(name, func(t *testing.T) {
			forEachNetwork(t, func(t *testing.T, s testServer) {
				s.Inject(tc.fault)
				s.requireResponse(createStudentRequest("k"), tc.expected)
				requireEqual(t, s.Counts().Applied, tc.applied)
				s.requireResponse(createStudentRequest("k"), "201")
				requireEqual(t, s.Counts(), waqartest.Counts{Requests: 2, Applied: 1, Replayed: tc.applied, Faulted: 1})
			})
		})
	}
}

func TestFault_Headers(t *testing.T) {
	s := startServer(t)
	s.Inject(waqartest.Status(429).RetryAfter("soon"), waqartest.Answer(200, http.Header{"date": {"never"}}, ""))
	requireEqual(t, s.sendRequest(createStudentRequest("k")).header.Get("Retry-After"), "soon")
	requireEqual(t, s.sendRequest(createStudentRequest("k")).header.Get("Date"), "never")
	requireEqual(t, s.Counts().Throttled, 1)
}

func TestEcho_QuotesSecrets(t *testing.T) {
	s := startServer(t)
	s.Inject(waqartest.Echo(422))
	actual := s.sendRequest(createStudentRequest("secret-key").withBody(studentBody + "\n\x00"))
	problem := actual.problem()
	for _, location := range []string{problem.Code, *problem.Message, *(*problem.Details)[0].Message, actual.header.Get("X-Request-Id")} {
		for _, secret := range []string{s.APIKey, "secret-key", studentBody} {
			requireEqual(t, strings.Contains(location, secret), true)
		}
	}
}

func TestInject_MatchesOperation(t *testing.T) {
	s := startServer(t)
	s.Inject(
		waqartest.Status(500).On("createSession"),
		waqartest.Status(501).Times(0),
		waqartest.Status(502).Times(2),
		waqartest.Fault{},
		waqartest.Status(503),
		waqartest.Status(504).On("listSessions"),
	)
	session := writeRequest("POST", "/v1/sessions", `{"date":"2027-01-04"}`)
	var statuses []int
	for _, r := range []request{getRequest("/v1/students"), createStudentRequest("k"), createStudentRequest("k"), createStudentRequest("k"), getRequest("/v1/sessions"), session, session, session} {
		statuses = append(statuses, s.sendRequest(r).status)
	}
	requireEqual(t, fmt.Sprint(statuses), "[200 502 502 201 504 500 503 201]")
}

func TestInjectFunc_ReadsAndClearFaults(t *testing.T) {
	s := startServer(t)
	s.InjectFunc(func(r waqartest.Request) waqartest.Fault {
		if r.IsWrite() {
			return waqartest.Fault{}
		}
		return waqartest.Status(503)
	})
	s.requireResponse(getRequest("/v1/students"), "503 service_unavailable")
	s.requireResponse(createStudentRequest("k"), "201")
	s.ClearFaults()
	s.requireResponse(getRequest("/v1/students"), "200")
}

func TestSeededFaults_RecoverableAndDeterministic(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		run := func(seed uint64) (history []string) {
			runInBubble(t, func(t *testing.T, s testServer) {
				student := "/v1/students/" + s.addStudent()
				writes := slices.Repeat([]request{createStudentRequest(""), createStudentRequest(""), writeRequest("PATCH", student, `{}`)}, 60)
				writes = append(writes, slices.Repeat([]request{createStudentRequest("").withBody(studentBodyOfSize(64_000))}, 10)...)
				for i, r := range writes {
					r.key = fmt.Sprint(i)
					for {
						actual := s.sendRequest(r)
						history = append(history, actual.String())
						if actual.err == nil && strings.HasPrefix(actual.body, `{"data"`) {
							break
						}
						time.Sleep(10 * time.Millisecond)
					}
				}
				requireEqual(t, s.Counts().Applied, len(writes))
				requireEqual(t, s.Counts().Faulted > 100 && s.Counts().Replayed > 10, true)
			}, append(p.opts, waqartest.SeededFaults(seed, 0.5))...)
			return history
		}
		first := run(1)
		requireEqual(t, slices.Equal(first, run(1)), true)
		requireEqual(t, slices.Equal(first, run(2)), false)
	})
}

func TestProxyPage_ContentType(t *testing.T) {
	s := startServer(t, waqartest.ErrorEnvelope(waqartest.EnvelopeProblem))
	s.Inject(waqartest.ProxyPage(413), waqartest.EmptyBody(429).RetryAfter("5"))
	page := s.requireResponse(createStudentRequest("k"), "413")
	requireEqual(t, page.header.Get("Content-Type"), "text/html")
	requireEqual(t, strings.Contains(page.body, "<h1>413 Request Entity Too Large</h1>"), true)
	empty := s.requireResponse(createStudentRequest("k"), "429")
	requireEqual(t, empty.body+empty.header.Get("Content-Type")+empty.header.Get("Retry-After"), "5")
}

func TestFailAfterCommit_RetryDuplicates(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		s := startServer(t, append(p.opts, waqartest.SaveFailures())...)
		s.Inject(waqartest.FailAfterCommit(500))
		s.requireResponse(createStudentRequest("k"), "500 internal_server_error")
		requireEqual(t, len(s.Students()), 1)
		s.requireResponse(createStudentRequest("k"), "201")
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 2, Applied: 2, Faulted: 1, Duplicated: 1})
	})
}

func TestRetriedUpstream_Replay(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		s := startServer(t, p.opts...)
		s.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.LoseAnswer().RetriedUpstream() })
		s.requireResponse(createStudentRequest("k"), "201")
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 2, Applied: 1, Replayed: 1, Faulted: 1})
		requireEqual(t, fmt.Sprint(s.Requests()[0].UpstreamRetry, s.Requests()[1].UpstreamRetry), "false true")
	})
}

func TestRetriedUpstream_InProgress(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		runInBubble(t, func(t *testing.T, s testServer) {
			s.Inject(waqartest.Stall(time.Second).RetriedUpstream(), waqartest.Fault{}, waqartest.Stall(time.Hour).RetriedUpstream())
			s.requireResponse(createStudentRequest("k"), p.inProgress)
			requireEqual(t, s.Counts().Applied, 0)
			time.Sleep(2 * time.Second)
			requireEqual(t, s.Counts().Applied, 1)
			s.requireResponse(createStudentRequest("k"), "201")

			s.requireResponse(createStudentRequest("aborted-by-close"), p.inProgress)
			s.Close()
			requireEqual(t, s.Counts(), waqartest.Counts{Requests: 5, Applied: 1, Replayed: 1, Faulted: 2})
		}, p.opts...)
	})
}
