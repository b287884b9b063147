package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/user"
	"strings"
	"time"
)

const (
	sessionCookie   = "waqar_session"
	shutdownTimeout = 5 * time.Second
)

// Server serves the console on a loopback address, to whoever has its URL.
type Server struct {
	// URL signs a browser in until the server stops. It contains the token, so treat it as a password.
	URL string

	listener net.Listener
	handler  *handler
	token    string
	// basePath is random and scopes the session cookie, because browsers send a cookie to every port of a host.
	basePath, sessionID string
}

// Listen binds address, which must be a loopback IP address or localhost, with a port. The default
// is a free port on 127.0.0.1. Call [Server.Serve] next.
//
// config.Authorize is called only for a browser that has signed in. If it is nil, that browser has
// every permission, under the name of the operating system's user.
func Listen(address string, source Source, config Config) (*Server, error) {
	host, port, err := net.SplitHostPort(cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("console: the listen address must be HOST:PORT: %w", err)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("console: the listen address must be a loopback address such as 127.0.0.1:8080, got %q", address)
	}
	s := &Server{token: rand.Text(), sessionID: rand.Text(), basePath: "/" + strings.ToLower(rand.Text()[:12]) + "/"}
	authorize := config.Authorize
	if authorize == nil {
		authorize = authorizeLocalUser
	}
	config.Authorize = func(r *http.Request) (User, error) {
		cookie, err := r.Cookie(sessionCookie)
		if err != nil || !equalSecrets(cookie.Value, s.sessionID) {
			return User{}, ErrNotSignedIn
		}
		return authorize(r)
	}
	s.handler, err = newHandler(source, config)
	if err != nil {
		return nil, err
	}
	s.handler.signInMessage = "error.sign_in_by_link"
	s.listener, err = net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	s.URL = fmt.Sprintf("http://%s/?token=%s", s.listener.Addr(), s.token)
	return s, nil
}

func authorizeLocalUser(*http.Request) (User, error) {
	name := "console" // a container's user ID may have no account
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return User{Name: name, Can: func(string, Permission) bool { return true }}, nil
}

func equalSecrets(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Serve serves until ctx ends, waits up to five seconds for the requests in progress, and closes
// the listener. It returns nil if ctx ended.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{Handler: http.HandlerFunc(s.serveRequest), ReadHeaderTimeout: 10 * time.Second}
	result := make(chan error, 1)
	go func() { result <- server.Serve(s.listener) }()
	select {
	case err := <-result:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(shutdownCtx) // Close ends the requests that outlast the timeout
	if err := <-result; !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return server.Close()
}

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	// The host name check prevents DNS rebinding. Any port is accepted, for an SSH tunnel.
	host := (&url.URL{Host: r.Host}).Hostname()
	switch {
	case host != "localhost" && !net.ParseIP(host).IsLoopback():
		http.Error(w, "The Host header must be localhost or a loopback address.", http.StatusForbidden)
	case equalSecrets(r.URL.Query().Get("token"), s.token):
		http.SetCookie(w, &http.Cookie{Name: sessionCookie, Value: s.sessionID, Path: s.basePath, HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, s.basePath, http.StatusSeeOther)
	default:
		s.handler.ServeHTTP(w, r)
	}
}
