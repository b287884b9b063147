//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

// testTimeout limits each subprocess and each waitUntil.
const testTimeout = time.Minute

var binaryPath string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	directory, err := os.MkdirTemp("", "waqar-bin")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(directory) }()
	binaryPath = filepath.Join(directory, "waqar")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if out, err := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", binaryPath).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	return pgtest.Main(m)
}

// testEnv is a working directory, environment variables and a simulator for running the command.
type testEnv struct {
	t         *testing.T
	server    *waqartest.Server
	directory string
	variables []string
	stdin     string
}

func newTestEnv(t *testing.T, options ...waqartest.Option) testEnv {
	t.Parallel()
	server := waqartest.Start(t, options...)
	env := testEnv{t: t, server: server, directory: t.TempDir()}
	return env.withVariables("PATH="+filepath.Dir(binaryPath)+":"+os.Getenv("PATH"), "TMPDIR="+os.TempDir(), "GORACE=atexit_sleep_ms=0",
		"WAQAR_OUTBOX=waqar.db", "WAQAR_URL="+server.URL, "WAQAR_API_KEY="+server.APIKey)
}

func (env testEnv) withVariables(variables ...string) testEnv {
	env.variables = slices.Concat(env.variables, variables)
	return env
}

// withoutCredentials unsets the URL and the API key.
func (env testEnv) withoutCredentials() testEnv {
	return env.withVariables("WAQAR_URL=", "WAQAR_API_KEY=")
}

func (env testEnv) withStdin(lines ...string) testEnv {
	env.stdin = strings.Join(lines, "\n")
	return env
}

func (env testEnv) path(name string) string { return filepath.Join(env.directory, name) }

func (env testEnv) writeFile(name, content string) string {
	env.t.Helper()
	requireNoError(env.t, os.WriteFile(env.path(name), []byte(content), 0o600))
	return name
}

func (env testEnv) requireFiles(expected ...string) {
	env.t.Helper()
	entries, err := os.ReadDir(env.directory)
	requireNoError(env.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, expected) {
		env.t.Fatalf("the directory has %q, expected %q", names, expected)
	}
}

// requireApplied checks the number of effects on the server, and that none is a duplicate.
func (env testEnv) requireApplied(expected int) {
	env.t.Helper()
	if c := env.server.Counts(); c.Applied != expected || c.Duplicated != 0 {
		env.t.Fatalf("the server counts %+v, expected %d applied and none duplicated", c, expected)
	}
}

// openService opens the outbox in this process, as an integrator's service would.
func (env testEnv) openService(options ...client.Option) *client.Client {
	env.t.Helper()
	c, err := client.Open(env.server.URL, env.server.APIKey, env.path("waqar.db"), append(options, client.WithLogger(slog.New(slog.DiscardHandler)))...)
	requireNoError(env.t, err)
	env.t.Cleanup(func() { _ = c.Close() })
	return c
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *syncBuffer) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *syncBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
}

func (env testEnv) newProcess(program string, args ...string) *process {
	ctx, cancel := context.WithTimeout(env.t.Context(), testTimeout)
	p := &process{t: env.t, cmd: exec.CommandContext(ctx, program, args...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = env.directory, env.variables, strings.NewReader(env.stdin), &p.stdout, &p.stderr
	env.t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait()
	})
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	requireNoError(p.t, p.cmd.Start())
	return p
}

func (env testEnv) startCommand(args ...string) *process {
	return env.newProcess(binaryPath, args...).start()
}

func (env testEnv) runCommand(code int, args ...string) *process {
	env.t.Helper()
	return env.startCommand(args...).requireExit(code)
}

// runShell runs line, which the command printed, in bash.
func (env testEnv) runShell(code int, line string) *process {
	env.t.Helper()
	return env.newProcess("bash", "-c", line).start().requireExit(code)
}

func (p *process) requireExit(code int) *process {
	p.t.Helper()
	_ = p.cmd.Wait()
	if actual := p.cmd.ProcessState.ExitCode(); actual != code {
		p.t.Fatalf("%q exited with %d, expected %d\n%s", p.cmd.Args[1:], actual, code, p.combinedOutput())
	}
	return p
}

func (p *process) sendSignal(s os.Signal) *process {
	p.t.Helper()
	requireNoError(p.t, p.cmd.Process.Signal(s))
	return p
}

func (p *process) kill() { p.sendSignal(os.Kill).requireExit(-1) }

func (p *process) combinedOutput() string { return p.stdout.String() + p.stderr.String() }

func (p *process) requireOutput(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.combinedOutput(), text) {
			p.t.Fatalf("%q did not print %q:\n%s", p.cmd.Args[1:], text, p.combinedOutput())
		}
	}
	return p
}

func (p *process) requireNotInOutput(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.combinedOutput(), text) {
			p.t.Fatalf("%q printed %q:\n%s", p.cmd.Args[1:], text, p.combinedOutput())
		}
	}
	return p
}

func (p *process) waitForOutput(text string) *process {
	p.t.Helper()
	waitUntil(p.t, "the command prints "+text, func() bool { return strings.Contains(p.combinedOutput(), text) })
	return p
}

// report has the members of the JSON reports that the tests assert on.
type report struct {
	Lines, New, Joined, Corrected                            int
	Queued, Sending, Delivered, Rejected, Unknown, Cancelled int
	Held                                                     int
	NeedsPerson                                              bool `json:"needs_person"`
	Owner                                                    int  `json:"owner_pid"`
	URL                                                      string
	Stuck                                                    []write
}

type write struct {
	Ref, State, ID string
	Confirmation   string
	Number         int
	Fixes          []struct{ Command string }
	Members        []write
}

// findFix returns the suggested command that contains words.
func (w write) findFix(t *testing.T, words string) string {
	t.Helper()
	for _, f := range w.Fixes {
		if strings.Contains(f.Command, words) {
			return f.Command
		}
	}
	t.Fatalf("no fix with %q in %+v", words, w)
	return ""
}

func decodeAll[T any](p *process) (values []T) {
	p.t.Helper()
	for line := range strings.Lines(p.stdout.String()) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			p.t.Fatalf("%v in %q", err, line)
		}
		values = append(values, value)
	}
	return values
}

func decodeOne[T any](p *process) T {
	p.t.Helper()
	values := decodeAll[T](p)
	requireEqual(p.t, "JSON lines", len(values), 1)
	return values[0]
}

func (env testEnv) getStatus() report {
	env.t.Helper()
	return decodeOne[report](env.withoutCredentials().runCommand(0, "status", "--json"))
}

func newStudentLine(ref string) string {
	quoted, _ := json.Marshal(ref)
	return fmt.Sprintf(`{"op":"createStudent","ref":%s,"body":{"full_name":"مريم أحمد"}}`, quoted)
}

func newStudentLines(prefix string, n int) (lines []string) {
	for i := range n {
		lines = append(lines, newStudentLine(fmt.Sprint(prefix, i)))
	}
	return lines
}

var lessonLines = []string{
	newStudentLine("sis:4711"),
	`{"op":"createSession","ref":"lesson-1","body":{"date":"2027-01-04"}}`,
	`{"op":"putAttendance","ref":"lesson-1:att","path":{"session_id":{"@ref":"lesson-1"}},"body":{"records":[{"student_id":{"@ref":"sis:4711"},"status":"present"}]}}`,
	`{"op":"finalizeSession","ref":"lesson-1:end","path":{"session_id":{"@ref":"lesson-1"}}}`,
}

// infiniteReader repeats one byte without an EOF.
type infiniteReader byte

func (e infiniteReader) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(testTimeout); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// errorText returns the SDK's own message, so that tests do not depend on its wording.
func errorText(t *testing.T, err error) string {
	t.Helper()
	if err == nil {
		t.Fatal("expected an error")
	}
	return err.Error()
}

func describeHold(reason client.Reason) string { return (&client.Hold{Reason: reason}).String() }

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s: got %v, expected %v", description, actual, expected)
	}
}
