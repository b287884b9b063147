//go:build unix

package main

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// These are shares of the fault rate, and add to the faults of [waqartest.SeededFaults].
const (
	serverErrorShare = 0.1
	proxyShare       = 0.15
	goAwayShare      = 0.05
)

var markerPattern = regexp.MustCompile(`"(?:notes?|title|guardian_name)":\s*"(w\d+(?:-school\d+)?)"`)

var (
	proxyPages = []waqartest.Fault{
		waqartest.ProxyPage(http.StatusForbidden), waqartest.ProxyPage(http.StatusNotFound), waqartest.EmptyBody(http.StatusMisdirectedRequest),
	}
	// keyedProxyFaults need an honored idempotency key.
	keyedProxyFaults = slices.Concat(proxyPages, []waqartest.Fault{
		waqartest.ProxyPage(http.StatusForbidden).AfterApplying(),
		waqartest.LoseAnswer().RetriedUpstream(), waqartest.Stall(burstDuration).RetriedUpstream(),
	})
)

func extractMarker(body string) string {
	if match := markerPattern.FindStringSubmatch(body); match != nil {
		return match[1]
	}
	return ""
}

// serverErrors counts the 500s, 502s and 504s that were injected into one write, apart from the seeded faults.
type serverErrors struct {
	// unsaved followed the write's effect, and the server saved no response for its key.
	total, unsaved int
}

// simulator wraps the server with the state that the parent needs during a run.
type simulator struct {
	*waqartest.Server
	config config
	// apiKeys is by school label. otherSchool is no part of the workload.
	apiKeys     map[string]string
	otherSchool *waqartest.School

	mu     sync.Mutex
	random *rand.Rand
	// ids holds, by marker, the id of each write's latest effect.
	ids map[string]string
	// serverErrors is by marker.
	serverErrors map[string]serverErrors
	onNextEffect func(marker string)
}

func startSimulator(c config) (*simulator, error) {
	options := []waqartest.Option{waqartest.SeededFaults(c.seed, c.faultRate), waqartest.ErrorEnvelope(cmp.Or(c.envelope, waqartest.EnvelopeDefault))}
	if c.usesGateway() {
		options = append(options, waqartest.API360())
	}
	if c.usesHTTP2 {
		options = append(options, waqartest.HTTP2())
	}
	server, err := waqartest.Listen("127.0.0.1:0", options...)
	if err != nil {
		return nil, err
	}
	s := &simulator{
		Server: server, config: c, apiKeys: map[string]string{}, otherSchool: server.AddSchool("other"), random: rand.New(rand.NewPCG(c.seed, 2)),
		ids: map[string]string{}, serverErrors: map[string]serverErrors{},
	}
	for _, label := range listSchoolLabels(c.schoolCount) {
		school := server.School
		if label != "" {
			school = server.AddSchool(label)
		}
		if c.isWriteOnly {
			school.SetScopes(school.APIKey, "students:write", "sessions:write", "attendance:write", "recitations:write")
		}
		s.apiKeys[label] = school.APIKey
	}
	server.OnApply(s.recordEffect)
	server.InjectFunc(s.chooseFault)
	return s, nil
}

func (c config) usesGateway() bool { return c.profile == client.ProfileAPI360 }

func (s *simulator) chooseFault(r waqartest.Request) waqartest.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	hasShare := func(share float64) bool { return s.random.Float64() < s.config.faultRate*share }
	if s.config.usesHTTP2 && hasShare(goAwayShare) {
		s.GoAway()
	}
	isCreate := r.Method == http.MethodPost && r.Operation != finalizeSession
	switch {
	case r.IsWrite() && r.Operation != finalizeSession && hasShare(serverErrorShare):
		return s.chooseServerError(r)
	case !hasShare(proxyShare):
		return waqartest.Fault{}
	case r.IsWrite() && (isCreate || !s.config.usesGateway()):
		return keyedProxyFaults[s.random.IntN(len(keyedProxyFaults))]
	}
	return proxyPages[s.random.IntN(len(proxyPages))]
}

// chooseServerError returns a 500, or a gateway's 502 or 504, from before or after the write is applied.
func (s *simulator) chooseServerError(r waqartest.Request) waqartest.Fault {
	before, after := waqartest.Status(http.StatusInternalServerError), waqartest.FailAfterCommit(http.StatusInternalServerError)
	if s.config.usesGateway() && s.random.IntN(2) == 0 {
		before, after = waqartest.ProxyPage(http.StatusBadGateway), waqartest.ProxyPage(http.StatusGatewayTimeout).AfterApplying()
	}
	marker, fault := extractMarker(r.Body), before
	counts := s.serverErrors[marker]
	counts.total++
	// Once a recitation is resolved as not applied, later writes may validly precede its retry.
	if r.Operation == createRecitation || s.random.IntN(3) > 0 {
		counts.unsaved++
		fault = after
	}
	s.serverErrors[marker] = counts
	return fault
}

func (s *simulator) recordEffect(e waqartest.Effect) {
	marker := extractMarker(e.Body)
	if marker == "" {
		return
	}
	s.mu.Lock()
	s.ids[marker] = e.ID.String()
	onNextEffect := s.onNextEffect
	s.onNextEffect = nil
	s.mu.Unlock()
	if onNextEffect != nil {
		onNextEffect(marker)
	}
}

// delayNextResponse reports the marker of the next applied write, and delays its response until release.
func (s *simulator) delayNextResponse() (applied <-chan string, release func()) {
	marker, released := make(chan string, 1), make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onNextEffect = func(m string) {
		marker <- m
		<-released
	}
	return marker, func() { close(released) }
}

// lookupEffect returns the write's id if it was applied, and whether it received a 500, 502 or 504.
func (s *simulator) lookupEffect(marker string) (id string, hasServerError bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ids[marker], s.serverErrors[marker].total > 0
}
