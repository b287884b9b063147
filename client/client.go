package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/quran"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// Client is safe for concurrent use. Open one for each school, and keep it for the life of the process.
// To serve many schools, get their clients from a [Manager].
type Client struct {
	Students      Students
	Sessions      Sessions
	Attendance    AttendanceService
	Recitations   Recitations
	LearningPlans LearningPlans
	Roster        Roster
	// Writes inspects stored writes, waits for them, and fixes those that are blocked.
	Writes Writes

	engine    *engine.Engine
	domain    *domain.Domain
	isPassive bool
	isManaged bool
	path      string

	stopFuncs []func() error
	closeOnce sync.Once
	closeErr  error
}

// Open opens or creates the outbox file at path, and resumes the delivery of its pending writes.
// baseURL must be https, except on loopback. apiKey may be empty with [WithCredentials].
func Open(baseURL, apiKey, path string, options ...Option) (*Client, error) {
	// The options are validated first, so that a mistake creates no file.
	s, err := newSettings(baseURL, apiKey, options)
	if err != nil {
		return nil, err
	}
	openFile := bolt.Open
	if s.engineConfig.RequireExisting {
		openFile = bolt.OpenExisting
	}
	store, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return startClient(context.Background(), s, store, path)
}

// OpenStore is [Open] for another store, such as that of package outbox/postgres. The client
// closes the store, immediately if OpenStore fails.
func OpenStore(baseURL, apiKey string, store outbox.Store, options ...Option) (*Client, error) {
	s, err := newSettings(baseURL, apiKey, options)
	if err != nil {
		_ = store.Close()
		return nil, err
	}
	return startClient(context.Background(), s, store, "")
}

// newSettings applies options to the defaults and validates the result.
func newSettings(baseURL, apiKey string, options []Option) (*settings, error) {
	s := &settings{
		engineConfig: engine.Config{BaseURL: baseURL, APIKey: func() string { return apiKey }},
		domainConfig: domain.Config{AyahCounts: quran.Hafs()},
	}
	for _, option := range options {
		option(s)
	}
	if s.loadDocument != nil {
		document, err := s.loadDocument()
		if err != nil {
			return nil, outbox.Invalid("spec", err.Error())
		}
		s.domainConfig.Document = document
	}
	s.engineConfig.ProbeTarget = s.domainConfig.ProbeTarget()
	s.engineConfig.SetDefaults()
	s.domainConfig.Now = s.engineConfig.Now
	return s, cmp.Or(s.engineConfig.Validate(), s.domainConfig.Validate())
}

func startClient(ctx context.Context, s *settings, store outbox.Store, path string) (*Client, error) {
	e, err := engine.New(ctx, store, s.engineConfig)
	if err != nil {
		return nil, err
	}
	c := &Client{engine: e, domain: domain.New(s.domainConfig, e), isPassive: s.engineConfig.Passive, path: path}
	c.isManaged = s.engineConfig.Supervisor != nil
	e.Start(c.domain)
	c.Students, c.Sessions, c.Attendance, c.Recitations = Students{c}, Sessions{c}, AttendanceService{c}, Recitations{c}
	c.LearningPlans, c.Roster, c.Writes = LearningPlans{c}, Roster{c}, Writes{c}
	for _, start := range s.startFuncs {
		stop, err := start(c)
		if err != nil {
			return nil, errors.Join(err, c.shutDown())
		}
		c.stopFuncs = append(c.stopFuncs, stop)
	}
	return c, nil
}

// Close waits up to five seconds for the requests in flight, records their outcomes, and closes
// the store. Pending writes are sent when a client is next open. A job that must deliver before it
// exits calls [Client.Flush] first.
//
// For a client from [Manager.Client], which other callers share, Close does nothing.
func (c *Client) Close() error {
	if c.isManaged {
		return nil
	}
	return c.shutDown()
}

func (c *Client) shutDown() error {
	c.closeOnce.Do(func() { c.closeErr = errors.Join(callStopFuncs(c.stopFuncs), c.engine.Close()) })
	return c.closeErr
}

func callStopFuncs(stopFuncs []func() error) (err error) {
	for _, stop := range slices.Backward(stopFuncs) {
		err = errors.Join(err, stop())
	}
	return err
}

// Flush waits until no stored write can progress without an operator. It returns nil if all are
// delivered or cancelled. Otherwise the error matches [ErrPending] if any is pending,
// [ErrNeedsPerson] if any needs an operator, and [ErrAuth] if the server refuses the API key.
func (c *Client) Flush(ctx context.Context) error { return c.engine.Flush(ctx) }

// Health returns nil if a write submitted now would be stored, which suits a readiness probe.
// A server outage does not fail it, because writes are still accepted.
func (c *Client) Health(ctx context.Context) error { return c.engine.Health(ctx) }

// Access is the result of [Client.CheckAccess] for one scope.
type Access struct {
	Scope string
	// Err is nil if the API key may read the scope. It matches [ErrAuth] if the server refused.
	Err error
}

// CheckAccess sends one read in each scope, and writes nothing. Write scopes cannot be checked
// that way: the school must confirm them. It stops at the first read that gets no response.
func (c *Client) CheckAccess(ctx context.Context) []Access {
	var results []Access
	for scope, err := range c.domain.CheckAccess(ctx) {
		results = append(results, Access{scope, err})
	}
	return results
}

// ClockSkew returns how far the server's clock is ahead of this machine's, to within about a
// second, and false if no response has had a Date header yet.
func (c *Client) ClockSkew() (time.Duration, bool) { return c.engine.ServerSkew() }

// Path returns the path of the outbox file, or "" for another store.
func (c *Client) Path() string { return c.path }

// Delivers reports whether the client sends writes, which it does unless [WithoutDelivery] was given.
func (c *Client) Delivers() bool { return !c.isPassive }

// Format implements [fmt.Formatter], so that printing a client shows no keys or records.
func (c *Client) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "waqar client with an %v", c.engine) }
