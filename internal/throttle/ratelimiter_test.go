package throttle

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/clock"
)

// serverQuota is a server's quota: a token bucket, or with no burst a count for each second of its clock.
type serverQuota struct {
	rate, burst, spent float64
	since              clock.Timestamp
}

func (l *serverQuota) allows(now clock.Timestamp) bool {
	capacity := l.burst
	if capacity > 0 {
		l.since, l.spent = now, max(0, l.spent-now.Sub(l.since).Seconds()*l.rate)
	} else if capacity = l.rate; secondOf(now) != secondOf(l.since) {
		l.since, l.spent = now, 0
	}
	if l.spent+1 > capacity {
		return false
	}
	l.spent++
	return true
}

func secondOf(t clock.Timestamp) int64 { return int64(t) / int64(time.Second) }

// simulateBacklog sends 40 seconds' worth of requests over a 50 ms round trip, on a machine that stalls now
// and then. It returns the share of the quota used, and the share of requests refused.
func simulateBacklog(l serverQuota, slots int, seed uint64) (used, refused float64) {
	type request struct {
		sent, next clock.Timestamp // next is when it reaches the server, and then when its response arrives
		second     int64           // 0 until the server has responded
		allowed    bool
	}
	var (
		q                RateLimiter
		inFlight         []request
		passed, requests int
		random           = rand.New(rand.NewPCG(seed, 0))
		start            = clock.Timestamp(time.Hour).Add(time.Duration(random.Int64N(int64(time.Second))))
		now              = start
	)
	jitter := func(mean time.Duration) time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
	byTime := func(a, b request) int { return int(a.next - b.next) }
	for passed < int(40*l.rate) {
		for len(inFlight) > 0 && inFlight[0].next <= now {
			switch r := inFlight[0]; {
			case r.second == 0: // responses overtake each other
				back := r.next.Add(jitter(2 * time.Millisecond))
				inFlight = append(inFlight, request{r.sent, back, secondOf(r.next.Add(jitter(200 * time.Microsecond))), l.allows(r.next)})
			case r.allowed:
				q.RecordAccepted(now, r.sent, r.second)
				passed++
			default:
				q.RecordRefused(now, r.sent, time.Second)
			}
			inFlight = inFlight[1:]
			slices.SortFunc(inFlight, byTime)
		}
		commit := 300*time.Microsecond + jitter(700*time.Microsecond)
		if random.IntN(3000) == 0 {
			commit += time.Duration(random.IntN(60)) * time.Millisecond
		}
		for len(inFlight) < slots && max(q.HoldUntil, q.NextSendAt) <= now {
			q.RecordSend(now, 0)
			inFlight = append(inFlight, request{sent: now, next: now.Add(commit + 50*time.Millisecond + jitter(time.Millisecond))})
			requests++
			slices.SortFunc(inFlight, byTime)
		}
		now = now.Add(commit)
	}
	initialTokens := l.burst
	if initialTokens == 0 {
		initialTokens = l.rate
	}
	return float64(passed) / (l.rate*now.Sub(start).Seconds() + initialTokens), float64(requests-passed) / float64(requests)
}

func TestRateLimiter_LearnsQuotaThroughJitterAndStalls(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	for _, l := range []serverQuota{{rate: 200}, {rate: 200, burst: 20}, {rate: 200, burst: 50}, {rate: 200, burst: 200}} {
		for _, slots := range []int{32, 64} {
			shares := make([]float64, 40)
			for seed := range shares {
				used, refused := simulateBacklog(l, slots, uint64(seed))
				if shares[seed] = used; used < 0.85 || refused >= 0.02 {
					t.Errorf("burst %v, %d slots, seed %d: used %.3f of the quota, and %.3f were refused", l.burst, slots, seed, used, refused)
				}
			}
			if slices.Sort(shares); shares[len(shares)/2] < 0.9 {
				t.Errorf("burst %v, %d slots: the median share used is %.3f", l.burst, slots, shares[len(shares)/2])
			}
		}
	}
}
