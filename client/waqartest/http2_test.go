package waqartest_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestHTTP2_NegotiatesProtocol(t *testing.T) {
	s := startServer(t, waqartest.HTTP2())
	http1 := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.CertPool()}}}
	for protocol, client := range map[string]*http.Client{"HTTP/2.0": s.HTTPClient(), "HTTP/1.1": http1} {
		resp, err := client.Get(s.URL + "/v1/students")
		requireEqual(t, err, nil)
		_ = resp.Body.Close()
		requireEqual(t, fmt.Sprintln(resp.Proto, resp.StatusCode, resp.TLS != nil), protocol+" 401 true\n")
	}
}

func TestHTTP2_Faults(t *testing.T) {
	forEachNetwork(t, func(t *testing.T, s testServer) {
		s.Inject(waqartest.LoseAnswer(), waqartest.CutOff())
		for _, expected := range []string{"aborted", "aborted", "201"} {
			s.requireResponse(createStudentRequest("k").withBody(studentBodyOfSize(1<<20)), expected)
		}
		s.Offline()
		s.requireResponse(createStudentRequest("k"), "aborted")
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 3, Applied: 1, Replayed: 2, Faulted: 2})
	}, waqartest.HTTP2())
}

func TestGoAway_RefusesOnlyNewStreams(t *testing.T) {
	forEachNetwork(t, func(t *testing.T, s testServer) {
		applied, release, earlier := make(chan waqartest.Effect, 2), make(chan struct{}), make(chan response)
		s.OnApply(func(e waqartest.Effect) { applied <- e })
		s.Inject(waqartest.StallUntil(release).AfterApplying())
		go func() { earlier <- s.sendRequest(createStudentRequest("earlier")) }()
		<-applied

		s.GoAway()
		err := s.requireResponse(createStudentRequest("refused"), "aborted").err
		requireEqual(t, strings.Contains(err.Error(), "graceful shutdown GOAWAY"), true)
		close(release)
		requireEqual(t, (<-earlier).String(), "201")
		s.requireResponse(createStudentRequest("refused"), "201")
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 2, Applied: 2, Faulted: 1, GoAways: 1})
	}, waqartest.HTTP2())
}

func TestGoAway_RequiresHTTP2(t *testing.T) {
	requirePanic(t, "waqartest: GoAway requires the HTTP2 option", startServer(t).GoAway)
}

func TestFreezeConnections_RecoversOnlyWithPings(t *testing.T) {
	for pingTimeout, expected := range map[time.Duration]string{0: "aborted", 15 * time.Second: "201"} {
		runInBubble(t, func(t *testing.T, s testServer) {
			s.HTTPClient().Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{SendPingTimeout: pingTimeout}
			s.requireResponse(createStudentRequest("before"), "201")
			synctest.Wait()
			s.FreezeConnections()
			for _, expected := range []string{"aborted", expected} {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				requireEqual(t, sendRequest(ctx, s.Server, createStudentRequest("after")).String(), expected)
				cancel()
			}
		}, waqartest.HTTP2())
	}
}

func TestFreezeConnections_LosesResponse(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		s.OnApply(func(waqartest.Effect) { s.FreezeConnections() })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		requireEqual(t, sendRequest(ctx, s.Server, createStudentRequest("k")).String(), "aborted")
		requireEqual(t, ctx.Err(), context.DeadlineExceeded)
		s.requireResponse(createStudentRequest("k"), "201")
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 2, Applied: 1, Replayed: 1})
	})
}
