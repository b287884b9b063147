package engine

import (
	"context"
	"errors"
	"time"
)

const (
	// newKeyTrust is how long a key that has just changed is used without fetching it again, so that a
	// source which never returns the same key twice cannot starve sending.
	newKeyTrust = time.Second
	// keyRefetchInterval is how often the source is called while writes wait for another key.
	keyRefetchInterval = 5 * time.Second
)

// apiKey is the key last seen for a scope. A claim must store the key's fingerprint before the
// source is called for that attempt, so this is a prediction that each attempt checks.
type apiKey struct {
	value, fingerprint string
	fetchedAt          time.Time
	// hasChanged and isMissing describe the last fetch.
	hasChanged, isMissing bool
	isFetching            bool
	// isRecorded means that this process has stored the key, or its absence, in the metadata.
	isRecorded bool
}

func (k apiKey) refetchDelay() time.Duration {
	if k.fetchedAt.IsZero() {
		return 0
	}
	return keyRefetchInterval - time.Since(k.fetchedAt)
}

// keyCache holds the API key of each scope. Only the dispatcher's goroutine uses it.
type keyCache struct {
	env     *environment
	static  apiKey
	byScope map[string]apiKey
}

func newKeyCache(env *environment) keyCache {
	c := keyCache{env: env, byScope: map[string]apiKey{}}
	if env.api.HasStaticKey() {
		c.static = apiKey{value: env.APIKey(), fingerprint: env.digester.Fingerprint(env.APIKey())}
	}
	return c
}

func (c *keyCache) get(scope string) apiKey {
	if key, found := c.byScope[scope]; found {
		return key
	}
	return c.static
}

func (c *keyCache) markRecorded(scopes []string) {
	for _, scope := range scopes {
		key := c.get(scope)
		key.isRecorded = true
		c.byScope[scope] = key
	}
}

// startFetches marks scopes as being fetched, and returns those that were not already.
func (c *keyCache) startFetches(scopes []string) (started []string) {
	for _, scope := range scopes {
		if key := c.get(scope); !key.isFetching {
			key.isFetching = true
			c.byScope[scope], started = key, append(started, scope)
		}
	}
	return started
}

// update stores the result of a call of the credential source.
func (c *keyCache) update(scope, value string, err error) {
	old := c.get(scope)
	key := apiKey{value: value, fetchedAt: time.Now(), hasChanged: value != old.value && old.value != "", isMissing: err != nil}
	key.isRecorded = old.isRecorded && value == old.value && key.isMissing == old.isMissing
	if err == nil {
		key.fingerprint = c.env.digester.Fingerprint(value)
	} else if !old.isMissing && !errors.Is(err, context.Canceled) {
		logEntry{message: "the credential source gave no usable key: writes wait, and none is dropped", scope: scope, cause: err.Error()}.write(c.env.Logger)
	}
	c.byScope[scope] = key
}
