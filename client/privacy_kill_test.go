package client_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/failpoint"
)

// privacyTaskEnv has a subprocess's failpoint, the number of times to pass it, its file and its key, which may be empty.
const privacyTaskEnv = "WAQAR_TEST_PRIVACY_TASK"

// runPrivacyTask rekeys the file if key is not empty, and otherwise erases a student.
func runPrivacyTask(ctx context.Context, path, key string) error {
	options := []client.Option{client.WithoutDelivery()}
	if key != "" {
		options = append(options, withKeys(key), client.WithEncryptExisting())
	}
	c, err := client.Open("", "", path, options...)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	if key != "" {
		return c.Rekey(ctx)
	}
	return errorOf(c.EraseStudent(ctx, client.Ref("sis:1")))
}

// serveIfPrivacySubprocess returns only in the parent. A subprocess waits at its failpoint to be killed.
func serveIfPrivacySubprocess(t *testing.T) {
	args := strings.Split(os.Getenv(privacyTaskEnv), "|")
	if len(args) == 1 {
		return
	}
	hitCount := 0
	failpoint.Hook = func(step string) {
		if step != args[0] {
			return
		}
		if fmt.Sprint(hitCount) == args[1] {
			fmt.Println("ready")
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}
		hitCount++
	}
	t.Fatalf("the task ended before %s: %v", args[0], runPrivacyTask(t.Context(), args[2], args[3]))
}

func (env *testEnv) killPrivacyTask(step string, passCount int, key string) {
	env.Helper()
	testName, _, _ := strings.Cut(env.Name(), "/")
	cmd := exec.CommandContext(env.ctx, os.Args[0], "-test.run=^"+testName+"$")
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s|%d|%s|%s", privacyTaskEnv, step, passCount, env.path, key))
	env.requireNoError(errorOf(cmd.StdinPipe()))
	stdout, err := cmd.StdoutPipe()
	env.requireNoError(err)
	env.requireNoError(cmd.Start())
	defer subprocess{cmd}.kill()
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	requireEqual(env, "the subprocess's output", line, "ready\n")
}

func (env *testEnv) requireOnlyOutboxFile() {
	env.Helper()
	files, err := os.ReadDir(filepath.Dir(env.path))
	env.requireNoError(err)
	requireEqual(env, "files", len(files), 1)
}

func TestRekey_ProcessKilled(t *testing.T) {
	serveIfPrivacySubprocess(t)
	for step, passCount := range map[string]int{"rekey:started": 0, "rekey:page": 1, "rekey:rewritten": 0, "compact:written": 0} {
		t.Run(step, func(t *testing.T) {
			runInRealTime(t, false, func(env *storeEnv) {
				env.reopenClient(client.WithoutDelivery())
				env.enqueueStudents("old", 600)
				env.closeClient()
				env.killPrivacyTask(step, passCount, oldKey)
				env.requireMarkers(env.readOutboxFile(), true, "old name")

				env.requireKeyError()
				env.reopenClient(withKeys(oldKey), client.WithoutDelivery())
				requireEqual(env.testEnv, "rekeying after the kill", env.status().Rekeying, true)
				env.requireNoError(env.client.Verify(env.ctx))
				env.closeClient()

				env.requireNoError(runPrivacyTask(env.ctx, env.path, newKey+oldKey))
				env.requireMarkers(env.readOutboxFile(), false, "old name")
				env.requireOnlyOutboxFile()
				env.reopenClient(withKeys(newKey))
				requireEqual(env.testEnv, "rekeying at the end", env.status().Rekeying, false)
				env.flush()
				env.requireStudentCount(600)
			})
		})
	}
}

func TestEraseStudent_ProcessKilled(t *testing.T) {
	serveIfPrivacySubprocess(t)
	for _, step := range []string{"erase:tombstone", "erase:page", "compact:copied"} {
		t.Run(step, func(t *testing.T) {
			runInRealTime(t, false, func(env *storeEnv) {
				env.reopenClient(client.WithoutDelivery())
				batch := env.client.Batch("batch")
				student := batch.CreateStudent(client.NewStudent{FullName: "erased-name"}, client.Named("sis:1"))
				for i := range 150 {
					batch.UpdateStudent(student, client.StudentPatch{FullName: new(fmt.Sprint("erased-name-", i))})
				}
				batch.CreateStudent(maryam)
				env.requireNoError(errorOf(batch.Enqueue(env.ctx)))
				env.closeClient()
				env.killPrivacyTask(step, 0, "")

				env.requireNoError(runPrivacyTask(env.ctx, env.path, ""))
				env.requireMarkers(env.readOutboxFile(), false, "erased-name")
				env.requireOnlyOutboxFile()
				env.reopenClient()
				env.flush()
				env.requireSingleEffect()
				requireEqual(env.testEnv, "the delivered student", env.server.Students()[0].FullName, maryam.FullName)
			})
		})
	}
}

// The copy has the values as they were before, so they end in the new file's free pages.
func TestCompact_ErasureDuringCopy(t *testing.T) {
	runInRealTime(t, false, func(env *storeEnv) {
		env.reopenClient(client.WithoutDelivery())
		env.enqueueCreate("sis:1", client.NewStudent{FullName: "erased-name"})
		eraseContext, interrupt := context.WithCancel(env.ctx)
		defer interrupt()
		failpoint.Hook = func(step string) {
			switch step {
			case "compact:copied":
				env.requireErrorIs(errorOf(env.client.EraseStudent(eraseContext, client.Ref("sis:1"))), context.Canceled)
			case "erase:page":
				interrupt()
			}
		}
		defer func() { failpoint.Hook = nil }()
		env.requireNoError(env.client.Compact(env.ctx))
		env.closeClient()
		failpoint.Hook = nil
		env.requireMarkers(env.readOutboxFile(), true, "erased-name")

		env.reopenClient() // it compacts again, and Close waits for that
		env.createStudent("sis:2", maryam, client.Delivered)
		env.closeClient()
		env.requireMarkers(env.readOutboxFile(), false, "erased-name")
	})
}
