package record

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/waqargo/waqar-go/outbox"
)

// sealedVersion is the version byte of an encrypted value. Such a value also ends in a CRC-32C, so
// a store can check it without a key, and a wrong key is never mistaken for corruption.
const sealedVersion = 0x80 | FormatVersion

// SealedOverhead is the number of bytes that [AppendSealed] adds to a payload.
const SealedOverhead = 1 + crc32.Size

var errKeyMissing = fmt.Errorf("%w: the outbox is encrypted, and no key was given", outbox.ErrEncryptionKey)

// IsSealed reports whether data is an encrypted record or encrypted metadata.
func IsSealed(data []byte) bool { return len(data) > 0 && data[0] == sealedVersion }

// AppendSealed appends an encrypted value to buffer. appendPayload appends its ciphertext.
func AppendSealed(buffer []byte, appendPayload func([]byte) []byte) []byte {
	out := appendPayload(append(buffer, sealedVersion))
	return binary.LittleEndian.AppendUint32(out, crc32.Checksum(out[len(buffer):], castagnoli))
}

// SealedPayload checks an encrypted value's checksum, and returns its payload.
func SealedPayload(data []byte) ([]byte, error) {
	if err := CheckEncoding(data); err != nil {
		return nil, err
	}
	return data[1 : len(data)-crc32.Size], nil
}

// Envelope is the stored form of an encrypted outbox's metadata.
type Envelope struct {
	// WrappedKey is the data key, encrypted by an [outbox.KeyWrapper].
	WrappedKey string
	// Summary is the encoding of [Metadata.Summary], for readers that have no key.
	Summary string
	// Ciphertext is the whole metadata. It authenticates Summary.
	Ciphertext string
}

func (e *Envelope) fields(c *codec) { c.texts(&e.WrappedKey, &e.Summary, &e.Ciphertext) }

// Encode returns the envelope's encoding.
func (e *Envelope) Encode() []byte {
	return AppendSealed(nil, func(out []byte) []byte {
		c := codec{out: out}
		e.fields(&c)
		return c.out
	})
}

// DecodeEnvelope decodes metadata for which [IsSealed] is true.
func DecodeEnvelope(data []byte) (e Envelope, err error) {
	payload, err := SealedPayload(data)
	if err != nil {
		return e, err
	}
	c := codec{in: string(payload), isReading: true}
	e.fields(&c)
	if c.isMalformed || c.in != "" {
		return e, Corrupt("the encrypted metadata cannot be decoded")
	}
	return e, nil
}

// DecodeSummary is [DecodeMetadata] without a key. For an encrypted outbox it returns only
// [Metadata.Summary], which must not be stored in place of the metadata.
func DecodeSummary(data []byte) (*Metadata, error) {
	if !IsSealed(data) {
		return DecodeMetadata(data)
	}
	envelope, err := DecodeEnvelope(data)
	if err != nil {
		return nil, err
	}
	return DecodeMetadata([]byte(envelope.Summary))
}

// Encryption is the part of the metadata that describes an encrypted outbox.
type Encryption struct {
	IsEnabled bool
	// IsRekeying means that the records from RekeyCursor on, by ref, may still be encrypted with the
	// data key PreviousKey, or be plaintext if that is empty.
	IsRekeying               bool
	PreviousKey, RekeyCursor string
	// AwaitsCompaction means that a file's free pages still hold what a rekey has replaced.
	AwaitsCompaction bool
}

func (e *Encryption) fields(c *codec) {
	c.flags(&e.IsEnabled, &e.IsRekeying, &e.AwaitsCompaction)
	c.texts(&e.PreviousKey, &e.RekeyCursor)
}

// Summary returns a copy of the metadata without its secrets and free text.
func (m *Metadata) Summary() *Metadata {
	summary := *m
	summary.Secret, summary.Encryption.PreviousKey, summary.Encryption.RekeyCursor = "", "", ""
	summary.Pause.Actor, summary.Pause.Why, summary.Cursors, summary.unknownFields = "", "", nil, ""
	return &summary
}
