package waqartest

import (
	"crypto/tls"
	"net"
)

// FreezeConnections makes every open connection discard the bytes of both directions without
// closing, as when a NAT drops its mapping. New connections work. A request that the server has
// already received is still applied, and its response is lost.
func (s *Server) FreezeConnections() { s.generation.Add(1) }

// faultListener wraps each accepted connection in the layers that inject connection-level faults.
type faultListener struct {
	net.Listener
	server *Server
}

func (l faultListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	s := l.server
	conn = &freezableConn{Conn: conn, server: s, generation: s.generation.Load()}
	if s.certificate == nil {
		return conn, nil
	}
	tlsConn := tls.Server(conn, &tls.Config{
		Certificates: []tls.Certificate{*s.certificate},
		NextProtos:   []string{http2Protocol, "http/1.1"},
	})
	return &goAwayConn{Conn: tlsConn, tlsConn: tlsConn, server: s}, nil
}

type freezableConn struct {
	net.Conn
	server     *Server
	generation int64
}

func (c *freezableConn) isFrozen() bool { return c.generation != c.server.generation.Load() }

func (c *freezableConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if !c.isFrozen() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *freezableConn) Write(p []byte) (int, error) {
	if c.isFrozen() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
