package engine

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/throttle"
)

// preclaims lets a backlog be claimed ahead of the free slots, so that requests need not stop for
// each commit. A pre-claimed task waits for a worker. It is revoked, and its write is queued again,
// if the scheduler might no longer claim it: after a failure, or for an urgent write, a decision or Close.
//
// A crash leaves pre-claimed writes in doubt, so this is used only if the server replays every write.
type preclaims struct {
	// generation increases with each event that revokes the pre-claimed tasks.
	generation      atomic.Uint64
	suspensionCount atomic.Int32
}

func (p *preclaims) revoke() { p.generation.Add(1) }

// suspend revokes the pre-claimed tasks, and allows no more until resume is called.
func (p *preclaims) suspend() (resume func()) {
	p.suspensionCount.Add(1)
	p.revoke()
	return func() { p.suspensionCount.Add(-1) }
}

func (p *preclaims) isAllowed() bool { return p.suspensionCount.Load() == 0 }

func (p *preclaims) isRevoked(t *task) bool {
	return t.isPreclaimed && p.generation.Load() != t.generation
}

// workerPool runs tasks outside any transaction, and reports each to the inbox.
type workerPool struct {
	env          *environment
	inbox        *inbox
	quota        *readQuota
	onKeyFetched func(scope, key string, err error)
	preclaims    preclaims

	// Probes end when the engine starts to close, and sends when the grace period has passed.
	sendContext, probeContext context.Context
	stopSending, stopProbes   context.CancelFunc
	ready                     chan *task
	goroutines                sync.WaitGroup

	mu      sync.Mutex
	running map[*task]struct{}

	// Owned by the dispatcher's goroutine.
	inFlightCount, workerCount int
	sweptGeneration            uint64
	isProbingDate              bool
}

func newWorkerPool(env *environment, inbox *inbox) *workerPool {
	p := &workerPool{env: env, inbox: inbox, ready: make(chan *task, 2*env.Concurrency), running: map[*task]struct{}{}}
	p.sendContext, p.stopSending = context.WithCancel(context.Background())
	p.probeContext, p.stopProbes = context.WithCancel(p.sendContext)
	return p
}

func (p *workerPool) close() {
	p.stopSending()
	close(p.ready)
	p.goroutines.Wait()
}

// enqueue passes a task to the workers. There is one worker for each slot that has ever been used.
func (p *workerPool) enqueue(t *task) {
	p.inFlightCount++
	t.isPreclaimed = p.inFlightCount > p.env.Concurrency
	p.ready <- t
	if p.workerCount < min(p.inFlightCount, p.env.Concurrency) {
		p.workerCount++
		p.goroutines.Go(func() {
			for t := range p.ready {
				if t == nil {
					return
				}
				p.run(t)
			}
		})
	}
}

// stopWorkers ends the workers' goroutines. No task may be in flight.
func (p *workerPool) stopWorkers() {
	for ; p.workerCount > 0; p.workerCount-- {
		p.ready <- nil
	}
}

func (p *workerPool) run(t *task) {
	ctx, cancel := context.WithCancel(p.sendContext)
	defer cancel()
	p.mu.Lock()
	t.cancel, p.running[t] = cancel, struct{}{}
	p.mu.Unlock()

	t.slot = p.env.slots.newTaskSlot()
	worker{p}.executeTask(ctx, t)
	t.slot.release()
	t.slot = nil // an idle connection can refer to t.exposure, and must not keep the engine from being freed

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, t)
	p.inbox.addFinished(t)
	if t.interrupted != nil {
		close(t.interrupted)
	}
}

// interruptUnsent interrupts the tasks of refs that have sent nothing yet, and waits until they
// have been reported. It returns false if there were none.
func (p *workerPool) interruptUnsent(refs []string) bool {
	var interrupted []chan struct{}
	p.mu.Lock()
	for t := range p.running {
		if !t.isCheck && slices.Contains(refs, t.record.Ref) && t.interrupted == nil && (!t.isSending.Load() || t.exposure.IsDialing()) {
			t.interrupted = make(chan struct{})
			interrupted = append(interrupted, t.interrupted)
			t.cancel()
		}
	}
	p.mu.Unlock()
	for _, done := range interrupted {
		<-done
	}
	return len(interrupted) > 0
}

// takeRevoked removes the revoked tasks from the queue at once, since every worker may be busy with
// a slow request. generation is the one that the current cycle's tasks will carry.
func (p *workerPool) takeRevoked(generation uint64) (revoked []*task) {
	hasChanged := p.preclaims.generation.Load() != p.sweptGeneration
	p.sweptGeneration = generation
	if !hasChanged || p.inFlightCount <= p.env.Concurrency {
		return nil
	}
	for range len(p.ready) {
		select {
		case t := <-p.ready:
			if p.preclaims.isRevoked(t) {
				t.outcome.result = resultWithheld
				revoked = append(revoked, t)
			} else {
				p.ready <- t
			}
		default:
		}
	}
	p.inFlightCount -= len(revoked)
	return revoked
}

func (p *workerPool) fetchKeyInBackground(scope string) {
	p.goroutines.Go(func() {
		key, err := p.env.api.FetchAPIKey(p.sendContext, scope)
		p.onKeyFetched(scope, key, err)
	})
}

func (p *workerPool) newProbe(t *task) apiclient.Request {
	return apiclient.Request{Method: http.MethodGet, Target: p.env.ProbeTarget, AuthHeader: t.record.AuthHeader, AuthPrefix: t.record.AuthPrefix, APIKey: t.key.value}
}

// probeDateInBackground learns the server's clock before a replay. Any response gives it.
func (p *workerPool) probeDateInBackground(t *task) {
	if p.isProbingDate {
		return
	}
	p.isProbingDate = true
	request := p.newProbe(t)
	p.goroutines.Go(func() {
		defer p.inbox.post(func() { p.isProbingDate = false })
		for failureCount := 1; ; failureCount++ {
			p.env.api.Probe(p.probeContext, request)
			if p.env.api.Clock.IsFresh() {
				return
			}
			if err := clock.Sleep(p.probeContext, min(throttle.Backoff(failureCount), throttle.MaxProbeInterval)); err != nil {
				return
			}
		}
	})
}
