//go:build unix

package postgres_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// The jobs of a replica in a process of its own.
const (
	deliver          = "deliver"
	stopAfterClaim   = "stop after claiming"
	stopHoldingLock  = "stop while holding the school's lock"
	childJobVariable = "WAQAR_TEST_CHILD"
)

// childMain is the other process of the tests below. It closes its client when its input ends.
func childMain(job, database, url, key string) error {
	ctx := context.Background()
	// The parent sends SIGSTOP when it reads the line, and another line once it has sent SIGCONT.
	input := bufio.NewReader(os.Stdin)
	stop := sync.OnceFunc(func() {
		fmt.Println("stop me")
		_, _ = input.ReadString('\n')
	})
	store, err := postgres.Open(ctx, database)
	if err != nil {
		return err
	}
	if job == stopHoldingLock {
		err := store.Update(ctx, func(tx outbox.Tx) error {
			stop()
			return tx.SetMeta([]byte("from a replica that was evicted"))
		})
		fmt.Println(err)
		return store.Close()
	}
	var callCount atomic.Int32
	resumed := make(chan struct{})
	c, err := client.OpenStore(url, "", store, client.WithLease(shortLease),
		client.WithCredentials(func(context.Context, string) (string, error) {
			// The source is called once before the claim, and again just before sending.
			if job == stopAfterClaim && callCount.Add(1) == 2 {
				stop()
				close(resumed)
			}
			return key, nil
		}))
	if err != nil {
		return err
	}
	if job == stopAfterClaim {
		<-resumed
	}
	_, _ = io.Copy(io.Discard, input)
	return c.Close()
}

func init() {
	if job := os.Getenv(childJobVariable); job != "" {
		if err := childMain(job, os.Getenv("DATABASE"), os.Getenv("URL"), os.Getenv("KEY")); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

type child struct {
	*testEnv
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (env *testEnv) startChild(job string) child {
	env.Helper()
	cmd := exec.CommandContext(env.ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childJobVariable+"="+job, "DATABASE="+env.url, "URL="+env.srv.URL, "KEY="+env.srv.APIKey, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	requireNoError(env, err)
	out, err := cmd.StdoutPipe()
	requireNoError(env, err)
	requireNoError(env, cmd.Start())
	c := child{env, cmd, in, bufio.NewReader(out)}
	env.Cleanup(c.kill)
	return c
}

func (c child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

func (c child) stall() { requireNoError(c, c.cmd.Process.Signal(syscall.SIGSTOP)) }

func (c child) stallWhenReady() {
	c.Helper()
	requireNoError(c, errorOf(c.out.ReadString('\n')))
	c.stall()
}

// finish wakes the process, has it close its client, which waits for its requests and records
// their outcomes, and returns what it printed.
func (c child) finish() string {
	c.Helper()
	requireNoError(c, c.cmd.Process.Signal(syscall.SIGCONT))
	requireNoError(c, c.in.Close())
	printed, err := io.ReadAll(c.out)
	requireNoError(c, err)
	requireNoError(c, c.cmd.Wait())
	return string(printed)
}

func TestLease_FencesLateFailure(t *testing.T) {
	for name, late := range map[string]waqartest.Fault{"a refusal": waqartest.Status(422), "a broken connection": waqartest.Drop()} {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			env.enqueueStudent(env.openReplica(client.WithoutDelivery()), "Maryam")
			waitForRequest, respond := env.blockFirstWrite(late)
			first := env.startChild(deliver)
			waitForRequest()
			first.stall()

			second := env.openReplica()
			before := env.waitForOutcome(second, "Maryam")
			respond()
			first.finish()

			requireEqual(t, "receipt", fmt.Sprint(env.getReceipt(second, "Maryam").History), fmt.Sprint(before.History))
			requireEqual(t, "state", env.getReceipt(second, "Maryam").State, client.Delivered)
			env.requireIdenticalAttempts(2)
			requireEqual(t, "students", env.studentNames(), "Maryam")
		})
	}
}

func TestLease_NoSendAfterExpiry(t *testing.T) {
	env := newTestEnv(t)
	env.enqueueStudent(env.openReplica(client.WithoutDelivery()), "Maryam")
	first := env.startChild(stopAfterClaim)
	first.stallWhenReady()
	env.waitForOutcome(env.openReplica(), "Maryam")
	first.finish()
	env.requireIdenticalAttempts(1)
	requireEqual(t, "students", env.studentNames(), "Maryam")
}

func TestLease_TakeoverFromKilledReplica(t *testing.T) {
	env := newTestEnv(t)
	other := env.openReplica(client.WithoutDelivery())
	env.enqueueStudent(other, "Maryam")
	waitForRequest, respond := env.blockFirstWrite(waqartest.LoseAnswer())
	first := env.startChild(deliver)
	waitForRequest()
	first.kill()
	respond()
	env.waitUntil("the write is applied", func() bool { return env.srv.Counts().Applied == 1 })

	env.openReplica()
	requireEqual(t, "id", env.waitForOutcome(other, "Maryam").ID, env.srv.Students()[0].ID.String())
	env.requireIdenticalAttempts(2)
	requireEqual(t, "students", env.studentNames(), "Maryam")
}

func TestUpdate_EvictsStalledLockHolder(t *testing.T) {
	env := newTestEnv(t)
	other := env.openReplica()
	stalled := env.startChild(stopHoldingLock)
	stalled.stallWhenReady()
	requireNoError(t, errorOf(other.Students.Create(env.ctx, "Maryam", newStudent("Maryam"))))

	printed, expected := stalled.finish(), outbox.ErrUnavailable.Error()
	requireEqual(t, "its commit", printed[:min(len(printed), len(expected))], expected)
	requireEqual(t, "state", env.getReceipt(other, "Maryam").State, client.Delivered)
}
