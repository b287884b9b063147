package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/encryption"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// environment is what every part of an engine may read. It does not change once the engine has started.
type environment struct {
	Config
	profile  Profile
	store    *storeHandle
	api      *apiclient.Client
	digester *Digester
	domain   Domain
	// slots is nil without a supervisor.
	slots *sharedSlots
	// processID distinguishes this engine from earlier and concurrent ones on the same store.
	processID string
	// keyring is nil if the outbox is not encrypted. It and tombstones are caches of what the store holds.
	keyring    *encryption.Keyring
	tombstones atomic.Pointer[tombstoneSet]
}

// Engine is one open outbox. It is safe for concurrent use.
type Engine struct {
	env        *environment
	dispatcher *dispatcher
	notifier   *notifier
	chains     chainCache
	owners     ownerIndex

	closeOnce sync.Once
	closeErr  error
}

// New takes ownership of a store and prepares it. Nothing is sent or stored until [Engine.Start],
// which must be called. If New fails it closes the store.
func New(ctx context.Context, store outbox.Store, config Config) (*Engine, error) {
	config.SetDefaults()
	env := &environment{Config: config, store: newStoreHandle(store), processID: newRandomID()}
	e := &Engine{env: env, notifier: new(notifier)}
	if err := env.Validate(); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	if env.Encrypts {
		env.keyring = encryption.NewKeyring(env.KeyWrapper, env.EncryptsExisting)
	}
	env.api = apiclient.New(apiclient.Config{
		BaseURL: env.BaseURL, APIKey: env.APIKey, Credentials: env.Credentials, Header: env.Header,
		HTTPClient: env.HTTPClient, Transports: env.Transports, Concurrency: env.Concurrency, Timeout: env.AttemptTimeout, Now: env.Now,
	})
	if err := e.prepareStore(ctx); err != nil {
		_ = store.Close()
		return nil, err
	}
	e.dispatcher = newDispatcher(env, e.notifier)
	env.api.Quota = e.dispatcher.workers.quota
	if env.Supervisor != nil {
		env.slots = &sharedSlots{account: env.Supervisor.Slots.NewAccount(e.dispatcher.inbox.wakeDispatcher), notifier: e.notifier}
		env.api.Slots = env.slots
	}
	return e, nil
}

// Start resumes whatever is pending in the store.
func (e *Engine) Start(domain Domain) {
	e.env.domain = domain
	go e.dispatcher.run()
}

// Close refuses new work, gives the requests in flight the grace period, stores their results and
// closes the store.
func (e *Engine) Close() error {
	e.closeOnce.Do(func() {
		failure := e.dispatcher.stop()
		e.env.api.Close()
		e.closeErr = errors.Join(failure, e.env.store.close())
	})
	return e.closeErr
}

// Profile returns the profile that the store is pinned to.
func (e *Engine) Profile() Profile { return e.env.profile }

// Digester returns the outbox's digester.
func (e *Engine) Digester() *Digester { return e.env.digester }

// API returns the client that the engine sends with, for reads.
func (e *Engine) API() *apiclient.Client { return e.env.api }

// CheckReadable returns why the engine's client cannot read from the server, or nil.
func (e *Engine) CheckReadable() error {
	switch {
	case e.env.BaseURL == "":
		return outbox.Invalid("url", "is needed to read from the server")
	case e.dispatcher.workers.sendContext.Err() != nil:
		return e.dispatcher.inbox.stopCause()
	}
	return nil
}

// Health returns nil if a write submitted now would be stored.
func (e *Engine) Health(ctx context.Context) error {
	return cmp.Or(e.dispatcher.inbox.stopCause(), e.dispatcher.unavailableCause(),
		e.view(ctx, func(tx *transaction) error { return inserter{tx}.checkCapacity(record.Overhead) }))
}

// ServerSkew returns how far the server's clock is ahead of the local one, if it is known.
func (e *Engine) ServerSkew() (time.Duration, bool) {
	server := e.env.api.Clock.Now()
	return time.Unix(0, server).Sub(e.env.Now()), server != 0
}

// Format keeps keys and records out of printed output.
func (e *Engine) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "outbox for %s", e.env.BaseURL) }

// view runs fn on a snapshot of the store.
func (e *Engine) view(ctx context.Context, fn func(*transaction) error) error {
	return e.env.store.use(func() error {
		_, err := runTransaction(ctx, e.env, e.env.store.View, modeView, fn)
		return err
	})
}

// commit runs fn in the next commit cycle. ref is for errors, and refs are prefetched. Other
// requests share the transaction, so fn must not change anything before its last possible error.
func (e *Engine) commit(ctx context.Context, ref string, refs []string, fn func(*transaction) error) error {
	return e.dispatcher.inbox.submit(ctx, &commitRequest{ref: ref, refs: refs, run: fn, done: make(chan struct{})})
}
