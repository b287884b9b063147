// Package apiclient sends HTTP requests to one API, for reads and writes alike. It owns the
// transport, the credentials, the server's clock and the redaction of keys. It never exposes an
// *http.Response or a transport's error, since both can quote keys.
package apiclient

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// A write's response is read up to baseResponseBytes plus responseGrowth times the request's size:
// a server that echoes the request with JSON escapes makes it at most six times as long.
const baseResponseBytes, responseGrowth = 1 << 20, 6

// Config configures a client. The caller validates it.
type Config struct {
	// BaseURL comes from [NormalizeBaseURL], or is empty if no request will be sent.
	BaseURL string
	// APIKey returns the key when Credentials is nil. It is a function so that printing cannot reach it.
	APIKey      func() string
	Credentials CredentialSource
	// Header is added to every request.
	Header      http.Header
	HTTPClient  *http.Client
	Concurrency int
	// Transports may be nil.
	Transports *TransportPool
	// Timeout bounds one request, and one call of Credentials.
	Timeout time.Duration
	// Now is the wall clock.
	Now func() time.Time
}

// Client is safe for concurrent use.
type Client struct {
	Clock ServerClock
	// Quota must be set before the first read.
	Quota Quota
	// Slots limits the reads in flight. It may be nil.
	Slots Slots

	config        Config
	http          *http.Client
	singleAttempt *retryablehttp.Client
	ownsTransport bool
	reachability  reachability
}

// Request is one request.
type Request struct {
	Method, Target, Body string
	Header               http.Header
	// The header AuthHeader carries AuthPrefix and APIKey.
	AuthHeader, AuthPrefix, APIKey string
	// IdempotencyKey is empty for a read.
	IdempotencyKey string
	// Traceparent may be empty.
	Traceparent string
}

// New returns a client. It opens no connection yet.
func New(config Config) *Client {
	c := &Client{config: config}
	if pool := config.Transports; pool != nil && pool.HTTPClient == config.HTTPClient {
		c.http = pool.get(config)
	} else {
		c.http, c.ownsTransport = newHTTPClient(config)
	}
	c.singleAttempt = &retryablehttp.Client{
		HTTPClient:   c.http,
		CheckRetry:   func(context.Context, *http.Response, error) (bool, error) { return false, nil },
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	return c
}

// Close closes the idle connections, unless they belong to the caller's transport.
func (c *Client) Close() {
	if c.ownsTransport {
		c.http.CloseIdleConnections()
	}
}

// Exposure tracks whether a server can have received a request. The zero value is ready to use.
type Exposure struct {
	mu                   sync.Mutex
	isTraced, isExposed  bool
	isHTTP2, wasRepeated bool
}

// IsDialing reports whether the request is still waiting for its first connection.
func (e *Exposure) IsDialing() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A custom RoundTripper may call no trace hook at all, which proves nothing.
	return e.isTraced && !e.isExposed && !e.wasRepeated
}

func (e *Exposure) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn: func(string) {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.isTraced = true
		},
		GotConn: func(info httptrace.GotConnInfo) {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.wasRepeated = e.wasRepeated || (e.isExposed && !e.isHTTP2)
			e.isExposed, e.isHTTP2 = true, isHTTP2(info.Conn)
		},
	}
}

// allowResend is called when net/http wants the body again. Over HTTP/2 it does so only for a stream
// that the server certainly did not process (RFC 9113, section 8.7). Over HTTP/1.1 it does so when
// a reused connection dies, possibly after the server has applied the write.
func (e *Exposure) allowResend() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.isHTTP2 {
		return errors.New("the request may have been processed")
	}
	e.isExposed = false
	return nil
}

// Send sends a write once.
func (c *Client) Send(ctx context.Context, r Request, exposure *Exposure) Response {
	return c.sendOnce(ctx, r, exposure, baseResponseBytes+responseGrowth*len(r.Body))
}

func (c *Client) sendOnce(ctx context.Context, r Request, exposure *Exposure, maxBytes int) (response Response) {
	req, err := c.newRequest(httptrace.WithClientTrace(ctx, exposure.trace()), r)
	if err != nil {
		return Response{Unsent: true, Failure: "the request could not be built"} // err quotes the URL
	}
	if getBody := req.GetBody; getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			if err := exposure.allowResend(); err != nil {
				return nil, err
			}
			return getBody()
		}
	}
	defer func() {
		if recover() != nil {
			response = Response{Failure: "the HTTP transport panicked"}
		}
	}()
	resp, err := c.singleAttempt.Do(req) //nolint:bodyclose // readResponse closes it
	response = readResponse(resp, err, maxBytes)
	response.Unsent = response.Status == 0 && exposure.IsDialing()
	exposure.mu.Lock()
	defer exposure.mu.Unlock()
	response.Resent = exposure.wasRepeated
	return response
}

var jsonType = []string{"application/json"}

func (c *Client) newRequest(ctx context.Context, r Request) (*retryablehttp.Request, error) {
	req, err := retryablehttp.NewRequestWithContext(ctx, r.Method, c.config.BaseURL+r.Target, nil)
	if err != nil {
		return nil, err
	}
	req.Header["Accept"], req.Header["User-Agent"] = jsonType, userAgent
	maps.Copy(req.Header, c.config.Header)
	maps.Copy(req.Header, r.Header)
	req.GetBody = nil
	if r.Body != "" {
		body := func() (io.Reader, error) { return strings.NewReader(r.Body), nil }
		if err := req.SetBody(retryablehttp.ReaderFunc(body)); err != nil {
			return nil, err
		}
		req.Header["Content-Type"] = jsonType
	}
	req.Header.Set(r.AuthHeader, r.AuthPrefix+r.APIKey)
	if r.Traceparent != "" {
		req.Header["Traceparent"] = []string{r.Traceparent}
	}
	if r.IdempotencyKey != "" {
		req.Header["Idempotency-Key"] = []string{r.IdempotencyKey}
	}
	return req, nil
}
