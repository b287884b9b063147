package encryption

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/waqargo/waqar-go/outbox"
)

// wrapContext is part of the stored format.
var wrapContext = []byte("data key")

// keyList is an [outbox.KeyWrapper] whose first key wraps, and whose every key unwraps.
type keyList []*DataKey

// ParseKeys parses base64 32-byte keys, one on each line. Its errors quote no part of text.
func ParseKeys(text []byte) (outbox.KeyWrapper, error) {
	var keys keyList
	for i, line := range strings.Split(string(text), "\n") {
		secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(line))
		switch {
		case err != nil:
			return nil, newKeyError(fmt.Sprintf("line %d is not base64; generate a key with: openssl rand -base64 32", i+1), outbox.ErrInvalid)
		case len(secret) == keyBytes:
			keys = append(keys, &DataKey{secret: secret})
		case len(secret) > 0:
			return nil, newKeyError(fmt.Sprintf("line %d has %d bytes, and a key has %d", i+1, len(secret), keyBytes), outbox.ErrInvalid)
		}
	}
	if len(keys) == 0 {
		return nil, newKeyError("the list of keys is empty", outbox.ErrInvalid)
	}
	return keys, nil
}

func (keys keyList) WrapKey(_ context.Context, dataKey []byte) ([]byte, error) {
	return keys[0].Seal(nil, dataKey, wrapContext), nil
}

func (keys keyList) UnwrapKey(_ context.Context, wrapped []byte) ([]byte, error) {
	for _, key := range keys {
		dataKey, isAuthentic := key.Open(wrapped, wrapContext)
		if isAuthentic {
			return dataKey, nil
		}
	}
	return nil, errWrongKey
}

var errWrongKey = newKeyError("the outbox is encrypted with a key that was not given")

func newKeyError(cause string, kinds ...error) error {
	return outbox.NewError(fmt.Sprintf("%v: %s", outbox.ErrEncryptionKey, cause), append(kinds, outbox.ErrEncryptionKey)...)
}
