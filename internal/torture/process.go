//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
)

var errKilled = errors.New("the process was killed")

// process is the parent's handle on one child process.
type process struct {
	cmd      *exec.Cmd
	rpc      *rpc.Client
	killed   atomic.Bool
	killOnce sync.Once
}

// startProcess starts a child, which is killed when ctx ends. It has not opened the store yet.
func startProcess(ctx context.Context) (*process, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, executable)
	cmd.Env, cmd.Stderr = append(os.Environ(), childEnvVar+"=1"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &process{cmd: cmd, rpc: rpc.NewClient(pipes{out, in})}, nil
}

// callChild runs a method of [Child]. It returns errKilled if an injected kill interrupted the call.
func callChild[Reply, Args any](p *process, method string, args Args) (reply Reply, err error) {
	err = p.rpc.Call("Child."+method, args, &reply)
	_, isServerError := errors.AsType[rpc.ServerError](err)
	switch {
	case err == nil:
		return reply, nil
	case isServerError:
		return reply, fmt.Errorf("%s failed in a child: %w", method, err)
	case p.killed.Load():
		return reply, errKilled
	}
	return reply, fmt.Errorf("a child exited unexpectedly during %s: %w", method, err)
}

// kill sends SIGKILL, and waits until the process has exited and released its file lock.
func (p *process) kill() {
	p.killOnce.Do(func() {
		p.killed.Store(true)
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
}
