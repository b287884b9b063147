package main

import (
	"errors"
	"os"
	"time"

	"github.com/waqargo/waqar-go/client"
)

const (
	stallRow      = "longest write during pruning and compaction, ms"
	pruneTimeRow  = "pruning and compaction, s"
	prunedSizeRow = "file size per pruned write, bytes"

	// probeInterval spaces the writes that are timed during pruning.
	probeInterval = 20 * time.Millisecond
)

// withExpiredWindows moves a client's clock past the replay window of every stored write.
func withExpiredWindows() client.Option {
	return client.WithWallClock(func() time.Time { return time.Now().AddDate(0, 0, 9) })
}

// measurePruning prunes and compacts a store of delivered writes while one caller sends and waits.
func (b *bench) measurePruning(s *largeStore, recordSample func(row string, value float64)) (stallMilliseconds float64, err error) {
	prunedCount := s.stored
	err = b.withCheckedClient(s, func(c *client.Client) error {
		start, compacted := time.Now(), make(chan error, 1)
		go func() { compacted <- c.Compact(b.ctx) }()
		for isCompacted := false; !isCompacted; isCompacted = len(compacted) > 0 {
			callStart := time.Now()
			if err := b.createStudents(c, 1, s.stored, s.stored+1); err != nil {
				return err
			}
			s.stored, stallMilliseconds = s.stored+1, max(stallMilliseconds, milliseconds(time.Since(callStart)))
			b.sleep(probeInterval)
		}
		recordSample(pruneTimeRow, time.Since(start).Seconds())
		return errors.Join(<-compacted, b.checkPruned(c, prunedCount-1))
	}, withExpiredWindows())
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(s.path)
	if err != nil {
		return 0, err
	}
	recordSample(prunedSizeRow, float64(info.Size())/float64(s.stored))
	return stallMilliseconds, nil
}

func (b *bench) checkPruned(c *client.Client, studentIndex int) error {
	receipt, err := c.Writes.Get(b.ctx, studentRef(studentIndex))
	if err == nil && !receipt.Erased {
		return errors.New("the last write was not pruned")
	}
	return err
}
