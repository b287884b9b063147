// Bench times the SDK and its peers on the same work in one run, and prints Markdown tables.
//
//	go -C internal/bench run .
//	go -C internal/bench run . -sections peers -rows 'waqar-go on bbolt.*64' -cpuprofile /tmp/cpu.prof
//
// It needs PostgreSQL's binaries, strace, and a C compiler for the peers' SQLite driver. A missed
// target is reported in the tables; the exit code is 1 only if work failed or the sink's count is wrong.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

type section struct {
	name string
	run  func(*bench) error
}

var sections = []section{
	{"peers", benchmarkPeers},
	{"slow", benchmarkSlowSync},
	{"spread", benchmarkSpread},
	{"waiters", benchmarkWaiters},
	{"attendance", benchmarkAttendance},
	{"commits", benchmarkCommits},
	{"quota", benchmarkQuota},
	{"paths", benchmarkPaths},
	{"large", benchmarkLargeStores},
	{"send", benchmarkLongInput},
	{"schools", benchmarkSchools},
}

type config struct {
	sections   []string
	rows       *regexp.Regexp
	scale      float64
	rounds     int
	longRounds int
	dir        string
	cpuProfile string
	// args are the arguments from which the other fields were parsed.
	args []string
}

func main() {
	serveIfSink()
	serveIfReplica()
	runIfSlowSync()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := runMain(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func runMain(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 2
	}
	if err := run(ctx, c, stdout, stderr); err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 1
	}
	return 0
}

func parseFlags(args []string, stderr io.Writer) (c config, err error) {
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	chosen := flags.String("sections", strings.Join(names, ","), "sections to run")
	rows := flags.String("rows", "", "run only the cells whose `regexp` matches \"row/column\", as the progress lines name them")
	flags.Float64Var(&c.scale, "scale", 1, "multiplies every size; the targets are meant for 1")
	flags.IntVar(&c.rounds, "rounds", 3, "interleaved rounds, of which the median is reported")
	flags.IntVar(&c.longRounds, "long-rounds", 1, "rounds of the sections quota, paths and send")
	flags.StringVar(&c.dir, "dir", os.TempDir(), "directory for temporary files; it should be on a real disk, with 10 GB free")
	flags.StringVar(&c.cpuProfile, "cpuprofile", "", "write a CPU profile of the timed part of our in-process rows to `file`")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	c.args, c.sections = args, strings.Split(*chosen, ",")
	for _, name := range c.sections {
		if !slices.Contains(names, name) {
			return c, fmt.Errorf("-sections: %q is not one of %s", name, strings.Join(names, ", "))
		}
	}
	if flags.NArg() > 0 {
		return c, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if !(c.scale > 0 && c.scale <= 100) || min(c.rounds, c.longRounds) < 1 {
		return c, errors.New("-scale must be above 0 and at most 100, and -rounds and -long-rounds at least 1")
	}
	c.rows, err = regexp.Compile(*rows)
	if err != nil {
		return c, fmt.Errorf("-rows: %w", err)
	}
	return c, nil
}

func run(ctx context.Context, c config, out, progress io.Writer) (err error) {
	b := &bench{config: c, ctx: ctx, out: out, progress: progress}
	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.open(); err != nil {
		return err
	}
	if err := b.printEnvironment(); err != nil {
		return err
	}
	for _, s := range sections {
		if !slices.Contains(c.sections, s.name) {
			continue
		}
		if err := s.run(b); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	b.printTargets()
	return b.writeProfile()
}
