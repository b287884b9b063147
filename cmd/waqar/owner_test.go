//go:build unix

package main

import (
	"os"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
)

func TestStatus_OwnerWithoutSocket(t *testing.T) {
	env := newTestEnv(t)
	env.openService()
	env.runCommand(1, "status").requireOutput(client.ErrLocked.Error(), "control.Socket()")
}

func TestSend_ThroughOwnerValidatesAndTimesOut(t *testing.T) {
	env := newTestEnv(t)
	env.openService(control.Socket(), client.WithSchool("noor"))
	env.withStdin(newStudentLine("a")).runCommand(2, "send", "--url", waqartest.Start(t).URL).requireOutput(client.ErrPinned.Error())
	env.withStdin(newStudentLine("a")).runCommand(2, "send", "--school", "huda").requireOutput(client.ErrPinned.Error())
	env.withStdin(newStudentLine("a"), `{"op":"createStudent","ref":"b","body":{}}`).runCommand(2, "send").requireOutput("line 2: full_name:")
	requireEqual(t, "requests", env.server.Counts().Requests, 0)
	requireEqual(t, "the owner", env.getStatus().Owner, os.Getpid())

	env.server.RevokeKey(env.server.APIKey)
	timedOut := decodeOne[report](env.withoutCredentials().withStdin(newStudentLine("a")).runCommand(3, "send", "--timeout", "300ms", "--json"))
	requireEqual(t, "pending", timedOut.Queued+timedOut.Sending, 1)
	env.server.AddKey(env.server.APIKey)
	env.runCommand(0, "resume")
	env.requireApplied(1)
}

func TestSend_FailoverAfterOwnerIsKilled(t *testing.T) {
	env := newTestEnv(t)
	env.server.Offline()
	first := env.withStdin(newStudentLines("a", 10)...).startCommand("send").waitForOutput("delivery is paused")
	requireEqual(t, "the owner", env.getStatus().Owner, first.cmd.Process.Pid)
	second := env.withStdin(newStudentLines("b", 10)...).startCommand("send").waitForOutput("has the outbox open")
	first.kill()
	requireNoError(t, env.server.Online())
	second.requireExit(0)
	env.runCommand(0, "resume")
	env.requireApplied(20)
	env.requireFiles("waqar.db")
}

func TestSend_FailoverWithoutAPIKey(t *testing.T) {
	env := newTestEnv(t)
	service := env.openService(control.Socket(), client.WithoutDelivery())
	p := env.withoutCredentials().withStdin(lessonLines...).startCommand("send").waitForOutput("does not deliver")
	requireNoError(t, service.Close())
	p.requireExit(3).requireOutput("cannot deliver")
	env.runCommand(0, "resume")
	env.requireApplied(4)
}

func TestSend_ConcurrentProcessesShareStore(t *testing.T) {
	env := newTestEnv(t).withStdin(newStudentLines("s", 200)...)
	for _, p := range []*process{env.startCommand("send"), env.startCommand("send"), env.startCommand("send")} {
		p.requireExit(0)
	}
	requireEqual(t, "students", len(env.server.Students()), 200)
	env.requireFiles("waqar.db")
}

func TestSend_SocketPathOccupied(t *testing.T) {
	env := newTestEnv(t)
	env.writeFile("waqar.db.sock", "unrelated file")
	env.withStdin(newStudentLine("a")).runCommand(0, "send").requireOutput("is not a socket")
	kept, err := os.ReadFile(env.path("waqar.db.sock"))
	requireNoError(t, err)
	requireEqual(t, "the existing file", string(kept), "unrelated file")
	env.requireApplied(1)
}
