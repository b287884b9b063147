package waqartest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
)

// network is one address that can be listened on again and again, and refuses dials in between.
type network interface {
	listen() (net.Listener, error)
	dial(ctx context.Context) (net.Conn, error)
	address() string
	release()
}

func parseLoopback(addr string) (netip.AddrPort, error) {
	literal := addr
	if host, port, err := net.SplitHostPort(addr); err == nil && host == "localhost" {
		literal = net.JoinHostPort("127.0.0.1", port)
	}
	parsed, err := netip.ParseAddrPort(literal)
	if err != nil || !parsed.Addr().IsLoopback() {
		return netip.AddrPort{}, fmt.Errorf("%q is not a loopback address with a port, such as 127.0.0.1:8080", addr)
	}
	return parsed, nil
}

type tcpNetwork struct {
	addr        netip.AddrPort
	reservation []net.Conn
}

func (n *tcpNetwork) address() string { return n.addr.String() }

func (n *tcpNetwork) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", n.address())
}

func (n *tcpNetwork) listen() (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(n.addr))
	if err != nil {
		return nil, err
	}
	if n.reservation == nil {
		n.addr = netip.AddrPortFrom(n.addr.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
		if err := n.reservePort(listener); err != nil {
			_ = listener.Close()
			return nil, err
		}
	}
	return listener, nil
}

// reservePort keeps a connection to the listener open, so that the system does not give the port to
// another process while the server is offline.
func (n *tcpNetwork) reservePort(listener net.Listener) error {
	clientConn, err := n.dial(context.Background())
	if err != nil {
		return err
	}
	for {
		serverConn, err := listener.Accept()
		if err != nil {
			_ = clientConn.Close()
			return err
		}
		if serverConn.RemoteAddr().String() == clientConn.LocalAddr().String() {
			n.reservation = []net.Conn{clientConn, serverConn}
			return nil
		}
		_ = serverConn.Close()
	}
}

func (n *tcpNetwork) release() {
	for _, conn := range n.reservation {
		_ = conn.Close()
	}
}
