package engine

import (
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// maxRetainedBytes bounds what stays allocated after a large commit.
const maxRetainedBytes = 2 << 20

// buffers is a transaction's working memory. The dispatcher reuses one for all commit cycles.
type buffers struct {
	rows    []outbox.Row
	encoded []byte
	// decoded has the records of finished tasks. One that still equals its stored bytes is not decoded again.
	decoded map[string]*record.Record
}

func (b *buffers) offerRecords(finished []*task) {
	if b.decoded == nil {
		b.decoded = map[string]*record.Record{}
	}
	for _, t := range finished {
		b.decoded[t.record.Ref] = t.record
	}
}

func (b *buffers) reset() {
	if cap(b.encoded) > maxRetainedBytes {
		*b = buffers{}
	}
	b.encoded = b.encoded[:0]
	clear(b.decoded)
}

// encode returns bytes that are valid until reset.
func (b *buffers) encode(r *record.Record) []byte {
	start := len(b.encoded)
	b.encoded = r.AppendEncoded(b.encoded)
	return slices.Clip(b.encoded[start:])
}
