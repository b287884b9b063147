package console

import (
	"context"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
)

func TestListen_RefusesOtherAddresses(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "school.example:0", "127.0.0.1"} {
		if _, err := Listen(address, ForClient(nil), Config{}); err == nil || !strings.Contains(err.Error(), "listen address") {
			t.Errorf("Listen(%q): error = %v", address, err)
		}
	}
}

func TestServer_RequiresTokenAndLoopbackHost(t *testing.T) {
	e := newTestEnv(t)
	server, err := Listen("localhost:0", ForClient(e.school), Config{})
	requireNoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- server.Serve(ctx) }()
	defer func() {
		cancel()
		requireNoError(t, <-result)
	}()
	jar, err := cookiejar.New(nil)
	requireNoError(t, err)
	get := func(httpClient *http.Client, target, host string) response {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		requireNoError(t, err)
		request.Host = host
		return send(t, httpClient, request)
	}
	browser := &http.Client{Jar: jar}
	origin, token, _ := strings.Cut(server.URL, "?token=")

	get(browser, origin, "").require(401, "Open the link")
	get(browser, origin+"?token=", "").require(401)
	get(browser, origin+"?token="+token[1:], "").require(401)
	requireEqual(t, "Set-Cookie", get(browser, server.URL, "rebound.example").require(403).header.Get("Set-Cookie"), "")

	home := get(browser, server.URL, "").require(200, ownSchool, "Pause sending").requireAbsent(token)
	requireEqual(t, "query after sign-in", home.url.RawQuery, "")
	get(browser, home.url.String(), "localhost.example").require(403)
	get(&http.Client{}, home.url.String(), "").require(401)
	requireEqual(t, "cookies for another local port", len(jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1:1", Path: "/"})), 0)
}
