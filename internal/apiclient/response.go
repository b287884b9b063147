package apiclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Response is the result of sending one request.
type Response struct {
	// Unsent means that no server can have processed the request.
	Unsent bool
	// Resent means that the transport sent the request more than once, and this is the last response.
	Resent bool
	// Failure is why there is no complete response, in the SDK's own words. Status may still be set.
	Failure string
	// Truncated means that the body exceeded its limit, and Body is a prefix of it.
	Truncated bool

	Status                     int
	Date, RetryAfter, Location string
	Body                       string
}

// IsJSON reports whether the body is one complete JSON object or array.
func (r Response) IsJSON() bool {
	return r.IsObject() || (r.startsWith("[") && json.Valid([]byte(r.Body)))
}

// IsObject reports whether the body is one complete JSON object. encoding/json bounds the nesting
// depth, so a hostile response cannot exhaust the stack.
func (r Response) IsObject() bool { return r.startsWith("{") && json.Valid([]byte(r.Body)) }

func (r Response) startsWith(prefix string) bool {
	return strings.HasPrefix(strings.TrimLeft(r.Body, " \t\r\n"), prefix)
}

// reachedAPI reports whether the API itself appears to have processed the request.
func (r Response) reachedAPI() bool {
	return (r.Status/100 == 2 || r.Status/100 == 4) && r.Status != http.StatusRequestTimeout && r.IsJSON()
}

// maxRetryAfter keeps sums of times from overflowing.
const maxRetryAfter = 50 * 365 * 24 * time.Hour

// RetryDelay returns the delay in Retry-After, or 0 if it is absent, invalid or in the past. A date
// is measured from the response's own Date, so that clock skew cancels out; now is used without one.
func (r Response) RetryDelay(now time.Time) time.Duration {
	text := strings.TrimSpace(r.RetryAfter)
	if text == "" {
		return 0
	}
	if strings.Trim(text, "0123456789") == "" {
		seconds, _ := strconv.ParseUint(text, 10, 64) // too many digits give the largest value
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(r.Date); err == nil {
		now = date
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

const maxPooledBufferBytes = 1 << 20

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readResponse reads at most maxBytes of the decompressed body, and closes it.
func readResponse(resp *http.Response, err error, maxBytes int) Response {
	if err != nil {
		return Response{Failure: describeError(err)}
	}
	defer func() { _ = resp.Body.Close() }()
	response := Response{
		Status:     resp.StatusCode,
		Date:       resp.Header.Get("Date"),
		RetryAfter: resp.Header.Get("Retry-After"),
		Location:   resp.Header.Get("Location"),
	}
	body := buffers.Get().(*bytes.Buffer)
	body.Reset()
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, int64(maxBytes)+1)); err != nil {
		response.Failure = "the response was cut off"
	} else {
		response.Body, response.Truncated = strings.TrimPrefix(body.String(), "\ufeff"), body.Len() > maxBytes
	}
	if body.Cap() <= maxPooledBufferBytes {
		buffers.Put(body)
	}
	return response
}

// BrokenConnection is the [Response.Failure] of a request whose connection the peer closed.
const BrokenConnection = "the connection broke"

// describeError names a transport error without quoting it, since its text can hold URLs and headers.
func describeError(err error) string {
	var (
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
		errno       syscall.Errno
		network     net.Error
	)
	switch {
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case errors.As(err, &dns):
		return "the host name did not resolve"
	case errors.As(err, &certificate):
		return "the server's TLS certificate is not trusted"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "the server does not speak https"
	case errors.As(err, &network) && network.Timeout():
		return "timed out"
	case errors.As(err, &errno):
		return errno.Error()
	}
	return BrokenConnection
}
