package waqartest

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// pipeConn is like an end of net.Pipe, but its writes never block, so a peer that has stopped
// reading cannot deadlock it.
type pipeConn struct {
	in, out *stream
	addr    net.Addr
}

func newPipe(addr net.Addr) (clientConn, serverConn net.Conn) {
	up, down := newStream(), newStream()
	return &pipeConn{in: down, out: up, addr: addr}, &pipeConn{in: up, out: down, addr: addr}
}

func (c *pipeConn) Read(p []byte) (int, error)       { return c.in.read(p) }
func (c *pipeConn) Write(p []byte) (int, error)      { return c.out.write(p) }
func (c *pipeConn) LocalAddr() net.Addr              { return c.addr }
func (c *pipeConn) RemoteAddr() net.Addr             { return c.addr }
func (c *pipeConn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *pipeConn) SetWriteDeadline(time.Time) error { return nil }

func (c *pipeConn) SetReadDeadline(t time.Time) error {
	c.in.update(func() { c.in.deadline = t })
	return nil
}

func (c *pipeConn) Close() error {
	c.in.update(func() { c.in.readerClosed = true })
	c.out.update(func() { c.out.writerClosed = true })
	return nil
}

// stream is one direction of a pipe. It waits on a sync.Cond, which synctest counts as durable.
type stream struct {
	mu           sync.Mutex
	changed      sync.Cond
	buffer       bytes.Buffer
	deadline     time.Time
	readerClosed bool
	writerClosed bool
}

func newStream() *stream {
	s := new(stream)
	s.changed.L = &s.mu
	return s
}

func (s *stream) update(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.changed.Broadcast()
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readerClosed:
			return 0, net.ErrClosed
		case !s.deadline.IsZero() && !time.Now().Before(s.deadline):
			return 0, os.ErrDeadlineExceeded
		case s.buffer.Len() > 0 || len(p) == 0:
			return s.buffer.Read(p)
		case s.writerClosed:
			return 0, io.EOF
		}
		s.waitForChange()
	}
}

func (s *stream) waitForChange() {
	if !s.deadline.IsZero() {
		wake := time.AfterFunc(time.Until(s.deadline), func() { s.update(func() {}) })
		defer wake.Stop()
	}
	s.changed.Wait()
}

func (s *stream) write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.writerClosed:
		return 0, net.ErrClosed
	case s.readerClosed:
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
	}
	s.changed.Broadcast()
	return s.buffer.Write(p)
}
