package waqartest_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/uuid"

	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/gen"
)

const (
	studentBody = `{"full_name":"مريم <&> أحمد"}`
	unknownID   = "7b0d7e0a-5d0c-4c57-9d5e-0f0f0f0f0f0f"
)

type testServer struct {
	*waqartest.Server
	t *testing.T
}

func startServer(t *testing.T, opts ...waqartest.Option) testServer {
	return testServer{waqartest.Start(t, opts...), t}
}

// runInBubble runs a test on fake time. The bubble also fails it if Close leaves a goroutine.
func runInBubble(t *testing.T, test func(*testing.T, testServer), opts ...waqartest.Option) {
	synctest.Test(t, func(t *testing.T) { test(t, startServer(t, append(opts, waqartest.InMemory())...)) })
}

func forEachNetwork(t *testing.T, test func(*testing.T, testServer), opts ...waqartest.Option) {
	t.Run("tcp", func(t *testing.T) { test(t, startServer(t, opts...)) })
	t.Run("memory", func(t *testing.T) { runInBubble(t, test, opts...) })
}

type request struct {
	method, path, key, body string
	apiKey, contentType     string
}

func createStudentRequest(key string) request {
	return request{method: "POST", path: "/v1/students", key: key, body: studentBody}
}

func writeRequest(method, path, body string) request {
	return request{method: method, path: path, key: uuid.NewString(), body: body}
}

func getRequest(path string) request { return request{method: "GET", path: path} }

func (r request) withAPIKey(apiKey string) request { r.apiKey = apiKey; return r }

func (r request) withBody(body string) request { r.body = body; return r }

type response struct {
	status int
	header http.Header
	body   string
	err    error
}

func sendRequest(ctx context.Context, srv *waqartest.Server, r request) response {
	req, err := http.NewRequestWithContext(ctx, r.method, srv.URL+r.path, strings.NewReader(r.body))
	if err != nil {
		return response{err: err}
	}
	req.GetBody = nil // or net/http repeats a keyed request by itself
	req.Header.Set("Authorization", "Bearer "+cmp.Or(r.apiKey, srv.APIKey))
	req.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	client := srv.HTTPClient()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return response{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(body), err}
}

func (r response) problem() gen.Problem {
	var envelope gen.ErrorAnswer
	_ = json.Unmarshal([]byte(r.body), &envelope)
	return envelope.Error
}

// String gives the status, error code and invalid fields, or "aborted" without a complete response.
func (r response) String() string {
	if r.err != nil {
		return "aborted"
	}
	problem := r.problem()
	text := strings.TrimSpace(fmt.Sprint(r.status, " ", problem.Code))
	if problem.Details != nil {
		for _, d := range *problem.Details {
			text += " " + *d.Field
		}
	}
	return text
}

func (s testServer) sendRequest(r request) response { return sendRequest(s.t.Context(), s.Server, r) }

func (s testServer) requireResponse(r request, expected string) response {
	s.t.Helper()
	actual := s.sendRequest(r)
	if actual.String() != expected {
		s.t.Fatalf("%s %s: actual %q, expected %q (%.200s, %v)", r.method, r.path, actual, expected, actual.body, actual.err)
	}
	return actual
}

func (s testServer) openSession() (path string) {
	s.t.Helper()
	return s.requireResponse(writeRequest("POST", "/v1/sessions", `{"date":"2027-01-04"}`), "201").header.Get("Location")
}

func (s testServer) addStudent() (id string) {
	return s.AddStudent(gen.NewStudent{FullName: "Yusuf"}).ID.String()
}

func decodeBody[T any](t *testing.T, r response) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func requireEqual[T comparable](t *testing.T, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("actual %+v, expected %+v", actual, expected)
	}
}

func attendanceBody(status string, students ...string) string {
	records := make([]string, len(students))
	for i, id := range students {
		records[i] = fmt.Sprintf(`{"student_id":%q,"status":%q}`, id, status)
	}
	return `{"records":[` + strings.Join(records, ",") + `]}`
}

func recitationBody(student string, fromSurah, fromAyah, toSurah, toAyah int) string {
	return fmt.Sprintf(`{"student_id":%q,"type":"review","range":{"from":{"surah":%d,"ayah":%d},"to":{"surah":%d,"ayah":%d}}}`,
		student, fromSurah, fromAyah, toSurah, toAyah)
}

// studentBodyOfSize is a valid body of exactly size bytes.
func studentBodyOfSize(size int) string {
	return `{"full_name":"` + strings.Repeat("a", size-len(`{"full_name":""}`)) + `"}`
}

func requirePanic(t *testing.T, expected string, function func()) {
	t.Helper()
	defer func() { requireEqual(t, fmt.Sprint(recover()), expected) }()
	function()
}
