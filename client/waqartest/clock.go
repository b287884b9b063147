package waqartest

import (
	"net"
	"sync/atomic"
	"time"
)

type clock struct{ offset atomic.Int64 }

// Now returns the server's time, which drives the Date header, the replay window, quotas and logs.
func (s *Server) Now() time.Time { return time.Now().Add(time.Duration(s.clock.offset.Load())) }

// Advance moves the server's clock by d, which may be negative. It shortens no stall or latency.
func (s *Server) Advance(d time.Duration) { s.clock.offset.Add(int64(d)) }

// sleep returns net.ErrClosed if the server closes first.
func (s *Server) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-s.closed:
		return net.ErrClosed
	}
}
