package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/clock"
)

const (
	startRow        = "from start to the first send, ms"
	resumeRow       = "from start to the last school's send, ms"
	connectionsRow  = "peak connections"
	transactionsRow = "idle transactions per second"
	residentRow     = "idle resident size, MiB"
	unloadedRow     = "unloaded median, ms"
	loadedRow       = "p99 beside a backlog, ms"
	drainedRow      = "backlog writes sent meanwhile"

	// settleTime covers the manager's default idle timeout, and PostgreSQL's delay in publishing statistics.
	settleTime, idleTime = 13 * time.Second, 5 * time.Second
)

func benchmarkSchools(b *bench) error {
	withDirectory := func(use func(string) error) error {
		return b.withFile(func(path string) error { return use(filepath.Dir(path)) })
	}
	results, schoolCount := samples{}, b.scaleSize(1000)
	for _, s := range []store{{name: onBolt, withLocation: withDirectory}, {name: onPostgres, withLocation: b.withDatabase}} {
		if !b.rows.MatchString(cellName(startRow, s.name)) {
			continue
		}
		record := func(row string, value float64) {
			results.add(cellName(row, s.name), value)
			fmt.Fprintf(b.progress, "%s: %s\n", cellName(row, s.name), formatValue(value))
		}
		err := s.withLocation(func(location string) error {
			if err := b.measureReplica(location, schoolCount, record); err != nil {
				return err
			}
			return b.measureIsolation(location, record)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		valueOf := func(row string) float64 { return results.median(cellName(row, s.name)) }
		work := formatCount(schoolCount) + " schools, " + s.name
		b.recordTarget(work+", connections", valueOf(connectionsRow), atMost, 16, "")
		b.recordTarget(work+", first send", valueOf(startRow), under, 2000, " ms")
		b.recordTarget(work+", idle transactions", valueOf(transactionsRow), atMost, 2, "/s")
		b.recordTarget(work+", idle resident size", valueOf(residentRow), under, 100, " MiB")
		b.recordTarget(work+", p99 beside a backlog against the unloaded median", valueOf(loadedRow)/valueOf(unloadedRow), atMost, 2, "×")
	}
	b.printTable("Many schools", fmt.Sprintf("One round. A manager with default options starts in its own process on %s schools, each "+
		"with one pending write, and is measured again once all are idle. Then, with a %v round trip, one school makes %d send-and-wait "+
		"calls while another is draining %s writes; the drain is not run to its end.",
		formatCount(schoolCount), roundTrip, b.scaleSize(200), formatCount(b.scaleSize(100_000))),
		results.buildTable([]string{startRow, resumeRow, connectionsRow, transactionsRow, residentRow, unloadedRow, loadedRow, drainedRow}, []string{onBolt, onPostgres}))
	return nil
}

func schoolLabel(i int) string { return "school-" + strconv.Itoa(i) }

func (b *bench) fillSchools(location string, schoolCount int) error {
	return withManager(b.ctx, b.sink.url, location, func(m *client.Manager) error {
		return runConcurrently(b.ctx, 8, schoolCount, func(i int) error {
			c, err := m.Client(b.ctx, schoolLabel(i))
			if err != nil {
				return err
			}
			return b.enqueueStudents(c, 0, 1)
		})
	}, client.WithoutDelivery())
}

func (b *bench) measureReplica(location string, schoolCount int, record func(string, float64)) (err error) {
	if err := b.fillSchools(location, schoolCount); err != nil {
		return err
	}
	var monitor *pgx.Conn
	if isDatabaseURL(location) {
		monitor, err = pgx.Connect(b.ctx, location)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, monitor.Close(b.ctx)) }()
	}
	return b.sink.checkWriteCount(func() (int, error) {
		before, err := b.sink.writeCount()
		if err != nil {
			return 0, err
		}
		start := time.Now()
		return schoolCount, b.withReplica(location, func(pid int) error {
			if err := b.waitForWrites(before+1, nil); err != nil {
				return err
			}
			record(startRow, milliseconds(time.Since(start)))
			peakCount := 0
			err := b.waitForWrites(before+schoolCount, func() (err error) {
				var count int
				if monitor != nil {
					err = monitor.QueryRow(b.ctx, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'waqar'`).Scan(&count)
				}
				peakCount = max(peakCount, count)
				return err
			})
			if err != nil {
				return err
			}
			record(resumeRow, milliseconds(time.Since(start)))
			if monitor != nil {
				record(connectionsRow, float64(peakCount))
			}
			return b.measureIdle(pid, monitor, record)
		})
	})
}

// waitForWrites polls the sink until it has received total writes. It calls sample, unless that is nil, at each poll.
func (b *bench) waitForWrites(total int, sample func() error) error {
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	for {
		count, err := b.sink.writeCount()
		if err == nil && sample != nil {
			err = sample()
		}
		if err != nil || count >= total {
			return err
		}
		if err := clock.Sleep(ctx, 20*time.Millisecond); err != nil {
			return fmt.Errorf("the sink has %d of %d writes: %w", count, total, err)
		}
	}
}

// measureIdle counts transactions unless monitor is nil.
func (b *bench) measureIdle(pid int, monitor *pgx.Conn, record func(string, float64)) error {
	scaleTime := func(d time.Duration) time.Duration { return time.Duration(float64(d) * min(b.scale, 1)) }
	var counts [2]int
	for i, delay := range []time.Duration{settleTime, idleTime} {
		err := clock.Sleep(b.ctx, scaleTime(delay))
		if err == nil && monitor != nil {
			err = monitor.QueryRow(b.ctx, `SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()`).Scan(&counts[i])
		}
		if err != nil {
			return err
		}
	}
	if monitor != nil {
		record(transactionsRow, perSecond(counts[1]-counts[0], scaleTime(idleTime)))
	}
	output, err := exec.CommandContext(b.ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return fmt.Errorf("reading the resident size with ps: %w", err)
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	record(residentRow, kibibytes/1024)
	return err
}

func (b *bench) measureIsolation(location string, record func(string, float64)) error {
	withSchool := func(label string, use func(*client.Client) error, options ...client.ManagerOption) error {
		return withManager(b.ctx, b.sink.url, location, func(m *client.Manager) error {
			c, err := m.Client(b.ctx, label)
			if err != nil {
				return err
			}
			return use(c)
		}, append(options, client.WithHeader(delayHeader, roundTrip.String()))...)
	}
	timeCalls := func(row, refPrefix string, callCount int, quantile float64) error {
		return withSchool(schoolLabel(0), func(c *client.Client) error {
			times := make([]float64, callCount+1)
			for i := range times {
				start := time.Now()
				if _, err := c.Sessions.Create(b.ctx, refPrefix+strconv.Itoa(i), client.NewSession{Date: client.DateOf(start)}); err != nil {
					return err
				}
				times[i] = milliseconds(time.Since(start))
			}
			sorted := slices.Sorted(slices.Values(times[1:])) // the first call opens a connection
			record(row, sorted[int(quantile*float64(callCount-1))])
			return nil
		})
	}
	if err := timeCalls(unloadedRow, "unloaded:", b.scaleSize(30), 0.5); err != nil {
		return err
	}
	err := withSchool(schoolLabel(1), func(c *client.Client) error { return b.enqueueStudents(c, 1, 1+b.scaleSize(100_000)) }, client.WithoutDelivery())
	if err != nil {
		return err
	}
	before, err := b.sink.writeCount()
	if err != nil {
		return err
	}
	if err := timeCalls(loadedRow, "loaded:", b.scaleSize(200), 0.99); err != nil {
		return err
	}
	after, err := b.sink.writeCount()
	record(drainedRow, float64(after-before-b.scaleSize(200)-1))
	return err
}
