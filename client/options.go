package client

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"time"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/outbox"
)

// Option configures a client.
type Option func(*settings)

type settings struct {
	engineConfig engine.Config
	domainConfig domain.Config
	loadDocument func() (*openapi.Document, error)
	startFuncs   []func(*Client) (func() error, error)
}

// The profiles, for [WithProfile].
const (
	ProfileWaqar  = "waqar"  // a 7-day replay window and bodies of up to 1 MiB
	ProfileAPI360 = "api360" // behind an API360 gateway: 24 hours and 64,000 bytes
)

// WithProfile selects the server's idempotency contract. The default is the profile that the store
// is pinned to, or [ProfileWaqar] for a new store. The wrong profile misclassifies 409s and uses
// the wrong replay window.
func WithProfile(name string) Option { return func(s *settings) { s.engineConfig.Profile = name } }

// WithSchool pins the store to a label of your choice, so that one school's outbox cannot be opened
// with another's settings. The default is no label. Once it is set, every client that delivers must
// give it.
func WithSchool(label string) Option { return func(s *settings) { s.engineConfig.School = label } }

// WithMoveFrom pins a store that is pinned to oldURL to this client's URL, profile and school. By
// default a mismatch fails with [ErrPinned]. Use it only for the same school's data at a new
// address. Writes in doubt become unknown.
func WithMoveFrom(oldURL string) Option {
	return func(s *settings) { s.engineConfig.MoveFrom = oldURL }
}

// WithCredentials calls source for the API key before every request, with a scope such as
// "students:write", so that keys can rotate and each scope can have its own. The default is the key
// given to [Open]. source is called concurrently and should return from memory. While it fails,
// that scope's writes wait.
func WithCredentials(source func(ctx context.Context, scope string) (string, error)) Option {
	return func(s *settings) { s.engineConfig.Credentials = source }
}

// WithSameCaller declares that the server shares idempotency keys among these API keys, so that a
// write in doubt under one may be replayed under another. By default it waits for its original API
// key. If the declaration is false, the write can be applied twice.
func WithSameCaller(keys ...string) Option {
	return func(s *settings) { s.engineConfig.EquivalentKeys = func() []string { return keys } }
}

// WithConcurrency limits the writes in flight, from 1 to 1,000. The default is 32. Too few slow a
// backlog; too many load the server, and are all put in doubt when an outage begins. A crash can
// leave twice as many in doubt.
func WithConcurrency(n int) Option { return func(s *settings) { s.engineConfig.Concurrency = n } }

// WithQuota limits the write rate to 4% under a known quota, in requests per second for each API
// key. By default the rate is learned from 429s, each of which costs a wait. Too low a value slows
// a backlog.
func WithQuota(perSecond float64) Option {
	return func(s *settings) { s.engineConfig.Quota = perSecond }
}

// WithAttemptTimeout limits the duration of one request. The default is 30 s. Too short a timeout
// puts slow writes in doubt; too long a timeout lets a dead connection occupy a worker.
func WithAttemptTimeout(d time.Duration) Option {
	return func(s *settings) { s.engineConfig.AttemptTimeout = d }
}

// WithReplayWindow shortens the replay window, for a server that stores responses for less time.
// The default is the profile's. Writes in doubt become unknown sooner.
func WithReplayWindow(d time.Duration) Option {
	return func(s *settings) { s.engineConfig.ReplayWindow = d }
}

// WithMaxPendingBytes limits the size of the pending writes, counting 256 bytes for each plus its
// request. Past it, submissions fail with [ErrFull]. The default is 1 GiB; the file can take
// about three times as much.
func WithMaxPendingBytes(n int) Option {
	return func(s *settings) { s.engineConfig.MaxPendingBytes = n }
}

// WithLease sets how long a replica that has stopped responding keeps its claims in a shared store.
// The default is 10 s. A longer lease delays failover; a shorter one expires during a pause, which
// costs replays.
func WithLease(d time.Duration) Option { return func(s *settings) { s.engineConfig.Lease = d } }

// WithoutDelivery makes a client that stores and inspects writes, and leaves sending to another
// replica or a later run. By default a client delivers. The base URL and API key may be empty.
func WithoutDelivery() Option { return func(s *settings) { s.engineConfig.Passive = true } }

// WithVerification reads the ids that a write uses before its first send, and rejects the write if
// one is not in the school. It is off by default, and costs one read for each distinct id. Without
// the read scopes the write is sent unverified, and its history says so.
func WithVerification() Option { return func(s *settings) { s.domainConfig.Verify = true } }

// WithConfirmation reads each write back after delivery, and records the result in the [Receipt]'s
// Confirmation. It is off by default, and costs one read and one commit for each write.
func WithConfirmation() Option { return func(s *settings) { s.domainConfig.Confirm = true } }

// WithSafeServerErrors declares that the server rolls back a create that fails with a 500, or stores
// the 500 for replay. It matters only where the SDK cannot look for the create's effect: without a
// read scope, or for another document's operation. By default such a create becomes unknown; with
// this option it is replayed. If the declaration is false, it can be applied twice.
func WithSafeServerErrors() Option {
	return func(s *settings) { s.domainConfig.ServerErrorsAreSafe = true }
}

// WithExistingOutbox fails with an error that matches [fs.ErrNotExist] if the outbox is new, as
// after a lost volume or a mistyped path. By default a new outbox is created, and that is logged.
func WithExistingOutbox() Option { return func(s *settings) { s.engineConfig.RequireExisting = true } }

// WithHeader adds a header, such as a tenant id, to every request. By default there is none. It is
// not stored, so keep it the same while writes are pending.
func WithHeader(name, value string) Option {
	return func(s *settings) {
		if s.engineConfig.Header == nil {
			s.engineConfig.Header, s.domainConfig.Header = http.Header{}, map[string]string{}
		}
		s.engineConfig.Header.Set(name, value)
		s.domainConfig.Header[http.CanonicalHeaderKey(name)] = value
	}
}

// WithReconciler calls r for an unknown write that reads cannot resolve. By default such a write
// waits for an operator. A wrong [NotApplied] from r lets a retry apply the write twice.
func WithReconciler(r Reconciler) Option {
	return func(s *settings) {
		s.domainConfig.Reconciler = nil
		if r != nil {
			s.domainConfig.Reconciler = func(ctx context.Context, request domain.StoredRequest) (Finding, error) {
				return r(ctx, StoredRequest(request))
			}
		}
	}
}

// WithAyahCounts sets the number of ayahs in each surah, against which recitation ranges are
// validated. The default is the Hafs count, which refuses some ranges that are valid in Warsh.
func WithAyahCounts(counts [114]int) Option {
	return func(s *settings) { s.domainConfig.AyahCounts = counts }
}

// WithSpec takes paths, authentication, validation and success criteria from an OpenAPI 3.0 or 3.1
// document in YAML or JSON, of at most 16 MiB. The default is the built-in reconstruction. Any
// write in document can be submitted as a [Call]; a typed method fails if document has no matching
// operation.
func WithSpec(document []byte) Option {
	return func(s *settings) {
		s.loadDocument = func() (*openapi.Document, error) { return openapi.Load(document) }
	}
}

// WithSpecFile is [WithSpec] for a file.
func WithSpecFile(path string) Option {
	return func(s *settings) {
		s.loadDocument = func() (*openapi.Document, error) { return openapi.LoadFile(path) }
	}
}

// WithHTTPClient sends through a copy of client that follows no redirects. The default is the SDK's
// own transport, with a connection pool sized to the concurrency. A custom transport sees the keys,
// and must not log them or retry requests. For https an [http.Transport] is cloned, to add HTTP/2
// health checks.
func WithHTTPClient(client *http.Client) Option {
	return func(s *settings) { s.engineConfig.HTTPClient = client }
}

// WithLogger sets the logger. The default is [slog.Default]. The client logs only what needs an
// operator, so discarding the output hides alerts. Records have no key, ref, URL or body.
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) { s.engineConfig.Logger = logger }
}

// WithWallClock sets the wall clock, for tests. The default is [time.Now]. Timers are not affected.
// A clock that runs ahead ends replay windows early.
func WithWallClock(now func() time.Time) Option {
	return func(s *settings) { s.engineConfig.Now = now }
}

// Extension is how packages control and telemetry attach to a client. Either field may be nil.
type Extension struct {
	// Observer replaces any given before.
	Observer outbox.Observer
	// Start is called once the client is open, and the function that it returns on Close.
	Start func(*Client) (stop func() error, err error)
}

// WithExtension attaches an [Extension]. By default there is none.
func WithExtension(e Extension) Option {
	return func(s *settings) {
		if e.Observer != nil {
			s.engineConfig.Observer = e.Observer
		}
		if e.Start != nil {
			s.startFuncs = append(s.startFuncs, e.Start)
		}
	}
}

// WriteOption configures one write.
type WriteOption func(*writeSettings)

type writeSettings struct {
	ref            string
	tx             outbox.Transaction
	header         map[string]string
	hasRefConflict bool
}

// newWriteSettings applies options to a write whose ref argument is ref, which may be empty.
func newWriteSettings(ref string, options []WriteOption) (writeSettings, error) {
	s := writeSettings{ref: ref}
	for _, option := range options {
		option(&s)
	}
	if s.hasRefConflict {
		return s, outbox.Invalid("ref", "is given twice with different values: remove the Named option")
	}
	return s, nil
}

// Named sets a write's ref. By default an update gets a unique ref, so submitting it twice sends it
// twice; a named update is deduplicated, also after a crash. The ref of a rejected write makes the
// submission its correction. In a batch, Named replaces the member's derived ref. A write that
// already has a different ref is refused with [ErrInvalid].
func Named(ref string) WriteOption {
	return func(s *writeSettings) {
		if s.ref != "" && s.ref != ref {
			s.hasRefConflict = true
		}
		s.ref = ref
	}
}

// Header adds a header to one write, replacing any from [WithHeader] with that name. It is stored
// with the write, and is part of its content.
func Header(name, value string) WriteOption {
	return func(s *writeSettings) {
		if s.header == nil {
			s.header = map[string]string{}
		}
		s.header[name] = value
	}
}

// applyTo returns call with the ref and headers of s.
func (s *writeSettings) applyTo(call domain.Call) domain.Call {
	if s.header != nil {
		maps.Copy(s.header, call.Header)
		call.Header = s.header
	}
	return call.WithRef(s.ref)
}

// In enqueues in your own database transaction, from package outbox/postgres. The write is accepted
// if and when tx commits, so the methods that wait refuse it. By default a write has its own
// commit.
func In(tx outbox.Transaction) WriteOption { return func(s *writeSettings) { s.tx = tx } }
