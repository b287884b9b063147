package waqartest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/internal/quran"
)

// Option configures a [Server].
type Option func(*config)

type config struct {
	profile    profile
	apiKey     string
	inMemory   bool
	http2      bool
	envelope   Envelope
	latency    time.Duration
	skew       time.Duration
	pageSize   int
	ayahCounts [114]int
	quota      quotaRule
	seeded     *seededFaults

	keysPerAPIKey  bool
	saveFailures   bool
	inProgressCode string

	err error
}

func newConfig(opts []Option) (config, error) {
	c := config{profile: waqarProfile, apiKey: "simulator-api-key", envelope: EnvelopeDefault, pageSize: 100, ayahCounts: quran.Hafs()}
	for _, opt := range opts {
		opt(&c)
	}
	c.profile.perAPIKey = c.profile.perAPIKey || c.keysPerAPIKey
	c.profile.savesFailures = c.saveFailures
	if c.inProgressCode != "" {
		c.profile.inProgress = keyError{status: http.StatusConflict, code: c.inProgressCode}
	}
	return c, c.err
}

func (c *config) require(ok bool, format string, args ...any) {
	if !ok {
		c.err = errors.Join(c.err, fmt.Errorf(format, args...))
	}
}

// API360 applies the API360 gateway's idempotency rules instead of Waqar's.
//
// The gateway replays creating POSTs and PUTs for 24 hours, to the same API key. Keys are optional.
// It saves the provider's 200 to 499 (a 401 or 403 too) except 408 and 429, and never a 5xx, its
// own errors or a response over 64,000 bytes. It ignores the key of a request over 64,000 bytes,
// a patch or a finalize: repeating one of those runs it again.
func API360() Option { return func(c *config) { c.profile = api360Profile } }

// InMemory serves HTTP without sockets, so that the server can run inside a [testing/synctest]
// bubble. Reach it through [Server.HTTPClient]. The URL keeps the port that was requested, which
// for [Start] is 0: a client that dials it for real reaches nothing.
func InMemory() Option { return func(c *config) { c.inMemory = true } }

// HTTP2 serves over TLS with a new self-signed certificate, and negotiates HTTP/2 with clients that
// offer it. [Server.HTTPClient] trusts the certificate; other clients need [Server.CertPool] or
// [Server.CertificatePEM]. On HTTP/2, a fault that closes the connection resets only its own stream.
func HTTP2() Option { return func(c *config) { c.http2 = true } }

// ErrorEnvelope sets the format of every API error, including those of [Status] and [APIError].
func ErrorEnvelope(envelope Envelope) Option {
	return func(c *config) {
		c.require(slices.Contains(Envelopes(), envelope), "ErrorEnvelope: unknown envelope %q", envelope)
		c.envelope = envelope
	}
}

// InProgressCode replaces the error code of the 409 for a request in progress, for example with
// "REQUEST_IN_PROGRESS". That response then has no Retry-After, so only its body identifies it.
func InProgressCode(code string) Option {
	return func(c *config) {
		c.require(code != "", "InProgressCode: code is empty")
		c.inProgressCode = code
	}
}

// APIKey replaces the default [Server.APIKey].
func APIKey(key string) Option {
	return func(c *config) {
		c.require(key != "", "APIKey: key is empty")
		c.apiKey = key
	}
}

// KeysPerAPIKey gives each API key its own idempotency keys, so that a repeat under a rotated API
// key runs again. By default they belong to the school. [API360] always scopes them by API key.
func KeysPerAPIKey() Option { return func(c *config) { c.keysPerAPIKey = true } }

// SaveFailures makes Waqar replay the failure of a keyed write, such as a 422, as it does a success.
// Its guide does not say whether it does. [API360] has rules of its own.
func SaveFailures() Option { return func(c *config) { c.saveFailures = true } }

// Latency delays every request by d before it is processed. The default is none.
func Latency(d time.Duration) Option { return func(c *config) { c.latency = d } }

// ClockSkew starts the server's clock d ahead of the process's, or behind it if d is negative.
func ClockSkew(d time.Duration) Option { return func(c *config) { c.skew = d } }

// PageSize sets the default and the largest size of a page. The default is 100.
func PageSize(n int) Option {
	return func(c *config) {
		c.require(n > 0, "PageSize: n must be positive, got %d", n)
		c.pageSize = n
	}
}

// AyahCounts replaces the Hafs count of ayahs in each surah.
func AyahCounts(counts [114]int) Option { return func(c *config) { c.ayahCounts = counts } }

// TokenBucket gives each API key a quota of perSecond requests on average and burst at once.
// Requests over it get 429 with Retry-After. By default there is no quota.
func TokenBucket(perSecond float64, burst int) Option {
	return func(c *config) {
		c.require(perSecond > 0 && burst > 0, "TokenBucket: perSecond and burst must be positive, got %v and %d", perSecond, burst)
		c.quota = tokenBucket(perSecond, burst)
	}
}

// FixedWindow gives each API key a quota of perSecond requests in each second of the server's clock.
// Requests over it get 429 with Retry-After.
func FixedWindow(perSecond int) Option {
	return func(c *config) {
		c.require(perSecond > 0, "FixedWindow: perSecond must be positive, got %d", perSecond)
		c.quota = fixedWindow(perSecond)
	}
}

// SeededFaults injects a mix of faults into the given share of writes, from 0 to 1. A client that
// repeats the identical request survives all of them with one effect, so a write that the profile
// would not replay only fails before it is applied. A create gets no 500, nor a 503 under [API360],
// since those can leave it unknown. One seed gives one sequence of faults.
func SeededFaults(seed uint64, rate float64) Option {
	return func(c *config) {
		c.require(rate >= 0 && rate <= 1, "SeededFaults: rate must be from 0 to 1, got %v", rate)
		c.seeded = newSeededFaults(seed, rate)
	}
}
