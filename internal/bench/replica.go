package main

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// replicaVariable holds the sink's URL, and makes this executable run as a replica. Its argument is
// the database's location. A process of its own has a resident size that no other section affects.
const replicaVariable = "WAQAR_BENCH_REPLICA"

// serveIfReplica runs a manager with default options until EOF on standard input.
func serveIfReplica() {
	sinkURL := os.Getenv(replicaVariable)
	if sinkURL == "" {
		return
	}
	err := withManager(context.Background(), sinkURL, os.Args[1], func(*client.Manager) error {
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func isDatabaseURL(location string) bool { return strings.Contains(location, "://") }

// withManager opens a manager on a directory or a PostgreSQL URL.
func withManager(ctx context.Context, sinkURL, location string, use func(*client.Manager) error, options ...client.ManagerOption) (err error) {
	var db outbox.Database
	if isDatabaseURL(location) {
		db, err = postgres.OpenDatabaseURL(ctx, location)
	} else {
		db, err = bolt.OpenDirectory(location)
	}
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	m, err := client.NewManager(db, func(_ context.Context, label string) (client.SchoolConfig, error) {
		return client.SchoolConfig{BaseURL: sinkURL, APIKey: apiKey + "-" + label}, nil
	}, append(options, client.WithLogger(logger))...)
	if err != nil {
		return err
	}
	defer closeAndJoin(&err, m)
	return use(m)
}

// withReplica calls use while a replica's process runs.
func (b *bench) withReplica(location string, use func(pid int) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, location)
	cmd.Env, cmd.Stderr = append(os.Environ(), replicaVariable+"="+b.sink.url), os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	return errors.Join(use(cmd.Process.Pid), stdin.Close(), cmd.Wait())
}
