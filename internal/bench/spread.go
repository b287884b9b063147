package main

import (
	"fmt"
	"time"

	"github.com/waqargo/waqar-go/client"
)

// benchmarkSpread measures callers who rarely share a school, and so cannot share its commits.
func benchmarkSpread(b *bench) error {
	schoolCount := b.scaleSize(300)
	many := []load{{manyCallers, maxInFlight, b.scaleSize(3000)}}
	results, rows, err := b.runCandidates([]candidate{
		{riverPostgresRow, many, b.timeRiverOnPostgres},
		{onPostgres + waiting, many, func(l load) (time.Duration, error) { return b.timeSpread(l, schoolCount, true) }},
		{onPostgres + enqueueing, many, func(l load) (time.Duration, error) { return b.timeSpread(l, schoolCount, false) }},
	})
	if err != nil {
		return err
	}
	b.printTable("Callers spread over schools", fmt.Sprintf("Writes per second. 64 callers make %s writes through one manager, each to the "+
		"next of %d schools. Every school is open and has delivered one write beforehand. River has one queue.",
		formatCount(many[0].writes), schoolCount), results.buildTable(rows, []string{manyCallers}))
	for _, mode := range []string{waiting, enqueueing} {
		b.recordTarget(fmt.Sprintf("PostgreSQL, 64 callers over %d schools%s, against River", schoolCount, mode),
			results.median(cellName(onPostgres+mode, manyCallers))/results.median(cellName(riverPostgresRow, manyCallers)), atLeast, 1, "×")
	}
	return nil
}

func (b *bench) timeSpread(l load, schoolCount int, waits bool) (elapsed time.Duration, err error) {
	err = b.withDatabase(func(url string) error {
		return withManager(b.ctx, b.sink.url, url, func(m *client.Manager) error {
			// forEachIndex calls use for each index below n, with the client of that index's school.
			forEachIndex := func(n int, use func(c *client.Client, i int) error) error {
				return runConcurrently(b.ctx, l.callers, n, func(i int) error {
					c, err := m.Client(b.ctx, schoolLabel(i%schoolCount))
					if err != nil {
						return err
					}
					return use(c, i)
				})
			}
			create := func(c *client.Client, i int) error {
				_, err := c.Students.Create(b.ctx, studentRef(i), newStudent(i))
				return err
			}
			if err := forEachIndex(schoolCount, func(c *client.Client, i int) error { return create(c, l.writes+i) }); err != nil {
				return err
			}
			elapsed, err = b.timeProfiledWrites(l.writes, func() error {
				if waits {
					return forEachIndex(l.writes, create)
				}
				err := forEachIndex(l.writes, func(c *client.Client, i int) error {
					_, err := c.Students.EnqueueCreate(b.ctx, studentRef(i), newStudent(i))
					return err
				})
				if err != nil {
					return err
				}
				return forEachIndex(schoolCount, func(c *client.Client, _ int) error { return c.Flush(b.ctx) })
			})
			return err
		}, client.WithTotalConcurrency(maxInFlight))
	})
	return elapsed, err
}
