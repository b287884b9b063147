package record

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/waqargo/waqar-go/outbox"
)

func hasText(value reflect.Value) bool {
	var children []reflect.Value
	switch value.Kind() {
	case reflect.String:
		return value.Len() > 0
	case reflect.Struct:
		for _, field := range value.Fields() {
			children = append(children, field)
		}
	case reflect.Map, reflect.Slice, reflect.Array:
		for key, element := range value.Seq2() {
			children = append(children, key, element)
		}
	}
	return slices.ContainsFunc(children, hasText)
}

// A new field with text fails this test until it is cleared by Summary or listed here and in docs/privacy.md.
func TestSummary_OnlyListedTextIsReadable(t *testing.T) {
	expected := []string{"URL", "Profile", "School", "PartitionSizes", "Leases", "CauseCounts", "CurrentKeys", "MissingKeys",
		"EquivalentKeys", "SchoolKeys", "Throttle", "CompactionError", "Baselines"}
	var readable []string
	for field, value := range reflect.ValueOf(*fullMetadata().Summary()).Fields() {
		if hasText(value) {
			readable = append(readable, field.Name)
		}
	}
	if !slices.Equal(readable, expected) {
		t.Fatalf("the summary has text in %v, expected %v", readable, expected)
	}
}

func TestSealed_ChecksumNeedsNoKey(t *testing.T) {
	data := (&Envelope{WrappedKey: "key", Summary: string((&Metadata{School: "al-noor"}).Encode()), Ciphertext: "ciphertext"}).Encode()
	if summary, err := DecodeSummary(data); err != nil || summary.School != "al-noor" || CheckEncoding(data) != nil {
		t.Fatalf("got %+v, error %v", summary, err)
	}
	if _, err := DecodeMetadata(data); !errors.Is(err, outbox.ErrEncryptionKey) || errors.Is(err, outbox.ErrDamaged) {
		t.Fatalf("without a key: %v", err)
	}
	data[3] ^= 1
	if _, err := DecodeSummary(data); !errors.Is(err, outbox.ErrDamaged) {
		t.Fatalf("with a changed byte: %v", err)
	}
}
