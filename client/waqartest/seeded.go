package waqartest

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"
)

// seededFaults uses only short delays, so that a large run on the real clock stays short.
type seededFaults struct {
	rate                         float64
	unprotected, direct, gateway []Fault

	mu     sync.Mutex
	random *rand.Rand
}

func newSeededFaults(seed uint64, rate float64) *seededFaults {
	const shortDelay = 20 * time.Millisecond
	beforeApplying := []Fault{
		Drop(), Portal(), Redirect(),
		Status(http.StatusRequestTimeout), Status(http.StatusInternalServerError), Status(http.StatusServiceUnavailable),
	}
	replayed := []Fault{LoseAnswer(), LoseAnswer(), CutOff(), Portal().AfterApplying(), Stall(shortDelay)}
	return &seededFaults{
		rate:        rate,
		unprotected: beforeApplying,
		direct:      slices.Concat(beforeApplying, replayed, []Fault{Status(http.StatusBadGateway).AfterApplying()}),
		gateway:     slices.Concat(beforeApplying, replayed, []Fault{LoseAnswer().SavedLate(shortDelay)}),
		random:      rand.New(rand.NewPCG(seed, seed)),
	}
}

func (s *seededFaults) nextFault(c *call, profile profile) Fault {
	kinds := s.direct
	switch {
	case !profile.honorsKey(c):
		kinds = s.unprotected
	case profile.gateway:
		kinds = s.gateway
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	sample := s.random.Float64()
	if sample >= s.rate {
		return Fault{}
	}
	f := kinds[s.random.IntN(len(kinds))]
	// After these statuses the SDK looks for a create's effect, and a match needs an operator.
	startsLookup := f.status == http.StatusInternalServerError || (profile.gateway && f.status == http.StatusServiceUnavailable)
	if startsLookup && c.route != nil && c.route.creates {
		f = Drop()
	}
	// Whether a response is too large to save is only known once it exists.
	f.onlyIfReplayable = true
	return f
}
