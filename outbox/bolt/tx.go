package bolt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/outbox"
)

// The layout. Beside these there is one index bucket for each first byte of a key, named by that
// byte: most stay small enough to live in the root page, which every commit writes anyway.
// A bucket's sequence is the number of its entries.
var (
	metaBucket    = []byte("meta")
	recordsBucket = []byte("records") // number → record
	refsBucket    = []byte("refs")    // ref → pointer

	layoutKey = []byte("layout")
	metaKey   = []byte("outbox")
)

const layoutVersion = "1"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

const numberBytes = 8

// encodePointer is a record's number, with a checksum that covers the key that leads to it.
func encodePointer(key, number []byte) []byte {
	sum := crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, number)
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, numberBytes+crc32.Size), number...), sum)
}

func checkPointer(key, value []byte) error {
	if len(value) < numberBytes || !bytes.Equal(value, encodePointer(key, value[:numberBytes])) {
		return corruptionError("an index entry fails its checksum")
	}
	return nil
}

// tx implements [outbox.Tx]. Each method recovers from bbolt's panics, so any panic that reaches
// run was raised by the caller.
type tx struct {
	raw     *bbolt.Tx
	changed bool
}

// run calls fn and converts a panic into an error. It quotes only a [runtime.Error], because
// another panic value can contain personal data.
func (t *tx) run(fn func(outbox.Tx) error) (err error) {
	defer func() {
		panicValue := recover()
		switch cause := panicValue.(type) {
		case nil:
		case interface{ Addr() uintptr }: // a memory fault on a record in the mapped file
			err = replaceWithPageError(err, cause)
		case runtime.Error:
			err = fmt.Errorf("the transaction function panicked: %w", cause)
		default:
			err = fmt.Errorf("the transaction function panicked with a value of type %T", cause)
		}
	}()
	return fn(t)
}

func (t *tx) Now() time.Time { return time.Time{} }

func (t *tx) Meta() (_ []byte, err error) {
	defer recoverPagePanic(&err)
	meta := t.raw.Bucket(metaBucket).Get(metaKey)
	if meta == nil && t.raw.Bucket(recordsBucket).Sequence() > 0 {
		return nil, corruptionError("its metadata is missing")
	}
	return meta, nil
}

func (t *tx) SetMeta(meta []byte) (err error) {
	defer recoverPagePanic(&err)
	t.changed = true
	return t.raw.Bucket(metaBucket).Put(metaKey, meta)
}

func resolvePointer(records *bbolt.Cursor, key, value []byte) ([]byte, error) {
	if err := checkPointer(key, value); err != nil {
		return nil, err
	}
	number, data := records.Seek(value[:numberBytes])
	if !bytes.Equal(number, value[:numberBytes]) {
		return nil, corruptionError("a record is missing")
	}
	return data, nil
}

func (t *tx) Get(refs []string) (found [][]byte, err error) {
	defer recoverPagePanic(&err)
	found = make([][]byte, len(refs))
	index, records := t.raw.Bucket(refsBucket).Cursor(), t.raw.Bucket(recordsBucket).Cursor()
	for i, ref := range refs {
		key, value := index.Seek([]byte(ref))
		if string(key) == ref {
			found[i], err = resolvePointer(records, key, value)
		} else {
			err = checkAbsent(ref, index, key, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

var errKeyOutOfOrder = corruptionError("an index key is out of order")

// checkAbsent checks the keys on both sides of where a search ended. A ref hidden by a changed
// byte would look absent, and its write would be made again.
func checkAbsent(ref string, index *bbolt.Cursor, next, value []byte) error {
	previous, previousValue := index.Prev()
	if (next != nil && string(next) < ref) || string(previous) >= ref {
		return errKeyOutOfOrder
	}
	if next != nil {
		if err := checkPointer(next, value); err != nil {
			return err
		}
	}
	if previous != nil {
		return checkPointer(previous, previousValue)
	}
	return nil
}

func (t *tx) Scan(ranges []outbox.Range) (_ [][][]byte, err error) {
	defer recoverPagePanic(&err)
	found := make([][][]byte, len(ranges))
	records := t.raw.Bucket(recordsBucket).Cursor()
	for i, r := range ranges {
		found[i], err = scanBucket(t.raw.Bucket([]byte(r.From[:1])), records, r)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// ScanRefs implements [outbox.RefScanner].
func (t *tx) ScanRefs(from, to string, limit int) (found [][]byte, err error) {
	defer recoverPagePanic(&err)
	return scanBucket(t.raw.Bucket(refsBucket), t.raw.Bucket(recordsBucket).Cursor(), outbox.Range{From: from, To: to, Limit: limit})
}

func scanBucket(bucket *bbolt.Bucket, records *bbolt.Cursor, r outbox.Range) (found [][]byte, _ error) {
	if bucket == nil || bucket.Sequence() == 0 {
		return nil, nil
	}
	index := bucket.Cursor()
	for key, value := index.Seek([]byte(r.From)); key != nil && string(key) < r.To && len(found) < r.Limit; key, value = index.Next() {
		data, err := resolvePointer(records, key, value)
		if err != nil {
			return nil, err
		}
		found = append(found, data)
	}
	return found, nil
}

// indexEntry is an index key to add, or, with no number, to delete.
type indexEntry struct {
	key    string
	number []byte
}

func (t *tx) Put(rows []outbox.Row) (err error) {
	defer recoverPagePanic(&err)
	t.changed = true
	records := t.raw.Bucket(recordsBucket)
	// A record grows when its response arrives. Full pages would then split into nearly empty ones.
	records.FillPercent = 0.66
	var refs []indexEntry
	keys := make([]indexEntry, 0, 4*len(rows))
	numbers := make([]byte, 0, numberBytes*len(rows))
	for _, row := range rows {
		numbers = binary.BigEndian.AppendUint64(numbers, row.Number)
		number := numbers[len(numbers)-numberBytes:]
		if err := records.Put(number, row.Data); err != nil {
			return err
		}
		if row.Version == 1 {
			refs = append(refs, indexEntry{row.Ref, number})
		}
		for index, key := range row.Keys {
			if previous := row.Was[index]; previous != key {
				if previous != "" {
					keys = append(keys, indexEntry{key: previous})
				}
				if key != "" {
					keys = append(keys, indexEntry{key, number})
				}
			}
		}
	}
	if len(refs) > 0 {
		sortEntries(refs)
		if err := cmp.Or(records.SetSequence(records.Sequence()+uint64(len(refs))), applyEntries(t.raw.Bucket(refsBucket), refs)); err != nil {
			return err
		}
	}
	sortEntries(keys)
	for len(keys) > 0 {
		first := keys[0].key[:1]
		end := 1
		for end < len(keys) && keys[end].key[:1] == first {
			end++
		}
		bucket := t.raw.Bucket([]byte(first))
		if bucket == nil {
			bucket, err = t.raw.CreateBucket([]byte(first))
			if err != nil {
				return err
			}
		}
		bucket.FillPercent = 0.9 // index keys mostly grow at the end
		if err := applyEntries(bucket, keys[:end]); err != nil {
			return err
		}
		keys = keys[end:]
	}
	return nil
}

// sortEntries keeps a large batch linear: bbolt splits no page before the commit, so unsorted
// keys would each shift all that came before them.
func sortEntries(entries []indexEntry) {
	slices.SortFunc(entries, func(a, b indexEntry) int { return strings.Compare(a.key, b.key) })
}

func applyEntries(bucket *bbolt.Bucket, entries []indexEntry) error {
	count := bucket.Sequence()
	// Deleting from the end shifts nothing. Bucket.Delete would make a new cursor for each key.
	cursor := bucket.Cursor()
	for _, e := range slices.Backward(entries) {
		if e.number == nil {
			count--
			key, _ := cursor.Seek([]byte(e.key))
			if string(key) != e.key {
				return errKeyOutOfOrder
			}
			if err := cursor.Delete(); err != nil {
				return err
			}
		}
	}
	for _, e := range entries {
		if key := []byte(e.key); e.number != nil {
			count++
			if err := bucket.Put(key, encodePointer(key, e.number)); err != nil {
				return err
			}
		}
	}
	return bucket.SetSequence(count)
}
