package client

import (
	"context"

	"github.com/waqargo/waqar-go/internal/encryption"
	"github.com/waqargo/waqar-go/outbox"
)

// KeyWrapper encrypts an outbox's data key. Implement it to use a key management service, or use
// [ParseEncryptionKeys]. See [outbox.KeyWrapper].
type KeyWrapper = outbox.KeyWrapper

// ParseEncryptionKeys parses base64 32-byte keys, one on each line, such as the output of
// "openssl rand -base64 32". The first encrypts, and all decrypt.
func ParseEncryptionKeys(text []byte) (KeyWrapper, error) { return encryption.ParseKeys(text) }

// WithEncryption encrypts the outbox and its backups with AES-256-GCM, under a random data key that
// keys wraps. Refs, ids, states and counts stay readable; docs/privacy.md has the list. By default
// nothing is encrypted. Without its key an outbox cannot be read, so its pending writes are lost.
//
// Opening fails with [ErrEncryptionKey], and changes nothing, if the outbox has another key, or if
// it exists and is not encrypted; see [WithEncryptExisting].
func WithEncryption(keys KeyWrapper) Option {
	return func(s *settings) { s.engineConfig.Encrypts, s.engineConfig.KeyWrapper = true, keys }
}

// WithEncryptExisting lets [WithEncryption] open an unencrypted outbox. From then on the outbox
// needs the key and all changes are encrypted; [Client.Rekey] encrypts the existing records. Use it
// for that one run only, since it would also accept an outbox that someone had put in place of yours.
func WithEncryptExisting() Option {
	return func(s *settings) { s.engineConfig.EncryptsExisting = true }
}

// Rekey encrypts every record with a new data key, wrapped by the current key of [WithEncryption],
// and compacts a file. Writes continue meanwhile, also in other replicas if they have that key. If it
// is interrupted, call it again to complete it. Earlier backups keep their earlier key, or none.
//
// In PostgreSQL it first waits for the transactions that are open in the database, so do not call
// it inside one.
func (c *Client) Rekey(ctx context.Context) error { return c.engine.Rekey(ctx) }
