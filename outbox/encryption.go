package outbox

import "context"

// KeyWrapper encrypts and decrypts an outbox's data key, typically in a key management service. It
// is called when an outbox is opened or rekeyed, never for a write and never inside a transaction
// of the store's own. It must be safe for concurrent use.
//
// An error that matches [ErrEncryptionKey] is permanent. An open client retries after any other.
type KeyWrapper interface {
	// WrapKey encrypts a 32-byte data key with the current key. The result is stored in the outbox.
	WrapKey(ctx context.Context, dataKey []byte) (wrapped []byte, err error)
	// UnwrapKey reverses WrapKey, also for the results of earlier keys that are still in use.
	UnwrapKey(ctx context.Context, wrapped []byte) (dataKey []byte, err error)
}

// StagingStore is a store whose [Transaction]s can stay open for any time.
type StagingStore interface {
	Store
	// WaitForTransactions returns once every transaction that was open when it was called has ended.
	WaitForTransactions(ctx context.Context) error
}
