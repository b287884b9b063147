package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
)

const (
	firstSendRow     = "from opening to the first delivery, ms"
	statusRow        = "`Writes.Status`, ms"
	statusCommandRow = "`waqar status`, ms"
)

// largeStore is a file that is measured with all its writes pending, and again with all delivered.
type largeStore struct {
	path string
	// size is the reported write count. stored is larger, so that no round drains the store below size.
	size, stored, delivered int
}

func (s *largeStore) column(state string) string { return formatCount(s.size) + " " + state }

func benchmarkLargeStores(b *bench) error {
	return b.withFile(func(smaller string) error {
		return b.withFile(func(larger string) error {
			return b.compareStores(&largeStore{path: smaller, size: b.scaleSize(100_000)}, &largeStore{path: larger, size: b.scaleSize(1_000_000)})
		})
	})
}

func (b *bench) compareStores(smaller, larger *largeStore) error {
	results, sample := samples{}, b.scaleSize(10_000)
	phases := []struct {
		state   string
		prepare func(*largeStore) error
		deliver func(*largeStore, *client.Client, int) error
	}{
		{"pending", func(s *largeStore) error { return b.fillStore(s, s.size+b.rounds*(sample+4*maxInFlight)) }, b.awaitDeliveries},
		{"delivered", b.drainStore, b.addDeliveries},
	}
	var columns []string
	for _, phase := range phases {
		var trials []trial
		for _, s := range []*largeStore{smaller, larger} {
			column := s.column(phase.state)
			columns = append(columns, column)
			if !b.rows.MatchString(cellName(rateRow, column)) {
				continue
			}
			fmt.Fprintln(b.progress, "preparing", column)
			if err := phase.prepare(s); err != nil {
				return err
			}
			trials = append(trials, trial{cellName(rateRow, column), func() (float64, error) {
				return b.runRound(s, sample, phase.deliver, func(row string, value float64) { results.add(cellName(row, column), value) })
			}})
		}
		if err := b.runTrials(b.rounds, results, trials); err != nil {
			return err
		}
		column := larger.column(phase.state)
		medianOf := func(row string) float64 { return results.median(cellName(row, column)) }
		b.recordTarget(column+", first delivery after opening", medianOf(firstSendRow), atMost, 1000, " ms")
		b.recordTarget(column+", rate against "+formatCount(smaller.size), medianOf(rateRow)/results.median(cellName(rateRow, smaller.column(phase.state))), atLeast, 0.8, "×")
		b.recordTarget(column+", heap", medianOf(heapRow), under, 100, " MiB")
		b.recordTarget(column+", `waqar status`", medianOf(statusCommandRow), under, 100, " ms")
	}
	var trials []trial
	for _, s := range []*largeStore{smaller, larger} {
		column := s.column("delivered")
		trials = append(trials, trial{cellName(stallRow, column), func() (float64, error) {
			if err := b.drainStore(s); err != nil {
				return 0, err
			}
			return b.measurePruning(s, func(row string, value float64) { results.add(cellName(row, column), value) })
		}})
	}
	if err := b.runTrials(1, results, trials); err != nil {
		return err
	}
	column := larger.column("delivered")
	b.recordTarget(column+", longest write during pruning and compaction", results.median(cellName(stallRow, column)), under, 250, " ms")
	b.recordTarget(column+", file size per pruned write", results.median(cellName(prunedSizeRow, column)), atMost, 250, " bytes")
	b.printTable("Large stores", fmt.Sprintf("Each round opens the bbolt file, which is in the page cache, and times %s deliveries: of "+
		"its pending writes, or of new ones from 64 waiting callers. The heap is the whole benchmark's, garbage included, sampled "+
		"every 5 ms. `waqar status` includes starting the process and opening the file. Finally each store is pruned and compacted, once, "+
		"while one caller sends and waits every %v.", formatCount(sample), probeInterval),
		results.buildTable([]string{firstSendRow, rateRow, heapRow, statusRow, statusCommandRow, pruneTimeRow, stallRow, prunedSizeRow}, slices.Compact(columns)))
	return nil
}

func (b *bench) fillStore(s *largeStore, writes int) error {
	s.stored = writes
	return b.withClient(b.boltStore(), s.path, func(c *client.Client) error { return b.enqueueStudents(c, 0, writes) }, client.WithoutDelivery())
}

func (b *bench) drainStore(s *largeStore) error {
	if s.stored == 0 {
		if err := b.fillStore(s, s.size); err != nil {
			return err
		}
	}
	return b.withCheckedClient(s, func(c *client.Client) error { return c.Flush(b.ctx) })
}

// withCheckedClient runs use on a delivering client, then compares the store's delivered count with the sink's.
func (b *bench) withCheckedClient(s *largeStore, use func(*client.Client) error, options ...client.Option) error {
	return b.sink.checkWriteCount(func() (int, error) {
		before := s.delivered
		if err := b.withClient(b.boltStore(), s.path, use, options...); err != nil {
			return 0, err
		}
		err := b.withClient(b.boltStore(), s.path, func(c *client.Client) error {
			status, err := c.Writes.Status(b.ctx)
			s.delivered = status.Delivered
			return err
		}, client.WithoutDelivery())
		return s.delivered - before, err
	})
}

// awaitDeliveries returns once the store has total writes delivered.
func (b *bench) awaitDeliveries(_ *largeStore, c *client.Client, total int) error {
	for {
		if status, err := c.Writes.Status(b.ctx); err != nil || status.Delivered >= total || status.Queued+status.Sending == 0 {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// addDeliveries creates students until the store has total writes delivered.
func (b *bench) addDeliveries(s *largeStore, c *client.Client, total int) error {
	from := s.stored
	s.stored = max(from, total)
	return b.createStudents(c, maxInFlight, from, s.stored)
}

// runRound runs one round on s. It returns the delivery rate, and records the other metrics.
func (b *bench) runRound(s *largeStore, sample int, deliver func(*largeStore, *client.Client, int) error, recordSample func(row string, value float64)) (rate float64, err error) {
	statusCommand, err := b.waqarCommand("status", "--outbox", s.path)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if _, _, err := runCommand(statusCommand); err != nil {
		return 0, err
	}
	recordSample(statusCommandRow, milliseconds(time.Since(start)))

	heap, err := measurePeakHeap(func() error {
		start := time.Now()
		return b.withCheckedClient(s, func(c *client.Client) error {
			if err := deliver(s, c, s.delivered+1); err != nil {
				return err
			}
			recordSample(firstSendRow, milliseconds(time.Since(start)))
			return b.runProfiled(func() error {
				sampleStart := time.Now()
				before, err := c.Writes.Status(b.ctx)
				if err != nil {
					return err
				}
				recordSample(statusRow, milliseconds(time.Since(sampleStart)))
				if err := deliver(s, c, before.Delivered+sample); err != nil {
					return err
				}
				after, err := c.Writes.Status(b.ctx)
				rate = perSecond(after.Delivered-before.Delivered, time.Since(sampleStart))
				return err
			})
		})
	})
	recordSample(heapRow, heap)
	return rate, err
}
