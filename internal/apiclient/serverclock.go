package apiclient

import (
	"net/http"
	"sync"
	"time"
)

// dateLifetime is how long a Date header is trusted before a replay needs a new one.
const dateLifetime = 5 * time.Minute

// ServerClock follows the Date header, and extrapolates it on the monotonic clock.
type ServerClock struct {
	mu     sync.Mutex
	header string
	date   time.Time
	// dateAt is when date was read, and responseAt when the last response arrived, with or without one.
	dateAt, responseAt time.Time
	isFromAPI          bool
}

// ObserveDate records a response's Date header, and returns the Unix second that is now trusted.
// A proxy's or a captive portal's clock does not override the API's.
func (c *ServerClock) ObserveDate(header string, isFromAPI bool) int64 {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.responseAt = now
	age := now.Sub(c.dateAt)
	if (c.isFromAPI && !isFromAPI && age < dateLifetime) || (header == c.header && age < time.Second) {
		return c.date.Unix()
	}
	if date, err := http.ParseTime(header); err == nil && date.Year() > 1970 && date.Year() < 2200 {
		c.header, c.date, c.dateAt, c.isFromAPI = header, date, now, isFromAPI
	}
	return c.date.Unix()
}

// Now returns the server's time in Unix nanoseconds, or 0 if it has sent no Date.
func (c *ServerClock) Now() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.date.IsZero() {
		return 0
	}
	return c.date.Add(time.Since(c.dateAt)).UnixNano()
}

// IsFresh reports whether the server has responded recently.
func (c *ServerClock) IsFresh() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.responseAt.IsZero() && time.Since(c.responseAt) < dateLifetime
}
