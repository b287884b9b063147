//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestUsage_ErrorNamesCauseAndCreatesNoStore(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLine("a"))
	_, windowErr := client.Open(env.server.URL, env.server.APIKey, filepath.Join(t.TempDir(), "waqar.db"), client.WithReplayWindow(200*time.Hour))
	_, faultRateErr := waqartest.Listen("127.0.0.1:0", waqartest.SeededFaults(1, 2))
	_, addressErr := waqartest.Listen("not-loopback")
	for line, cause := range map[string]string{
		"sned":                          "Did you mean",
		"send --api-key=SECRET":         "unknown flag",
		"send missing.jsonl":            "no such file",
		"send .":                        "is a directory",
		"send --url not-a-url":          "--url:",
		"send --profile other":          "--profile:",
		"send --concurrency 0":          "--concurrency",
		"send --timeout -1s":            "--timeout",
		"send --replay-window 200h":     errorText(t, windowErr),
		"send --spec missing.yaml":      "no such file",
		"send --key-file SECRET":        "cannot be read",
		"send --scope-key-file SECRET":  "SCOPE=FILE",
		"send --outbox .":               "must be a file",
		"send --outbox password=SECRET": "postgres://",
		"status waqar.db":               "--outbox",
		"list --state lost":             "--state takes",
		"show":                          "one REF",
		"resolve a":                     "--applied or --not-applied",
		"lint missing.yaml":             "no such file",
		"sandbox --faults 2":            errorText(t, faultRateErr),
		"sandbox --listen not-loopback": errorText(t, addressErr),
		"restore missing.db":            "no backup",
		"resume":                        "no outbox",
		"status":                        "no outbox",
		"list":                          "no outbox",
		"show a":                        "no outbox",
		"cancel a":                      "no outbox",
		"backup copy.db":                "no outbox",
		"compact":                       "no outbox",
		"move --from " + env.server.URL: "no outbox",
	} {
		env.runCommand(2, strings.Fields(line)...).requireOutput(cause).requireNotInOutput("SECRET")
	}
	env.withVariables("WAQAR_URL=").runCommand(2, "send").requireOutput("WAQAR_URL")
	env.withVariables("WAQAR_API_KEY=").runCommand(2, "send").requireOutput("WAQAR_API_KEY")
	env.withVariables("WAQAR_OUTBOX=").runCommand(2, "status").requireOutput("WAQAR_OUTBOX")
	env.requireFiles()
	requireEqual(t, "requests", env.server.Counts().Requests, 0)
}

func TestKeyFile_EncodingsAndScopes(t *testing.T) {
	env := newTestEnv(t, waqartest.APIKey("k1")).withVariables("WAQAR_API_KEY=")
	for ref, content := range map[string]string{"plain": "k1", "windows": "\ufeffk1\r\n\r\n", "utf16": "\xff\xfek\x001\x00\r\x00\n\x00"} {
		env.withStdin(newStudentLine(ref)).withVariables("WAQAR_API_KEY_FILE="+env.writeFile("key", content)).runCommand(0, "send")
	}
	for content, cause := range map[string]string{"": "empty", "SECRET\nSECRET": "only the key", "WAQAR_API_KEY=SECRET": "only the key", "k\x001\x00": "UTF-16"} {
		env.withStdin(newStudentLine("x")).runCommand(2, "send", "--key-file", env.writeFile("key", content)).requireOutput(cause).requireNotInOutput("SECRET")
	}

	env.server.SetScopes("k2", "sessions:write")
	env.withStdin(newStudentLine("last"), lessonLines[1]).runCommand(0, "send", "--key-file", env.writeFile("key", "k1"), "--scope-key-file", "sessions:write="+env.writeFile("sessions", "k2"))
	env.requireApplied(5)
	for _, effect := range env.server.Effects() {
		requireEqual(t, effect.Operation+" used k2", effect.APIKey == "k2", effect.Operation == "createSession")
	}
}

func TestMove_ChangesPinnedSettings(t *testing.T) {
	env := newTestEnv(t)
	otherServer := waqartest.Start(t)
	env.withStdin(newStudentLine("a")).runCommand(0, "send", "--enqueue-only", "--school", "noor")
	env.runCommand(2, "resume", "--school", "noor", "--url", otherServer.URL).requireOutput(client.ErrPinned.Error())
	env.withStdin(newStudentLine("b")).runCommand(2, "send", "--school", "noor", "--profile", "api360").requireOutput(client.ErrPinned.Error())
	env.runCommand(2, "resume").requireOutput("noor")
	env.runCommand(2, "cancel", "a", "--school", "huda").requireOutput(client.ErrPinned.Error())
	env.withoutCredentials().runCommand(0, "status").requireOutput("waqar resume --url " + env.server.URL + " --school noor")

	env.runCommand(2, "move", "--from", otherServer.URL, "--url", otherServer.URL).requireOutput(client.ErrPinned.Error())
	env.runCommand(0, "move", "--from", env.server.URL, "--url", otherServer.URL)
	env.runCommand(0, "resume", "--school", "noor", "--url", otherServer.URL)
	requireEqual(t, "applied at the new address", otherServer.Counts().Applied, 1)
	requireEqual(t, "requests at the old one", env.server.Counts().Requests, 0)
}

func TestInspection_DoesNotDeliverOrPin(t *testing.T) {
	env := newTestEnv(t)
	env.withoutCredentials().withStdin(lessonLines...).runCommand(0, "send", "--enqueue-only")
	for _, line := range []string{"status", "list", "show lesson-1", "lift-wait lesson-1", "doctor", "compact", "backup copy.db"} {
		env.withVariables("WAQAR_SCHOOL=noor").runCommand(0, strings.Fields(line)...)
	}
	for _, request := range env.server.Requests() {
		requireEqual(t, request.Path+" is a write", request.IsWrite(), false)
	}
	requireEqual(t, "the pinned URL", env.getStatus().URL, "")
	env.runCommand(0, "status").requireNotInOutput("noor")
}

func TestDoctor_DetectsEachFault(t *testing.T) {
	env := newTestEnv(t, waqartest.ClockSkew(time.Hour))
	results := func(p *process) map[string]string {
		found := map[string]string{}
		type check struct{ Check, Result string }
		for _, c := range decodeOne[struct{ Checks []check }](p).Checks {
			found[c.Check] = c.Result
		}
		return found
	}
	env.server.SetScopes(env.server.APIKey, "students:read")
	found := results(env.runCommand(0, "doctor", "--json"))
	for name, expected := range map[string]string{"store": "warning", "url": "ok", "key": "ok", "students:read": "ok", "sessions:read": "warning", "clock": "warning"} {
		requireEqual(t, name, found[name], expected)
	}
	env.requireFiles()
	requireEqual(t, "a wrong key", results(env.withVariables("WAQAR_API_KEY=wrong").runCommand(1, "doctor", "--json"))["key"], "failed")
	env.writeFile("waqar.db", "not an outbox")
	requireEqual(t, "a corrupt store", results(env.runCommand(1, "doctor", "--json"))["store"], "failed")
	env.runCommand(1, "status").requireOutput(client.ErrDamaged.Error())
	env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Portal() })
	requireEqual(t, "a portal", results(env.runCommand(1, "doctor", "--json", "--timeout", "1s"))["url"], "failed")
}

func TestSandbox_CountsUnderEachProfile(t *testing.T) {
	for _, profile := range []string{"waqar", "api360"} {
		t.Run(profile, func(t *testing.T) {
			env := newTestEnv(t)
			sandbox := env.startCommand("sandbox", "--json", "--profile", profile).waitForOutput("\n")
			type line struct {
				URL                 string
				Key                 string `json:"api_key"`
				Applied, Duplicated int
			}
			at := decodeOne[line](sandbox)
			env.withStdin(lessonLines...).withVariables("WAQAR_URL="+at.URL, "WAQAR_API_KEY="+at.Key).runCommand(0, "send", "--profile", profile)
			sandbox.sendSignal(os.Interrupt).requireExit(0).requireNotInOutput(env.server.APIKey)
			requireEqual(t, "the counts", decodeAll[line](sandbox)[1], line{Applied: 4})
		})
	}
}

func TestLintAndCompat_BuiltInDocument(t *testing.T) {
	env := newTestEnv(t)
	document, err := filepath.Abs("../../openapi.yaml")
	requireNoError(t, err)
	env.runCommand(0, "lint", document).requireOutput("0 findings")
	env.runCommand(2, "lint", document, "--profile", "api360").requireOutput("provider", "platform")
	env.runCommand(0, "compat", document).requireOutput("0 differences")
}

func TestManual_CoversEveryCommandAndFlag(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	env := newTestEnv(t).withVariables("WAQAR_OUTBOX=password=SECRET")
	manual, err := os.ReadFile("../../docs/command.md")
	requireNoError(t, err)
	completions := func(args ...string) (words []string) {
		for line := range strings.Lines(env.runCommand(0, append([]string{"__complete"}, args...)...).stdout.String()) {
			if word, _, found := strings.Cut(line, "\t"); found && word != "help" && word != "--help" {
				words = append(words, word)
			}
		}
		return words
	}
	commands := completions("")
	requireEqual(t, "commands", len(commands), 28)
	for _, command := range append(commands, "roster sync") {
		path := strings.Fields(command)
		for _, word := range append(completions(append(path, "--")...), "`"+command) {
			requireEqual(t, "the manual has "+word, strings.Contains(string(manual), word), true)
		}
		if command != "completion" {
			env.runCommand(0, append(path, "--help")...).requireOutput("Examples:").requireNotInOutput("SECRET", env.server.APIKey)
		}
	}
	env.runCommand(0, "completion", "bash").requireOutput("complete ")
}
