package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const nonexistentID = "0b8f6c1e-7d52-4c39-9a41-5e2f8d7c6b10"

// runReadTest runs a test on a fake clock, with five students in pages of two.
func runReadTest(t *testing.T, test func(t *testing.T, srv *waqartest.Server, c *client.Client), options ...client.Option) {
	synctest.Test(t, func(t *testing.T) {
		srv := waqartest.Start(t, waqartest.InMemory(), waqartest.PageSize(2))
		for n := range 5 {
			srv.AddStudent(client.NewStudent{FullName: fmt.Sprint(n), ExternalID: new(fmt.Sprint("x", n))})
		}
		c, err := client.Open(srv.URL, srv.APIKey, filepath.Join(t.TempDir(), "waqar.db"), append(options, client.WithHTTPClient(srv.HTTPClient()))...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.Close() })
		test(t, srv, c)
	})
}

// collectItems also checks that nothing follows an error.
func collectItems[T any](t *testing.T, items iter.Seq2[T, error]) (all []T, listErr error) {
	t.Helper()
	for item, err := range items {
		if listErr != nil {
			t.Fatalf("iteration continued after %v", listErr)
		}
		listErr = err
		if err == nil {
			all = append(all, item)
		}
	}
	return all, listErr
}

func listStudentNames(t *testing.T, c *client.Client, filter client.StudentFilter) (names string, err error) {
	t.Helper()
	students, err := collectItems(t, c.Students.All(t.Context(), filter))
	for _, s := range students {
		names += s.FullName
	}
	return names, err
}

func newOKResponse(operation, body string) waqartest.Fault {
	return waqartest.Answer(http.StatusOK, nil, body).On(operation)
}

func TestRead_PaginatesEveryList(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		if names, err := listStudentNames(t, c, client.StudentFilter{}); names != "01234" || err != nil || srv.Counts().Requests != 3 {
			t.Errorf("students %q, %v, in %d requests", names, err, srv.Counts().Requests)
		}
		b := c.Batch("day")
		session := b.CreateSession(client.NewSession{Date: client.DateOf(time.Now())})
		for _, s := range srv.Students() {
			srv.AddLearningPlan(client.LearningPlan{StudentID: s.ID, Title: "جزء عم"})
			b.CreateSession(client.NewSession{Date: client.DateOf(time.Now())})
			b.PutAttendance(session, []client.AttendanceRecord{{StudentID: s.ID, Status: client.Late}})
			verse := client.Verse{Surah: 1, Ayah: 1}
			b.CreateRecitation(session, client.NewRecitation{StudentID: s.ID, Type: client.Review, Range: client.QuranRange{From: verse, To: verse}})
		}
		_, err := b.Enqueue(t.Context())
		if err := errors.Join(err, c.Flush(t.Context())); err != nil {
			t.Fatal("the batch was not delivered", err)
		}
		sessions, err1 := collectItems(t, c.Sessions.All(t.Context()))
		records, err2 := collectItems(t, c.Attendance.All(t.Context(), session))
		recitations, err3 := collectItems(t, c.Recitations.All(t.Context(), session))
		plans, err4 := collectItems(t, c.LearningPlans.All(t.Context()))
		if got, err := [...]int{len(sessions), len(records), len(recitations), len(plans)}, errors.Join(err1, err2, err3, err4); got != [...]int{6, 5, 5, 5} || err != nil {
			t.Fatalf("listed %v, %v", got, err)
		}
		if plan, err := c.LearningPlans.Get(t.Context(), plans[4].ID); err != nil || plan.StudentID != records[4].StudentID {
			t.Errorf("plan = %+v, %v", plan, err)
		}
	})
}

func TestRead_FetchesPagesLazily(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		students := c.Students.All(t.Context(), client.StudentFilter{})
		for iteration := range 2 {
			if got := srv.Counts().Requests; got != iteration {
				t.Errorf("%d requests before iteration %d", got, iteration)
			}
			for s, err := range students {
				if err != nil || s.FullName != "0" {
					t.Errorf("iteration %d starts with %+v, %v", iteration, s, err)
				}
				break
			}
		}
	})
}

func TestRead_PaginationEdgeCases(t *testing.T) {
	page := func(name, cursor string) string {
		return fmt.Sprintf(`{"data":[{"full_name":%q}],"next_cursor":%s}`, name, cursor)
	}
	for name, test := range map[string]struct {
		pages        []string
		names, fault string
	}{
		"a cursor that repeats":         {[]string{page("a", `"1"`), page("b", `"1"`)}, "ab", "repeated a cursor"},
		"a cursor cycle":                {[]string{page("a", `"1"`), page("b", `"2"`), page("c", `"1"`)}, "abc", "repeated a cursor"},
		"an empty intermediate page":    {[]string{`{"data":[],"next_cursor":"1"}`, page("a", `""`)}, "a", ""},
		"a cursor that is a number":     {[]string{page("a", "9007199254740993"), page("b", "9007199254740992"), page("c", "null")}, "abc", ""},
		"a cursor that is not a string": {[]string{page("a", "false")}, "a", "cursor"},
		"no list":                       {[]string{page("a", `"1"`), `{"data":{}}`}, "a", "holds no list"},
		"an item that is null":          {[]string{`{"data":[{"full_name":"a"},null]}`}, "a", "no resource"},
		"an item of another form":       {[]string{`{"data":[{"full_name":"a"},{"full_name":7},{"full_name":"c"}]}`}, "a", "full_name"},
		"an id of another form":         {[]string{`{"data":[{"id":7}]}`}, "", ": id has another form"},
		"a date of another form":        {[]string{`{"data":[{"date_of_birth":"soon"}]}`}, "", ": date_of_birth has another form"},
		"a duplicate member name":       {[]string{`{"data":[{"full_name":"a","Full_Name":"b"}]}`}, "b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
				for _, body := range test.pages {
					srv.Inject(newOKResponse("listStudents", body))
				}
				names, err := listStudentNames(t, c, client.StudentFilter{})
				if names != test.names || (err == nil) != (test.fault == "") || !strings.Contains(fmt.Sprint(err), test.fault) || srv.Counts().Requests != len(test.pages) {
					t.Errorf("got %q and %v in %d requests", names, err, srv.Counts().Requests)
				}
			})
		})
	}
}

func TestRead_RetriesTransientFaults(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		for _, fault := range []waqartest.Fault{waqartest.Drop(), waqartest.CutOff(), waqartest.Portal(), waqartest.Redirect(), waqartest.Status(503), waqartest.Status(408)} {
			srv.Inject(waqartest.Fault{}.On("listStudents"), fault.On("listStudents").Times(2))
			if names, err := listStudentNames(t, c, client.StudentFilter{}); names != "01234" || err != nil {
				t.Errorf("got %q, %v", names, err)
			}
		}
		if got := srv.Counts().Requests; got != 6*(3+2) {
			t.Errorf("%d requests, expected three pages and two retries each time, and no redirect followed", got)
		}
	})
}

func TestRead_FailsOnPersistentFault(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		srv.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Status(503) })
		_, err := c.Students.Get(t.Context(), client.IDOf(nonexistentID))
		if e, ok := errors.AsType[*client.Error](err); !ok || e.Status != 503 || srv.Counts().Requests != 6 {
			t.Errorf("got %v after %d requests", err, srv.Counts().Requests)
		}
	})
}

func TestRead_RespectsRetryAfter(t *testing.T) {
	for _, status := range []int{429, 503} {
		runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
			id := srv.Students()[0].ID
			injectRetryAfter := func(seconds string) { srv.Inject(waqartest.Status(status).RetryAfter(seconds).On("getStudent")) }
			injectRetryAfter("20")
			_, err := c.Students.Get(t.Context(), id)
			if r := srv.Requests(); err != nil || len(r) != 2 || r[1].Time.Sub(r[0].Time) < 20*time.Second {
				t.Fatalf("%d: got %v after %+v", status, err, r)
			}

			injectRetryAfter("20")
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			start := time.Now()
			if _, err := c.Students.Get(ctx, id); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
				t.Errorf("%d: got %v after %v, expected the deadline's error at once", status, err, time.Since(start))
			}

			// A long Retry-After fails the read immediately, without a retry.
			time.Sleep(time.Minute)
			injectRetryAfter("3600")
			start = time.Now()
			_, err = c.Students.Get(t.Context(), id)
			if e, ok := errors.AsType[*client.Error](err); !ok || e.Status != status || time.Since(start) != 0 || srv.Counts().Requests != 4 {
				t.Errorf("%d: got %v after %v and %d requests", status, err, time.Since(start), srv.Counts().Requests)
			}
		})
	}
}

func TestRead_ClientErrorsMatchSentinelsWithoutRetry(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		checkErrors := func(expected, unexpected error) {
			t.Helper()
			before := srv.Counts().Requests
			_, got := c.Sessions.Get(t.Context(), client.IDOf(nonexistentID))
			_, listed := collectItems(t, c.Attendance.All(t.Context(), client.IDOf(nonexistentID)))
			if !errors.Is(got, expected) || !errors.Is(listed, expected) || errors.Is(got, unexpected) || srv.Counts().Requests != before+2 {
				t.Errorf("got %v and %v, expected %v from one request each", got, listed, expected)
			}
		}
		checkErrors(client.ErrNotFound, client.ErrAuth)
		srv.RevokeKey(srv.APIKey)
		checkErrors(client.ErrAuth, client.ErrNotFound)
		srv.SetScopes(srv.APIKey, "students:write")
		checkErrors(client.ErrAuth, client.ErrNotFound)

		start := time.Now()
		if _, err := c.Students.Create(t.Context(), "a", client.NewStudent{FullName: "مريم"}); err != nil || time.Since(start) != 0 {
			t.Errorf("denied reads delayed a write for %v: %v", time.Since(start), err)
		}
	})
}

func TestRead_Proxy404IsNotErrNotFound(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		srv.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Answer(404, nil, "<h1>No such site</h1>") })
		if _, err := c.Students.Get(t.Context(), client.IDOf(nonexistentID)); err == nil || errors.Is(err, client.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRead_ErrorsAreRedacted(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		for _, fault := range []waqartest.Fault{
			waqartest.Echo(401), waqartest.Echo(422), waqartest.Echo(500), waqartest.Drop(),
			newOKResponse("listStudents", `{"data":[{"date_of_birth":"marker"}]}`),
		} {
			srv.InjectFunc(func(waqartest.Request) waqartest.Fault { return fault })
			_, err := listStudentNames(t, c, client.StudentFilter{ExternalID: "marker"})
			if err == nil || strings.Contains(err.Error(), "marker") || strings.Contains(fmt.Sprintf("%+v %#v", err, err), srv.APIKey) {
				t.Errorf("got %#v", err)
			}
		}
	})
}

func TestRead_EscapesParameters(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		for _, text := range []string{"x1&limit=1", "a b+c%20#d", "../sessions", "رقم/١?", `{"@ref":"a"}`, "line\r\nbreak", "007"} {
			for range 3 {
				srv.AddStudent(client.NewStudent{FullName: "y", ExternalID: &text})
			}
			if names, err := listStudentNames(t, c, client.StudentFilter{ExternalID: text}); names != "yyy" || err != nil {
				t.Errorf("the filter %q found %q, %v", text, names, err)
			}

			srv.Inject(newOKResponse("listStudents", fmt.Sprintf(`{"data":[],"next_cursor":%q}`, text)), newOKResponse("listStudents", `{"data":[]}`))
			_, err := listStudentNames(t, c, client.StudentFilter{})
			requests := srv.Requests()
			if query := requests[len(requests)-1].Query; err != nil || !queryEquals(query, url.Values{"cursor": {text}}) {
				t.Errorf("the cursor %q was sent as %q, %v", text, query, err)
			}

			if _, err := c.Students.Get(t.Context(), client.IDOf(text)); !errors.Is(err, client.ErrInvalid) || srv.Counts().Requests != len(requests) {
				t.Errorf("the id %q returned %v, expected it refused with no request", text, err)
			}
		}
		before := srv.Counts().Requests
		_, noID := c.Students.Get(t.Context(), client.ID{})
		_, notUTF8 := listStudentNames(t, c, client.StudentFilter{ExternalID: "\xe3\xd1"})
		if !errors.Is(noID, client.ErrInvalid) || !errors.Is(notUTF8, client.ErrInvalid) || srv.Counts().Requests != before {
			t.Errorf("got %v and %v", noID, notUTF8)
		}
	})
}

func queryEquals(query string, expected url.Values) bool {
	got, err := url.ParseQuery(query)
	return err == nil && got.Encode() == expected.Encode()
}

func TestRead_ToleratesUnknownFields(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		srv.Inject(newOKResponse("getStudent", `{"meta":{},"data":{"id":"`+nonexistentID+`","full_name":"مريم","status":"on_leave","gender":"unstated","notes":null,"house":{"n":1}}}`))
		s, err := c.Students.Get(t.Context(), client.IDOf(nonexistentID))
		if err != nil || s.FullName != "مريم" || s.Status != "on_leave" || s.Gender.MustGet() != "unstated" || !s.Notes.IsNull() || s.GuardianName.IsSpecified() {
			t.Errorf("got %+v, %v", s, err)
		}
	})
}

func TestRead_ByRef(t *testing.T) {
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		if _, err := c.Students.Get(t.Context(), client.Ref("a")); !errors.Is(err, client.ErrNoSuchRef) {
			t.Errorf("a nonexistent ref returned %v", err)
		}
		srv.Inject(waqartest.Stall(time.Second))
		if _, err := c.Students.EnqueueCreate(t.Context(), "a", client.NewStudent{FullName: "مريم"}); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Students.Get(t.Context(), client.Ref("a")); !errors.Is(err, client.ErrPending) {
			t.Errorf("a pending create returned %v", err)
		}
		_ = c.Flush(t.Context())
		if s, err := c.Students.Get(t.Context(), client.Ref("a")); err != nil || s.FullName != "مريم" {
			t.Errorf("a delivered create returned %+v, %v", s, err)
		}
		_ = c.Close()
		if _, err := c.Students.Get(t.Context(), client.IDOf(nonexistentID)); !errors.Is(err, client.ErrClosed) {
			t.Errorf("a closed client returned %v", err)
		}
	})
}

func TestRead_AccessIsCheckedPerScope(t *testing.T) {
	scopeAsKey := client.WithCredentials(func(_ context.Context, scope string) (string, error) { return "key-for-" + scope, nil })
	runReadTest(t, func(t *testing.T, srv *waqartest.Server, c *client.Client) {
		srv.SetScopes("key-for-students:read", "students:read")
		srv.SetScopes("key-for-attendance:read", "attendance:read")
		srv.SetScopes("key-for-recitations:read", "students:read")
		var got []string
		for _, access := range c.CheckAccess(t.Context()) {
			if access.Err == nil {
				got = append(got, access.Scope)
			} else if !errors.Is(access.Err, client.ErrAuth) {
				t.Errorf("%s: %v", access.Scope, access.Err)
			}
		}
		if !slices.Equal(got, []string{"students:read", "attendance:read"}) || srv.Counts().Requests != 5 {
			t.Errorf("may read %v, by %d requests", got, srv.Counts().Requests)
		}
		srv.Offline()
		if checks := c.CheckAccess(t.Context()); len(checks) != 1 || checks[0].Err == nil {
			t.Errorf("with no network: %+v", checks)
		}
	}, scopeAsKey)
}
