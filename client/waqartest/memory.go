package waqartest

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

type memoryNetwork struct {
	addr     netip.AddrPort
	listener atomic.Pointer[memoryListener]
}

func (n *memoryNetwork) address() string { return n.addr.String() }

func (n *memoryNetwork) release() {}

func (n *memoryNetwork) listen() (net.Listener, error) {
	l := &memoryListener{
		addr:   net.TCPAddrFromAddrPort(n.addr),
		conns:  make(chan net.Conn),
		closed: make(chan struct{}),
	}
	n.listener.Store(l)
	return l, nil
}

func (n *memoryNetwork) dial(ctx context.Context) (net.Conn, error) {
	l := n.listener.Load()
	clientConn, serverConn := newPipe(l.addr)
	var err error
	select {
	case l.conns <- serverConn:
		return clientConn, nil
	case <-l.closed:
		err = os.NewSyscallError("connect", syscall.ECONNREFUSED)
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: l.addr, Err: err}
}

type memoryListener struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *memoryListener) Addr() net.Addr { return l.addr }

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}
