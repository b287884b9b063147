package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestNew_RequiresAuthorizeAndSource(t *testing.T) {
	if _, err := New(ForClient(nil), Config{}); err == nil || !strings.Contains(err.Error(), "Authorize") {
		t.Errorf("without Authorize: error = %v", err)
	}
	if _, err := New(Source{}, Config{Authorize: authorizeByCookie}); err == nil || !strings.Contains(err.Error(), "source") {
		t.Errorf("without a source: error = %v", err)
	}
}

// fetchRoute requests a route with the parameters of a valid cancellation.
func (e *testEnv) fetchRoute(user, route, school string, r client.Receipt) response {
	method, name, _ := strings.Cut(route, " ")
	var form url.Values
	if method == http.MethodPost {
		form = url.Values{"ref": {r.Ref}, "body/full_name": {"changed"}}
	}
	return e.fetch(user, strings.Replace(formatWriteURL(name, r, "cancel"), ownSchool, url.QueryEscape(school), 1), form)
}

func TestHandler_ChecksPermissionsOnEveryRoute(t *testing.T) {
	e := newTestEnv(t)
	rejected := e.createInvalidStudent("sis:1")
	viewRoutes := "GET ,GET writes,POST find,GET write,"
	allowedByUser := map[string]string{"stranger": "", "viewer": viewRoutes, "reader": viewRoutes + "GET data,"}
	for route := range routes {
		e.fetchRoute("", route, ownSchool, rejected).require(401).requireAbsent("sis:1", ownSchool+"<")
		for user, allowed := range allowedByUser {
			if strings.Contains(allowed, route+",") {
				e.fetchRoute(user, route, ownSchool, rejected).require(200).requireAbsent(`href="./confirm`, `href="./bulk`, `href="./correct`)
			} else {
				e.fetchRoute(user, route, ownSchool, rejected).require(403).requireAbsent("sis:1", childName)
			}
		}
	}
	for _, route := range []string{"GET data", "GET correct", "POST correct"} {
		e.fetchRoute("operator", route, ownSchool, rejected).require(403)
	}
	e.fetch("viewer", "decide?action=pause&school="+ownSchool, url.Values{}).require(403)
	requireEqual(t, "history length", len(e.getReceipt("sis:1").History), len(rejected.History))
	e.fetchRoute("operator", "POST decide", ownSchool, rejected).require(200)
	e.requireDecision("sis:1", "cancelled", "operator")
}

func TestHandler_HidesOtherSchools(t *testing.T) {
	e := newTestEnv(t)
	e.school = e.openSchool(otherSchool)
	rejected := e.createInvalidStudent("hidden:1")
	e.fetch("huda", "", nil).require(200, ownSchool, "No school needs attention").requireAbsent("secret")
	for route := range routes {
		e.fetchRoute("huda", route, otherSchool, rejected).require(403).requireAbsent("hidden:1")
		e.fetchRoute("huda", route, "absent", rejected).require(403)
	}
	e.fetchRoute("huda", "GET write", ownSchool, rejected).require(404)
	e.fetchRoute("huda", "POST find", ownSchool, rejected).require(404)
	e.fetch("huda", "find?school="+ownSchool, url.Values{"school": {otherSchool}, "ref": {"hidden:1"}}).require(404)
	requireEqual(t, "state", e.getReceipt("hidden:1").State, client.Rejected)

	links := e.fetch("admin", "", nil).require(200, "1 school needs attention").findAll(`<th scope="row"><a href="(.*?)"`)
	e.fetch("admin", links[0], nil).require(200, "422:validation_failed")
}

func TestHandler_NeverAddsSchool(t *testing.T) {
	e := newTestEnv(t)
	requireNoError(t, e.manager.RemoveSchool(t.Context(), otherSchool))
	e.fetch("admin", "?school=absent", nil).require(404)
	e.fetch("admin", "?school="+url.QueryEscape(otherSchool), nil).require(404)
	e.fetch("admin", "", nil).require(200, ownSchool).requireAbsent("absent", "secret")
}

func TestHandler_DeniesAfterFaultyAuthorize(t *testing.T) {
	e := newTestEnv(t)
	allowAll := func(string, Permission) bool { return true }
	for _, test := range []struct {
		user   User
		err    error
		status int
	}{{User{"huda", allowAll}, errors.New("secret"), 503}, {User{"", allowAll}, nil, 503}, {User{"huda", nil}, nil, 403}} {
		e.serve(ForClient(e.school), Config{Authorize: func(*http.Request) (User, error) { return test.user, test.err }})
		e.fetch("", "", nil).require(test.status).requireAbsent(ownSchool, "secret")
	}
}

func TestHandler_RefusesCrossOriginPost(t *testing.T) {
	e := newTestEnv(t)
	target := formatWriteURL("decide", e.createInvalidStudent("sis:1"), "cancel")
	for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "http://other.example"} {
		request := e.newRequest("huda", target, url.Values{})
		request.Header.Set(name, value)
		send(t, e.server.Client(), request).require(403, "another site")
	}
	e.fetch("huda", target, nil).require(404)
	requireEqual(t, "state", e.getReceipt("sis:1").State, client.Rejected)
}

func TestHandler_MountsAtAnyPath(t *testing.T) {
	e := newTestEnv(t)
	rejected := e.createInvalidStudent("sis:1")
	handler, err := New(ForClient(e.school), Config{Authorize: authorizeByCookie})
	requireNoError(t, err)
	for start, mounted := range map[string]http.Handler{
		"/": handler, "/a/b%20c/": handler, "/a/b/": http.StripPrefix("/a/b/", handler), "/a/write": http.StripPrefix("/a/write", handler),
	} {
		server := httptest.NewServer(mounted)
		t.Cleanup(server.Close)
		follow := func(base *url.URL, reference string, form url.Values) response {
			request := e.newRequest("huda", "", form)
			request.URL, err = base.Parse(reference)
			requireNoError(t, err)
			return send(t, server.Client(), request)
		}
		home := follow(&url.URL{}, server.URL+start, nil).require(200, "422:validation_failed")
		follow(home.url, home.findAll(`stylesheet" href="(.*?)"`)[0], nil).require(200, "--brand")
		found := follow(home.url, "find", url.Values{"ref": {rejected.Ref}}).require(200, "Timeline")
		requireEqual(t, "path", found.url.Path, home.url.Path+"write")
	}
}

// The crawl follows every link, so it also finds a page that fails, or a message that is missing.
func TestPages_KeepDataOutOfMarkupAndURLs(t *testing.T) {
	const oddRef = `<script>"زيد"/../?a=1&b#%zz`
	e := newTestEnv(t)
	e.createInvalidStudent(oddRef)
	e.createUnknownStudent("sis:2")
	e.createStudent("sis:3", client.NewStudent{FullName: childName, Notes: new("x")}, waqartest.Echo(400), client.Rejected)
	e.createStudent("sis:4", client.NewStudent{FullName: childName, Notes: new("y")}, waqartest.Fault{}, client.Delivered)
	_, err := e.school.Students.EnqueueUpdate(t.Context(), client.Ref(oddRef), client.StudentPatch{FullName: new(childName)})
	requireNoError(t, err)
	secrets := []string{e.simulator.APIKey, "<script>", "<b>country", " style=", "<style", "ZgotmplZ"}
	for _, request := range e.simulator.Requests() {
		if request.Key != "" {
			secrets = append(secrets, request.Key)
		}
	}
	messageKey := regexp.MustCompile(`>[^<]*\b(action|app|bulk|cause|confirm|data|error|event|hold|list|school|state|write)\.[a-z_]+`)
	visited, pageCounts := map[string]bool{}, map[string]int{}
	for queue := []string{"./"}; len(queue) > 0; queue = queue[1:] {
		if visited[queue[0]] {
			continue
		}
		visited[queue[0]] = true
		r := e.fetch("huda", queue[0], nil).require(200).requireAbsent(secrets...)
		name := strings.TrimPrefix(r.url.Path, mountPath)
		pageCounts[name]++
		requireEqual(t, "Cache-Control", r.header.Get("Cache-Control"), "no-store")
		requireEqual(t, "has a strict CSP", strings.HasPrefix(r.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';"), true)
		requireEqual(t, "untranslated key", messageKey.FindString(r.body), "")
		if name != "data" && name != "correct" {
			r.requireAbsent(childName, "0550000000", "يوسف")
		}
		for _, reference := range r.findAll(`(?:href|src|action|data-url)="(.*?)"`) {
			decoded, _ := url.QueryUnescape(reference)
			if strings.Contains(decoded, "//") || strings.Contains(decoded, "sis:") || strings.Contains(decoded, "زيد") || strings.Contains(decoded, childName) {
				t.Errorf("%s has the URL %s", r.url, reference)
			}
		}
		queue = append(queue, r.findAll(`href="(\./.*?)"`)...)
	}
	requireEqual(t, "kinds of page", len(pageCounts), 7)
	e.fetch("huda", "find?school="+ownSchool, url.Values{"ref": {oddRef}}).require(200, "&lt;script&gt;", `id="dependents"`)
}

func TestHandler_ReportsBadInput(t *testing.T) {
	e := newTestEnv(t)
	for target, status := range map[string]int{
		"writes?state=lost": 400, "writes?since=yesterday": 400, "writes?cursor=x": 400, "write?number=x": 400, "write?number=99": 404,
		"bulk?action=stop": 400, "confirm?action=none": 400, "missing?a=1": 404,
	} {
		e.fetch("huda", target+"&school="+ownSchool, nil).require(status, "<h1>")
	}
	e.serve(ForClient(e.school), Config{})
	requireNoError(t, e.manager.Close())
	e.fetch("huda", "", nil).require(503, "cannot reach")
}

func TestList_FiltersAndPages(t *testing.T) {
	e := newTestEnv(t)
	e.fetch("huda", "?school="+ownSchool, nil).require(200, "Nothing needs your attention", "No change was completed")
	e.createInvalidStudent("invalid")
	e.createRejectedStudents("closed:", pageSize+3)
	first := e.fetch("huda", "writes?state=rejected&code=400&school="+ownSchool, nil).require(200).requireAbsent(">invalid<")
	second := e.fetch("huda", first.findAll(`rel="next" href="(.*?)"`)[0], nil).require(200).requireAbsent(`rel="next"`)
	requireEqual(t, "row counts", fmt.Sprint(len(first.findAll(`(<tr id=)`)), len(second.findAll(`(<tr id=)`))), fmt.Sprint(pageSize, 3))
	e.fetch("huda", "writes?until=2020-01-01&school="+ownSchool, nil).require(200, "No changes found")
}
