package model

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

// maxStall exceeds the attempt timeout.
const maxStall = 40 * time.Second

var (
	commonFaults = []waqartest.Fault{
		waqartest.LoseAnswer(), waqartest.LoseAnswer(), waqartest.LoseAnswer(), waqartest.LoseAnswer(), waqartest.Drop(), waqartest.CutOff(),
		waqartest.Portal(), waqartest.Portal().AfterApplying(), waqartest.Redirect(),
		waqartest.Status(408), waqartest.Status(500), waqartest.Status(503).RetryAfter("5"),
		waqartest.FailAfterCommit(500), waqartest.FailAfterCommit(500),
		waqartest.Status(502).AfterApplying(), waqartest.ProxyPage(504).AfterApplying(),
		waqartest.Status(429).RetryAfter("1"), waqartest.Status(403).FromProvider(),
		waqartest.ProxyPage(401), waqartest.ProxyPage(403).AfterApplying(), waqartest.ProxyPage(404).AfterApplying(),
		waqartest.ProxyPage(421), waqartest.EmptyBody(429), waqartest.EmptyBody(502),
	}
	// These need an honored idempotency key. Without one, a stalled attempt can be applied after later
	// writes, and a proxy's second attempt is a new write.
	keyedFaults = slices.Concat(commonFaults, []waqartest.Fault{
		waqartest.Stall(time.Second), waqartest.Stall(maxStall), waqartest.LoseAnswer().SavedLate(time.Second),
		waqartest.LoseAnswer().RetriedUpstream(), waqartest.Stall(time.Second).RetriedUpstream(),
	})
	// lostServerError is a 500 after commit whose response is lost. Only an external_id reveals its effect.
	lostServerError = waqartest.LoseAnswer().FromProvider()
	rejections      = []waqartest.Fault{waqartest.Status(400), waqartest.Status(404), waqartest.Status(422).FromProvider(), waqartest.ProxyPage(413)}
	readFaults      = []waqartest.Fault{
		waqartest.Drop(), waqartest.Drop(), waqartest.CutOff(), waqartest.Portal(), waqartest.Redirect(), waqartest.Status(500),
		waqartest.Status(429).RetryAfter("1"), waqartest.ProxyPage(403), waqartest.ProxyPage(404), waqartest.ProxyPage(502),
	}
)

// These are shares of the fault rate.
const rejectionShare, lostErrorShare, goAwayShare = 0.15, 0.2, 0.1

type faultSource struct {
	usesGateway, mayRead bool
	// sendGoAway is nil on HTTP/1.1.
	sendGoAway func()

	mu     sync.Mutex
	random *rand.Rand
	rate   float64
	// rejected makes the rejection of an idempotency key permanent. If it is nil, a replay may succeed.
	rejected map[string]waqartest.Fault
}

func (f *faultSource) setRate(rate float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rate = rate
}

func (f *faultSource) chooseFault(r waqartest.Request) waqartest.Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if rejection, found := f.rejected[r.Key]; found {
		return rejection
	}
	sample := f.random.Float64()
	switch {
	case sample >= f.rate:
		return waqartest.Fault{}
	case f.sendGoAway != nil && sample > f.rate*(1-goAwayShare):
		f.sendGoAway()
		return waqartest.Fault{}
	case !r.IsWrite():
		return chooseRandom(f.random, readFaults)
	case sample < f.rate*rejectionShare:
		rejection := chooseRandom(f.random, rejections)
		if f.rejected != nil {
			f.rejected[r.Key] = rejection
		}
		return rejection
	case f.mayRead && strings.Contains(r.Body, `"external_id"`) && sample < f.rate*(rejectionShare+lostErrorShare):
		return lostServerError
	case f.usesGateway && !strings.HasPrefix(r.Operation, "create") && r.Method != "PUT":
		return chooseRandom(f.random, commonFaults)
	}
	return chooseRandom(f.random, keyedFaults)
}

func chooseRandom[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }
