//go:build unix

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
)

// workerCount is the number of scenarios submitted concurrently.
const workerCount = 16

// submitter represents the integrator's own durable state: it outlives the child processes, records
// what was acknowledged, and resubmits whatever was not.
type submitter struct {
	mu        sync.Mutex
	changed   sync.Cond
	scenarios []scenario
	// serving holds the processes that accept submissions.
	serving []*process
	// writeLimit and startedCount count writes. No submission starts once startedCount has reached writeLimit.
	writeLimit, startedCount int

	acknowledged, missingRefs map[string]bool
	// unchecked holds the refs acknowledged since the last checkAcknowledged.
	unchecked   []string
	resubmitted int
}

var errMissingWrite = errors.New("an acknowledged write is not in the store")

func newSubmitter(ctx context.Context, scenarios []scenario) *submitter {
	c := &submitter{scenarios: scenarios, acknowledged: map[string]bool{}, missingRefs: map[string]bool{}}
	c.changed.L = &c.mu
	context.AfterFunc(ctx, func() { c.update(func() {}) })
	return c
}

func (c *submitter) update(mutate func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mutate()
	c.changed.Broadcast()
}

// runWhen waits until condition is true, then calls action under the same lock. If ctx ends first,
// it returns the cause.
func (c *submitter) runWhen(ctx context.Context, condition func() bool, action func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ctx.Err() == nil && !condition() {
		c.changed.Wait()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	action()
	return nil
}

func (c *submitter) setWriteLimit(writes int) { c.update(func() { c.writeLimit = writes }) }
func (c *submitter) addProcess(p *process)    { c.update(func() { c.serving = append(c.serving, p) }) }

func (c *submitter) removeProcess(p *process) {
	c.update(func() { c.serving = slices.DeleteFunc(c.serving, func(other *process) bool { return other == p }) })
}

func (c *submitter) progress() (startedCount, acknowledged int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.startedCount, len(c.acknowledged)
}

func (c *submitter) nextScenario() (next scenario) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.scenarios) > 0 {
		next, c.scenarios = c.scenarios[0], c.scenarios[1:]
	}
	return next
}

// runWorker submits scenarios until none is left.
func (c *submitter) runWorker(ctx context.Context) error {
	for s := c.nextScenario(); s != nil; s = c.nextScenario() {
		for i := range s {
			if err := c.submitUntilAcknowledged(ctx, s, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// submitUntilAcknowledged submits s[next] until it is acknowledged. After a kill it restarts from the previous
// submission, like a caller whose own checkpoint was not saved yet.
func (c *submitter) submitUntilAcknowledged(ctx context.Context, s scenario, next int) error {
	err := c.runWhen(ctx, func() bool { return c.startedCount < c.writeLimit }, func() { c.startedCount += len(s[next].Writes) })
	for i := next; err == nil && i <= next; i++ {
		err = c.submit(ctx, s[i], i < next)
		if errors.Is(err, errKilled) {
			c.update(func() { c.resubmitted++ })
			i, err = max(next-1, 0)-1, nil
		}
	}
	return err
}

// submit sends s to a random process, so that one scenario passes through several replicas.
func (c *submitter) submit(ctx context.Context, s submission, acknowledgedBefore bool) error {
	var p *process
	err := c.runWhen(ctx, func() bool { return len(c.serving) > 0 }, func() { p = c.serving[rand.IntN(len(c.serving))] })
	if err != nil {
		return err
	}
	deduplicated, err := callChild[bool](p, "Submit", request{s})
	if err != nil {
		return err
	}
	refs := refsOf(s.Writes)
	if acknowledgedBefore && !deduplicated {
		return c.recordMissing(refs)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ref := range refs {
		c.acknowledged[ref] = true
	}
	c.unchecked = append(c.unchecked, refs...)
	return nil
}

// checkAcknowledged looks up the acknowledged writes in the store, before a resubmission can mask a loss.
func (c *submitter) checkAcknowledged(p *process) error {
	var refs, missing []string
	c.update(func() { refs, c.unchecked = c.unchecked, nil })
	outcomes, err := callChild[[]outcome](p, "GetOutcomes", refs)
	for i, outcome := range outcomes {
		if outcome.State == 0 {
			missing = append(missing, refs[i])
		}
	}
	if missing != nil {
		return c.recordMissing(missing)
	}
	return err
}

func (c *submitter) recordMissing(refs []string) error {
	c.update(func() {
		for _, ref := range refs {
			c.missingRefs[ref] = true
		}
	})
	return errMissingWrite
}
