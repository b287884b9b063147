package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	maxConcurrency  = 1000
	minQuota        = 0.001
	minReplayWindow = 100 * time.Millisecond
)

// Config configures an engine. Package client documents each option and its default.
type Config struct {
	// BaseURL may be empty if the engine is passive.
	BaseURL string
	// Profile is a profile's name. Empty means the store's, or the first of profiles for a new store.
	Profile string
	School  string
	// MoveFrom, if it is the store's base URL, lets the store be pinned again.
	MoveFrom string

	// APIKey and EquivalentKeys are functions so that printing cannot reach the keys.
	APIKey         func() string
	Credentials    apiclient.CredentialSource
	EquivalentKeys func() []string
	Header         http.Header

	// Passive engines store and inspect writes, and send none.
	Passive bool
	// RequireExisting refuses a store that has never been used.
	RequireExisting bool
	Concurrency     int
	Quota           float64
	AttemptTimeout  time.Duration
	CloseGrace      time.Duration
	ReplayWindow    time.Duration
	Lease           time.Duration
	MaxPendingBytes int

	// ProbeTarget is a cheap GET, sent to learn the server's clock or whether the API is reachable.
	ProbeTarget string
	HTTPClient  *http.Client
	Logger      *slog.Logger
	Observer    outbox.Observer
	// Now is the wall clock.
	Now func() time.Time

	// Encrypts is separate from KeyWrapper, so that a nil wrapper is an error and not plaintext.
	Encrypts, EncryptsExisting bool
	KeyWrapper                 outbox.KeyWrapper

	// Supervisor and Transports are nil unless a manager runs the engine.
	Supervisor *Supervisor
	Transports *apiclient.TransportPool
}

// SetDefaults replaces the zero values that have a default.
func (c *Config) SetDefaults() {
	c.Concurrency = cmp.Or(c.Concurrency, 32)
	c.AttemptTimeout = cmp.Or(c.AttemptTimeout, 30*time.Second)
	c.CloseGrace = cmp.Or(c.CloseGrace, 5*time.Second)
	c.Lease = cmp.Or(c.Lease, 10*time.Second)
	c.MaxPendingBytes = cmp.Or(c.MaxPendingBytes, 1<<30)
	c.ProbeTarget = cmp.Or(c.ProbeTarget, "/")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.APIKey == nil {
		c.APIKey = func() string { return "" }
	}
}

// Validate normalizes the URLs, and returns an error that names the first invalid option.
func (c *Config) Validate() (err error) {
	if c.BaseURL != "" || !c.Passive {
		if c.BaseURL, err = apiclient.NormalizeBaseURL(c.BaseURL); err != nil {
			return outbox.Invalid("url", err.Error())
		}
	}
	if c.MoveFrom != "" {
		if c.MoveFrom, err = apiclient.NormalizeBaseURL(c.MoveFrom); err != nil {
			return outbox.Invalid("WithMoveFrom", err.Error())
		}
	}
	profile, err := LookupProfile(cmp.Or(c.Profile, profiles[0].Name))
	switch {
	case err != nil:
		return err
	case c.Concurrency < 1 || c.Concurrency > maxConcurrency:
		return outbox.Invalid("WithConcurrency", fmt.Sprintf("concurrency must be from 1 to %d, got %d", maxConcurrency, c.Concurrency))
	case c.AttemptTimeout < 0:
		return outbox.Invalid("WithAttemptTimeout", fmt.Sprint("must be positive, got ", c.AttemptTimeout))
	case c.Lease < 0:
		return outbox.Invalid("WithLease", fmt.Sprint("must be positive, got ", c.Lease))
	case c.MaxPendingBytes < 0:
		return outbox.Invalid("WithMaxPendingBytes", fmt.Sprint("must be positive, got ", c.MaxPendingBytes))
	case c.Quota != 0 && !(c.Quota >= minQuota): // also refuses NaN
		return outbox.Invalid("WithQuota", fmt.Sprintf("must be positive and at least %v, got %v", minQuota, c.Quota))
	case c.Encrypts && c.KeyWrapper == nil:
		return outbox.Invalid("WithEncryption", "keys is nil")
	case c.EncryptsExisting && !c.Encrypts:
		return outbox.Invalid("WithEncryptExisting", "needs WithEncryption")
	case c.Credentials == nil && (!c.Passive || c.APIKey() != ""):
		err = apiclient.CheckAPIKey(c.APIKey())
	}
	return cmp.Or(err, c.validateReplayWindow(profile))
}

func (c *Config) validateReplayWindow(p Profile) error {
	if c.ReplayWindow != 0 && (c.ReplayWindow < minReplayWindow || c.ReplayWindow > p.ReplayWindow) {
		return outbox.Invalid("WithReplayWindow", fmt.Sprintf("the replay window must be from %v to the %s profile's %v, got %v",
			minReplayWindow, p.Name, p.ReplayWindow, c.ReplayWindow))
	}
	return nil
}
