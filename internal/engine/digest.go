package engine

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"sync"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
)

// These lengths and the labels below are part of the stored format.
const (
	digestBytes      = 16
	fieldDigestBytes = 8
	fingerprintBytes = 6
)

// Digester computes digests that are keyed with an outbox's secret. It is safe for concurrent use.
type Digester struct {
	secret  string
	hashers sync.Pool
}

type hasher struct {
	mac    hash.Hash
	buffer []byte
}

// Sum returns the digest of labels, which must contain no NUL, and content.
func (d *Digester) Sum(content []byte, labels ...string) string {
	h, isPooled := d.hashers.Get().(*hasher)
	if !isPooled {
		h = &hasher{mac: hmac.New(sha256.New, []byte(d.secret))}
	}
	defer d.hashers.Put(h)
	h.mac.Reset()
	h.buffer = h.buffer[:0]
	for _, label := range labels {
		h.buffer = append(append(h.buffer, label...), 0)
	}
	h.mac.Write(h.buffer)
	h.mac.Write(content)
	h.buffer = h.mac.Sum(h.buffer[:0])
	return string(h.buffer[:digestBytes])
}

// Fingerprint identifies an API key without revealing it.
func (d *Digester) Fingerprint(apiKey string) string {
	return hex.EncodeToString([]byte(d.Sum([]byte(apiKey), "", "caller")[:fingerprintBytes]))
}

// Fields returns the digest of each member of a JSON object. That of a null member is "".
func (d *Digester) Fields(object string) map[string]string {
	digests := map[string]string{}
	for name, value := range gjson.Parse(object).ForEach {
		digests[name.Str] = ""
		if value.Type != gjson.Null {
			digests[name.Str] = d.Sum([]byte(value.String()), "", "field", name.Str)[:fieldDigestBytes]
		}
	}
	return digests
}

// newIdempotencyKey avoids uuid's own random source, which any package in the process can replace.
func newIdempotencyKey() string { return uuid.Must(uuid.NewRandomFromReader(rand.Reader)).String() }

func newRandomID() string { return rand.Text()[:12] }
