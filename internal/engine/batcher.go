package engine

import "time"

const maxBatchDelay = 10 * time.Millisecond

// batcher delays a commit while pre-claimed tasks keep the workers busy, since one large commit takes
// less CPU time than several small ones. A fake clock measures no commit time, so it causes no delay.
type batcher struct {
	// commitTimes has the last two durations. The shorter bounds the delay, which ignores one large commit.
	commitTimes [2]time.Duration
}

func (b *batcher) recordCommit(commitTime time.Duration) {
	b.commitTimes = [2]time.Duration{commitTime, b.commitTimes[0]}
}

// waitForResults waits until count tasks have finished, a commit request arrives, or one commit time has passed.
func (b *batcher) waitForResults(in *inbox, count int) {
	delay := min(b.commitTimes[0], b.commitTimes[1], maxBatchDelay)
	if delay == 0 {
		return
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	for !in.isBatchReady(count) {
		select {
		case <-in.wake: // a cycle follows, so no signal is lost
		case <-timer.C:
			return
		}
	}
}
