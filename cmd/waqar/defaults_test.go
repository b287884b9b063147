//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
	"github.com/waqargo/waqar-go/gen"
)

const (
	missingID        = "0198c1de-7c1a-7b55-9d0e-3f6f1c2a9b10"
	uncheckedNotice  = "the ID was not checked"
	newOutboxMessage = "created a new outbox"
)

func newExternalStudentLine(externalID string) string {
	return fmt.Sprintf(`{"op":"createStudent","ref":"sis:%s","body":{"full_name":"Maryam","external_id":%q}}`, externalID, externalID)
}

func TestFixes_AlreadyExists(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		existing := env.server.AddStudent(gen.NewStudent{FullName: "Other", ExternalID: new("1")})
		env.server.AddStudent(gen.NewStudent{FullName: "Other", ExternalID: new("2")})
		env.withStdin(newExternalStudentLine("1"), newExternalStudentLine("2")).runCommand(4, "send").requireOutput("already exists")
		env.runCommand(4, "status", "--exit-code")
		env.runCommand(2, "bind", "sis:1", missingID).requireOutput("names no student")
		first := decodeOne[write](env.runCommand(4, "show", "sis:1", "--json", "--exit-code"))
		env.runShell(0, first.findFix(t, "bind")).requireOutput("delivered", existing.ID.String()).requireNotInOutput(uncheckedNotice)
		env.runCommand(2, "bind", "sis:2", existing.ID.String()).requireOutput("sis:1")

		env.runShell(0, decodeOne[write](env.runCommand(0, "show", "sis:2", "--json")).findFix(t, "retry sis:2 --force"))
		env.runCommand(0, "resume")
		env.runCommand(0, "status", "--exit-code")
		requireEqual(t, "the students", len(env.server.Students()), 3)
		env.runCommand(2, "bind", "sis:2", existing.ID.String())
		requireEqual(t, "the ID", decodeOne[write](env.runCommand(0, "bind", "sis:2", existing.ID.String(), "--force", "--json")).ID, existing.ID.String())
	})
}

func TestResolve_ChecksIDWhenPossible(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.FailAfterCommit(500).On("createSession"))
	stuck := decodeOne[report](env.withStdin(lessonLines[1]).runCommand(4, "send", "--json")).Stuck[0]
	if fix := stuck.findFix(t, "--applied"); !strings.Contains(fix, env.server.Sessions()[0].ID.String()) {
		t.Fatalf("%q does not suggest the matching session", fix)
	}
	env.runCommand(2, "resolve", "lesson-1", "--applied", "--id", missingID).requireOutput("names no session")
	env.withoutCredentials().runCommand(0, "resolve", "lesson-1", "--applied", "--id", missingID).requireOutput(uncheckedNotice)
	env.requireApplied(1)
}

func TestSend_ServerErrorWithoutReadScope(t *testing.T) {
	env := newTestEnv(t)
	env.server.SetScopes(env.server.APIKey, "students:write")
	env.runCommand(0, "doctor").requireOutput("the duplicate check is skipped")
	env.server.Inject(waqartest.Status(500).On("createStudent").Times(2))
	env.withStdin(newStudentLine("a")).runCommand(4, "send", "--json").requireOutput("lookup_impossible", "waqar resolve a --not-applied")
	env.withStdin(newStudentLine("b")).runCommand(0, "send", "--safe-server-errors")
	env.requireApplied(1)
}

func TestFixes_WrongSchool(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(newStudentLine("a")).runCommand(0, "send")
	other := env.server.AddSchool("other")
	wrong := env.withVariables("WAQAR_API_KEY=" + other.APIKey)
	stuck := decodeOne[report](wrong.withStdin(newStudentLine("b")).runCommand(4, "send", "--json")).Stuck[0]
	wrong.runCommand(4, "resume").requireOutput(describeHold(client.HoldWrongSchool))
	requireEqual(t, "the other school's students", len(other.Students()), 0)
	wrong.runShell(0, stuck.findFix(t, "lift-wait b --force"))
	wrong.runCommand(0, "resume")
	requireEqual(t, "the other school's students", len(other.Students()), 1)
}

func TestSend_Headers(t *testing.T) {
	env := newTestEnv(t)
	var received atomic.Value
	target, err := url.Parse(env.server.URL)
	requireNoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if header := r.In.Header; r.In.Method == http.MethodPost {
			received.Store(header.Get("X-Tenant") + " " + header.Get("X-Region") + " " + header.Get("X-Source"))
		}
	}})
	t.Cleanup(proxy.Close)
	env = env.withVariables("WAQAR_URL=" + proxy.URL)
	const line = `{"op":"createStudent","ref":"a","header":{"X-Source":%s},"body":{"full_name":"Maryam"}}`
	env.withStdin(fmt.Sprintf(line, "1")).runCommand(2, "send").requireOutput("header.X-Source: must be a string")
	input := env.withStdin(fmt.Sprintf(line, `"sis"`))
	input.runCommand(2, "send", "--header", "SECRET").requireOutput("NAME=VALUE").requireNotInOutput("SECRET")
	input.runCommand(0, "send", "--header", "X-Tenant=a=b,c", "--header", "X-Region=west")
	requireEqual(t, "the headers", received.Load().(string), "a=b,c west sis")
}

func TestSend_NewOutbox(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLine("a"))
	env.runCommand(2, "send", "--existing-outbox").requireOutput("there is no outbox")
	env.runCommand(0, "send", "--dry-run").requireNotInOutput(newOutboxMessage)
	env.requireFiles()
	requireEqual(t, "notices", strings.Count(env.runCommand(0, "send").stderr.String(), newOutboxMessage), 1)
	env.runCommand(0, "send", "--existing-outbox").requireNotInOutput(newOutboxMessage)
	env.requireApplied(1)
}

func TestSend_LineRepeatsCancelledWrite(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		env.server.Inject(waqartest.Status(404).On("createStudent"))
		env.withStdin(newStudentLine("a")).runCommand(4, "send")
		env.runCommand(0, "cancel", "a")
		input := env.withStdin(newStudentLine("b"), newStudentLine("a"))
		input.runCommand(4, "send").requireOutput("line 2 repeats a cancelled write", "waqar retry a")
		env.requireApplied(1)
		env.runCommand(0, "retry", "a")
		input.runCommand(0, "send")
		env.requireApplied(2)
	})
}

func TestSend_RefusesSupersededRepeat(t *testing.T) {
	env := newTestEnv(t)
	newAttendanceLine := func(status string) string {
		return strings.NewReplacer("lesson-1:att", "l:s:"+status, "present", status).Replace(lessonLines[2])
	}
	env.withStdin(lessonLines[:2]...).runCommand(0, "send")
	env.withStdin(newAttendanceLine("absent"), newAttendanceLine("present"), newAttendanceLine("absent")).
		runCommand(2, "send").requireOutput("line 3", "1 invalid line")
	env.requireApplied(2)
}

func TestStatus_EscalatedHolds(t *testing.T) {
	noKey := client.WithCredentials(func(context.Context, string) (string, error) { return "", errors.New("the vault is sealed") })
	for reason, test := range map[client.Reason]struct {
		fault   waqartest.Fault
		options []client.Option
		fix     string
	}{
		client.HoldFailing: {fault: waqartest.Status(408), fix: "waqar lift-wait a"},
		client.HoldPaused:  {fault: waqartest.Status(401), fix: "waqar doctor"},
		client.HoldNoKey:   {options: []client.Option{noKey}, fix: "waqar doctor"},
	} {
		t.Run(string(reason), func(t *testing.T) {
			env := newTestEnv(t)
			env.server.InjectFunc(func(r waqartest.Request) (fault waqartest.Fault) {
				if r.IsWrite() {
					fault = test.fault
				}
				return fault
			})
			var clockOffset atomic.Int64
			wallClock := client.WithWallClock(func() time.Time { return time.Now().Add(time.Duration(clockOffset.Load())) })
			service := env.openService(append(test.options, control.Socket(), wallClock)...)
			input := env.withStdin(newStudentLine("a"))
			input.runCommand(0, "send", "--enqueue-only")
			waitUntil(t, "the write needs an operator", func() bool {
				requireNoError(t, service.Writes.Unpause(t.Context())) // a commit makes the dispatcher read the clock
				receipt, err := service.Writes.Get(t.Context(), "a")
				requireNoError(t, err)
				isEscalated := receipt.Hold != nil && receipt.Hold.Reason == reason && receipt.Hold.NeedsPerson
				if !isEscalated && (receipt.Hold == nil || receipt.Hold.Reason != client.HoldInFlight) {
					clockOffset.Add(int64(20 * time.Second))
				}
				return isEscalated
			})
			env.runCommand(4, "status", "--exit-code").requireOutput("1 write pending: "+describeHold(reason), test.fix)
			env.runCommand(4, "show", "a", "--exit-code").requireOutput(describeHold(reason), test.fix)
			input.runCommand(4, "send", "--timeout", "1s")
			env.runCommand(4, "resume", "--timeout", "1s")
			env.requireApplied(0)
		})
	}
}
