package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/waqargo/waqar-go/outbox"
)

// populate gives every exported field a value of its own, so that one which the codec forgets shows.
func populate(v reflect.Value, n *int) {
	switch *n++; v.Kind() {
	case reflect.String:
		v.SetString(fmt.Sprint("مريم\x00\xff", *n))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(*n * (*n%3*1000 - 1)))
	case reflect.Uint8:
		v.SetUint(1)
	case reflect.Uint64:
		v.SetUint(1<<63 + uint64(*n))
	case reflect.Float64:
		v.SetFloat(float64(*n) / 7)
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			populate(v.Index(i), n)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			populate(key, n)
			populate(value, n)
			v.SetMapIndex(key, value)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				populate(field, n)
			}
		}
	default:
		panic(fmt.Sprint("no sample for ", v.Type()))
	}
}

func populated[T any]() *T {
	value := new(T)
	populate(reflect.ValueOf(value).Elem(), new(int))
	return value
}

func fullRecord() *Record {
	r := populated[Record]()
	r.Placeholders[0].InBody, r.Placeholders[0].Start, r.Placeholders[0].End, r.Placeholders[1].Start, r.Placeholders[1].End = false, 1, 3, 2, 5
	r.storedCounts = counts{state: outbox.Rejected, pendingBytes: 300, hasUnresolvedRefs: true}
	r.BlockedOnRestore, r.Doubt.AnyKey, r.OrderingKey.ID = false, false, "" // each excludes another field
	return r
}

func fullMetadata() *Metadata {
	m := populated[Metadata]()
	m.PartitionSizes = map[Partition]int{{Scope: "a"}: 1, {Kind: PartitionCheck}: 2, {Kind: PartitionReplayAnyKey}: 3,
		{Kind: PartitionReplay, Scope: "b", KeyFingerprint: "f", Urgent: true}: 4}
	return m
}

// seal gives a payload a valid version and checksum, so that decoding gets past them.
func seal(version byte, payload []byte) []byte {
	data := append([]byte{version}, payload...)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func payloadOf(data []byte) []byte { return slices.Clone(data[1 : len(data)-crc32.Size]) }

func TestRecord_EveryFieldRoundTrips(t *testing.T) {
	records := []*Record{{}, fullRecord()}
	// Flags share a number, so each is also tried alone.
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Record]()) {
		if field.IsExported() && field.Type.Kind() == reflect.Bool {
			r := new(Record)
			reflect.ValueOf(r).Elem().FieldByIndex(field.Index).SetBool(true)
			records = append(records, r)
		}
	}
	records = append(records, &Record{Doubt: Doubt{AnyKey: true}}, &Record{OrderingKey: OrderingKey{Kind: "student", ID: "a:b"}})
	for _, expected := range records {
		if got, err := Decode(expected.encode()); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("got %+v, %v\nexpected %+v", got, err, expected)
		}
	}
}

func TestMetadata_EveryFieldRoundTrips(t *testing.T) {
	expected := fullMetadata()
	if got, err := DecodeMetadata(expected.Encode()); err != nil || !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v, %v\nexpected %+v", got, err, expected)
	}
}

func TestDecodeMetadata_NoNilMaps(t *testing.T) {
	m, err := DecodeMetadata(nil)
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(m).Elem().Fields() {
		if value.Kind() == reflect.Map && value.IsNil() {
			t.Errorf("%s is a nil map", field.Name)
		}
	}
}

var decoders = map[string]struct {
	sample []byte
	decode func([]byte) error
}{
	"record": {fullRecord().encode(), func(data []byte) error { _, err := Decode(data); return err }},
	"meta":   {fullMetadata().Encode(), func(data []byte) error { _, err := DecodeMetadata(data); return err }},
}

func TestDecode_CorruptInput(t *testing.T) {
	for name, d := range decoders {
		requireError := func(what string, at int, data []byte, expected error) {
			if err := d.decode(data); !errors.Is(err, expected) {
				t.Fatalf("%s with %s %d: got %v, expected %q", name, what, at, err, expected)
			}
		}
		for bit := range 8 * len(d.sample) {
			changed := slices.Clone(d.sample)
			changed[bit/8] ^= 1 << (bit % 8)
			requireError("a change in bit", bit, changed, outbox.ErrDamaged)
		}
		for end := range d.sample {
			requireError("an end at", end, d.sample[:end], outbox.ErrDamaged)
		}
		payload := payloadOf(d.sample)
		for end := range payload {
			requireError("a valid checksum and an end at", end, seal(FormatVersion, payload[:end]), outbox.ErrDamaged)
		}
		requireError("a byte after", len(payload), seal(FormatVersion, append(payload, 0)), outbox.ErrDamaged)
		requireError("format", 0, seal(0, payload), outbox.ErrDamaged)
		requireError("format", FormatVersion+1, seal(FormatVersion+1, payload), outbox.ErrNewerFormat)
	}
}

func TestDecode_InvalidRecord(t *testing.T) {
	placeholders := func(placeholders ...Placeholder) *Record {
		return &Record{Target: "/ab", Body: "{}", Placeholders: placeholders}
	}
	for name, r := range map[string]*Record{
		"no such state":                 {State: outbox.Cancelled + 1},
		"counted in none":               {Staged: true, storedCounts: counts{state: outbox.Cancelled + 1}},
		"a placeholder past the target": placeholders(Placeholder{End: 4}),
		"a placeholder past the body":   placeholders(Placeholder{InBody: true, End: 3}),
		"a placeholder before its text": placeholders(Placeholder{Start: -1}),
		"a backward placeholder":        placeholders(Placeholder{Start: 2, End: 1}),
		"overlapping placeholders":      placeholders(Placeholder{End: 2}, Placeholder{Start: 1, End: 3}),
	} {
		if _, err := Decode(r.encode()); !errors.Is(err, outbox.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// If these were read, 259 would pass for delivered, and a flag would be lost at the next commit.
func TestDecode_ValueOutOfRange(t *testing.T) {
	data := encode(nil, func(c *codec) { number(c, new(256+int(outbox.Delivered))) })
	if err := decode(data, func(c *codec) { number(c, new(outbox.State)) }); !errors.Is(err, outbox.ErrDamaged) {
		t.Errorf("a number too large for its field: got %v", err)
	}
	data = encode(nil, func(c *codec) { c.flags(new(false), new(true)) })
	if err := decode(data, func(c *codec) { c.flags(new(bool)) }); !errors.Is(err, outbox.ErrDamaged) {
		t.Errorf("a flag too many: got %v", err)
	}
}

// decodeWithinBounds fails the test if decoding allocates out of proportion to its input.
func decodeWithinBounds(t *testing.T, data []byte, decode func([]byte) error) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := decode(data)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > uint64(1<<20+100*len(data)) {
		t.Fatalf("decoding %d bytes allocated %d", len(data), used)
	}
	if err != nil && !errors.Is(err, outbox.ErrDamaged) && !errors.Is(err, outbox.ErrNewerFormat) {
		t.Fatalf("the error %v is of no known kind", err)
	}
	return err
}

// Every field of an empty value is one zero byte, so this tries a false count in each.
func TestDecode_FalseCountAllocatesLittle(t *testing.T) {
	const count = 100_000
	junk := append(binary.AppendUvarint(nil, count), bytes.Repeat([]byte{0xff}, count)...)
	for name, empty := range map[string][]byte{"record": new(Record).encode(), "meta": new(Metadata).Encode()} {
		for at := range payloadOf(empty) {
			data := seal(FormatVersion, append(payloadOf(empty)[:at], junk...))
			if decodeWithinBounds(t, data, decoders[name].decode) == nil {
				t.Errorf("%s with junk at %d was read", name, at)
			}
		}
	}
}

func FuzzDecodeRecord(f *testing.F) {
	for _, r := range []*Record{{}, {Ref: "batch", Parts: []string{"batch/1"}}, fullRecord()} {
		f.Add(r.encode())
		f.Add(payloadOf(r.encode()))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, seal(FormatVersion, input)} {
			if decodeWithinBounds(t, data, decoders["record"].decode) != nil {
				continue
			}
			r, _ := Decode(data)
			if again, err := Decode(r.encode()); err != nil || !reflect.DeepEqual(again, r) {
				t.Fatalf("%+v came back as %+v, %v", r, again, err)
			}
			// Whatever is read gets indexed, counted and resolved.
			if keys := r.Keys(); !r.IsGroup() && !r.Staged && keys[outbox.ByOrder] == "" {
				t.Fatalf("%+v would be in no list", r)
			}
			m, _ := DecodeMetadata(nil)
			m.add(r.storedCounts, -1)
			m.add(r.counts(), +1)
			for _, h := range r.Placeholders {
				if text := map[bool]string{false: r.Target, true: r.Body}[h.InBody]; h.Start < 0 || h.Start > h.End || h.End > len(text) {
					t.Fatalf("%+v is outside %q", h, text)
				}
			}
		}
	})
}

func FuzzDecodeMetadata(f *testing.F) {
	for _, m := range []*Metadata{{}, fullMetadata()} {
		f.Add(m.Encode())
		f.Add(payloadOf(m.Encode()))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, seal(FormatVersion, input)} {
			if decodeWithinBounds(t, data, decoders["meta"].decode) != nil {
				continue
			}
			m, _ := DecodeMetadata(data)
			again, err := DecodeMetadata(m.Encode())
			// As text, since maps are stored in any order and a NaN equals nothing.
			if got, expected := fmt.Sprintf("%#v", again), fmt.Sprintf("%#v", m); err != nil || got != expected {
				t.Fatalf("%s came back as %s, %v", expected, got, err)
			}
		}
	})
}

func (r *Record) encode() []byte { return r.AppendEncoded(nil) }

func TestDecode_FieldOfALaterRelease(t *testing.T) {
	withField := func(field tag) []byte {
		payload := payloadOf(fullRecord().encode())
		return seal(FormatVersion, append(binary.AppendUvarint(payload[:len(payload)-1], uint64(field)), 2, 'h', 'i', 0))
	}
	r, err := Decode(withField(optional(50)))
	if err != nil || !bytes.Equal(r.encode(), withField(optional(50))) {
		t.Errorf("an optional field was not kept: %v", err)
	}
	if _, err := Decode(withField(required(50))); !errors.Is(err, outbox.ErrNewerFormat) {
		t.Errorf("a required field: got %v", err)
	}
}
