package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"
)

// samples holds each metric's value in every round.
type samples map[string][]float64

func (s samples) add(name string, value float64) { s[name] = append(s[name], value) }

// median is NaN for a metric that was not measured.
func (s samples) median(name string) float64 { return median(s[name]) }

func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func medianTime(n int, do func(i int) error) (time.Duration, error) {
	times := make([]float64, n)
	for i := range n {
		start := time.Now()
		if err := do(i); err != nil {
			return 0, err
		}
		times[i] = float64(time.Since(start))
	}
	return time.Duration(median(times)), nil
}

// trial measures one cell of a table.
type trial struct {
	name string
	run  func() (float64, error)
}

func cellName(row, column string) string { return row + "/" + column }

// runTrials runs every chosen trial once a round, so that a change in machine load affects all equally.
func (b *bench) runTrials(rounds int, results samples, trials []trial) error {
	for round := range rounds {
		for _, t := range trials {
			if !b.rows.MatchString(t.name) {
				continue
			}
			value, err := t.run()
			if err == nil {
				err = b.ctx.Err()
			}
			if err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
			results.add(t.name, value)
			fmt.Fprintf(b.progress, "round %d: %s: %s\n", round+1, t.name, formatValue(value))
		}
	}
	return nil
}

// timeWrites times work, and checks that the sink received exactly writes requests during it.
func (b *bench) timeWrites(writes int, work func() error) (elapsed time.Duration, err error) {
	runtime.GC()
	err = b.sink.checkWriteCount(func() (int, error) {
		start := time.Now()
		err := work()
		elapsed = time.Since(start)
		return writes, err
	})
	return elapsed, err
}

// timeProfiledWrites is timeWrites for work that belongs in the CPU profile.
func (b *bench) timeProfiledWrites(writes int, work func() error) (elapsed time.Duration, err error) {
	err = b.runProfiled(func() error {
		elapsed, err = b.timeWrites(writes, work)
		return err
	})
	return elapsed, err
}

func (b *bench) runProfiled(work func() error) error {
	if b.cpuProfile == "" {
		return work()
	}
	var raw bytes.Buffer
	if err := pprof.StartCPUProfile(&raw); err != nil {
		return err
	}
	err := work()
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	part, err := profile.Parse(&raw)
	b.profiles = append(b.profiles, part)
	return err
}

func (b *bench) writeProfile() (err error) {
	if len(b.profiles) == 0 {
		return nil
	}
	merged, err := profile.Merge(b.profiles)
	if err != nil {
		return fmt.Errorf("-cpuprofile: %w", err)
	}
	file, err := os.Create(b.cpuProfile)
	if err != nil {
		return err
	}
	defer closeAndJoin(&err, file)
	return merged.Write(file)
}

func perSecond(n int, elapsed time.Duration) float64 { return float64(n) / elapsed.Seconds() }

// runConcurrently calls do for each index below n, from callers goroutines.
func runConcurrently(ctx context.Context, callers, n int, do func(i int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// chunkSize is how many writes go into one commit in bulk, for us and for the peers.
const chunkSize = 1000

func forEachChunk(from, to int, do func(from, to int) error) error {
	for ; from < to; from += chunkSize {
		if err := do(from, min(from+chunkSize, to)); err != nil {
			return err
		}
	}
	return nil
}

// measurePeakHeap samples this process's heap during work, garbage included, and returns the peak in MiB.
func measurePeakHeap(work func() error) (float64, error) {
	runtime.GC()
	done := make(chan error)
	go func() { done <- work() }()
	heap, peak := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
	for {
		metrics.Read(heap)
		peak = max(peak, heap[0].Value.Uint64())
		select {
		case err := <-done:
			return float64(peak) / (1 << 20), err
		case <-time.After(5 * time.Millisecond):
		}
	}
}
