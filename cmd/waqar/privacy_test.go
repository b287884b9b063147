//go:build unix

package main

import (
	"bytes"
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
)

const studentName = "مريم أحمد"

func formatKeyLine(seed string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(seed, 32))) + "\n"
}

func (env testEnv) requireNameInFile(name string, isExpected bool) {
	env.t.Helper()
	data, err := os.ReadFile(env.path(name))
	requireNoError(env.t, err)
	requireEqual(env.t, name+" has the student's name", bytes.Contains(data, []byte(studentName)), isExpected)
}

func TestRekey_EncryptsAndRotates(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(lessonLines...).runCommand(0, "send", "-")
	env.requireNameInFile("waqar.db", true)
	env.runCommand(0, "doctor").requireOutput("not encrypted")
	env.runCommand(2, "rekey").requireOutput("--encryption-key-file")
	env.runCommand(2, "status", "--encryption-key-file", formatKeyLine("a")).requireOutput("cannot be opened").requireNotInOutput(formatKeyLine("a")[:20])
	env.runCommand(2, "status", "--encryption-key-file", env.writeFile("short.keys", "c2hvcnQ=")).requireOutput("line 1 has 5 bytes")

	withOld := env.withVariables("WAQAR_ENCRYPTION_KEY_FILE=" + env.writeFile("old.keys", formatKeyLine("a")))
	withOld.runCommand(2, "status").requireOutput("waqar rekey")
	withOld.runCommand(0, "rekey").requireOutput("replica", "backups")
	withOld.runCommand(0, "backup", "backup.db")
	withOld.runCommand(0, "doctor").requireOutput("AES-256-GCM")
	env.requireNameInFile("waqar.db", false)
	env.requireNameInFile("backup.db", false)
	env.runCommand(2, "status").requireOutput("no key was given").requireNotInOutput("damaged")

	env.runCommand(0, "rekey", "--encryption-key-file", env.writeFile("both.keys", formatKeyLine("b")+formatKeyLine("a")))
	withOld.runCommand(2, "status").requireOutput("a key that was not given")
	env.withStdin(lessonLines...).runCommand(0, "send", "-", "--encryption-key-file", env.writeFile("new.keys", formatKeyLine("b")))
	env.requireApplied(4)
	withOld.runCommand(0, "restore", "backup.db", "--outbox", "restored.db")
}

func TestEncryptionKeyFile_UnencryptedOwner(t *testing.T) {
	env := newTestEnv(t)
	env.openService(control.Socket())
	withKey := env.withVariables("WAQAR_ENCRYPTION_KEY_FILE=" + env.writeFile("outbox.keys", formatKeyLine("a")))
	withKey.withStdin(lessonLines...).runCommand(2, "send", "-").requireOutput("has not encrypted it")
	withKey.runCommand(1, "rekey").requireOutput("stop that process")
	env.requireNameInFile("waqar.db", false)
}

func TestErase_PreviewTombstoneAndLift(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(lessonLines...).runCommand(0, "send", "-")
	env.runCommand(0, "erase", "sis:4711", "--dry-run").requireOutput("Would erase 2 writes", "lesson-1:att")
	env.runCommand(2, "erase", "sis:4711").requireOutput("Would erase", "--yes")
	env.runCommand(2, "erase", "lesson-1", "--yes").requireOutput("no student has this ref")
	env.requireNameInFile("waqar.db", true)

	env.openService(control.Socket())
	env.runCommand(0, "erase", "--id", env.server.Students()[0].ID.String(), "--yes").requireOutput("Erased 2 writes", "sis:4711", "Waqar's own copy", "backups")
	env.requireNameInFile("waqar.db", false)
	env.withStdin(lessonLines...).runCommand(2, "send", "-").requireOutput("has been erased")
	env.requireApplied(4)

	env.runCommand(0, "erase", "sis:4711", "--lift-tombstone")
	env.runCommand(2, "erase", "sis:4711", "--lift-tombstone")
	env.withStdin(`{"op":"updateStudent","ref":"patch","path":{"student_id":{"@ref":"sis:4711"}},"body":{"notes":"again"}}`).runCommand(0, "send", "-")
	env.requireApplied(5)
}

func TestErase_WriteInDoubt(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.Drop(), waqartest.Status(404))
	env.withStdin(lessonLines[0]).runCommand(4, "send", "-")
	env.runCommand(0, "status").requireOutput("oldest unresolved body")
	env.runCommand(4, "erase", "sis:4711", "--yes", "--json").requireOutput(`"blocked"`, "resolve it", client.Unknown.String())
	env.requireNameInFile("waqar.db", true)
	env.runCommand(0, "resolve", "sis:4711", "--not-applied")
	env.runCommand(0, "erase", "sis:4711", "--yes").requireOutput("1 of them never applied")
	env.requireNameInFile("waqar.db", false)
	env.requireApplied(0)
}
