//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestSend_AppliesOnceUnderEachProfile(t *testing.T) {
	for profile, options := range map[string][]waqartest.Option{"waqar": nil, "api360": {waqartest.API360()}} {
		t.Run(profile, func(t *testing.T) {
			env := newTestEnv(t, options...)
			env.server.Inject(waqartest.LoseAnswer().On("createSession"))
			file := env.writeFile("lesson.jsonl", strings.Join(lessonLines, "\n"))
			env.runCommand(0, "send", file, "--profile", profile).requireOutput("4 lines in a new outbox: 4 new, 0 deduplicated").requireNotInOutput("\r", "\x1b")

			again := decodeOne[report](env.withStdin(lessonLines...).runCommand(0, "send", "-", "--json"))
			requireEqual(t, "joined", again.Joined, 4)
			requireEqual(t, "delivered", again.Delivered, 4)
			env.requireApplied(4)
			session := env.server.Sessions()[0]
			requireEqual(t, "the session", string(session.Status), "finalized")
			requireEqual(t, "who attended", env.server.Attendance(session.ID)[0].StudentID, env.server.Students()[0].ID)
			env.requireFiles("lesson.jsonl", "waqar.db")
		})
	}
}

func TestSend_KillCreatesNoDuplicates(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLines("s", 1200)...)
	var processToKill atomic.Pointer[os.Process]
	env.server.OnApply(func(waqartest.Effect) {
		if p := processToKill.Load(); p != nil && env.server.Counts().Applied >= 20 {
			_ = p.Kill()
		}
	})
	first := env.startCommand("send")
	processToKill.Store(first.cmd.Process)
	first.requireExit(-1)
	env.server.OnApply(nil)
	if env.getStatus().Sending == 0 {
		t.Fatal("the kill left no write in doubt")
	}

	env.runCommand(0, "resume")
	requireEqual(t, "delivered", decodeOne[report](env.runCommand(0, "send", "--json")).Delivered, 1200)
	requireEqual(t, "students", len(env.server.Students()), 1200)
	env.requireApplied(1200)
}

func TestSend_EnqueueOnlyAndDryRun(t *testing.T) {
	env := newTestEnv(t).withStdin(lessonLines...)
	env.withoutCredentials().withVariables("WAQAR_OUTBOX=").runCommand(0, "send", "--dry-run").requireOutput("4 new")
	env.runCommand(0, "send", "--dry-run").requireOutput("in a new outbox")
	env.requireFiles()
	env.withoutCredentials().runCommand(0, "send", "--enqueue-only")

	preview := decodeOne[report](env.withStdin(lessonLines[0], newStudentLine("other")).runCommand(0, "send", "--dry-run", "--json"))
	requireEqual(t, "new and joined", [2]int{preview.New, preview.Joined}, [2]int{1, 1})
	requireEqual(t, "queued", env.getStatus().Queued, 4)
	requireEqual(t, "requests", env.server.Counts().Requests, 0)
	env.runCommand(0, "resume")
	env.requireApplied(4)
}

func TestSend_EmptyInputPrintsNotice(t *testing.T) {
	env := newTestEnv(t)
	for _, content := range []string{"", "\ufeff \r\n\n"} {
		for _, source := range []string{"-", env.writeFile("empty.jsonl", content)} {
			p := env.withStdin(content).runCommand(0, "send", source, "--json")
			requireEqual(t, "stderr has the notice", strings.Contains(p.stderr.String(), "input is empty"), true)
			requireEqual(t, "lines", decodeOne[report](p).Lines, 0)
		}
	}
	env.withStdin(newStudentLine("a")).runCommand(0, "send").requireNotInOutput("empty")
	env.requireApplied(1)
}

func TestSend_InvalidLinesHaveNoEffect(t *testing.T) {
	env := newTestEnv(t)
	invalid := env.withStdin(append(newStudentLines("good", 1100),
		`{"op":"createSession","ref":"day","body":{"date":"2027-02-30"}}`,
		``,
		`{"op":"finalizeSession","ref":"end","path":{"session_id":{"@ref":"day"}}}`,
		`{"op":"finalizeSession","ref":"lost","path":{"session_id":{"@ref":"nowhere"}}}`,
		`{"op":"createStudent","ref":"good0","body":{"full_name":"SECRET-NAME"}}`,
		`{"op":"createStudent","body":{"full_name":"SECRET-NAME"}}`,
		`{"op":"createStudent","ref":"cut","body":{"full_name":"SECRET-NAME`)...)
	invalid.runCommand(2, "send").requireOutput("line 1101: date:", "line 1104:", "line 1105: ref:", "line 1106: ref:", "line 1107 ", "5 invalid lines").requireNotInOutput("line 1103", "SECRET-NAME", "2027-02-30")
	env.requireFiles()

	env.withStdin(newStudentLine("backlog")).runCommand(0, "send", "--enqueue-only")
	type errorReport struct{ Problems []struct{ Line int } }
	requireEqual(t, "the first problem's line", decodeOne[errorReport](invalid.runCommand(2, "send", "--json")).Problems[0].Line, 1101)
	env.withStdin(`{"op":"createStudent","ref":"backlog","body":{"full_name":"Other"}}`).runCommand(2, "send").requireOutput("line 1: ref:")
	requireEqual(t, "queued", env.getStatus().Queued, 1)
	requireEqual(t, "requests", env.server.Counts().Requests, 0)
}

func TestSend_ErrorAndLineLimits(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(strings.Repeat("junk\n", 200)).runCommand(2, "send").requireOutput("line 50 ", "stopped at 50").requireNotInOutput("line 51")

	p := env.newProcess(binaryPath, "send")
	p.cmd.Stdin = io.MultiReader(strings.NewReader(newStudentLine("a")+"\n"), infiniteReader('x'))
	p.start().requireExit(2).requireOutput("line 2 is over 8 MiB")
	env.requireFiles()
}

func TestSend_FullOutboxStoresNothing(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(newStudentLines("s", 5000)...).runCommand(1, "send", "--max-pending-mib", "1").requireOutput(client.ErrFull.Error(), "--max-pending-mib")
	env.requireFiles()
}

func TestExitCode_SendCoversInputAndResumeCoversStore(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Status(422).On("createSession"))
	result := decodeOne[report](env.withStdin(lessonLines...).runCommand(4, "send", "--json"))
	requireEqual(t, "rejected, held, delivered", [3]int{result.Rejected, result.Held, result.Delivered}, [3]int{1, 2, 1})
	env.withStdin(newStudentLine("other")).runCommand(0, "send")
	env.withStdin(lessonLines[3]).runCommand(4, "send").requireOutput("createSession lesson-1: rejected")
	env.runCommand(4, "resume")

	corrected := strings.Replace(lessonLines[1], "01-04", "01-05", 1)
	env.withStdin(corrected).runCommand(0, "send").requireOutput("1 corrected")
	env.runCommand(0, "resume")
	env.requireApplied(5)
}

func TestSend_RevokedKeyWaitsUntilTimeout(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLine("a"))
	env.server.RevokeKey(env.server.APIKey)
	env.runCommand(3, "send", "--timeout", "1s").requireOutput("stopped waiting after 1s")
	env.runCommand(3, "resume", "--timeout", "300ms").requireOutput("stopped waiting")

	env.server.AddKey("new-key")
	waiting := env.startCommand("resume", "--key-file", env.writeFile("key.txt", env.server.APIKey)).waitForOutput(describeHold(client.HoldPaused))
	env.writeFile("key.txt", "new-key\n")
	waiting.requireExit(0)
	requireEqual(t, "the key used", env.server.Effects()[0].APIKey, "new-key")
	env.requireApplied(1)
}

func TestLiftWait_LongRetryAfter(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Status(429).RetryAfter("200000"))
	stuck := decodeOne[report](env.withStdin(newStudentLine("a")).runCommand(3, "send", "--json")).Stuck
	env.runCommand(3, "resume")
	env.runShell(0, stuck[0].findFix(t, "lift-wait"))
	env.runCommand(0, "resume")
	env.requireApplied(1)
}

func TestExitCode_NeedsOperatorPrecedesPending(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Status(422).On("createSession"), waqartest.Status(503).RetryAfter("200000").On("createStudent"))
	actual := decodeOne[report](env.withStdin(lessonLines[:2]...).runCommand(4, "send", "--json"))
	requireEqual(t, "rejected and sending", [2]int{actual.Rejected, actual.Sending}, [2]int{1, 1})
	env.runCommand(4, "resume").requireOutput("window ends", "in 6d 2")
}

func TestSend_SignalDuringDelivery(t *testing.T) {
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(s.String(), func(t *testing.T) {
			env := newTestEnv(t)
			env.server.Offline()
			p := env.withStdin(newStudentLines("s", 10)...).startCommand("send", "--json").waitForOutput("delivery is paused")
			requireEqual(t, "lines", decodeOne[report](p.sendSignal(s).requireExit(3).requireOutput("nothing is lost")).Lines, 10)
			env.requireFiles("waqar.db")
			requireNoError(t, env.server.Online())
			env.runCommand(0, "resume")
			env.requireApplied(10)
		})
	}
}

func TestSend_SignalDuringBlockedRead(t *testing.T) {
	env := newTestEnv(t)
	requireNoError(t, syscall.Mkfifo(env.path("pipe"), 0o600))
	p := env.startCommand("send", "pipe")
	pipe, err := os.OpenFile(env.path("pipe"), os.O_WRONLY, 0) // returns once the command has opened it
	requireNoError(t, err)
	defer func() { _ = pipe.Close() }()
	fmt.Fprintln(pipe, newStudentLine("a"))
	p.sendSignal(os.Interrupt).requireExit(1).requireOutput("interrupted; nothing was stored")
	env.requireFiles("pipe")
}

func TestSend_CustomSpec(t *testing.T) {
	env := newTestEnv(t)
	spec := env.writeFile("other.yaml", `
openapi: 3.1.0
info: {title: Other, version: "1"}
paths:
  /v1/students:
    post:
      operationId: enrolPupil
      security: [{token: []}]
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {full_name: {type: string, maxLength: 5}}}
      responses:
        "201":
          description: Made
          content:
            application/json:
              schema: {type: object, properties: {data: {type: object, properties: {id: {type: string}}}}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
`)
	line := `{"op":"enrolPupil","ref":"p","body":{"full_name":"%s"}}`
	env.withStdin(fmt.Sprintf(line, "Amina")).runCommand(2, "send").requireOutput("line 1: op:")
	env.withStdin(fmt.Sprintf(line, "Khadija")).runCommand(2, "send", "--spec", spec).requireOutput("line 1: full_name:")
	env.withStdin(fmt.Sprintf(line, "Amina")).runCommand(0, "send", "--spec", spec)
	requireEqual(t, "the student", env.server.Students()[0].FullName, "Amina")

	type finding struct{ Rule, Method, Path, Message string }
	findings := decodeAll[finding](env.runCommand(4, "lint", spec, "--profile", "provider", "--json"))
	requireEqual(t, "findings", len(findings), 2)
	requireEqual(t, "the first", findings[0], finding{"idempotency-key-header", "POST", "/v1/students", findings[0].Message})
	requireEqual(t, "under platform", env.runCommand(0, "lint", spec, "--profile", "platform", "--json").combinedOutput(), "")
	env.runCommand(4, "compat", spec).requireOutput("breaking", "createSession")
}
