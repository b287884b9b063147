package engine

import (
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/internal/throttle"
)

// cycle holds the read-only inputs of one commit cycle.
type cycle struct {
	requests   []*commitRequest
	finished   []*task
	readEvents []readEvent
	// previous is the metadata after this process's last cycle.
	previous *record.Metadata
	// waitedRefs returns the refs that callers in this process are waiting for.
	waitedRefs    func() []string
	keys          *keyCache
	lease         *lease
	inFlightCount int

	mayPreclaim, maySend bool

	// reservation is the one output: the shared slots that the dispatcher must settle.
	reservation throttle.Reservation
}

// refs returns the refs that the cycle is sure to read.
func (c *cycle) refs() []string {
	refs := make([]string, 0, len(c.finished)+len(c.requests))
	for _, t := range c.finished {
		refs = append(refs, t.record.Ref)
	}
	for _, r := range c.requests {
		refs = append(refs, r.refs...)
	}
	return refs
}

// run does all the work of one commit.
func (c *cycle) run(tx *transaction, refs []string) {
	requests, maySend, leases := c.requests, c.maySend, leases{tx, c.lease}
	restorer{tx}.detectRollback(c.previous)
	if tx.meta.BackupAt != 0 {
		restorer{tx}.restorePage()
		tx.effects.dropLease, tx.effects.skippedRequests = true, true // the results of tasks are void
		return
	}
	var waitedRefs []string
	if tx.env.store.isShared() {
		inserter{tx}.adoptStaged()
		if tx.hasMoreStaged {
			requests, maySend, tx.effects.skippedRequests = nil, false, true
		}
		if tx.meta.LastOutcome != c.previous.LastOutcome { // another process has settled something
			waitedRefs = c.waitedRefs()
		}
	}
	tx.prefetch(append(refs, waitedRefs...))
	for _, ref := range waitedRefs {
		if r := tx.get(ref); r != nil && r.IsFinal() {
			tx.effects.settled = append(tx.effects.settled, r)
		}
	}

	for _, event := range c.readEvents {
		completer{tx}.recordRead(event)
	}
	for _, t := range c.finished {
		completer{tx}.completeTask(t)
	}
	for _, r := range requests {
		r.err = r.run(tx)
	}
	isWaitingToReap := leases.reapExpired(c.inFlightCount > 0)
	if maySend && !isWaitingToReap {
		c.schedule(tx, leases)
	}
	ordering{tx}.unblockDependents()
	tx.flush()
	leases.renewIfDue()
}

func (c *cycle) schedule(tx *transaction, leases leases) {
	replayWindow{tx}.expireWindows()
	retention{tx}.prunePage(false)
	if slots := tx.env.slots; slots != nil {
		c = slots.limitCycle(tx, c)
	}
	(&scheduler{transaction: tx, cycle: c, leases: leases}).claimDue()
	// Only a write that finalizes waits for a correction.
	if tx.env.store.isShared() && slices.ContainsFunc(tx.effects.tasks, func(t *task) bool { return t.record.Finalizes }) {
		inserter{tx}.abortOnStagedCorrection()
	}
	tx.meta.Throttle.DeleteIdle(tx.now)
	tx.wakeAt(tx.meta.PruneAt)
	tx.wakeAt(replayWindow{tx}.nextExpiry())
	tx.wakeAt(nextEscalation(tx))
}
