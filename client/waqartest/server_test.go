package waqartest_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestListen_InvalidOptions(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "school.invalid:0", "127.0.0.1"} {
		if _, err := waqartest.Listen(addr, waqartest.InMemory()); err == nil {
			t.Errorf("%s was accepted", addr)
		}
	}
	for i, opt := range []waqartest.Option{
		waqartest.APIKey(""), waqartest.PageSize(0), waqartest.TokenBucket(1, 0), waqartest.FixedWindow(0), waqartest.SeededFaults(1, 2),
		waqartest.ErrorEnvelope("xml"), waqartest.InProgressCode(""),
	} {
		if _, err := waqartest.Listen("localhost:0", opt); err == nil {
			t.Errorf("option %d was accepted", i)
		}
	}
}

func TestHTTPClient_RefusesOtherServers(t *testing.T) {
	own, other := startServer(t), startServer(t)
	resp, err := own.HTTPClient().Get(other.URL)
	if err == nil {
		_ = resp.Body.Close()
		t.Fatal("the other server responded")
	}
}

func TestOffline_RefusesConnections(t *testing.T) {
	forEachNetwork(t, func(t *testing.T, s testServer) {
		for range 20 {
			s.requireResponse(createStudentRequest("k"), "201")
			s.Offline()
			s.Offline()
			if err := s.sendRequest(createStudentRequest("k")).err; !errors.Is(err, syscall.ECONNREFUSED) {
				t.Fatalf("actual %v", err)
			}
			requireEqual(t, s.Online(), nil)
		}
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 20, Applied: 1, Replayed: 19})
		s.Close()
		requireEqual(t, errors.Is(s.Online(), net.ErrClosed), true)
	})
}

func TestOnApply_RunsBeforeResponse(t *testing.T) {
	forEachNetwork(t, func(t *testing.T, s testServer) {
		seen := make(chan waqartest.Effect, 2)
		s.OnApply(func(e waqartest.Effect) {
			s.Offline()
			seen <- e
		})
		s.requireResponse(createStudentRequest("k"), "aborted")
		requireEqual(t, <-seen, s.Effects()[0])
		requireEqual(t, s.Online(), nil)
		s.requireResponse(createStudentRequest("k"), "201")
		requireEqual(t, len(seen), 0)
	})
}

func TestClose_AbortsStalledRequests(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		s.Inject(waqartest.Stall(time.Hour), waqartest.StallUntil(make(chan struct{})))
		go s.sendRequest(createStudentRequest("a"))
		go s.sendRequest(createStudentRequest("b"))
		synctest.Wait()
		startTime := time.Now()
		s.Close()
		requireEqual(t, time.Since(startTime), 0)
		requireEqual(t, s.Counts().Applied, 0)
	})
}

func TestServer_IncompleteRequests(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		dial := s.HTTPClient().Transport.(*http.Transport).DialContext
		const head = "POST /v1/students HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n"
		for _, sent := range []string{head + "{", head + "{}", "not HTTP\r\n\r\n" + strings.Repeat("a", 1<<20)} {
			for _, disconnect := range []bool{true, false} {
				conn, err := dial(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
				requireEqual(t, err, nil)
				_, _ = io.WriteString(conn, sent)
				if disconnect {
					_ = conn.Close()
				}
			}
		}
		s.requireResponse(createStudentRequest("k").withBody(studentBodyOfSize(3<<20)), "413 request_entity_too_large")
	})
}

func TestServer_RequestAndEffectLogs(t *testing.T) {
	runInBubble(t, func(t *testing.T, s testServer) {
		arrival := time.Now().Add(-time.Hour)
		s.Inject(waqartest.LoseAnswer())
		s.requireResponse(createStudentRequest("k"), "aborted")
		date := s.requireResponse(createStudentRequest("k"), "201").header.Get("Date")
		requireEqual(t, date, arrival.Add(2*time.Second).UTC().Format(http.TimeFormat))
		s.requireResponse(getRequest("/v1/students?limit=1"), "200")

		requireEqual(t, s.Effects()[0], waqartest.Effect{
			Operation: "createStudent", Path: "/v1/students", ID: s.Students()[0].ID,
			Key: "k", APIKey: s.APIKey, Body: studentBody, Time: arrival.Add(time.Second),
		})
		log := s.Requests()
		requireEqual(t, log[0], waqartest.Request{
			Operation: "createStudent", Method: "POST", Path: "/v1/students",
			Key: "k", APIKey: s.APIKey, Body: studentBody, Time: arrival, Applied: true, Faulted: true,
		})
		requireEqual(t, fmt.Sprintln(log[1].Status, log[1].Replayed, log[2].Operation, log[2].Query), "201 true listStudents limit=1\n")
	}, waqartest.Latency(time.Second), waqartest.ClockSkew(-time.Hour))
}
