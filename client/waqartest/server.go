package waqartest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// TB is the part of [testing.TB] that [Start] needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Server is a running simulator. Its methods are safe for concurrent use.
//
// It embeds its default [School], so methods such as [School.Students] and [School.AddKey] can be
// called on the server. [Server.AddSchool] adds others.
type Server struct {
	*School

	// URL is the origin, such as http://127.0.0.1:41234.
	URL string
	// APIKey belongs to the default school, and starts with every scope.
	APIKey string

	config      config
	routes      routes
	clock       clock
	keyring     keyring
	quota       quota
	idempotency idempotencyStore
	log         requestLog
	faults      faultInjector

	network    network
	transport  *http.Transport
	closed     chan struct{}
	goroutines sync.WaitGroup // connections, handlers and upstream attempts

	certificate *tls.Certificate // nil without [HTTP2]
	generation  atomic.Int64     // a connection accepted in an earlier generation is frozen

	mu             sync.Mutex
	stopServing    func() // nil while offline
	schoolNames    map[string]bool
	pendingGoAways int
}

// Start runs a simulator on a free loopback port until the test ends.
func Start(t TB, opts ...Option) *Server {
	t.Helper()
	s, err := Listen("127.0.0.1:0", opts...)
	if err != nil {
		t.Fatalf("%v", err)
		return nil
	}
	t.Cleanup(s.Close)
	return s
}

// Listen runs a simulator on addr, which must be a loopback address, until [Server.Close].
func Listen(addr string, opts ...Option) (*Server, error) {
	s, err := listen(addr, opts)
	if err != nil {
		return nil, fmt.Errorf("waqartest: %w", err)
	}
	return s, nil
}

func listen(addr string, opts []Option) (*Server, error) {
	cfg, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	local, err := parseLoopback(addr)
	if err != nil {
		return nil, err
	}
	routes, err := loadRoutes()
	if err != nil {
		return nil, err
	}

	s := &Server{APIKey: cfg.apiKey, config: cfg, routes: routes, closed: make(chan struct{})}
	s.School = s.newSchool("", cfg.apiKey)
	s.quota.consume = cfg.quota
	s.faults.seeded = cfg.seeded
	s.Advance(cfg.skew)

	s.network = &tcpNetwork{addr: local}
	if cfg.inMemory {
		s.network = &memoryNetwork{addr: local}
	}
	if cfg.http2 {
		s.certificate, err = generateCertificate(local.Addr())
		if err != nil {
			return nil, err
		}
	}
	if err := s.Online(); err != nil {
		return nil, err
	}
	s.URL = "http://" + s.network.address()
	s.transport = &http.Transport{DialContext: s.dial, MaxIdleConnsPerHost: 1024}
	if cfg.http2 {
		s.URL = "https://" + s.network.address()
		s.transport.TLSClientConfig = &tls.Config{RootCAs: s.CertPool()}
		s.transport.ForceAttemptHTTP2 = true
	}
	return s, nil
}

// HTTPClient returns a client that reaches this server and nothing else.
// With [InMemory], it and its transport are the only way to connect.
func (s *Server) HTTPClient() *http.Client { return &http.Client{Transport: s.transport} }

func (s *Server) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	if addr != s.network.address() {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("waqartest: not the simulator's address")}
	}
	return s.network.dial(ctx)
}

// Offline closes every connection and refuses new ones. Writes already received still complete.
func (s *Server) Offline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
}

// Online accepts connections again, at the same address.
func (s *Server) Online() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return net.ErrClosed
	}
	if s.stopServing != nil {
		return nil
	}
	listener, err := s.network.listen()
	if err != nil {
		return err
	}

	server := &http.Server{Handler: http.HandlerFunc(s.handle), ConnState: s.trackConn, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	// faultListener terminates TLS, so net/http sees HTTP/2 as plaintext.
	server.Protocols.SetUnencryptedHTTP2(s.config.http2)
	var accepting sync.WaitGroup
	accepting.Go(func() { _ = server.Serve(faultListener{listener, s}) })
	s.stopServing = func() {
		_ = server.Close()
		accepting.Wait()
	}
	return nil
}

// Close stops the server, abandons stalled requests and waits for its goroutines, so a hook must
// not call it. Logs and snapshots stay readable.
func (s *Server) Close() {
	s.mu.Lock()
	if !s.isClosed() {
		close(s.closed)
		s.disconnect()
		s.network.release()
	}
	s.mu.Unlock()
	s.goroutines.Wait()
}

func (s *Server) disconnect() {
	if s.stopServing == nil {
		return
	}
	s.stopServing()
	s.stopServing = nil
	// A request sent on a dead pooled connection would look lost rather than refused.
	s.transport.CloseIdleConnections()
}

func (s *Server) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// trackHandler makes Close wait for a handler, which on HTTP/2 can outlive its connection.
// It returns net.ErrClosed if the server is already closed.
func (s *Server) trackHandler() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return net.ErrClosed
	}
	s.goroutines.Add(1)
	return nil
}

func (s *Server) trackConn(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.goroutines.Add(1)
	case http.StateClosed:
		s.goroutines.Done()
	}
}
