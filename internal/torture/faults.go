//go:build unix

package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
)

// faultKind is a kind of process or database fault. Values with a colon are failpoint names.
type faultKind string

const (
	atRandom       faultKind = "at a random time"
	whileOpening   faultKind = "while opening"
	asApplied      faultKind = "as the server applies its write"
	beforeCommit   faultKind = "commit:before"
	afterCommit    faultKind = "commit:after"
	createWritten  faultKind = "create:written"
	createLinked   faultKind = "create:linked"
	compactWritten faultKind = "compact:written"
	compactRenamed faultKind = "compact:renamed"
	rekeyPage      faultKind = "rekey:page"
	rekeyRewritten faultKind = "rekey:rewritten"
	eraseTombstone faultKind = "erase:tombstone"
	erasePage      faultKind = "erase:page"

	stallAtRandom   faultKind = "stalled past its lease at a random time"
	stallAsApplied  faultKind = "stalled past its lease as the server applies its write"
	restartDatabase faultKind = "database restarted"

	snapshotSaved   faultKind = "snapshot of the outbox saved"
	otherSchoolKey  faultKind = "replica run with another school's API key"
	snapshotPutBack faultKind = "snapshot put back"
	outboxErased    faultKind = "outbox erased"
)

func (s faultKind) isKill() bool {
	return !slices.Contains([]faultKind{stallAtRandom, stallAsApplied, restartDatabase, snapshotSaved, otherSchoolKey, snapshotPutBack, outboxErased}, s)
}

const (
	// burstDuration is about how long a process takes to accept the writes between two faults.
	burstDuration = 40 * time.Millisecond
	// failpointTimeout bounds the wait for a failpoint, which is never reached if the writes run out first.
	failpointTimeout = 5 * time.Second
)

// scheduleFaults returns each kind once, as far as c.kills allows, and chooses the rest by weight.
func scheduleFaults(c config, random *rand.Rand) []faultKind {
	kinds := []faultKind{atRandom, asApplied, beforeCommit, afterCommit, whileOpening}
	weighted := slices.Concat(slices.Repeat(kinds[:4], 11), slices.Repeat(kinds[:1], 5), slices.Repeat(kinds[4:], 4))
	var creation []faultKind
	if c.database == nil {
		// A compaction copies the whole file, so it is rare. A file is created only once, at the start.
		kinds, weighted = append(kinds, compactWritten, compactRenamed), append(weighted, compactWritten, compactRenamed)
		creation = []faultKind{createWritten, createLinked}
	}
	if c.isEncrypted {
		kinds, weighted = append(kinds, privacyFaults...), slices.Concat(weighted, privacyFaults, privacyFaults)
	}
	faults := slices.Concat(creation, kinds)
	for len(faults) < c.kills {
		faults = append(faults, weighted[random.IntN(len(weighted))])
	}
	faults = faults[:c.kills]
	if c.database != nil {
		for range (c.kills + 9) / 10 {
			faults = append(faults, stallAtRandom, stallAsApplied, restartDatabase)
		}
	}
	shuffled := faults[min(len(creation), len(faults)):]
	random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	// A key that may not read can detect neither a lost outbox nor another school.
	if len(shuffled) > 0 && !c.isWriteOnly {
		middle := len(faults) - len(shuffled)/2
		for range (c.kills + 19) / 20 {
			faults = slices.Insert(faults, middle+random.IntN(len(faults)-middle+1), otherSchoolKey)
		}
		faults = slices.Insert(faults, middle, snapshotSaved)
	}
	return faults
}

// injectFault raises the submitter's limit to writes, and injects the fault while they are submitted.
func (r *run) injectFault(ctx context.Context, kind faultKind, writes int) error {
	replicaIndex := r.random.IntN(len(r.replicas))
	switch kind {
	case snapshotSaved:
		defer r.submitter.setWriteLimit(writes)
		return r.saveSnapshot(ctx)
	case otherSchoolKey:
		return r.runWithOtherKey(ctx, replicaIndex, writes)
	case createWritten, createLinked, whileOpening:
		if down := slices.Index(r.replicas, nil); down >= 0 {
			return r.killWhileOpening(ctx, kind, down, writes)
		}
		kind = atRandom // no replica is about to open
	}
	if err := r.startReplicas(ctx); err != nil {
		return err
	}
	// release sends a delayed response, once the replica is killed or stopped.
	release := func() {}
	var err error
	switch p := r.replicas[replicaIndex]; kind {
	case beforeCommit, afterCommit:
		kind, err = r.waitForBreakpoint(p, breakpoint{string(kind), r.random.IntN(3)}, failpointTimeout, func() { r.submitter.setWriteLimit(writes) })
	case compactWritten, compactRenamed:
		r.submitter.setWriteLimit(writes)
		r.sleepRandom(burstDuration / 4)
		kind, err = r.waitForBreakpoint(p, breakpoint{Step: string(kind)}, progressTimeout, func() { _, _ = callChild[empty](p, "Compact", "") })
	case rekeyPage, rekeyRewritten, eraseTombstone, erasePage:
		return r.killDuringPrivacyTask(ctx, kind, replicaIndex, writes)
	case asApplied, stallAsApplied:
		var applied <-chan string
		applied, release = r.simulator.delayNextResponse()
		r.submitter.setWriteLimit(writes)
		kind, replicaIndex, err = r.findSender(applied, kind, replicaIndex)
	default:
		r.submitter.setWriteLimit(writes)
		r.sleepRandom(burstDuration)
	}
	switch {
	case err != nil:
		release()
		return err
	case kind == restartDatabase:
		r.recordFault(kind)
		return r.database.Restart()
	case !kind.isKill():
		return r.stallReplica(kind, replicaIndex, release)
	}
	r.killReplica(kind, replicaIndex)
	release()
	return nil
}

func (r *run) sleepRandom(maxDuration time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(maxDuration))))
}

// waitForBreakpoint returns once p is blocked at t. After timeout it returns atRandom, so that the following
// kill is counted as a random one.
func (r *run) waitForBreakpoint(p *process, t breakpoint, timeout time.Duration, trigger func()) (faultKind, error) {
	if _, err := callChild[empty](p, "SetBreakpoint", t); err != nil {
		return "", err
	}
	go trigger()
	hit := make(chan error, 1)
	go func() {
		_, err := callChild[empty](p, "WaitForBreakpoint", empty{})
		hit <- err
	}()
	select {
	case err := <-hit:
		return faultKind(t.Step), err
	case <-time.After(timeout):
		return atRandom, nil
	}
}

// findSender waits for a write to be applied, and returns the replica that awaits its response.
// If there is none, it returns fallback and the random variant of kind.
func (r *run) findSender(applied <-chan string, kind faultKind, fallback int) (faultKind, int, error) {
	select {
	case marker := <-applied:
		for i, p := range r.replicas {
			if sending, err := callChild[bool](p, "IsSending", marker); sending || err != nil {
				return kind, i, err
			}
		}
	case <-time.After(failpointTimeout):
	}
	if kind.isKill() {
		return atRandom, fallback, nil
	}
	return stallAtRandom, fallback, nil
}

// killWhileOpening kills a process that is creating the file, or recovering from the previous kill.
func (r *run) killWhileOpening(ctx context.Context, kind faultKind, replicaIndex, writes int) error {
	p, err := startProcess(ctx)
	if err != nil {
		return err
	}
	r.replicas[replicaIndex] = p
	r.submitter.setWriteLimit(writes)
	open := func() { _, _ = callChild[empty](p, "Open", r.target) }
	if kind == whileOpening {
		// An empty breakpoint waits for the process to start, so that the kill occurs during Open.
		_, err = callChild[empty](p, "SetBreakpoint", breakpoint{})
		go open()
		r.sleepRandom(max(r.openDuration, time.Millisecond))
	} else {
		kind, err = r.waitForBreakpoint(p, breakpoint{Step: string(kind)}, progressTimeout, open)
	}
	if err == nil {
		r.killReplica(kind, replicaIndex)
	}
	return err
}

func (r *run) killReplica(kind faultKind, replicaIndex int) {
	r.recordFault(kind)
	r.stopReplica(replicaIndex)
}

// stallReplica stops a replica until its lease has expired and another replica has committed: if it is
// stopped inside a transaction, the database must first abort that transaction.
func (r *run) stallReplica(kind faultKind, replicaIndex int, onStopped func()) error {
	p, other := r.replicas[replicaIndex], r.replicas[(replicaIndex+1)%len(r.replicas)]
	r.recordFault(kind)
	r.submitter.removeProcess(p)
	defer r.submitter.addProcess(p)
	err := p.cmd.Process.Signal(syscall.SIGSTOP)
	onStopped()
	if err != nil {
		return err
	}
	time.Sleep(lease * 3 / 2)
	if other != p {
		if _, err := callChild[empty](other, "Compact", listSchoolLabels(r.schoolCount)[0]); err != nil {
			return err
		}
	}
	r.sleepRandom(lease)
	return p.cmd.Process.Signal(syscall.SIGCONT)
}

func (r *run) recordFault(kind faultKind) {
	r.report.faults[kind]++
	if startedCount, _ := r.submitter.progress(); kind.isKill() && startedCount > r.simulator.Counts().Applied {
		r.report.busyKills++
	}
}
