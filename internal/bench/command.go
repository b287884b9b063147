package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client"
)

// runCommand runs a command, and returns its standard output and error.
func runCommand(cmd *exec.Cmd) (stdout, stderr string, err error) {
	var out, diagnostics bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &diagnostics
	if err := cmd.Run(); err != nil {
		return "", "", fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(cmd.Path), cmd.Args[1], err, &out, &diagnostics)
	}
	return out.String(), diagnostics.String(), nil
}

func (b *bench) moduleDir(module string) (string, error) {
	dir, _, err := runCommand(exec.CommandContext(b.ctx, "go", "list", "-m", "-f", "{{.Dir}}", module))
	return strings.TrimSpace(dir), err
}

// waqarCommand prepares a run of the real command, built from the SDK's own module.
func (b *bench) waqarCommand(args ...string) (*exec.Cmd, error) {
	if b.commandPath == "" {
		root, err := b.moduleDir("github.com/waqargo/waqar-go")
		if err != nil {
			return nil, err
		}
		path, err := filepath.Abs(filepath.Join(b.tempDir, "waqar"))
		if err != nil {
			return nil, err
		}
		if _, _, err := runCommand(exec.CommandContext(b.ctx, "go", "-C", root, "build", "-o", path, "./cmd/waqar")); err != nil {
			return nil, err
		}
		b.commandPath = path
	}
	cmd := exec.CommandContext(b.ctx, b.commandPath, args...)
	cmd.Env = append(os.Environ(), "WAQAR_URL="+b.sink.url, "WAQAR_API_KEY="+apiKey)
	return cmd, nil
}

func writeLines(path string, lines int) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer closeAndJoin(&err, file)
	buffer := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffer)
	for i := range lines {
		body, err := json.Marshal(newStudent(i))
		if err := errors.Join(err, encoder.Encode(client.Call{Op: "createStudent", Ref: studentRef(i), Body: body})); err != nil {
			return err
		}
	}
	// Otherwise the input would be flushed to disk while the command is timed.
	return errors.Join(buffer.Flush(), file.Sync())
}

// sendLines times `waqar send` into an empty store, and returns its standard error.
func (b *bench) sendLines(s store, lines int, environment ...string) (elapsed time.Duration, stderr string, err error) {
	err = b.withFile(func(input string) error {
		if err := writeLines(input, lines); err != nil {
			return err
		}
		return s.withLocation(func(location string) error {
			cmd, err := b.waqarCommand("send", input, "--outbox", location, "--concurrency", strconv.Itoa(maxInFlight))
			if err != nil {
				return err
			}
			cmd.Env = append(cmd.Env, environment...)
			elapsed, err = b.timeWrites(lines, func() error {
				_, stderr, err = runCommand(cmd)
				return err
			})
			return err
		})
	})
	return elapsed, stderr, err
}

func (b *bench) sendCommand(s store) func(load) (time.Duration, error) {
	return func(l load) (time.Duration, error) {
		elapsed, _, err := b.sendLines(s, l.writes)
		return elapsed, err
	}
}
