package client_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

const subprocessActionEnv = "WAQAR_TEST_CHILD"

func TestMain(m *testing.M) {
	failpoint.VerifyEdits = true
	if action := os.Getenv(subprocessActionEnv); action != "" {
		runSubprocess(action, os.Args[1], os.Args[2], os.Args[3], os.Args[4])
	}
	os.Exit(pgtest.Main(m))
}

// runSubprocess performs action, prints "ready", and waits to be killed. The action is "create",
// "store", "resume", or the name of the compaction failpoint to stop at.
func runSubprocess(action, url, key, path, profile string) {
	waitForKill := func() {
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}
	options := []client.Option{client.WithProfile(profile)}
	if action != "create" && action != "resume" {
		options = append(options, client.WithoutDelivery())
	}
	failpoint.Hook = func(step string) {
		if step == action {
			waitForKill()
		}
	}
	c, err := client.Open(url, key, path, options...)
	switch {
	case err != nil, action == "resume":
	case action == "create" || action == "store":
		_, err = c.Students.EnqueueCreate(context.Background(), "sis:1", maryam)
	default:
		err = fmt.Errorf("compaction ended with %w, before %s", c.Compact(context.Background()), action)
	}
	if err != nil {
		log.Fatal(err)
	}
	waitForKill()
}

type subprocess struct {
	cmd *exec.Cmd
}

// startSubprocess starts another process on the outbox, and returns once it has performed action.
func (env *testEnv) startSubprocess(action string) subprocess {
	env.Helper()
	cmd := exec.CommandContext(env.ctx, os.Args[0], env.server.URL, env.key, env.path, env.profile)
	cmd.Env, cmd.Stderr = append(os.Environ(), subprocessActionEnv+"="+action), os.Stderr
	env.requireNoError(errorOf(cmd.StdinPipe()))
	stdout, err := cmd.StdoutPipe()
	env.requireNoError(err)
	env.requireNoError(cmd.Start())
	env.Cleanup(subprocess{cmd}.kill)
	env.requireNoError(errorOf(bufio.NewReader(stdout).ReadString('\n')))
	return subprocess{cmd}
}

func (c subprocess) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// killAtFirstEffect kills a process after the server applies its first write and before it responds.
func (env *testEnv) killAtFirstEffect(action string) {
	env.Helper()
	applied, killed := make(chan struct{}), make(chan struct{})
	env.server.OnApply(func(waqartest.Effect) {
		env.server.OnApply(nil)
		close(applied)
		<-killed
	})
	defer close(killed)
	process := env.startSubprocess(action)
	select {
	case <-applied:
	case <-env.ctx.Done():
		env.Fatal("the server applied nothing")
	}
	process.kill()
}
