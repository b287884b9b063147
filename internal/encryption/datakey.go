// Package encryption encrypts an outbox above its store, which sees only ciphertext and index keys.
//
// # Keys
//
// An outbox has one random data key, stored in its metadata as wrapped by an [outbox.KeyWrapper].
// Values are encrypted with AES-256-GCM and random nonces, which is safe for 2^32 values under one
// key, a number that a busy outbox can reach. So the data key encrypts nothing itself: each process
// derives a subkey from it and a random salt, and replaces that subkey after maxSealsPerSubkey values.
//
// # Values
//
// A record is encrypted whole, so that no field can be forgotten. Its ref, state and number are
// inside the ciphertext, and the engine compares them with the ref or index key that led to it.
package encryption

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
)

const (
	keyBytes = 32
	// saltBytes is small because equal salts are harmless: their subkey gets both shares of values.
	saltBytes = 4
	// sealOverhead is the salt, the nonce and the tag.
	sealOverhead      = saltBytes + 12 + 16
	maxSealsPerSubkey = 1 << 24
	maxCachedSubkeys  = 1024
	// subkeyLabel is part of the stored format.
	subkeyLabel = "waqar outbox subkey"
)

type salt [saltBytes]byte

// DataKey encrypts and decrypts values. It is safe for concurrent use.
type DataKey struct {
	secret []byte

	mu      sync.Mutex
	subkeys map[salt]cipher.AEAD
	// currentSalt may be used for remainingSeals more values.
	currentSalt    salt
	remainingSeals int
}

// NewDataKey returns a random key.
func NewDataKey() *DataKey {
	key := &DataKey{secret: make([]byte, keyBytes)}
	rand.Read(key.secret)
	return key
}

// Format keeps the key out of printed output.
func (*DataKey) Format(f fmt.State, _ rune) { fmt.Fprint(f, "data key") }

// subkey requires mu.
func (k *DataKey) subkey(s salt) cipher.AEAD {
	if aead := k.subkeys[s]; aead != nil {
		return aead
	}
	if k.subkeys == nil || len(k.subkeys) >= maxCachedSubkeys {
		k.subkeys = map[salt]cipher.AEAD{}
	}
	derived := must(hkdf.Expand(sha256.New, k.secret, subkeyLabel+string(s[:]), keyBytes))
	k.subkeys[s] = must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(derived))))
	return k.subkeys[s]
}

// must is for constructors that fail only if a key has the wrong length.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Seal appends the encryption of plaintext to out. additionalData is authenticated and not stored.
func (k *DataKey) Seal(out, plaintext, additionalData []byte) []byte {
	k.mu.Lock()
	if k.remainingSeals == 0 {
		rand.Read(k.currentSalt[:])
		k.remainingSeals = maxSealsPerSubkey
	}
	k.remainingSeals--
	out, aead := append(out, k.currentSalt[:]...), k.subkey(k.currentSalt)
	k.mu.Unlock()
	return aead.Seal(out, nil, plaintext, additionalData)
}

// Open reverses [DataKey.Seal]. isAuthentic is false if sealed was changed or is from another key.
func (k *DataKey) Open(sealed, additionalData []byte) (plaintext []byte, isAuthentic bool) {
	if len(sealed) < sealOverhead {
		return nil, false
	}
	k.mu.Lock()
	aead := k.subkey(salt(sealed))
	k.mu.Unlock()
	plaintext, err := aead.Open(nil, nil, sealed[saltBytes:], additionalData)
	return plaintext, err == nil
}
