package apiclient

import (
	"context"
	"errors"
	"strings"

	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/outbox"
)

// CredentialSource returns the API key for a scope, such as "students:write".
type CredentialSource func(ctx context.Context, scope string) (string, error)

// CheckAPIKey returns an error if key cannot be an API key.
func CheckAPIKey(key string) error {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r < '!' || r > '~' }) {
		return outbox.Invalid("API key", "must be printable ASCII with no spaces or line breaks, and not empty")
	}
	return nil
}

// HasStaticKey reports whether every scope has the same API key for the life of the client.
func (c *Client) HasStaticKey() bool { return c.config.Credentials == nil }

// FetchAPIKey returns the API key for a scope. It returns when ctx or the timeout ends, even if
// the source ignores its context. The error's text omits the source's, which may quote a key.
func (c *Client) FetchAPIKey(ctx context.Context, scope string) (string, error) {
	if c.HasStaticKey() {
		if key := c.config.APIKey(); key != "" {
			return key, nil
		}
		return "", outbox.NewError("no API key was given", outbox.ErrAuth)
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	key, err := callback.Run(ctx, func() (string, error) { return c.config.Credentials(ctx, scope) })
	switch {
	case errors.Is(err, callback.ErrPanicked):
		return "", outbox.NewError("the credential source panicked for scope "+scope, err)
	case err != nil && ctx.Err() != nil:
		return "", outbox.NewError("the credential source did not return in time for scope "+scope, ctx.Err())
	case err != nil:
		return "", outbox.NewError("the credential source failed for scope "+scope, err)
	case CheckAPIKey(key) != nil:
		return "", outbox.NewError("the credential source returned no usable key for scope "+scope, outbox.ErrAuth)
	}
	return key, nil
}
