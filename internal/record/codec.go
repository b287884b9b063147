package record

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/waqargo/waqar-go/outbox"
)

// FormatVersion is the version that this release writes. It reads every earlier version.
//
// An encoded value is a version byte, the positional fields, the tagged fields and a CRC-32C.
// Numbers are varints and strings have a length prefix. Format 1 has no tagged fields. In
// format 2 a record starts with a flag that selects [packing].
//
// The positional fields are frozen. A tagged field is a tag, a length and a value; zero values are
// omitted, tags ascend, and a 0 ends them. To add a field, use the next id: no new version is
// needed. A release that does not know an optional field keeps it, and one that does not know a
// required field returns [outbox.ErrNewerFormat].
const FormatVersion = 2

// tag is a field's id shifted left by one, with the low bit set if the field is required.
type tag uint64

func optional(id tag) tag { return id << 1 }

func required(id tag) tag { return id<<1 | 1 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Corrupt returns the error for a failed integrity check.
func Corrupt(cause string) error {
	return fmt.Errorf("%w: %s; restore a backup", outbox.ErrDamaged, cause)
}

// codec writes or reads a list of fields, so that one list serves both directions.
type codec struct {
	out []byte
	// in is the unread input. Every string that is read is a slice of this one copy.
	in        string
	isReading bool
	version   byte
	packing

	isMalformed, hasUnknownRequiredField bool
}

func encode(buffer []byte, fields func(*codec)) []byte {
	c := codec{out: append(buffer, FormatVersion), version: FormatVersion}
	fields(&c)
	return binary.LittleEndian.AppendUint32(c.out, crc32.Checksum(c.out[len(buffer):], castagnoli))
}

// CheckEncoding checks the checksum and format version of an encoded record or of the metadata.
// It needs no key if they are encrypted.
func CheckEncoding(data []byte) error {
	end := len(data) - crc32.Size
	switch {
	case end < 1 || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]):
		return Corrupt("a record fails its checksum")
	case data[0] == 0:
		return Corrupt("a record has no format version")
	case data[0] > FormatVersion && !IsSealed(data):
		return fmt.Errorf("%w: it has format %d and this release reads up to %d", outbox.ErrNewerFormat, data[0], FormatVersion)
	}
	return nil
}

func decode(data []byte, fields func(*codec)) error {
	if err := CheckEncoding(data); err != nil {
		return err
	}
	if IsSealed(data) {
		return errKeyMissing
	}
	c := codec{in: string(data[1 : len(data)-crc32.Size]), isReading: true, version: data[0]}
	fields(&c)
	switch {
	case c.isMalformed || c.in != "":
		return Corrupt("a record cannot be decoded")
	case c.hasUnknownRequiredField:
		return fmt.Errorf("%w: it has a required field that this release does not know", outbox.ErrNewerFormat)
	}
	return nil
}

func (c *codec) fail() { c.isMalformed, c.in = true, "" }

func (c *codec) peekNumber() (value uint64, size int) {
	return binary.Uvarint([]byte(c.in[:min(len(c.in), binary.MaxVarintLen64)]))
}

func number[N ~int | ~int64 | ~uint8 | ~uint64](c *codec, n *N) {
	if c.isPacked {
		if isPresent := c.presence(*n != 0); !isPresent {
			if c.isReading {
				*n = 0
			}
			return
		}
	}
	switch {
	case c.isReading:
		value, size := c.peekNumber()
		if size <= 0 || uint64(N(value)) != value {
			c.fail()
			return
		}
		*n, c.in = N(value), c.in[size:]
	case uint64(*n) < 0x80: // the usual case; appending in place avoids a write barrier
		c.out = append(c.out, byte(*n))
	default:
		c.out = binary.AppendUvarint(c.out, uint64(*n))
	}
}

func numbers[N ~int | ~int64 | ~uint64](c *codec, all ...*N) {
	for _, n := range all {
		number(c, n)
	}
}

// length codes a count of items that each take at least a byte.
func (c *codec) length(n int) int {
	number(c, &n)
	if c.isReading && (n < 0 || n > len(c.in)) {
		c.fail()
		return 0
	}
	return n
}

func (c *codec) text(s *string) {
	switch {
	case c.isPacked && c.isReading:
		*s = c.readPackedText()
	case c.isPacked:
		c.writePackedText(*s)
	case c.isReading:
		n := c.length(0)
		*s, c.in = c.in[:n], c.in[n:]
	default:
		c.length(len(*s))
		c.out = append(c.out, *s...)
	}
}

func (c *codec) texts(all ...*string) {
	for _, s := range all {
		c.text(s)
	}
}

func (c *codec) flags(all ...*bool) {
	var bits uint64
	for i, flag := range all {
		if *flag {
			bits |= 1 << i
		}
	}
	number(c, &bits)
	if !c.isReading {
		return
	}
	if bits>>len(all) != 0 {
		c.fail()
	}
	for i, flag := range all {
		*flag = bits&(1<<i) != 0
	}
}

func (c *codec) floats(all ...*float64) {
	for _, f := range all {
		bits := math.Float64bits(*f)
		number(c, &bits)
		if c.isReading {
			*f = math.Float64frombits(bits)
		}
	}
}

func list[T any](c *codec, items *[]T, item func(*codec, *T)) {
	n := c.length(len(*items))
	if c.isReading && n > 0 {
		*items = make([]T, n)
	}
	for i := range *items {
		item(c, &(*items)[i])
	}
}

func table[K comparable, V any](c *codec, m *map[K]V, entry func(*codec, *K, *V)) {
	n := c.length(len(*m))
	if !c.isReading {
		for k, v := range *m {
			entry(c, &k, &v)
		}
		return
	}
	*m = map[K]V{} // not sized by n, since an entry takes far more memory than a byte
	for ; n > 0 && !c.isMalformed; n-- {
		var k K
		var v V
		entry(c, &k, &v)
		(*m)[k] = v
	}
}

func numberByName[N ~int | ~int64 | ~uint64](c *codec, m *map[string]N) {
	table(c, m, func(c *codec, name *string, n *N) {
		c.text(name)
		number(c, n)
	})
}

// tagged codes a tagged field with value. isSet says whether there is anything to write.
func (c *codec) tagged(t tag, isSet bool, value func()) {
	if !c.isReading {
		if isSet {
			number(c, &t)
			start := len(c.out)
			value()
			var length [binary.MaxVarintLen64]byte
			c.out = slices.Insert(c.out, start, length[:binary.PutUvarint(length[:], uint64(len(c.out)-start))]...)
		}
		return
	}
	if next, _ := c.peekNumber(); c.version == 1 || tag(next) != t {
		return
	}
	var field string
	number(c, &t)
	c.text(&field)
	rest := c.in
	c.in = field
	value()
	c.isMalformed = c.isMalformed || c.in != ""
	c.in = rest
}

// taggedFlag codes a flag as a tagged field with an empty value.
func (c *codec) taggedFlag(t tag, flag *bool) {
	c.tagged(t, *flag, func() {
		if c.isReading {
			*flag = true
		}
	})
}

// endTagged codes the fields of later releases, whose ids are above lastID, and the final 0.
func (c *codec) endTagged(lastID tag, unknownFields *string) {
	if !c.isReading {
		c.out = append(append(c.out, *unknownFields...), 0)
		return
	}
	for start := c.in; c.version > 1 && !c.isMalformed; {
		*unknownFields = start[:len(start)-len(c.in)]
		var t tag
		number(c, &t)
		if t == 0 {
			return
		}
		c.text(new(string))
		c.isMalformed = c.isMalformed || t>>1 <= lastID
		c.hasUnknownRequiredField = c.hasUnknownRequiredField || t&1 == 1
	}
}
