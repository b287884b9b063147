package console

import (
	"context"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

const (
	mountPath   = "/support/waqar/"
	ownSchool   = "al-noor"
	otherSchool = "other & secret/school"
	childName   = "مريم أحمد"
)

var discardLogger = slog.New(slog.DiscardHandler)

// permissionsByUser applies to ownSchool. Only "admin" has any permission in another school.
var permissionsByUser = map[string][]Permission{
	"huda": {View, ViewBodies, Act}, "admin": {View, ViewBodies, Act},
	"viewer": {View}, "reader": {View, ViewBodies}, "operator": {View, Act}, "stranger": {ViewBodies, Act},
}

// testEnv is a console under mountPath, on a manager with two schools.
type testEnv struct {
	testing.TB
	simulator *waqartest.Server
	manager   *client.Manager
	school    *client.Client
	server    *httptest.Server
}

// authorizeByCookie reads the user's name from the cookie "user".
func authorizeByCookie(r *http.Request) (User, error) {
	cookie, err := r.Cookie("user")
	if err != nil {
		return User{}, ErrNotSignedIn
	}
	return User{Name: cookie.Value, Can: func(school string, p Permission) bool {
		return (school == ownSchool || cookie.Value == "admin") && slices.Contains(permissionsByUser[cookie.Value], p)
	}}, nil
}

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func newTestEnv(t testing.TB) *testEnv {
	db, err := bolt.OpenDirectory(t.TempDir())
	requireNoError(t, err)
	return newTestEnvOn(t, db)
}

func newTestEnvOn(t testing.TB, db outbox.Database) *testEnv {
	e := &testEnv{TB: t, simulator: waqartest.Start(t)}
	apiKeys := map[string]string{ownSchool: e.simulator.APIKey, otherSchool: e.simulator.AddSchool(otherSchool).APIKey}
	var err error
	e.manager, err = client.NewManager(db, func(_ context.Context, label string) (client.SchoolConfig, error) {
		return client.SchoolConfig{BaseURL: e.simulator.URL, APIKey: apiKeys[label]}, nil
	}, client.WithLogger(discardLogger))
	requireNoError(t, err)
	t.Cleanup(func() { _ = e.manager.Close() })
	e.openSchool(otherSchool)
	e.school = e.openSchool(ownSchool)
	e.serve(ForManager(e.manager), Config{})
	return e
}

func (e *testEnv) openSchool(label string) *client.Client {
	c, err := e.manager.Client(e.Context(), label)
	requireNoError(e, err)
	return c
}

// serve replaces the console. GET /sign-in?user=NAME sets a browser's user.
func (e *testEnv) serve(source Source, config Config) {
	config.Logger = discardLogger
	if config.Authorize == nil {
		config.Authorize = authorizeByCookie
	}
	handler, err := New(source, config)
	requireNoError(e, err)
	mux := http.NewServeMux()
	mux.Handle(mountPath, handler)
	mux.HandleFunc("/sign-in", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "user", Value: r.FormValue("user")})
		http.Redirect(w, r, mountPath+"?lang="+r.FormValue("lang"), http.StatusSeeOther)
	})
	e.server = httptest.NewServer(mux)
	e.Cleanup(e.server.Close)
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t testing.TB, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s = %v, expected %v", name, actual, expected)
	}
}

// waitForState waits until a write is settled or stuck, and checks its state.
func (e *testEnv) waitForState(ref string, expected client.State) client.Receipt {
	e.Helper()
	ctx, cancel := context.WithTimeout(e.Context(), 30*time.Second)
	defer cancel()
	receipt, _ := e.school.Writes.Wait(ctx, ref)
	requireEqual(e, "state of "+ref, receipt.State, expected)
	return receipt
}

func (e *testEnv) createStudent(ref string, student client.NewStudent, fault waqartest.Fault, expected client.State) client.Receipt {
	e.Helper()
	e.simulator.Inject(fault)
	_, err := e.school.Students.EnqueueCreate(e.Context(), ref, student)
	requireNoError(e, err)
	return e.waitForState(ref, expected)
}

func (e *testEnv) createInvalidStudent(ref string) client.Receipt {
	fault := waqartest.APIError(422, "validation_failed", waqartest.Detail{Field: "guardian_phone", Message: "needs a <b>country code</b> for " + childName})
	return e.createStudent(ref, client.NewStudent{FullName: childName, GuardianPhone: new("0550000000"), Notes: new("\nfirst\nsecond")}, fault, client.Rejected)
}

func (e *testEnv) createUnknownStudent(ref string) client.Receipt {
	return e.createStudent(ref, client.NewStudent{FullName: "يوسف علي"}, waqartest.FailAfterCommit(500), client.Unknown)
}

// createRejectedStudents returns the refs of writes that succeed when they are retried.
func (e *testEnv) createRejectedStudents(prefix string, count int) (refs []string) {
	e.Helper()
	e.simulator.Inject(waqartest.APIError(400, "enrollment_closed").Times(count))
	var calls []client.Call
	for i := range count {
		refs = append(refs, fmt.Sprint(prefix, i))
		calls = append(calls, client.Call{Op: "createStudent", Ref: refs[i], Body: fmt.Appendf(nil, `{"full_name":%q}`, refs[i])})
	}
	_, err := e.school.EnqueueAll(e.Context(), calls)
	requireNoError(e, err)
	for _, ref := range refs {
		e.waitForState(ref, client.Rejected)
	}
	return refs
}

func (e *testEnv) getReceipt(ref string) client.Receipt {
	e.Helper()
	receipt, err := e.school.Writes.Get(e.Context(), ref)
	requireNoError(e, err)
	return receipt
}

// requireDecision checks that a write's history has this event by this actor.
func (e *testEnv) requireDecision(ref, what, actor string) {
	e.Helper()
	history := e.getReceipt(ref).History
	if !slices.ContainsFunc(history, func(event client.Event) bool { return event.What == what && event.Actor == actor }) {
		e.Fatalf("the history of %q lacks %s by %s: %+v", ref, what, actor, history)
	}
}

// formatWriteURL returns the relative URL of one of a write's pages in ownSchool.
func formatWriteURL(name string, r client.Receipt, action string) string {
	return fmt.Sprintf("%s?school=%s&number=%d&outcome=%d&action=%s", name, ownSchool, r.Number, r.Cursor, action)
}

type response struct {
	testing.TB
	status int
	header http.Header
	url    *url.URL
	body   string
}

func send(t testing.TB, httpClient *http.Client, request *http.Request) response {
	t.Helper()
	r, err := httpClient.Do(request)
	requireNoError(t, err)
	defer func() { _ = r.Body.Close() }()
	body, err := io.ReadAll(r.Body)
	requireNoError(t, err)
	return response{t, r.StatusCode, r.Header, r.Request.URL, string(body)}
}

// newRequest is a GET if form is nil, and otherwise a POST.
func (e *testEnv) newRequest(user, relativeURL string, form url.Values) *http.Request {
	method := http.MethodPost
	if form == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(e.Context(), method, e.server.URL+mountPath+strings.TrimPrefix(relativeURL, "./"), strings.NewReader(form.Encode()))
	requireNoError(e, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if user != "" {
		request.AddCookie(&http.Cookie{Name: "user", Value: user})
	}
	return request
}

func (e *testEnv) fetch(user, relativeURL string, form url.Values) response {
	e.Helper()
	return send(e, e.server.Client(), e.newRequest(user, relativeURL, form))
}

func (r response) require(status int, texts ...string) response {
	r.Helper()
	if r.status != status {
		r.Fatalf("%s: status = %d, expected %d\n%s", r.url, r.status, status, r.body)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.Fatalf("%s lacks %q:\n%s", r.url, text, r.body)
		}
	}
	return r
}

func (r response) requireAbsent(texts ...string) response {
	r.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.Fatalf("%s contains %q:\n%s", r.url, text, r.body)
		}
	}
	return r
}

// findAll returns the first group of each match of pattern, unescaped.
func (r response) findAll(pattern string) (values []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.body, -1) {
		values = append(values, html.UnescapeString(match[1]))
	}
	return values
}

// readBulkForm returns the hidden fields of a bulk confirmation.
func (r response) readBulkForm() url.Values {
	form := url.Values{}
	for _, name := range []string{"digest", "before", "next", "remaining"} {
		form[name] = r.findAll(`name="` + name + `" value="(.*?)"`)
	}
	return form
}
