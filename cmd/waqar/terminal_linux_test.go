package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSend_Terminal(t *testing.T) {
	env := newTestEnv(t)
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	requireNoError(t, err)
	defer func() { _ = master.Close() }()
	requireNoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	requireNoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	requireNoError(t, err)
	defer func() { _ = terminal.Close() }()
	var screen syncBuffer
	go func() { _, _ = io.Copy(&screen, master) }()

	p := env.newProcess(binaryPath, "send")
	p.cmd.Stdin = terminal
	p.start().requireExit(2).requireOutput("specify a file")

	env.server.RevokeKey(env.server.APIKey)
	p = env.withStdin(lessonLines...).newProcess(binaryPath, "send")
	p.cmd.Stderr = terminal
	p.start()
	waitUntil(t, "a bar is drawn", func() bool { return strings.Contains(screen.String(), "delivering") })
	env.server.AddKey(env.server.APIKey)
	p.requireExit(0).requireNotInOutput("delivering")
	env.requireApplied(4)
}

func TestStatus_StdoutWriteError(t *testing.T) {
	env := newTestEnv(t)
	env.withStdin(newStudentLine("a")).runCommand(0, "send", "--enqueue-only")
	env.runShell(1, "waqar status --json >/dev/full").requireOutput("writing the report")
}
