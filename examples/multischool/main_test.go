package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestService_DeliversEachStudentToItsSchool(t *testing.T) {
	simulator := waqartest.Start(t)
	noor, huda := simulator.AddSchool("al-noor"), simulator.AddSchool("al-huda")
	manager, err := startManager(t.TempDir(), simulator.URL, map[string]string{"al-noor": noor.APIKey, "al-huda": huda.APIKey})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = manager.Close() }()
	handler := newHandler(manager)
	checkResponse := func(method, path, body string, status int, text string) {
		t.Helper()
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(body)))
		if response.Code != status || !strings.Contains(response.Body.String(), text) {
			t.Errorf("%s %s: got %d %s, expected %d with %q", method, path, response.Code, response.Body, status, text)
		}
	}

	simulator.Inject(waqartest.LoseAnswer())
	for label, school := range map[string]*waqartest.School{"al-noor": noor, "al-huda": huda} {
		path := "/schools/" + label + "/students/4711"
		for range 2 {
			checkResponse("PUT", path, `{"full_name":"`+label+`"}`, http.StatusAccepted, "state")
		}
		c, err := manager.Client(t.Context(), label)
		if err == nil {
			err = c.Flush(t.Context())
		}
		students := school.Students()
		if err != nil || len(students) != 1 || students[0].FullName != label {
			t.Fatalf("%s has %v, with the error %v", label, students, err)
		}
		checkResponse("GET", path, "", http.StatusOK, students[0].ID.String())
	}
	checkResponse("PUT", "/schools/al-noor/students/4711", `{"full_name":"other"}`, http.StatusConflict, "")
	checkResponse("PUT", "/schools/al-noor/students/2", `{}`, http.StatusUnprocessableEntity, "full_name")
	checkResponse("GET", "/schools/al-noor/students/2", "", http.StatusNotFound, "student")
	checkResponse("PUT", "/schools/other/students/1", `{"full_name":"other"}`, http.StatusNotFound, "school")
	checkResponse("GET", "/schools", "", http.StatusOK, `{"label":"al-noor","needs_operator":false,"pending":0,"delivered":1}]`)
}

func TestRun_NeedsNoSetup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	if err := run(ctx, "127.0.0.1:0", &out); err != nil || !strings.Contains(out.String(), "http://127.0.0.1:") {
		t.Errorf("got %v, with the output %q", err, out.String())
	}
}
