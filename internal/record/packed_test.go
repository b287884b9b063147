package record

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/outbox"
)

func newErasedStudent(id string) *Record {
	const acceptedAt, settledAt = 1_800_000_000_000_000_000, 1_800_000_000_050_000_000
	r := &Record{Ref: "sis:123456", Number: 123_456, Outcome: 123_456, Version: 3, FencingToken: 1, AttemptCount: 1,
		Digest: strings.Repeat("d", 16), ID: id, State: outbox.Delivered, Erased: true, AcceptedAt: acceptedAt, SettledAt: settledAt,
		Operation: "createStudent", Method: "POST", ResourceKind: "student", Creates: true,
		History: []Event{{At: settledAt, Attempt: true, What: "applied", Status: 201}}}
	for _, name := range []string{"external_id", "full_name", "gender", "guardian_name"} {
		r.FieldDigests = append(r.FieldDigests, FieldDigest{name, "12345678"})
	}
	return r
}

const sampleUUID = "0b9e7c1a-52f3-4d6e-8a10-3c5d7e9f1b2a"

func TestPacked_TextRoundTrips(t *testing.T) {
	// Only the canonical spelling of a UUID may be stored as its bytes.
	ids := []string{sampleUUID, strings.ToUpper(sampleUUID), "{" + sampleUUID + "}", "urn:uuid:" + sampleUUID,
		strings.ReplaceAll(sampleUUID, "-", ""), "42", strings.Repeat("x", 300)}
	for _, id := range append(ids, commonTexts[:]...) {
		expected := newErasedStudent(id)
		if got, err := Decode(expected.encode()); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("id %q: got %+v, %v", id, got, err)
		}
	}
}

func TestPacked_Size(t *testing.T) {
	if size := len(newErasedStudent(sampleUUID).encode()); size > 140 {
		t.Errorf("an erased student takes %d bytes, expected at most 140", size)
	}
}

func TestPacked_TruncatedPayload(t *testing.T) {
	payload := payloadOf(newErasedStudent(sampleUUID).encode())
	for length := range payload {
		if _, err := Decode(seal(FormatVersion, payload[:length])); !errors.Is(err, outbox.ErrDamaged) {
			t.Errorf("%d bytes: got %v, expected ErrDamaged", length, err)
		}
	}
}
