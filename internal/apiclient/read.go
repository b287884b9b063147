package apiclient

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/waqargo/waqar-go/internal/throttle"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	maxReadBytes   = 16 << 20
	maxReadRetries = 5
	// MaxReadDelay is the longest Retry-After that a read waits for. It fails instead of shortening one.
	MaxReadDelay = time.Minute
	// reachabilityLifetime is how long the result of a reachability probe is reused.
	reachabilityLifetime = 30 * time.Second
)

// ErrRefused is matched by the error of a read that the API refused, so that repeating it is useless.
var ErrRefused = errors.New("the read was refused")

// Quota shares one rate limit between reads and writes.
type Quota interface {
	// WaitToRead blocks until the API key may send a request, or returns why it may not.
	WaitToRead(ctx context.Context, apiKey string) error
	// ObserveRateLimit reports a 429.
	ObserveRateLimit(apiKey string, retryAfter time.Duration)
}

// Slots is a limit on requests in flight that several clients share.
type Slots interface {
	// AcquireSlot fails only if ctx ends.
	AcquireSlot(ctx context.Context, isCallerWaiting bool) (release func(), err error)
}

func (c *Client) acquireSlot(ctx context.Context, isCallerWaiting bool) (release func(), err error) {
	if c.Slots == nil {
		return func() {}, nil
	}
	return c.Slots.AcquireSlot(ctx, isCallerWaiting)
}

// ErrUnsent is matched by the error of a single-attempt read that got no connection.
var ErrUnsent = errors.New("the server is unreachable")

// RetryAfterError is a cause of a failed read's error if the response had a Retry-After.
type RetryAfterError struct{ Delay time.Duration }

func (e *RetryAfterError) Error() string { return "the server sent Retry-After: " + e.Delay.String() }

// Get sends a GET, repeats it after transient failures, and returns the JSON object in the response.
// operation names the read in errors.
func (c *Client) Get(ctx context.Context, operation string, r Request) (string, error) {
	// The caller's context values are dropped: an httptrace hook among them would see the API key.
	bare, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	req, err := c.newRequest(bare, r)
	if err != nil {
		return c.parseRead(operation, r, Response{Failure: "the request could not be built"})
	}
	// A slot is held from after each wait for the quota until the response has been read.
	releaseSlot := func() {}
	defer func() { releaseSlot() }()
	waitToSend := func() error {
		if err := c.Quota.WaitToRead(ctx, r.APIKey); err != nil {
			return err
		}
		release, err := c.acquireSlot(ctx, true)
		if err == nil {
			releaseSlot = sync.OnceFunc(release)
		}
		return err
	}
	if err := waitToSend(); err != nil {
		return "", err
	}
	var last Response
	var quotaErr error
	loop := retryablehttp.Client{
		HTTPClient: c.http,
		RetryMax:   maxReadRetries,
		CheckRetry: func(_ context.Context, resp *http.Response, err error) (bool, error) {
			last = readResponse(resp, err, maxReadBytes)
			releaseSlot()
			c.observeRead(r, last)
			return !last.isReadSuccess() && !last.isReadRefusal() && bare.Err() == nil && last.RetryDelay(c.config.Now()) <= MaxReadDelay, nil
		},
		Backoff: func(_, _ time.Duration, failureCount int, _ *http.Response) time.Duration {
			return max(last.RetryDelay(c.config.Now()), throttle.Backoff(failureCount+1))
		},
		PrepareRetry: func(*http.Request) error {
			quotaErr = waitToSend()
			return quotaErr
		},
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	_, _ = loop.Do(req) //nolint:bodyclose // CheckRetry has read and closed it
	switch {
	case last.Status/100 != 2 && ctx.Err() != nil:
		return "", ctx.Err()
	case quotaErr != nil:
		return "", quotaErr
	}
	return c.parseRead(operation, r, last)
}

// GetOnce is [Client.Get] without retries, for a caller that schedules its own.
func (c *Client) GetOnce(ctx context.Context, operation string, r Request) (string, error) {
	if err := c.Quota.WaitToRead(ctx, r.APIKey); err != nil {
		return "", err
	}
	return c.parseRead(operation, r, c.Probe(ctx, r))
}

// Probe sends a GET once, whatever the quota, and records the server's clock.
func (c *Client) Probe(ctx context.Context, r Request) Response {
	releaseSlot, err := c.acquireSlot(ctx, false)
	if err != nil {
		return Response{Unsent: true, Failure: "the request was canceled"}
	}
	defer releaseSlot()
	response := c.sendOnce(ctx, r, new(Exposure), maxReadBytes)
	c.observeRead(r, response)
	return response
}

// reachability caches the result of a probe.
type reachability struct {
	mu          sync.Mutex
	probedAt    time.Time
	isReachable bool
}

// IsReachable reports whether the GET in r reaches the API. That tells a write that fails for
// reasons of its own from an outage. Calls close together share one probe.
func (c *Client) IsReachable(ctx context.Context, r Request) bool {
	cache := &c.reachability
	cache.mu.Lock()
	isCached, isReachable := time.Since(cache.probedAt) < reachabilityLifetime, cache.isReachable
	cache.mu.Unlock()
	if isCached {
		return isReachable
	}
	isReachable = c.Probe(ctx, r).reachedAPI()
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.probedAt, cache.isReachable = time.Now(), isReachable
	return isReachable
}

// observeRead records what a read's response means for writes. A 401 or 403 does not pause them,
// since a key may write what it cannot read.
func (c *Client) observeRead(r Request, response Response) {
	if response.Status != 0 {
		c.Clock.ObserveDate(response.Date, response.reachedAPI())
	}
	if response.Status == http.StatusTooManyRequests {
		c.Quota.ObserveRateLimit(r.APIKey, response.RetryDelay(c.config.Now()))
	}
}

func (r Response) isReadSuccess() bool { return r.Status/100 == 2 && r.IsObject() }

// isReadRefusal is false for a proxy's error page, which says nothing about the resource or the key's scopes.
func (r Response) isReadRefusal() bool {
	switch r.Status {
	case http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	case http.StatusUnauthorized, http.StatusMethodNotAllowed, http.StatusUnprocessableEntity:
		return true
	case http.StatusForbidden: // a firewall sends a page
		return r.IsJSON() || (r.Body == "" && r.Failure == "")
	}
	return r.Status/100 == 4 && r.IsJSON()
}

func (c *Client) parseRead(operation string, r Request, response Response) (string, error) {
	redactor := Redactor{r.APIKey}
	if response.isReadSuccess() {
		return redactor.Data(response.Body), nil
	}
	problem := response.Problem(redactor)
	text := problem.Summary()
	var kinds []error
	if delay := response.RetryDelay(c.config.Now()); delay > 0 {
		kinds = append(kinds, &RetryAfterError{delay})
	}
	switch {
	case response.Unsent:
		kinds = append(kinds, ErrUnsent)
	case response.isReadRefusal():
		kinds = append(append(kinds, problem.Sentinels()...), ErrRefused)
	case response.Truncated:
		text = "the response was over 16 MiB"
	case problem.Status != 0 && problem.Code == "":
		text += ", which is not recognizably the API's response"
	}
	e := outbox.NewError(operation+" failed: "+text, kinds...)
	e.Problem = problem
	return "", e
}
