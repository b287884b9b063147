package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/google/pprof/profile"

	"github.com/waqargo/waqar-go/client"
)

const (
	// syncDelay is added to each fsync and fdatasync. It is typical of a cloud disk.
	syncDelay = 2 * time.Millisecond
	// slowSyncVariable makes this executable run the slow-sync section, and names the file for its targets.
	slowSyncVariable = "WAQAR_BENCH_SLOW_SYNC"
	profileSuffix    = ".prof"

	warmUpColumn, backlogColumn = "64 callers, warm-up", "backlog"
)

// benchmarkSlowSync runs this executable again under strace. The sink, PostgreSQL and the command
// are started by that process, so the delay applies to every row.
func benchmarkSlowSync(b *bench) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return b.withFile(func(targetsPath string) error {
		args := slices.Concat([]string{"-f", "--seccomp-bpf", "-o", os.DevNull, "-e", "trace=fsync,fdatasync",
			"-e", fmt.Sprintf("inject=fsync,fdatasync:delay_exit=%d", syncDelay.Microseconds()), self}, b.args)
		cmd := exec.CommandContext(b.ctx, "strace", args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), slowSyncVariable+"="+targetsPath), b.out, b.progress
		// The whole group is signaled, so that the traced process removes its files and its server.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("running under strace: %w", err)
		}
		return b.mergeSlowSyncResults(targetsPath)
	})
}

func (b *bench) mergeSlowSyncResults(targetsPath string) error {
	var targets [][]string
	data, err := os.ReadFile(targetsPath)
	if err := errors.Join(err, json.Unmarshal(data, &targets)); err != nil {
		return err
	}
	b.targets = append(b.targets, targets...)
	data, err = os.ReadFile(targetsPath + profileSuffix)
	if errors.Is(err, fs.ErrNotExist) { // no selected row was profiled
		return nil
	} else if err != nil {
		return err
	}
	part, err := profile.ParseData(data)
	b.profiles = append(b.profiles, part)
	return err
}

// runIfSlowSync is the entry point of the process that benchmarkSlowSync starts.
func runIfSlowSync() {
	targetsPath := os.Getenv(slowSyncVariable)
	if targetsPath == "" {
		return
	}
	if err := runSlowSync(targetsPath); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func runSlowSync(targetsPath string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := parseFlags(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	if c.cpuProfile != "" {
		c.cpuProfile = targetsPath + profileSuffix
	}
	b := &bench{config: c, ctx: ctx, out: os.Stdout, progress: os.Stderr}
	defer func() { err = errors.Join(err, b.close()) }()
	for _, step := range []func() error{b.open, b.compareSlowSyncPeers, b.compareRoundTrip, b.writeProfile} {
		if err := step(); err != nil {
			return err
		}
	}
	data, err := json.Marshal(b.targets)
	return errors.Join(err, os.WriteFile(targetsPath, data, 0o600))
}

func (b *bench) compareSlowSyncPeers() error {
	syncTime, err := b.measureSyncTime()
	if err != nil {
		return err
	}
	one, many, all := load{oneCaller, 1, b.scaleSize(50)}, load{manyCallers, maxInFlight, b.scaleSize(3000)}, load{bulk, 0, b.scaleSize(15_000)}
	few := load{manyCallers, maxInFlight, b.scaleSize(128)}
	candidates := []candidate{
		{updateRow, []load{one, few}, b.timeMinimalOutbox(byUpdate)},
		{batchRow, []load{many}, b.timeMinimalOutbox(byBatch)},
		{goqiteRow, []load{few}, b.timeGoqite},
		{riverSQLiteRow, []load{few}, b.timeRiverOnSQLite},
		{riverPostgresRow, []load{one, many, all}, b.timeRiverOnPostgres},
		{fullBatchRow, []load{many}, b.timeMinimalOutbox(byFullBatch)},
		{groupRow, []load{many}, b.timeMinimalOutbox(byGroupCommit)},
	}
	for _, s := range b.stores() {
		candidates = append(candidates,
			candidate{s.name + waiting, []load{one, many}, b.timeSendAndWait(s)},
			candidate{s.name + enqueueing, []load{all}, b.timeEnqueue(s)})
	}
	results, rows, err := b.runCandidates(append(candidates, candidate{onBolt + byCommand, []load{all}, b.sendCommand(b.boltStore())}))
	if err != nil {
		return err
	}
	b.printTable("Slow sync", fmt.Sprintf("Writes per second, as above, with %v added to every `fsync` and `fdatasync` of every process, "+
		"PostgreSQL included, by `strace`. A sync then takes %.2f ms. Each cell has %s writes by 1 caller, %s by 64 (%s for the rows "+
		"that commit each write separately), or %s in bulk.", syncDelay, milliseconds(syncTime),
		formatCount(one.writes), formatCount(many.writes), formatCount(few.writes), formatCount(all.writes)),
		results.buildTable(rows, []string{oneCaller, manyCallers, bulk}))
	b.recordBoltTargets("Slow sync, bbolt", results, 1.5)
	return nil
}

func (b *bench) compareRoundTrip() error {
	b.responseDelay = roundTrip
	many, backlog := load{manyCallers, maxInFlight, b.scaleSize(40 * maxInFlight)}, load{backlogColumn, maxInFlight, b.scaleSize(80 * maxInFlight)}
	var warmUpRates []float64
	results, rows, err := b.runCandidates([]candidate{
		{plainRow, []load{many, backlog}, b.timePlainHTTP},
		{onBolt + waiting, []load{many}, func(l load) (time.Duration, error) { return b.timeAfterWarmUp(l, &warmUpRates) }},
		{onBolt + enqueueing, []load{backlog}, b.timeBacklog},
	})
	if err != nil {
		return err
	}
	results[cellName(onBolt+waiting, warmUpColumn)] = warmUpRates
	b.printTable("Slow sync and network latency", fmt.Sprintf("Writes per second, with the same slow sync and a sink that responds after %v. "+
		"64 callers make %s writes, after a warm-up of as many, in which the duplicate check lists the school before most writes. The backlog of %s writes is stored beforehand, and timed from opening the store until all are delivered.",
		roundTrip, formatCount(many.writes), formatCount(backlog.writes)), results.buildTable(rows, []string{warmUpColumn, manyCallers, backlogColumn}))
	ratio := func(row, column string) float64 {
		return results.median(cellName(row, column)) / results.median(cellName(plainRow, column))
	}
	b.recordTarget("Slow sync and latency, 64 waiting callers, against HTTP with no durability", ratio(onBolt+waiting, manyCallers), atLeast, 0.8, "×")
	b.recordTarget("Slow sync and latency, a backlog, against HTTP with no durability", ratio(onBolt+enqueueing, backlogColumn), atLeast, 0.95, "×")
	return nil
}

// timeAfterWarmUp runs l twice on one client. It times the second run, and appends the first's rate to warmUpRates.
func (b *bench) timeAfterWarmUp(l load, warmUpRates *[]float64) (time.Duration, error) {
	var warmUpTime time.Duration
	total, err := b.timeOnEmptyStore(b.boltStore(), 2*l.writes, func(c *client.Client) error {
		start := time.Now()
		if err := b.createStudents(c, l.callers, 0, l.writes); err != nil {
			return err
		}
		warmUpTime = time.Since(start)
		return b.createStudents(c, l.callers, l.writes, 2*l.writes)
	})
	*warmUpRates = append(*warmUpRates, perSecond(l.writes, warmUpTime))
	return total - warmUpTime, err
}

func (b *bench) timeBacklog(l load) (elapsed time.Duration, err error) {
	err = b.withFile(func(path string) error {
		s := &largeStore{path: path}
		if err := b.fillStore(s, l.writes); err != nil {
			return err
		}
		elapsed, err = b.timeProfiledWrites(l.writes, func() error {
			return b.withClient(b.boltStore(), path, func(c *client.Client) error { return c.Flush(b.ctx) })
		})
		return err
	})
	return elapsed, err
}
