//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/control"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

func newRecitationLine(surah, ayah int) string {
	return fmt.Sprintf(`{"op":"createRecitation","ref":"r","path":{"session_id":{"@ref":"lesson-1"}},"body":{"student_id":{"@ref":"sis:4711"},`+
		`"type":"review","range":{"from":{"surah":%[1]d,"ayah":1},"to":{"surah":%[1]d,"ayah":%d}}}}`, surah, ayah)
}

func TestAyahCounts_ReplaceHafs(t *testing.T) {
	env := newTestEnv(t)
	counts := slices.Repeat([]string{"5"}, 114)
	counts[111] = "6" // Hafs has 4 ayahs in surah 112, and 7 in surah 1
	list := strings.Join(counts, ",")
	aboveHafs := env.withStdin(lessonLines[0], lessonLines[1], newRecitationLine(112, 6))
	withinHafs := env.withStdin(lessonLines[0], lessonLines[1], newRecitationLine(1, 7))
	aboveHafs.runCommand(2, "send", "--dry-run").requireOutput("line 3: range.to.ayah")
	withinHafs.runCommand(0, "send", "--dry-run")
	for _, value := range []string{
		list,
		env.writeFile("114 counts.txt", "\ufeff"+strings.Join(counts, "\r\n")+"\r\n"),
		env.writeFile("counts.json", "["+list+"]"),
	} {
		aboveHafs.runCommand(0, "send", "--enqueue-only", "--ayah-counts", value)
		withinHafs.runCommand(2, "send", "--dry-run", "--ayah-counts", value).requireOutput("line 3: range.to.ayah")
	}
	requireEqual(t, "queued", env.getStatus().Queued, 3)
}

func TestAyahCounts_InvalidValue(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLine("a"))
	prefix := strings.Repeat("5,", 113)
	for value, cause := range map[string]string{
		"7,286":        "got 2",
		prefix + "5,5": "got 115",
		prefix + "0":   "surah 114",
		prefix + "٦":   "ASCII digits",
		"missing.txt":  "missing.txt",
		env.writeFile("large.txt", strings.Repeat(prefix, 100)): "larger than",
	} {
		env.runCommand(2, "send", "--ayah-counts", value).requireOutput("--ayah-counts:", cause)
	}
	env.requireFiles("large.txt")
}

func TestVerify_RejectsUnknownIDWithoutSending(t *testing.T) {
	env := newTestEnv(t)
	const line = `{"op":"updateStudent","ref":%q,"path":{"student_id":"0198c1de-7c1a-7b55-9d0e-3f6f1c2a9b1%d"},"body":{"full_name":"A"}}`
	countWrites := func() (count int) {
		for _, request := range env.server.Requests() {
			if request.IsWrite() {
				count++
			}
		}
		return count
	}
	result := decodeOne[report](env.withStdin(fmt.Sprintf(line, "verified", 0)).runCommand(4, "send", "--verify", "--json"))
	requireEqual(t, "rejected", result.Rejected, 1)
	requireEqual(t, "write requests with --verify", countWrites(), 0)
	env.withStdin(fmt.Sprintf(line, "unverified", 1)).runCommand(4, "send")
	requireEqual(t, "write requests without --verify", countWrites(), 1)
}

func TestConfirm_RecordsConfirmation(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(newStudentLine("a")).runCommand(0, "send", "--confirm")
	requireEqual(t, "confirmation with --confirm", decodeOne[write](env.runCommand(0, "show", "a", "--json")).Confirmation, "confirmed")
	env.withStdin(lessonLines[1]).runCommand(0, "send")
	requireEqual(t, "confirmation without --confirm", decodeOne[write](env.runCommand(0, "show", "lesson-1", "--json")).Confirmation, "")
	env.requireApplied(2)
}

func TestEnqueueFlags_NoticeThroughOwner(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLine("a"))
	env.openService(control.Socket())
	env.runCommand(0, "send", "--verify").requireOutput("no effect")
	env.runCommand(0, "send").requireNotInOutput("no effect")
	env.requireApplied(1)
}

func TestNoListen_OpensNoListener(t *testing.T) {
	env := newTestEnv(t)
	databaseURL := pgtest.URL(t)
	env = env.withVariables("WAQAR_OUTBOX=" + databaseURL).withStdin(newStudentLine("a"))
	conn, err := pgx.Connect(t.Context(), databaseURL)
	requireNoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	countListeners := func() (count int) {
		const query = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'`
		requireNoError(t, conn.QueryRow(t.Context(), query).Scan(&count))
		return count
	}
	env.server.Offline()
	polling := env.startCommand("send", "--no-listen").waitForOutput("delivery is paused")
	requireEqual(t, "listeners with --no-listen", countListeners(), 0)
	listening := env.startCommand("resume")
	waitUntil(t, "resume runs LISTEN", func() bool { return countListeners() == 1 })
	requireNoError(t, env.server.Online())
	polling.requireExit(0)
	listening.requireExit(0)
	env.requireApplied(1)
}
