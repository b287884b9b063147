//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

// runOnEachTarget runs test on a file, through a service's socket, and on PostgreSQL.
func runOnEachTarget(t *testing.T, test func(*testing.T, testEnv)) {
	t.Run("file", func(t *testing.T) { test(t, newTestEnv(t)) })
	t.Run("socket", func(t *testing.T) {
		env := newTestEnv(t)
		env.openService(control.Socket())
		test(t, env.withoutCredentials())
	})
	t.Run("postgres", func(t *testing.T) {
		env := newTestEnv(t)
		test(t, env.withVariables("WAQAR_OUTBOX="+pgtest.URL(t), "WAQAR_SCHOOL=noor"))
	})
}

func TestFixes_RejectedWrite(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		env.server.Inject(waqartest.Status(404).On("createSession"), waqartest.Status(422).On("createSession"))
		env.withStdin(lessonLines...).runCommand(4, "send")
		status := env.getStatus()
		requireEqual(t, "needs_person", status.NeedsPerson, true)
		env.runCommand(0, "status").requireOutput("createSession lesson-1: rejected", "404", "waqar retry lesson-1")
		env.runCommand(0, "show", "lesson-1:end").requireOutput("waqar show lesson-1")
		env.runCommand(0, "show", "--number", fmt.Sprint(status.Stuck[0].Number)).requireOutput("lesson-1")
		env.runCommand(2, "show", "nobody").requireOutput(client.ErrNoSuchRef.Error())

		env.runShell(0, status.Stuck[0].findFix(t, "retry"))
		env.runCommand(4, "resume").requireOutput("422", "waqar send FILE")
		env.runCommand(2, "retry", "lesson-1").requireOutput("422", "waqar show lesson-1")
		env.runCommand(2, "cancel", "lesson-1").requireOutput("lesson-1:att", "waqar show lesson-1")
		env.runCommand(0, "cancel", "lesson-1", "--with-dependents", "--why", "entered twice").requireOutput("entered twice")
		env.runCommand(0, "resume")
		requireEqual(t, "cancelled", len(decodeAll[write](env.runCommand(0, "list", "--state", "cancelled", "--json"))), 3)
		env.requireApplied(1)

		env.runCommand(0, "retry", "lesson-1", "--despite-422")
		env.runCommand(0, "resume")
		env.runCommand(0, "list", "--limit", "2").requireOutput("Stopped at 2")
		env.runCommand(0, "compact")
		env.runCommand(0, "doctor")
		env.requireApplied(2)
	})
}

func TestFixes_UnknownWrite(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		env.server.Inject(waqartest.APIError(409, "idempotency_key_conflict").AfterApplying().On("createSession"))
		stuck := decodeOne[report](env.withStdin(lessonLines...).runCommand(4, "send", "--json")).Stuck[0]
		requireEqual(t, "the state", stuck.State, "unknown")
		env.runCommand(2, "retry", "lesson-1")
		env.runCommand(2, "cancel", "lesson-1", "--with-dependents")
		env.runShell(0, stuck.findFix(t, "show")).requireOutput("2027-01-04")
		applied := stuck.findFix(t, "--applied")
		env.runShell(2, strings.Replace(applied, env.server.Sessions()[0].ID.String(), "ID", 1)).requireOutput("UUID")
		env.runShell(0, applied)
		env.runCommand(0, "resume")
		requireEqual(t, "the session", string(env.server.Sessions()[0].Status), "finalized")
		env.requireApplied(4)

		env.server.Inject(waqartest.Status(503).RetryAfter("200000"))
		env.withStdin(newStudentLine("late")).runCommand(3, "send")
		env.runCommand(2, "resolve", "late", "--not-applied").requireOutput("sending", "waqar show late")
		env.runCommand(0, "stop", "late")
		env.runCommand(0, "resolve", "late", "--not-applied")
		env.runCommand(0, "retry", "late")
		env.runCommand(0, "status").requireOutput(describeHold(client.HoldRetryAfter), "waqar lift-wait late")
		env.runCommand(0, "lift-wait", "late")
		env.runCommand(0, "resume")
		env.requireApplied(5)
	})
}

func TestOutput_OmitsSecretsAndControlCharacters(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		const name, override, introducer = "SECRET-NAME", "\u202e", "\u009b"
		controlCharacters := `{"error":{"code":"x\u001b[2J","message":"\u001b]0;x\u0007\u009b2J\u202e\r\n","details":[{"field":"\u001b[H","message":"\u2028"}]}}`
		env.server.Inject(waqartest.Echo(422).On("createStudent"), waqartest.Answer(422, map[string][]string{"Content-Type": {"application/json"}}, controlCharacters).On("createSession"))
		input := env.withStdin(`{"op":"createStudent","ref":"a","body":{"full_name":"SECRET-NAME\u202e","notes":"\u009b"}}`, `{"op":"createSession","ref":"b","body":{"date":"2027-01-04"}}`)
		runs := []*process{input.runCommand(4, "send")}
		for _, format := range []string{"--json", "--json=false"} {
			runs = append(runs, input.runCommand(4, "send", format), env.runCommand(4, "resume", format), env.runCommand(0, "status", format), env.runCommand(0, "list", format),
				env.runCommand(0, "show", "a", format), env.runCommand(0, "show", "b", "--body", format), env.runCommand(2, "show", "b"+override, format))
		}
		runs = append(runs, env.withStdin(`{"op":"createStudent","ref":"c","\u001b[2J":1}`).runCommand(2, "send"), env.runCommand(2, "show", "\x1b[2J"))
		forbidden := []string{env.server.APIKey, "\x1b", "\a", "\r", override, introducer, "\u2028"}
		for _, request := range env.server.Requests() {
			if request.IsWrite() {
				forbidden = append(forbidden, request.Key)
			}
		}
		for _, p := range runs {
			p.requireNotInOutput(name).requireNotInOutput(forbidden...)
		}
		env.runCommand(0, "show", "a", "--body").requireOutput(name, "[redacted]").requireNotInOutput(forbidden...)
		env.runCommand(0, "show", "a", "--body", "--json").requireOutput(name).requireNotInOutput(forbidden...)
	})
}

func TestFixes_QuoteRefAndPath(t *testing.T) {
	env := newTestEnv(t).withVariables("WAQAR_OUTBOX=")
	const outbox = "the school's $outbox.db"
	refs := []string{"it's $(touch made) `touch made`; *", "--json", "طالب\ue000'\\٤٧"}
	env.server.Inject(waqartest.Status(404).Times(len(refs)))
	sent := env.withStdin(newStudentLine(refs[0]), newStudentLine(refs[1]), newStudentLine(refs[2])).runCommand(4, "send", "--outbox", outbox)
	for line := range strings.Lines(sent.stdout.String()) {
		if _, command, found := strings.Cut(line, "to cancel it"); found {
			env.runShell(0, command)
		}
	}
	cancelled := decodeAll[write](env.runCommand(0, "list", "--state", "cancelled", "--json", "--outbox", outbox))
	requireEqual(t, "cancelled", len(cancelled), len(refs))
	env.requireFiles(outbox)
}

func TestResume_InDoubtWriteUnderAnotherKey(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Status(503).RetryAfter("200000").AfterApplying())
	env.withStdin(newStudentLine("a")).runCommand(3, "send")
	env.runCommand(0, "lift-wait", "a")

	env.server.AddKey("new-key")
	rotated := env.withVariables("WAQAR_API_KEY=new-key")
	requireEqual(t, "held", decodeOne[report](rotated.runCommand(4, "resume", "--json")).Held, 1)
	rotated.withStdin(newStudentLine("a")).runCommand(4, "send").requireOutput(describeHold(client.HoldCredential), "window ends", "waqar stop a")
	rotated.runCommand(0, "resume", "--same-caller-key-file", env.writeFile("old.key", env.server.APIKey))
	env.requireApplied(1)
}

func TestSend_ReplayWindowExpires(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Status(503).RetryAfter("60").AfterApplying())
	requireEqual(t, "unknown", decodeOne[report](env.withStdin(newStudentLine("a")).runCommand(4, "send", "--replay-window", "500ms", "--attempt-timeout", "500ms", "--json")).Unknown, 1)
}

func TestRestore_LiveBackupCreatesNoDuplicates(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(newStudentLine("a")).runCommand(0, "send", "--enqueue-only")
	service := env.openService(control.Socket(), client.WithoutDelivery())
	env.runCommand(0, "backup", "copy.db")
	env.runCommand(2, "backup", "copy.db").requireOutput(errorText(t, service.Backup(env.path("copy.db"))))
	env.runCommand(1, "move", "--from", env.server.URL).requireOutput("stop that process")
	requireNoError(t, service.Close())
	env.runCommand(0, "resume")

	requireRestoreError := func(backup string) {
		t.Helper()
		expected := errorText(t, client.Restore(env.path(backup), env.path("waqar.db")))
		env.runCommand(2, "restore", env.path(backup), "--outbox", env.path("waqar.db")).requireOutput(expected)
	}
	requireRestoreError("copy.db")
	requireNoError(t, os.Rename(env.path("waqar.db"), env.path("old.db")))
	requireRestoreError("old.db")
	env.runCommand(0, "restore", "copy.db").requireOutput("waqar acknowledge-restore")
	env.runCommand(0, "resume")
	stuck := decodeOne[report](env.withStdin(newStudentLine("b")).runCommand(3, "send", "--json")).Stuck[0]
	env.requireApplied(1)
	env.runShell(0, stuck.findFix(t, "acknowledge-restore"))
	env.runCommand(0, "resume")
	env.requireApplied(2)
}

func TestShow_BatchMembers(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Status(404).On("finalizeSession"))
	batch := env.openService(control.Socket()).Batch("monday")
	batch.Add(client.Call{Op: "createSession", Ref: "s", Body: []byte(`{"date":"2027-01-04"}`)})
	batch.FinalizeSession(client.Ref("s"))
	_, err := batch.Enqueue(t.Context())
	requireNoError(t, err)
	env.runCommand(4, "resume")

	members := decodeOne[write](env.runCommand(0, "show", "monday", "--json")).Members
	requireEqual(t, "the states", [2]string{members[0].State, members[1].State}, [2]string{"delivered", "rejected"})
	env.runCommand(0, "show", "monday").requireOutput(members[0].ID, members[1].findFix(t, "retry"))
}
