package engine

import (
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// claim stores a write as in flight under current, or under a new lease if that is nil.
func (e *testEnv) claim(ref string, current *lease) *task {
	e.insert(ref, record.Request{})
	return e.update(func(tx *transaction) {
		s := scheduler{transaction: tx, leases: leases{tx, current}}
		s.claim(tx.get(ref), apiKey{fingerprint: "key"})
	}).effects.tasks[0]
}

func (e *testEnv) reapAsAnotherProcess() {
	e.update(func(tx *transaction) { leases{transaction: tx}.reapExpired(false) })
}

func TestLeases_ReapedOnlyAfterTheTerm(t *testing.T) {
	e := newTestEnv(t, true)
	claimed := e.claim("a", nil)
	e.now = e.now.Add(e.env.Lease - time.Nanosecond)
	e.reapAsAnotherProcess()
	requireEqual(e, "lease within the term", e.get("a").LeaseID, claimed.lease.id)

	e.now = e.now.Add(time.Nanosecond)
	e.reapAsAnotherProcess()
	requireEqual(e, "lease after the term", e.get("a").LeaseID, "")
	requireEqual(e, "in doubt", e.get("a").Doubt.Confirmed, true)
}

func TestLeases_RenewalOutlastsASlowRequest(t *testing.T) {
	e := newTestEnv(t, true)
	claimed := e.claim("a", nil)
	for range 10 {
		e.now = e.now.Add(e.env.Lease / 2)
		e.update(func(tx *transaction) { leases{tx, claimed.lease}.renewIfDue() })
		e.reapAsAnotherProcess()
	}
	requireEqual(e, "lease", e.get("a").LeaseID, claimed.lease.id)
}

func TestLeases_ReapedLeaseIsVoid(t *testing.T) {
	e := newTestEnv(t, true)
	stale := e.claim("a", nil)
	e.now = e.now.Add(e.env.Lease)
	e.reapAsAnotherProcess()
	requireEqual(e, "the lease is taken again", e.claim("b", stale.lease).lease == stale.lease, false)

	stale.wasSent, stale.outcome = true, attemptOutcome{result: resultRefused, state: outbox.Rejected}
	e.update(func(tx *transaction) { completer{tx}.completeTask(stale) })
	requireEqual(e, "state after a late result", e.get("a").State, outbox.Sending)
}

func TestLeases_AbandonedLeaseInAFileWaitsForItsTasks(t *testing.T) {
	e := newTestEnv(t, false)
	claimed := e.claim("a", nil)
	e.update(func(tx *transaction) { requireEqual(e, "waiting", leases{transaction: tx}.reapExpired(true), true) })
	requireEqual(e, "lease", e.get("a").LeaseID, claimed.lease.id)
	e.reapAsAnotherProcess()
	requireEqual(e, "lease", e.get("a").LeaseID, "")
}
