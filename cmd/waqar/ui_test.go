//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

// consoleSession is a running waqar ui with a client that has signed in.
type consoleSession struct {
	*process
	httpClient *http.Client
	baseURL    string
}

func (env testEnv) startConsole(args ...string) consoleSession {
	p := env.startCommand(append([]string{"ui", "--json"}, args...)...).waitForOutput("}\n")
	jar, err := cookiejar.New(nil)
	requireNoError(env.t, err)
	httpClient := &http.Client{Jar: jar}
	response, err := httpClient.Get(decodeOne[report](p).URL)
	requireNoError(env.t, err)
	requireNoError(env.t, response.Body.Close())
	requireEqual(env.t, "sign-in status", response.StatusCode, http.StatusOK)
	return consoleSession{p, httpClient, response.Request.URL.String()}
}

// fetchPage returns the body of a page that has the expected status.
func (s consoleSession) fetchPage(method, relativeURL string, expectedStatus int) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.baseURL+relativeURL, nil)
	requireNoError(s.t, err)
	response, err := s.httpClient.Do(request)
	requireNoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	requireNoError(s.t, err)
	if response.StatusCode != expectedStatus {
		s.t.Fatalf("%s %s: got status %d, expected %d\n%s\n%s", method, relativeURL, response.StatusCode, expectedStatus, body, s.stderr.String())
	}
	return string(body)
}

func (s consoleSession) retryWrite(label string, r client.Receipt) {
	s.t.Helper()
	s.fetchPage(http.MethodPost, fmt.Sprintf("decide?action=retry&school=%s&number=%d&outcome=%d", label, r.Number, r.Cursor), http.StatusOK)
}

func TestUI_RetriesWrite(t *testing.T) {
	for _, store := range []string{"file", "postgres", "service"} {
		t.Run(store, func(t *testing.T) {
			env := newTestEnv(t)
			if store == "postgres" {
				env = env.withVariables("WAQAR_OUTBOX=" + pgtest.URL(t))
			}
			env.server.Inject(waqartest.Status(404))
			env.withStdin(newStudentLine("a")).runCommand(4, "send")
			session := env.withoutCredentials().startConsole()
			rejected := decodeOne[client.Receipt](env.runCommand(0, "list", "--json"))
			if store == "service" { // it starts while the console runs
				env.openService(control.Socket())
			}

			anonymous := consoleSession{session.process, &http.Client{}, session.baseURL}
			anonymous.fetchPage(http.MethodGet, "", http.StatusUnauthorized)
			env.requireApplied(0)
			session.retryWrite("", rejected)
			env.runCommand(0, "resume")
			env.requireApplied(1)
			session.sendSignal(os.Interrupt).requireExit(0)
		})
	}
}

func TestUI_AllSchools(t *testing.T) {
	env := newTestEnv(t).withSchoolDirectory()
	env.enqueueForSchool("", "amal")
	env.addSchoolKey("amal")
	env.server.Inject(waqartest.Status(404))
	env.runCommand(4, "resume", "--all-schools", "--key-dir", "keys")
	rejected := decodeOne[client.Receipt](env.runCommand(0, "list", "--all-schools", "--json"))
	env.openService(control.Socket())

	session := env.startConsole("--all-schools", "--key-dir", "keys")
	page := session.fetchPage(http.MethodGet, "", http.StatusOK)
	requireEqual(t, "both schools are listed", strings.Contains(page, "school=amal") && strings.Contains(page, "school=waqar"), true)
	session.fetchPage(http.MethodGet, "?school=waqar", http.StatusOK)
	session.fetchPage(http.MethodGet, "?school=absent", http.StatusNotFound)
	session.retryWrite("amal", rejected)
	env.runCommand(0, "resume", "--all-schools", "--key-dir", "keys")
	env.requireEffectsBySchool(map[string]int{"amal": 1})
	session.sendSignal(os.Interrupt).requireExit(0)
	env.requireFiles("amal.db", "keys", "waqar.db", "waqar.db.sock")
}

func TestUI_InvalidUsage(t *testing.T) {
	env := newTestEnv(t)
	env.runCommand(2, "ui").requireOutput("no outbox")
	env.withStdin(newStudentLine("a")).runCommand(0, "send")
	env.runCommand(2, "ui", "--listen", ":0", "--timeout", "5s").requireOutput("loopback")
	env.runCommand(0, "ui", "--timeout", "1s").requireOutput("http://127.0.0.1:")
}
