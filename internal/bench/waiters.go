package main

import (
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/waqargo/waqar-go/client"
)

const (
	// rejectionPeriod makes 5% of the writes rejected.
	rejectionPeriod = 20
	// waiterRoundTrip spreads the outcomes over many commits.
	waiterRoundTrip = 10 * time.Millisecond
)

func newRejectedStudent(i int) client.NewStudent {
	student := newStudent(i)
	student.FullName = rejectedName
	return student
}

// withoutLogs discards the lines that are logged for each new outbox and each rejection.
func withoutLogs() client.Option { return client.WithLogger(slog.New(slog.DiscardHandler)) }

func benchmarkWaiters(b *bench) error {
	const column, noneRow, someRow = "CPU time, ms", "none rejected", "5% rejected"
	callerCount, results := b.scaleSize(5000), samples{}
	err := b.runTrials(b.rounds, results, []trial{
		{cellName(noneRow, column), func() (float64, error) { return b.measureWaiters(callerCount, false) }},
		{cellName(someRow, column), func() (float64, error) { return b.measureWaiters(callerCount, true) }},
	})
	if err != nil {
		return err
	}
	b.printTable("Many waiting callers", fmt.Sprintf("On bbolt, %s callers each make one send-and-wait call at the same time, and the sink responds "+
		"after %v. The CPU time is that of the SDK's process.", formatCount(callerCount), waiterRoundTrip),
		results.buildTable([]string{noneRow, someRow}, []string{column}))
	b.recordTarget(formatCount(callerCount)+" waiting callers with 5% rejected, CPU time against none rejected",
		results.median(cellName(someRow, column))/results.median(cellName(noneRow, column)), atMost, 1.5, "×")
	return nil
}

func (b *bench) measureWaiters(callerCount int, hasRejections bool) (cpuMilliseconds float64, err error) {
	call := func(c *client.Client, i int) error {
		if !hasRejections || i%rejectionPeriod != 0 {
			_, err := c.Students.Create(b.ctx, studentRef(i), newStudent(i))
			return err
		}
		_, err := c.Students.Create(b.ctx, studentRef(i), newRejectedStudent(i))
		if !errors.Is(err, client.ErrRejected) {
			return fmt.Errorf("write %d: expected a rejection, got %w", i, err)
		}
		return nil
	}
	err = b.withFile(func(path string) error {
		return b.withClient(b.boltStore(), path, func(c *client.Client) error {
			_, err := b.timeProfiledWrites(callerCount, func() error {
				before, beforeErr := readCPUTime()
				err := runConcurrently(b.ctx, callerCount, callerCount, func(i int) error { return call(c, i) })
				after, afterErr := readCPUTime()
				cpuMilliseconds = milliseconds(after - before)
				return errors.Join(beforeErr, err, afterErr)
			})
			return err
		}, client.WithHeader(delayHeader, waiterRoundTrip.String()))
	})
	return cpuMilliseconds, err
}

func readCPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
