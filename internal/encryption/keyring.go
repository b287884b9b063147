package encryption

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/outbox"
)

// wrapperTimeout bounds one call of a key wrapper.
const wrapperTimeout = 30 * time.Second

// WrappedKey is a data key with its stored form.
type WrappedKey struct {
	*DataKey
	wrapped string
}

// Keyring caches the data keys of one outbox. It is safe for concurrent use.
type Keyring struct {
	wrapper outbox.KeyWrapper

	mu sync.Mutex
	// keys is indexed by the stored form. Under "" is the key for an outbox that has none yet.
	keys map[string]WrappedKey
	// acceptsPlaintext ends once the outbox has been seen encrypted, so it cannot be downgraded.
	acceptsPlaintext bool
}

// NewKeyring returns an empty keyring. With encryptsExisting it accepts an unencrypted outbox.
func NewKeyring(wrapper outbox.KeyWrapper, encryptsExisting bool) *Keyring {
	return &Keyring{wrapper: wrapper, keys: map[string]WrappedKey{}, acceptsPlaintext: encryptsExisting}
}

// keyNotLoaded ends a transaction whose data key is not cached, since a wrapper may be slow.
type keyNotLoaded struct{ wrapped string }

func (keyNotLoaded) Error() string { return "the outbox's data key is not loaded" }

// Run calls transact, and calls it again after loading any key that [Keyring.Begin] lacked.
func (k *Keyring) Run(ctx context.Context, transact func() error) error {
	for {
		err := transact()
		missing, isMissing := errors.AsType[keyNotLoaded](err)
		if !isMissing {
			return err
		}
		if err := k.load(ctx, missing.wrapped); err != nil {
			return err
		}
	}
}

func (k *Keyring) load(ctx context.Context, wrapped string) (err error) {
	key := WrappedKey{wrapped: wrapped}
	if wrapped == "" {
		key, err = k.Wrap(ctx, NewDataKey())
	} else {
		key.DataKey, err = k.unwrap(ctx, wrapped)
	}
	if err == nil {
		k.put(wrapped, key)
	}
	return err
}

func (k *Keyring) put(wrapped string, key WrappedKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys[wrapped] = key
}

// Wrap wraps key with the wrapper's current key. It unwraps the result too, since a wrapper that
// may encrypt and not decrypt would make the outbox unreadable after the next restart.
func (k *Keyring) Wrap(ctx context.Context, key *DataKey) (WrappedKey, error) {
	wrapped, err := callWrapper(ctx, "WrapKey", k.wrapper.WrapKey, key.secret)
	if err != nil {
		return WrappedKey{}, err
	}
	unwrapped, err := k.unwrap(ctx, string(wrapped))
	if err != nil {
		return WrappedKey{}, err
	}
	if !bytes.Equal(unwrapped.secret, key.secret) || bytes.Contains(wrapped, key.secret) || len(wrapped) == 0 {
		return WrappedKey{}, newKeyError("WrapKey must encrypt the data key, and UnwrapKey must return it unchanged")
	}
	result := WrappedKey{key, string(wrapped)}
	k.put(result.wrapped, result)
	return result, nil
}

func (k *Keyring) unwrap(ctx context.Context, wrapped string) (*DataKey, error) {
	secret, err := callWrapper(ctx, "UnwrapKey", k.wrapper.UnwrapKey, []byte(wrapped))
	if err != nil {
		return nil, err
	}
	if len(secret) != keyBytes {
		return nil, newKeyError(fmt.Sprintf("UnwrapKey returned %d bytes, and a data key has %d", len(secret), keyBytes))
	}
	return &DataKey{secret: secret}, nil
}

// callWrapper omits the text of the application's error, which may quote a key.
func callWrapper(ctx context.Context, name string, method func(context.Context, []byte) ([]byte, error), input []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, wrapperTimeout)
	defer cancel()
	output, err := callback.Run(ctx, func() ([]byte, error) { return method(ctx, bytes.Clone(input)) })
	switch {
	case err == nil:
		return bytes.Clone(output), nil
	case errors.Is(err, errWrongKey):
		return nil, errWrongKey
	case errors.Is(err, outbox.ErrEncryptionKey):
		return nil, newKeyError("the key wrapper's "+name+" refused the data key", err)
	}
	return nil, newKeyError("the key wrapper's "+name+" failed or timed out", err, outbox.ErrUnavailable)
}
