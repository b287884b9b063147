package encryption

import (
	"bytes"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Tx is an [outbox.Tx] that takes and returns plaintext, and stores ciphertext.
type Tx struct {
	outbox.Tx
	key  WrappedKey
	meta []byte
	// During a rekey, records may be encrypted with previousKey or, if acceptsPlaintext, not at all.
	previousKey      *DataKey
	acceptsPlaintext bool
}

var errNotEncrypted = newKeyError("a key was given, but the outbox is not encrypted; encrypt it with waqar rekey, or WithEncryptExisting and Rekey")

// Begin wraps store, whose metadata is storedMeta. It must be called within [Keyring.Run].
func (k *Keyring) Begin(store outbox.Tx, storedMeta []byte) (*Tx, error) {
	if !record.IsSealed(storedMeta) {
		return k.beginUnencrypted(store, storedMeta)
	}
	envelope, err := record.DecodeEnvelope(storedMeta)
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	key, isLoaded := k.keys[envelope.WrappedKey]
	k.acceptsPlaintext = false
	k.mu.Unlock()
	if !isLoaded {
		return nil, keyNotLoaded{envelope.WrappedKey}
	}
	// The checksum is correct, so a failure here means that the wrapper returned another key.
	plaintext, isAuthentic := key.Open([]byte(envelope.Ciphertext), []byte(envelope.Summary))
	if !isAuthentic {
		return nil, newKeyError("the unwrapped data key does not authenticate the outbox's metadata")
	}
	m, err := record.DecodeMetadata(plaintext)
	if err != nil {
		return nil, err
	}
	t := &Tx{Tx: store, key: key, meta: plaintext, acceptsPlaintext: m.Encryption.IsRekeying && m.Encryption.PreviousKey == ""}
	if m.Encryption.PreviousKey != "" {
		t.previousKey = &DataKey{secret: []byte(m.Encryption.PreviousKey)}
	}
	return t, nil
}

func (k *Keyring) beginUnencrypted(store outbox.Tx, storedMeta []byte) (*Tx, error) {
	if _, err := record.DecodeMetadata(storedMeta); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	key, isLoaded := k.keys[""]
	switch {
	case storedMeta != nil && !k.acceptsPlaintext:
		return nil, errNotEncrypted
	case !isLoaded:
		return nil, keyNotLoaded{}
	}
	return &Tx{Tx: store, key: key, meta: storedMeta, acceptsPlaintext: storedMeta != nil}, nil
}

// EditMetadata returns stored metadata as changed by edit. k is nil for an unencrypted outbox, and
// must otherwise have begun a transaction with that metadata's key.
func (k *Keyring) EditMetadata(storedMeta []byte, edit func(*record.Metadata)) ([]byte, error) {
	encode := (*record.Metadata).Encode
	if k != nil {
		t, err := k.Begin(nil, storedMeta)
		if err != nil {
			return nil, err
		}
		storedMeta, encode = t.meta, t.sealMetadata
	}
	m, err := record.DecodeMetadata(storedMeta)
	if err != nil {
		return nil, err
	}
	edit(m)
	return encode(m), nil
}

// Key returns the key with which t encrypts.
func (t *Tx) Key() *DataKey { return t.key.DataKey }

// HasKey reports whether t encrypts with key.
func (t *Tx) HasKey(key *DataKey) bool { return bytes.Equal(t.key.secret, key.secret) }

// SetKey makes t encrypt with key. If that is another data key, it starts a rekey in state, which
// the caller must store. No rekey may be in progress then.
func (t *Tx) SetKey(key WrappedKey, state *record.Encryption) {
	if !t.HasKey(key.DataKey) {
		t.previousKey = t.key.DataKey
		*state = record.Encryption{IsEnabled: true, IsRekeying: true, PreviousKey: string(t.key.secret)}
	}
	t.key = key
}

// Meta implements [outbox.Tx].
func (t *Tx) Meta() ([]byte, error) { return t.meta, nil }

// SetMeta implements [outbox.Tx].
func (t *Tx) SetMeta(meta []byte) error {
	m, err := record.DecodeMetadata(meta)
	if err != nil {
		return err
	}
	t.meta = meta
	return t.Tx.SetMeta(t.sealMetadata(m))
}

// sealMetadata returns the stored form of m. Its summary is the additional data, and a record has
// none, so neither can pass for the other.
func (t *Tx) sealMetadata(m *record.Metadata) []byte {
	summary := m.Summary().Encode()
	envelope := record.Envelope{WrappedKey: t.key.wrapped, Summary: string(summary), Ciphertext: string(t.key.Seal(nil, m.Encode(), summary))}
	return envelope.Encode()
}

// Get implements [outbox.Tx].
func (t *Tx) Get(refs []string) ([][]byte, error) {
	found, err := t.Tx.Get(refs)
	if err != nil {
		return nil, err
	}
	return found, t.openRecords(found)
}

// Scan implements [outbox.Tx].
func (t *Tx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	found, err := t.Tx.Scan(ranges)
	for i := 0; i < len(found) && err == nil; i++ {
		err = t.openRecords(found[i])
	}
	return found, err
}

// Put implements [outbox.Tx].
func (t *Tx) Put(rows []outbox.Row) error {
	size := 0
	for i := range rows {
		size += len(rows[i].Data) + sealOverhead + record.SealedOverhead
	}
	buffer, sealedRows := make([]byte, 0, size), slices.Clone(rows)
	for i := range sealedRows {
		start, row := len(buffer), &sealedRows[i]
		buffer = record.AppendSealed(buffer, func(out []byte) []byte { return t.key.Seal(out, row.Data, nil) })
		row.Data = slices.Clip(buffer[start:])
	}
	return t.Tx.Put(sealedRows)
}

// openRecords replaces each record with its plaintext.
func (t *Tx) openRecords(records [][]byte) error {
	for i, data := range records {
		if data == nil || (t.acceptsPlaintext && !record.IsSealed(data)) {
			continue
		}
		if !record.IsSealed(data) {
			return record.Corrupt("an encrypted outbox has a record that is not encrypted")
		}
		payload, err := record.SealedPayload(data)
		if err != nil {
			return err
		}
		plaintext, isAuthentic := t.key.Open(payload, nil)
		if !isAuthentic && t.previousKey != nil {
			plaintext, isAuthentic = t.previousKey.Open(payload, nil)
		}
		if !isAuthentic { // the key is correct, since it authenticated the metadata
			return record.Corrupt("a record was changed, or belongs to another outbox")
		}
		records[i] = plaintext
	}
	return nil
}

// WithCapabilities returns t as an [outbox.RefScanner] if the store's transaction is one.
func (t *Tx) WithCapabilities() outbox.Tx {
	scanner, canScanRefs := t.Tx.(outbox.RefScanner)
	if !canScanRefs {
		return t
	}
	return refScanningTx{t, scanner}
}

type refScanningTx struct {
	*Tx
	scanner outbox.RefScanner
}

func (t refScanningTx) ScanRefs(from, to string, limit int) ([][]byte, error) {
	found, err := t.scanner.ScanRefs(from, to, limit)
	if err != nil {
		return nil, err
	}
	return found, t.openRecords(found)
}
