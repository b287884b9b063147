//go:build unix

// Torture kills real processes while they write through the client over a faulty network, and then
// verifies against the server's effects that no write was lost, duplicated, reordered or sent to the
// wrong school. A run with kills also uses another school's API key, puts back a snapshot and erases the outbox.
//
//	go run ./internal/torture -writes 100000 -kills 1000
//	go run ./internal/torture -writes 20000 -kills 100 -postgres -replicas 3
//	go run ./internal/torture -writes 10000 -kills 100 -postgres -schools 100
//
// The seed determines the workload, the sequence of faults and the kinds of kill, but not their timing.
// SIGKILL does not discard the kernel's page cache, so this does not test power loss.
//
// It exits with 1 on a violation or a run that could not finish, and with 2 on bad usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

// minWritesPerKill is the minimum that leaves writes in progress at each kill.
const minWritesPerKill = 20

var envelopesWithCode = []waqartest.Envelope{waqartest.EnvelopeDefault, waqartest.EnvelopeErrors, waqartest.EnvelopeDetail}

type config struct {
	writes, kills int
	faultRate     float64
	seed          uint64
	profile       string
	replicaCount  int
	// schoolCount above 1 selects a manager.
	schoolCount            int
	envelope               waqartest.Envelope
	usesHTTP2, isWriteOnly bool
	isEncrypted            bool
	// database is nil for a run on a file.
	database *pgtest.Server
}

func main() {
	serveIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := runCommand(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func runCommand(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var c config
	flags := flag.NewFlagSet("torture", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&c.writes, "writes", 5000, "writes in the workload")
	flags.IntVar(&c.kills, "kills", 50, "kills; -postgres adds two stalls and a restart of the database for every ten")
	flags.Float64Var(&c.faultRate, "faults", 0.2, "share of requests with a network fault, up to 0.5")
	flags.Uint64Var(&c.seed, "seed", 1, "seed of the workload, the faults and the kinds of kill")
	flags.StringVar(&c.profile, "profile", client.ProfileWaqar, "waqar or api360")
	postgres := flags.Bool("postgres", false, "use a temporary PostgreSQL server instead of a file")
	flags.IntVar(&c.replicaCount, "replicas", 0, "processes that share the database (default 3 with -postgres)")
	flags.IntVar(&c.schoolCount, "schools", 1, "schools that a manager in each replica serves; more than 1 needs -postgres")
	flags.StringVar((*string)(&c.envelope), "envelope", string(waqartest.EnvelopeDefault), fmt.Sprint("format of the API's errors, one of ", waqartest.Envelopes()))
	flags.BoolVar(&c.usesHTTP2, "http2", false, "serve HTTP/2 over TLS, and send GOAWAY frames")
	flags.BoolVar(&c.isWriteOnly, "write-only", false, "use API keys that may not read, and keep the outbox intact")
	flags.BoolVar(&c.isEncrypted, "encrypted", false, "encrypt the outbox, and also kill during rekeys and erasures")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if err := c.validateFlags(*postgres, flags.Args()); err != nil {
		fmt.Fprintln(stderr, "torture:", err)
		return 2
	}
	if *postgres {
		var err error
		c.database, err = pgtest.Start()
		if err != nil {
			fmt.Fprintln(stderr, "torture:", err)
			return 1
		}
		defer func() { _ = c.database.Close() }()
	}

	report, err := runTorture(ctx, c, stderr)
	result := verifyRun(report.runData)
	if report.duration > 0 {
		report.print(stdout, result)
	}
	if err != nil {
		fmt.Fprintln(stderr, "torture: the run did not finish, so pending writes count as lost:", err)
	}
	if err != nil || result.violationCount() > 0 {
		return 1
	}
	return 0
}

// validateFlags sets the default replica count, and validates the flags.
func (c *config) validateFlags(postgres bool, extra []string) error {
	if c.replicaCount == 0 {
		c.replicaCount = 1
		if postgres {
			c.replicaCount = 3
		}
	}
	switch {
	case len(extra) > 0:
		return fmt.Errorf("unexpected argument %q", extra[0])
	case c.writes < 1 || c.kills < 0 || c.kills > c.writes/minWritesPerKill:
		return fmt.Errorf("-writes must be positive, with at least %d for each of -kills", minWritesPerKill)
	case !(c.faultRate >= 0 && c.faultRate <= 0.5):
		return errors.New("-faults must be from 0 to 0.5")
	case c.replicaCount < 1 || c.replicaCount > 8 || c.replicaCount > 1 && !postgres:
		return errors.New("-replicas must be from 1 to 8, and more than 1 needs -postgres")
	case c.schoolCount < 1 || c.schoolCount > 1 && !postgres:
		return errors.New("-schools must be positive, and more than 1 needs -postgres")
	case !slices.Contains(waqartest.Envelopes(), c.envelope):
		return fmt.Errorf("-envelope must be one of %v, got %q", waqartest.Envelopes(), c.envelope)
	// The gateway repeats a finalize, and only the error code and a read can settle the resulting 409 promptly.
	case c.usesGateway() && (c.isWriteOnly || !slices.Contains(envelopesWithCode, c.envelope)):
		return fmt.Errorf("-profile %s excludes -write-only, and needs an -envelope among %v", c.profile, envelopesWithCode)
	}
	_, err := engine.LookupProfile(c.profile)
	return err
}
