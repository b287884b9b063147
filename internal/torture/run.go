//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/torture/snapshot"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// progressTimeout exceeds the maximum backoff.
	progressTimeout = 90 * time.Second
	// maxBacklog limits how far submission may run ahead of delivery, so that both last the whole run.
	maxBacklog = 1000
	// operatorInterval is the interval between checks for unknown and rejected writes.
	operatorInterval = 250 * time.Millisecond
)

// run is one torture run. Only submitter, simulator and the atomic counts are shared between goroutines.
type run struct {
	config
	workload  workload
	random    *rand.Rand
	simulator *simulator
	// otherTarget has another school's API key.
	target, otherTarget target
	storage             snapshot.Store
	submitter           *submitter
	// replicas has nil for each that is down.
	replicas []*process
	// openDuration is how long the latest process took to open the store.
	openDuration    time.Duration
	lastResolveTime time.Time
	injectedCount   atomic.Int64
	boundCount      atomic.Int64
	report          report
}

// runTorture executes a run. Even with an error, the report holds the data collected so far.
func runTorture(ctx context.Context, c config, progress io.Writer) (_ report, err error) {
	r := &run{
		config: c, workload: newWorkload(c.seed, c.writes, c.schoolCount), random: rand.New(rand.NewPCG(c.seed, 3)),
		replicas: make([]*process, c.replicaCount),
		report:   report{config: c, faults: map[faultKind]int{}, runData: runData{unknown: map[string]bool{}, resubmittedIDs: map[string][]string{}}},
	}
	r.simulator, err = startSimulator(c)
	if err != nil {
		return r.report, err
	}
	defer r.simulator.Close()
	removeStore, err := r.createStore()
	if err != nil {
		return r.report, err
	}
	defer func() { err = errors.Join(err, removeStore()) }()

	startTime := time.Now()
	e := &r.report.runData
	err = r.runPhase(ctx, r.workload.scenarios, progress, func(ctx context.Context) error {
		err := r.injectFaults(ctx)
		if err == nil {
			e.outcomes, err = r.drainOutbox(ctx, r.workload.writes)
		}
		return err
	})
	e.acknowledged, e.missingRefs, r.report.resubmitted = r.submitter.acknowledged, r.submitter.missingRefs, r.submitter.resubmitted
	if err == nil && r.report.faults[snapshotSaved] > 0 {
		err = r.loseState(ctx, progress)
	}
	r.simulator.Close()
	r.report.duration, r.report.counts = time.Since(startTime), r.simulator.Counts()
	e.usesGateway, e.isWriteOnly, e.writes = c.usesGateway(), c.isWriteOnly, r.workload.writes
	e.effects, e.serverErrors = r.simulator.Effects(), r.simulator.serverErrors
	return r.report, err
}

func (r *run) createStore() (remove func() error, err error) {
	r.target = target{URL: r.simulator.URL, APIKeys: r.simulator.apiKeys, Profile: r.profile, CertificatePEM: r.simulator.CertificatePEM()}
	if r.isEncrypted {
		r.target.EncryptionKeys = newEncryptionKeys()
	}
	if r.database == nil {
		directory, err := os.MkdirTemp("", "waqar-torture-")
		r.target.File = filepath.Join(directory, "outbox.db")
		r.storage = snapshot.File(r.target.File)
		return func() error { return os.RemoveAll(directory) }, err
	}
	r.target.Database, err = r.database.NewDatabase()
	r.storage = snapshot.Postgres(r.target.Database)
	return func() error { return nil }, err
}

// runPhase submits scenarios while control runs, and stops every process and goroutine before it returns.
func (r *run) runPhase(ctx context.Context, scenarios []scenario, progress io.Writer, control func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	r.submitter = newSubmitter(ctx, scenarios)
	var goroutines sync.WaitGroup
	goroutines.Go(func() { r.monitorProgress(ctx, stop, progress) })
	for range workerCount {
		goroutines.Go(func() {
			if err := r.submitter.runWorker(ctx); err != nil {
				stop(err)
			}
		})
	}
	err := control(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(err)
	r.stopReplicas()
	goroutines.Wait()
	return err
}

// injectFaults injects the scheduled faults, each during an equal share of the writes.
func (r *run) injectFaults(ctx context.Context) error {
	faults := scheduleFaults(r.config, r.random)
	backlog, writeLimit := min(maxBacklog, r.writes/4), 0
	for i, kind := range faults {
		// Nothing can be submitted until the file has been created.
		if kind != createWritten && kind != createLinked && kind != whileOpening {
			err := r.waitUntil(ctx, func() (bool, error) {
				startedCount, _ := r.submitter.progress()
				return startedCount >= writeLimit && r.simulator.Counts().Applied >= writeLimit-backlog, nil
			})
			if err != nil {
				return err
			}
		}
		writeLimit = (i + 1) * r.writes / (len(faults) + 1)
		if err := r.injectFault(ctx, kind, writeLimit); err != nil {
			return err
		}
		r.injectedCount.Add(1)
	}
	return nil
}

// isDrained reports whether writeCount writes have been acknowledged, and every stored write is delivered.
func (r *run) isDrained(writeCount int) (bool, error) {
	if _, acknowledged := r.submitter.progress(); acknowledged < writeCount {
		return false, nil
	}
	unresolved, err := callChild[int](r.replicas[0], "CountUnresolved", empty{})
	return unresolved == 0, err
}

// drainOutbox waits for writes to complete, with network faults still on, and returns their final states by ref.
func (r *run) drainOutbox(ctx context.Context, writes []write) (map[string]outcome, error) {
	r.submitter.setWriteLimit(len(writes))
	if err := r.waitUntil(ctx, func() (bool, error) { return r.isDrained(len(writes)) }); err != nil {
		return nil, err
	}
	refs := refsOf(writes)
	outcomes, err := callChild[[]outcome](r.replicas[0], "GetOutcomes", refs)
	if err != nil {
		return nil, err
	}
	outcomesByRef := map[string]outcome{}
	for i, ref := range refs {
		outcomesByRef[ref] = outcomes[i]
	}
	for _, label := range listSchoolLabels(r.schoolCount) {
		if _, err := callChild[empty](r.replicas[0], "Verify", label); err != nil {
			return outcomesByRef, err
		}
	}
	return outcomesByRef, nil
}

// waitUntil restarts killed replicas, and resolves stuck writes until done returns true.
func (r *run) waitUntil(ctx context.Context, done func() (bool, error)) error {
	if err := r.startReplicas(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := r.resolveStuckWrites(); err != nil {
			return err
		}
		if isDone, err := done(); isDone || err != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return context.Cause(ctx)
}

// startReplicas starts the replicas that are down.
func (r *run) startReplicas(ctx context.Context) error {
	for i, p := range r.replicas {
		if p != nil {
			continue
		}
		if err := r.startReplica(ctx, i, r.target); err != nil {
			return err
		}
	}
	return nil
}

// startReplica starts a replica, which accepts submissions only after the check for losses.
func (r *run) startReplica(ctx context.Context, replicaIndex int, t target) error {
	p, err := startProcess(ctx)
	if err != nil {
		return err
	}
	r.replicas[replicaIndex] = p
	startTime := time.Now()
	if _, err := callChild[empty](p, "Open", t); err != nil {
		return err
	}
	r.openDuration = time.Since(startTime)
	if err := r.submitter.checkAcknowledged(p); err != nil {
		return err
	}
	r.submitter.addProcess(p)
	return nil
}

// stopReplica kills a replica, unless it is down.
func (r *run) stopReplica(replicaIndex int) {
	if p := r.replicas[replicaIndex]; p != nil {
		r.submitter.removeProcess(p)
		p.kill()
		r.replicas[replicaIndex] = nil
	}
}

func (r *run) stopReplicas() {
	for i := range r.replicas {
		r.stopReplica(i)
	}
}

// resolveStuckWrites acts as an operator who can inspect the server's records, which unblocks later writes.
func (r *run) resolveStuckWrites() error {
	if time.Since(r.lastResolveTime) < operatorInterval {
		return nil
	}
	r.lastResolveTime = time.Now()
	writes, err := callChild[[]stuckWrite](r.replicas[0], "ListStuck", empty{})
	for _, w := range writes {
		id, hasCause := r.simulator.lookupEffect(w.Ref)
		switch {
		case w.Code == outbox.CodeAlreadyExists && id != "" && r.report.faults[snapshotPutBack] > 0:
			r.report.boundCount = int(r.boundCount.Add(1))
		case w.State == client.Rejected:
			return fmt.Errorf("%s was rejected with code %q", w.Ref, w.Code)
		default:
			r.report.runData.unknown[w.Ref] = hasCause
			if !hasCause {
				return fmt.Errorf("%s is unknown with code %q, although it received no 500, 502 or 504", w.Ref, w.Code)
			}
		}
		if _, err := callChild[empty](r.replicas[0], "Resolve", resolution{w, id}); err != nil {
			return err
		}
	}
	return err
}

// monitorProgress prints progress, and stops a run that makes none for progressTimeout.
func (r *run) monitorProgress(ctx context.Context, stop func(error), progress io.Writer) {
	const interval = 10 * time.Second
	last, lastChange := "", time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		_, acknowledged := r.submitter.progress()
		// Bindings are rounded down, so that an outbox that settles only its probes still counts as stalled.
		current := fmt.Sprintf("%d faults, %d acknowledged, %d applied, at least %d bound",
			r.injectedCount.Load(), acknowledged, r.simulator.Counts().Applied, r.boundCount.Load()/100*100)
		fmt.Fprintln(progress, current)
		if current != last {
			last, lastChange = current, time.Now()
		} else if time.Since(lastChange) > progressTimeout {
			stop(fmt.Errorf("no progress for %v", progressTimeout))
		}
	}
}
