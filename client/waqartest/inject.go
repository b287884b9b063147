package waqartest

import (
	"slices"
	"sync"
)

// Inject queues faults for the next writes. Each write takes the first that matches it.
// See [Fault.On] and [Fault.Times].
func (s *Server) Inject(faults ...Fault) {
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	for _, f := range faults {
		if f.repeats >= 0 {
			s.faults.queue = append(s.faults.queue, f)
		}
	}
}

// InjectFunc calls choose for every request, reads included, that takes no queued fault. Calls may
// overlap, and may use the server. It replaces the previous function; nil removes it.
func (s *Server) InjectFunc(choose func(Request) Fault) {
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	s.faults.chooser = choose
}

// ClearFaults removes all pending faults: queued, chosen by function and seeded.
func (s *Server) ClearFaults() {
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	s.faults.queue, s.faults.chooser, s.faults.seeded = nil, nil, nil
}

type faultInjector struct {
	mu      sync.Mutex
	queue   []Fault
	chooser func(Request) Fault
	seeded  *seededFaults
}

func (p *faultInjector) chooseFault(c *call, profile profile) Fault {
	p.mu.Lock()
	f, queued := p.dequeue(c.Request)
	chooser, seeded := p.chooser, p.seeded
	p.mu.Unlock()
	if queued {
		return f
	}
	if chooser != nil {
		f = chooser(c.Request)
	}
	if f.isNoOp() && seeded != nil && c.IsWrite() {
		f = seeded.nextFault(c, profile)
	}
	return f
}

func (p *faultInjector) dequeue(r Request) (Fault, bool) {
	i := slices.IndexFunc(p.queue, func(f Fault) bool {
		if f.operation == "" {
			return r.IsWrite()
		}
		return f.operation == r.Operation
	})
	if i < 0 {
		return Fault{}, false
	}
	f := p.queue[i]
	p.queue[i].repeats--
	if p.queue[i].repeats < 0 {
		// Shifts the few that were skipped, not the many that follow.
		copy(p.queue[1:], p.queue[:i])
		p.queue = p.queue[1:]
	}
	return f, true
}
