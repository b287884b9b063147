//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

func (env testEnv) getCauses() []write {
	env.t.Helper()
	return decodeOne[struct{ Causes []write }](env.runCommand(0, "status", "--json")).Causes
}

func TestBulk_FixesEachCause(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		env.server.Inject(waqartest.APIError(404, "missing").On("createStudent").Times(12))
		env.withStdin(newStudentLines("a", 12)...).runCommand(4, "send")
		env.server.Inject(waqartest.APIError(422, "invalid").On("createSession"))
		env.withStdin(lessonLines...).runCommand(4, "send")
		env.runCommand(0, "status").requireOutput("12 writes rejected: createStudent, 404:missing", "1 write rejected: createSession, 422:invalid; blocking 2 writes")
		requireEqual(t, "listed", len(decodeAll[write](env.runCommand(0, "list", "--json", "--ref-prefix", "a1", "--since", "1h"))), 3)

		causes := env.getCauses()
		retry := causes[0].findFix(t, "retry --all")
		env.runCommand(4, "retry", "--all", "--dry-run").requireOutput("Would retry 12 writes", "Refused lesson-1", "422")
		env.runShell(2, retry).requireOutput("--yes")
		env.runCommand(0, "list", "--state", "queued", "--ref-prefix", "a").requireOutput("No writes")
		env.runShell(0, retry+" --yes --actor aisha").requireOutput("Changed 12 writes")
		env.runShell(0, retry+" --yes").requireOutput("No writes to retry")
		env.runCommand(0, "show", "a0").requireOutput("retried by aisha")

		env.runShell(0, causes[1].findFix(t, "export")+" && sed s/01-04/01-05/ FILE > corrected.jsonl")
		env.runCommand(0, "send", "corrected.jsonl").requireOutput("1 corrected")
		env.runCommand(0, "resume")
		env.requireApplied(16)
		requireEqual(t, "the date", env.server.Sessions()[0].Date.String(), "2027-01-05")
		requireEqual(t, "causes", len(env.getCauses()), 0)
	})
}

func TestBulk_ResolveAndCancel(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.FailAfterCommit(500).On("createSession"), waqartest.Status(404).On("createStudent"))
	env.withStdin(lessonLines...).runCommand(4, "send")
	env.runShell(0, env.getCauses()[0].findFix(t, "resolve --all --applied")+" --yes")
	env.runCommand(4, "cancel", "--all", "--state", "rejected", "--yes").requireOutput("Refused sis:4711", "lesson-1:att")
	result := decodeOne[struct{ Applied int }](env.runCommand(0, "cancel", "--all", "--state", "rejected", "--with-dependents", "--yes", "--json"))
	requireEqual(t, "cancelled", result.Applied, 2)
	env.runCommand(0, "resume")
	env.requireApplied(2)
}

func TestBulk_InvalidUsage(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(newStudentLine("a")).runCommand(0, "send", "--enqueue-only")
	for args, message := range map[string]string{
		"cancel a --all": "either REF or --all", "cancel a --dry-run": "requires --all", "cancel --all --yes --ref-prefix=": "must not be empty",
		"cancel --all --yes --state=": "must not be empty", "export --since Monday": "--since takes", "resolve --all --applied --id 1": "--id cannot",
	} {
		env.runCommand(2, strings.Fields(args)...).requireOutput(message)
	}
	requireEqual(t, "queued", env.getStatus().Queued, 1)
}

func TestPause_StopsDelivery(t *testing.T) {
	runOnEachTarget(t, func(t *testing.T, env testEnv) {
		env.withStdin(newStudentLine("a")).runCommand(0, "send")
		env.runCommand(0, "pause", "--why", "audit").requireOutput("audit", "waqar unpause")
		env.withStdin(newStudentLine("b")).runCommand(4, "send").requireOutput(describeHold(client.HoldOperatorPause))
		env.runCommand(4, "resume")
		env.requireApplied(1)
		env.runShell(0, env.getCauses()[0].findFix(t, "unpause"))
		env.runCommand(0, "resume")
		env.requireApplied(2)
	})
}

func TestPause_ReachesOtherReplica(t *testing.T) {
	env := newTestEnv(t).withVariables("WAQAR_OUTBOX=" + pgtest.URL(t))
	env.server.Inject(waqartest.Status(503).RetryAfter("3600").On("createStudent"))
	replica := env.withStdin(newStudentLine("a")).startCommand("send").waitForOutput(describeHold(client.HoldRetryAfter))
	env.runCommand(0, "pause")
	replica.requireExit(4).requireOutput("waqar unpause")
	env.runCommand(0, "lift-wait", "a")
	env.runCommand(4, "resume")
	env.requireApplied(0)
}
