package client_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const (
	madrasaSpecPath = "testdata/spec/madrasa.yaml"
	waqarSpecPath   = "../openapi.yaml"
	stubAPIKey      = "school-key-1"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// loadDocument reads a document, with pairs of old and new text replaced.
func loadDocument(t *testing.T, file string, edits ...string) []byte {
	t.Helper()
	document, err := os.ReadFile(file)
	requireNoError(t, err)
	for edit := range slices.Chunk(edits, 2) {
		if !bytes.Contains(document, []byte(edit[0])) {
			t.Fatalf("%s has no %q", file, edit[0])
		}
		document = bytes.ReplaceAll(document, []byte(edit[0]), []byte(edit[1]))
	}
	return document
}

func convertToJSON(t *testing.T, document []byte) []byte {
	t.Helper()
	var tree any
	requireNoError(t, yaml.Unmarshal(document, &tree))
	encoded, err := json.MarshalIndent(tree, "", "\t")
	requireNoError(t, err)
	return encoded
}

func openSpecClient(t *testing.T, url, key, dir string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.Open(url, key, filepath.Join(dir, "waqar.db"), append(options, client.WithLogger(slog.New(slog.DiscardHandler)))...)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, c.Close()) })
	return c
}

type stubResponse struct {
	status           int
	body, retryAfter string
}

// stubResponses are the responses that madrasa.yaml declares, by last path segment.
var stubResponses = map[string]stubResponse{
	"pupils":   {status: 201, body: `{"pupil":{"number":9007199254740993}}`},
	"circles":  {status: 201, body: `{"id":"c/1 ?"}`},
	"register": {status: 200},
	"hearings": {status: 202, body: `{"data":{"id":"h1"}}`},
	"close":    {status: 204},
}

// stubServer serves madrasa.yaml. It applies each key's first request, and drops the connection before responding.
type stubServer struct {
	*httptest.Server
	mu       sync.Mutex
	byKey    map[string]string
	requests []string
	applied  []string
	// next holds the responses to the next writes, which are not applied.
	next []stubResponse
}

func startStubServer(t *testing.T, next ...stubResponse) *stubServer {
	s := &stubServer{byKey: map[string]string{}, next: next}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request, key := strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.RequestURI, body)), r.Header.Get("Idempotency-Key")
		if r.RequestURI == "/" { // the client fetches the server's Date before a replay
			http.NotFound(w, r)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, request)
		response := stubResponses[path.Base(r.URL.Path)]
		switch first, seen := s.byKey[key]; {
		case r.Header.Get("X-School-Key") != stubAPIKey || r.Header.Get("Authorization") != "":
			t.Errorf("%s has the wrong credential", request)
			return
		case r.Method == http.MethodGet:
			response = stubResponse{status: 200, body: `{"id":"any"}`}
		case len(s.next) > 0:
			response, s.next = s.next[0], s.next[1:]
		case !seen:
			s.byKey[key], s.applied = request, append(s.applied, request)
			panic(http.ErrAbortHandler)
		case first != request:
			t.Errorf("the key of %s was reused with %s", first, request)
		}
		w.Header().Set("Retry-After", response.retryAfter)
		w.WriteHeader(response.status)
		fmt.Fprint(w, response.body)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *stubServer) expectApplied(t *testing.T, expected ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.applied, expected) {
		t.Errorf("the server applied:\n%s\nexpected:\n%s", strings.Join(s.applied, "\n"), strings.Join(expected, "\n"))
	}
}

func (s *stubServer) receivedRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func waitForRetryAfterHold(t *testing.T, c *client.Client, ref string) {
	t.Helper()
	for range time.Tick(time.Millisecond) {
		receipt, err := c.Writes.Get(t.Context(), ref)
		requireNoError(t, err)
		if receipt.Hold != nil && receipt.Hold.Reason == client.HoldRetryAfter {
			return
		}
		if len(receipt.History) > 0 {
			t.Fatalf("the write is not waiting: %+v", receipt)
		}
	}
}

func newEnrolPupilCall(ref string) client.Call {
	return client.Call{Op: "enrolPupil", Ref: ref, IDAt: "pupil.number", Body: fmt.Appendf(nil, `{"name":%q}`, ref)}
}

func TestSpec_SessionBatchWithCustomDocument(t *testing.T) {
	v31 := loadDocument(t, madrasaSpecPath)
	v30 := loadDocument(t, madrasaSpecPath, "3.1.0", "3.0.3", `type: [string, "null"]`, "type: string, nullable: true")
	for name, document := range map[string][]byte{
		"3.1 YAML": v31, "3.0 YAML": v30, "3.1 JSON": convertToJSON(t, v31), "3.0 JSON": convertToJSON(t, v30),
		"BOM and CRLF": append([]byte("\ufeff"), loadDocument(t, madrasaSpecPath, "\n", "\r\n")...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv := startStubServer(t)
			c := openSpecClient(t, srv.URL, stubAPIKey, t.TempDir(), client.WithSpec(document))
			b := c.Batch("lesson")
			b.Add(newEnrolPupilCall("مريم"))
			circle := client.Params{"circle": client.Param(b.Add(client.Call{Op: "openCircle", Body: []byte(`{"day":"2027-01-04"}`)}))}
			b.Add(client.Call{Op: "markRegister", Path: circle, Query: client.Params{"by": client.Param("a&b=c")},
				Body: []byte(`{"marks":[{"pupil":{"@ref":"مريم"},"here":true,"remark":null}]}`)})
			b.Add(client.Call{Op: "addHearing", Path: circle, Body: []byte(`{"pupil":{"@ref":"مريم"},"page":604}`)})
			b.Add(client.Call{Op: "closeCircle", Path: circle})
			_, err := b.Enqueue(t.Context())
			requireNoError(t, err)
			batchReceipt, err := c.Writes.Wait(t.Context(), "lesson")
			requireNoError(t, err)

			srv.expectApplied(t,
				`POST /api/pupils {"name":"مريم"}`,
				`POST /api/circles {"day":"2027-01-04"}`,
				`PUT /api/circles/c%2F1%20%3F/register?by=a%26b%3Dc {"marks":[{"pupil":9007199254740993,"here":true,"remark":null}]}`,
				`POST /api/circles/c%2F1%20%3F/hearings {"pupil":9007199254740993,"page":604}`,
				`POST /api/circles/c%2F1%20%3F/close`)
			var ids []string
			for _, part := range batchReceipt.Parts {
				ids = append(ids, part.ID)
			}
			if !slices.Equal(ids, []string{"9007199254740993", "c/1 ?", "", "h1", ""}) || len(srv.receivedRequests()) != 10 {
				t.Errorf("ids %q, after %d requests", ids, len(srv.receivedRequests()))
			}
		})
	}
}

func TestSpec_LargeNumbersKeepPrecision(t *testing.T) {
	srv := startStubServer(t)
	c := openSpecClient(t, srv.URL, stubAPIKey, t.TempDir(), client.WithSpecFile(madrasaSpecPath))
	const body = `{"name":"a","civil_number":123456789012345678901234567890,"fee":0.10000000000000000000001}`
	call := client.Call{Op: "enrolPupil", Ref: "a", Body: []byte(body)}
	_, err := c.Send(t.Context(), call)
	requireNoError(t, err)
	call.Body = []byte(strings.Replace(body, "890,", "891,", 1))
	_, err = c.Send(t.Context(), call)
	if !errors.Is(err, client.ErrRefConflict) {
		t.Errorf("a number that differs in its last digit returned %v", err)
	}
	srv.expectApplied(t, "POST /api/pupils "+body)
}

func TestSpec_DocumentDefinesSuccessAndRejection(t *testing.T) {
	srv := startStubServer(t,
		stubResponse{status: 422, body: `{"fault":"name_taken","hint":"choose another"}`},
		stubResponse{status: 200, body: `{"pupil":{"number":1}}`},
		stubResponse{status: 201, body: `{"id":"not where the id is"}`})
	c := openSpecClient(t, srv.URL, stubAPIKey, t.TempDir(), client.WithSpecFile(madrasaSpecPath))
	_, err := c.Send(t.Context(), newEnrolPupilCall("a"))
	if !errors.Is(err, client.ErrRejected) {
		t.Errorf("an error response in the document's format returned %v", err)
	}
	receipt, err := c.Send(t.Context(), newEnrolPupilCall("b"))
	if err != nil || receipt.ID != "9007199254740993" || receipt.Attempts != 4 {
		t.Errorf("got %+v, %v", receipt, err)
	}
	srv.expectApplied(t, `POST /api/pupils {"name":"b"}`)
}

func TestSpec_UnknownOperationsShareDefaultOrderingKey(t *testing.T) {
	srv := startStubServer(t, stubResponse{status: 502, retryAfter: "3600"})
	c := openSpecClient(t, srv.URL, stubAPIKey, t.TempDir(), client.WithSpecFile(madrasaSpecPath))
	_, err := c.EnqueueAll(t.Context(), []client.Call{newEnrolPupilCall("first"), {Op: "openCircle", Ref: "second", Body: []byte(`{"day":"2027-01-04"}`)}})
	requireNoError(t, err)
	waitForRetryAfterHold(t, c, "first")
	independent := newEnrolPupilCall("independent")
	independent.Line = "another"
	_, err = c.Send(t.Context(), independent)
	requireNoError(t, err)
	if second, err := c.Writes.Get(t.Context(), "second"); err != nil || second.Attempts != 0 || second.Hold == nil || second.Hold.Ref != "first" {
		t.Errorf("the second write is %+v, %v", second, err)
	}
	_, err = c.Writes.LiftWait(t.Context(), "first", client.Decision{})
	requireNoError(t, errors.Join(err, c.Flush(t.Context())))
	srv.expectApplied(t, `POST /api/pupils {"name":"independent"}`, `POST /api/pupils {"name":"first"}`, `POST /api/circles {"day":"2027-01-04"}`)
}

func TestSpec_StoredWriteIsDeliveredWithoutDocument(t *testing.T) {
	for name, later := range map[string][]client.Option{
		"a changed document": {client.WithSpec(loadDocument(t, madrasaSpecPath,
			"/api/", "/v2/", "X-School-Key", "X-Other-Key", "required: [name]", "required: [fee]", `"201"`, `"200"`))},
		"no document": nil,
	} {
		t.Run(name, func(t *testing.T) {
			srv, dir := startStubServer(t, stubResponse{status: 503, retryAfter: "3600"}), t.TempDir()
			c := openSpecClient(t, srv.URL, stubAPIKey, dir, client.WithSpecFile(madrasaSpecPath))
			_, err := c.Enqueue(t.Context(), newEnrolPupilCall("a"))
			requireNoError(t, err)
			waitForRetryAfterHold(t, c, "a")
			requireNoError(t, c.Close())

			c = openSpecClient(t, srv.URL, stubAPIKey, dir, later...)
			_, err = c.Enqueue(t.Context(), newEnrolPupilCall("b"))
			if !errors.Is(err, client.ErrInvalid) {
				t.Errorf("the same call, enqueued again, returned %v", err)
			}
			_, err = c.Writes.LiftWait(t.Context(), "a", client.Decision{})
			requireNoError(t, err)
			receipt, err := c.Writes.Wait(t.Context(), "a")
			if err != nil || receipt.ID != "9007199254740993" {
				t.Errorf("got %+v, %v", receipt, err)
			}
			srv.expectApplied(t, srv.receivedRequests()[0])
		})
	}
}

func TestSpec_FreeFormIDIsOnePathSegment(t *testing.T) {
	srv := startStubServer(t)
	c := openSpecClient(t, srv.URL, stubAPIKey, t.TempDir(), client.WithSpecFile(madrasaSpecPath))
	_, err := c.Students.Get(t.Context(), client.IDOf("../circles?x=1#y"))
	requireNoError(t, err)
	for _, id := range []string{"", ".", ".."} {
		if _, err := c.Students.Get(t.Context(), client.IDOf(id)); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("the id %q returned %v", id, err)
		}
	}
	if got := srv.receivedRequests(); !slices.Equal(got, []string{"GET /api/pupils/..%2Fcircles%3Fx=1%23y"}) {
		t.Errorf("the server received %q", got)
	}
}

func TestSpec_InvalidDocumentCreatesNoFile(t *testing.T) {
	srv, dir := startStubServer(t), t.TempDir()
	schemaPath := filepath.Join(t.TempDir(), "schema.json")
	requireNoError(t, os.WriteFile(schemaPath, []byte(`{"type":"object"}`), 0o600))
	huge := append(loadDocument(t, madrasaSpecPath), bytes.Repeat([]byte("\n"), 16<<20)...)
	hugeFile := filepath.Join(t.TempDir(), "huge.yaml")
	requireNoError(t, os.WriteFile(hugeFile, huge, 0o600))
	withExternalRef := func(ref, to string) client.Option { return client.WithSpec(loadDocument(t, madrasaSpecPath, ref, to)) }

	for name, test := range map[string]struct {
		option client.Option
		cause  string
	}{
		"a schema by URL":    {withExternalRef("#/components/schemas/Identified", srv.URL+"/schema.json"), "never fetched"},
		"a parameter by URL": {withExternalRef("#/components/parameters/Circle", srv.URL+"/all.yaml#/Circle"), "never fetched"},
		"a response by URL":  {withExternalRef("#/components/responses/Fault", srv.URL+"/all.yaml#/Fault"), "never fetched"},
		"a schema by file":   {withExternalRef("#/components/schemas/Identified", filepath.ToSlash(schemaPath)), "never fetched"},
		"too large":          {client.WithSpec(huge), "16 MiB"},
		"too large a file":   {client.WithSpecFile(hugeFile), "16 MiB"},
		"no such file":       {client.WithSpecFile(filepath.Join(dir, "absent.yaml")), "absent.yaml"},
		"empty":              {client.WithSpec(nil), "OpenAPI document"},
		"Swagger":            {client.WithSpec([]byte(`swagger: "2.0"`)), "Swagger 2"},
	} {
		_, err := client.Open(srv.URL, stubAPIKey, filepath.Join(dir, "waqar.db"), test.option)
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%s: got %v, expected it to name %q", name, err, test.cause)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 0 || len(srv.receivedRequests()) != 0 {
		t.Errorf("left %v, and sent %q", files, srv.receivedRequests())
	}
}

func TestSpec_InvalidCallsAreNotStored(t *testing.T) {
	srv := waqartest.Start(t)
	c := openSpecClient(t, srv.URL, srv.APIKey, t.TempDir(), client.WithSpec(loadDocument(t, waqarSpecPath,
		"guardian_phone:", "guardian_mobile:", "enum: [male, female]", "enum: [m, f]", "required: [date]", "required: [date, title]",
		"operationId: finalizeSession", "operationId: lockSession", "/finalize:", "/lock:")))
	ctx, session := t.Context(), client.IDOf("0b8f6c1e-7d52-4c39-9a41-5e2f8d7c6b10")
	checkInvalid := func(field string) func(client.Receipt, error) {
		return func(_ client.Receipt, err error) {
			t.Helper()
			if e, ok := errors.AsType[*client.Error](err); !ok || !errors.Is(err, client.ErrNotStored) || len(e.Fields) != 1 || e.Fields[0].Field != field {
				t.Errorf("got %v, expected a validation error for %s", err, field)
			}
		}
	}
	checkInvalid("guardian_phone")(c.Students.EnqueueCreate(ctx, "a", client.NewStudent{FullName: "مريم", GuardianPhone: new("1")}))
	checkInvalid("gender")(c.Students.EnqueueCreate(ctx, "a", client.NewStudent{FullName: "مريم", Gender: new(client.Female)}))
	checkInvalid("title")(c.Sessions.EnqueueCreate(ctx, "a", client.NewSession{Date: client.DateOf(time.Now())}))
	checkInvalid("op")(c.Sessions.EnqueueFinalize(ctx, session))
	checkInvalid("op")(c.Enqueue(ctx, client.Call{Op: "listStudents"}))
	checkInvalid("op")(c.Enqueue(ctx, client.Call{Op: "noSuchOperation"}))
	if status, err := c.Writes.Status(ctx); err != nil || status.PendingBytes != 0 || srv.Counts().Requests != 0 {
		t.Errorf("status = %+v, %v, after %d requests", status, err, srv.Counts().Requests)
	}

	_, err := c.Students.Create(ctx, "a", client.NewStudent{FullName: "مريم"})
	if err != nil || len(srv.Students()) != 1 {
		t.Errorf("a call that the document allows returned %v", err)
	}
}

func TestSpec_RefsPersistAfterAdoptingDocument(t *testing.T) {
	srv, dir := waqartest.Start(t), t.TempDir()
	renamed := client.WithSpec(loadDocument(t, waqarSpecPath, "operationId: createStudent", "operationId: students.create"))
	for _, options := range [][]client.Option{nil, {renamed}} {
		c := openSpecClient(t, srv.URL, srv.APIKey, dir, options...)
		_, err := c.Students.Create(t.Context(), "a", client.NewStudent{FullName: "مريم"})
		requireNoError(t, errors.Join(err, c.Close()))
	}
	if got := srv.Counts().Applied; got != 1 || srv.Counts().Replayed != 0 {
		t.Errorf("%d effects, expected the second call to be deduplicated", got)
	}
}

// responseSizeRecorder records the size of the largest response body.
type responseSizeRecorder struct {
	http.RoundTripper
	mu      sync.Mutex
	largest int
}

func (m *responseSizeRecorder) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := m.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.largest = max(m.largest, len(body))
	return resp, err
}

func TestSpec_GatewayLargeAttendanceIsAppliedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := waqartest.Start(t, waqartest.API360(), waqartest.InMemory())
		var keys sync.Map
		srv.InjectFunc(func(r waqartest.Request) waqartest.Fault {
			_, seen := keys.LoadOrStore(r.Key, true)
			if seen || r.Operation != "putAttendance" {
				return waqartest.Fault{}
			}
			return waqartest.LoseAnswer()
		})
		recorder := &responseSizeRecorder{RoundTripper: srv.HTTPClient().Transport}
		c := openSpecClient(t, srv.URL, srv.APIKey, t.TempDir(), client.WithProfile(client.ProfileAPI360), client.WithHTTPClient(&http.Client{Transport: recorder}))

		b := c.Batch("assembly")
		records := make([]client.AttendanceRecord, 1000)
		for n := range records {
			student := client.NewStudent{FullName: fmt.Sprint("طالب ", n)}
			records[n] = client.AttendanceRecord{Status: client.Late, Note: new(fmt.Sprint(n, strings.Repeat(" تأخر بعذر & <أذن له>", 1+n%9)))}
			if n%10 == 0 {
				records[n].StudentID = b.CreateStudent(student)
			} else {
				records[n].StudentID = srv.AddStudent(student).ID
			}
		}
		session := b.CreateSession(client.NewSession{Date: client.DateOf(time.Now())})
		b.PutAttendance(session, records)
		b.FinalizeSession(session)
		_, err := b.Enqueue(t.Context())
		requireNoError(t, errors.Join(err, c.Flush(t.Context())))

		rows, parts, largest := 0, 0, 0
		for _, e := range srv.Effects() {
			if e.Operation == "putAttendance" {
				rows, parts = rows+strings.Count(e.Body, "student_id"), parts+1
			}
		}
		for _, r := range srv.Requests() {
			largest = max(largest, len(r.Body))
		}
		t.Logf("%d parts; the largest request has %d bytes, and the largest response %d", parts, largest, recorder.largest)
		if counts := srv.Counts(); rows != 1000 || parts < 2 || counts.Replayed != parts || counts.Duplicated != 0 || max(largest, recorder.largest) > 64_000 {
			t.Errorf("%d rows applied, with the counts %+v", rows, counts)
		}
		stored := srv.Attendance(srv.Sessions()[0].ID)
		if !slices.EqualFunc(stored, records, func(a, b client.AttendanceRecord) bool { return *a.Note == *b.Note }) {
			t.Errorf("the server's %d notes are not the ones sent", len(stored))
		}
	})
}

func TestSpec_GatewayRefusesNonIdempotentRequests(t *testing.T) {
	srv, stub := waqartest.Start(t, waqartest.API360()), startStubServer(t)
	c := openSpecClient(t, srv.URL, srv.APIKey, t.TempDir(), client.WithProfile(client.ProfileAPI360))
	other := openSpecClient(t, stub.URL, stubAPIKey, t.TempDir(), client.WithProfile(client.ProfileAPI360), client.WithSpecFile(madrasaSpecPath))
	ctx, id, long := t.Context(), srv.AddStudent(client.NewStudent{FullName: "مريم"}).ID, strings.Repeat("م", 32_000)
	checkInvalid := func(_ client.Receipt, err error) {
		t.Helper()
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "64000") {
			t.Errorf("got %v, expected a validation error that names the limit", err)
		}
	}
	newStudentOfSize := func(size int) client.NewStudent {
		return client.NewStudent{FullName: strings.Repeat("n", size-len(`{"full_name":""}`))}
	}
	checkInvalid(c.Students.EnqueueCreate(ctx, "a", newStudentOfSize(64_001)))
	checkInvalid(c.Students.EnqueueCreate(ctx, "a", newStudentOfSize(63_990))) // its response would be too large for the gateway to store
	checkInvalid(c.Students.EnqueueUpdate(ctx, id, client.StudentPatch{Notes: client.Set(long)}))
	checkInvalid(c.Attendance.EnqueuePut(ctx, id, []client.AttendanceRecord{{StudentID: id, Status: client.Late, Note: &long}}))
	checkInvalid(other.Enqueue(ctx, client.Call{Op: "enrolPupil", Ref: "a", Body: []byte(`{"name":"` + long + `"}`)}))
	if sent := srv.Counts().Requests + len(stub.receivedRequests()); sent != 0 {
		t.Errorf("%d requests were sent", sent)
	}
	if _, err := c.Students.Create(ctx, "a", newStudentOfSize(60_000)); err != nil {
		t.Errorf("a write within the limit returned %v", err)
	}
}
