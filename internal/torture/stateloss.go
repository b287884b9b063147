//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/waqargo/waqar-go/client"
)

// otherKeyDuration is how long a replica runs with another school's API key.
const otherKeyDuration = 300 * time.Millisecond

// saveSnapshot copies the outbox when every write submitted so far has been delivered.
func (r *run) saveSnapshot(ctx context.Context) error {
	err := r.waitUntil(ctx, func() (bool, error) {
		startedCount, _ := r.submitter.progress()
		return r.isDrained(startedCount)
	})
	if err != nil {
		return err
	}
	r.stopReplicas()
	// An outbox recognizes another school's key only by reading what it has delivered.
	r.otherTarget = r.target
	r.otherTarget.APIKeys = maps.Clone(r.target.APIKeys)
	for _, effect := range r.simulator.Effects() {
		r.otherTarget.APIKeys[effect.School] = r.simulator.otherSchool.APIKey
	}
	r.recordFault(snapshotSaved)
	return r.storage.Save()
}

// runWithOtherKey restarts a replica with another school's API key, and closes it while it has writes to send.
func (r *run) runWithOtherKey(ctx context.Context, replicaIndex, writes int) error {
	r.stopReplica(replicaIndex)
	if err := r.startReplica(ctx, replicaIndex, r.otherTarget); err != nil {
		return err
	}
	r.recordFault(otherSchoolKey)
	r.submitter.setWriteLimit(writes)
	time.Sleep(otherKeyDuration)
	p := r.replicas[replicaIndex]
	r.submitter.removeProcess(p)
	_, err := callChild[empty](p, "Close", empty{})
	r.stopReplica(replicaIndex)
	return err
}

// loseState puts back the snapshot, and later erases the outbox. After each it submits the creates again,
// as a nightly job would, apart from those that no client can tell from a legitimate twin.
func (r *run) loseState(ctx context.Context, progress io.Writer) error {
	for _, loss := range []struct {
		kind           faultKind
		apply          func() error
		isIdentifiable func(write) bool
	}{
		{snapshotPutBack, r.storage.Revert, write.hasExternalID},
		{outboxErased, r.storage.Erase, func(w write) bool { return w.Op == createStudent || w.Op == createSession && !w.IsAnonymous }},
	} {
		var creates workload
		for _, w := range r.workload.writes {
			if loss.isIdentifiable(w) {
				creates.writes, creates.scenarios = append(creates.writes, w), append(creates.scenarios, scenario{{Writes: []write{w}}})
			}
		}
		if err := loss.apply(); err != nil {
			return err
		}
		r.recordFault(loss.kind)
		err := r.runPhase(ctx, creates.scenarios, progress, func(ctx context.Context) error { return r.resubmitCreates(ctx, creates.writes) })
		if err != nil {
			return fmt.Errorf("%s: %w", loss.kind, err)
		}
	}
	return nil
}

// resubmitCreates kills a replica halfway, and checks that each create ends with its resource's id.
func (r *run) resubmitCreates(ctx context.Context, creates []write) error {
	r.submitter.setWriteLimit(len(creates))
	err := r.waitUntil(ctx, func() (bool, error) {
		startedCount, _ := r.submitter.progress()
		return startedCount >= len(creates)/2, nil
	})
	if err != nil {
		return err
	}
	r.stopReplica(r.random.IntN(len(r.replicas)))
	outcomes, err := r.drainOutbox(ctx, creates)
	data := &r.report.runData
	for ref, stored := range outcomes {
		if stored.State != client.Delivered {
			data.missingRefs[ref] = true
		}
		data.resubmittedIDs[ref] = append(data.resubmittedIDs[ref], stored.ID)
		r.report.resubmittedCreates++
	}
	return err
}
