package encryption

import (
	"bytes"
	"testing"
)

func TestSeal_ReplacesSubkeyAtLimit(t *testing.T) {
	key, plaintext := NewDataKey(), []byte("plaintext")
	first := key.Seal(nil, plaintext, nil)
	key.remainingSeals = 1
	last, next := key.Seal(nil, plaintext, nil), key.Seal(nil, plaintext, nil)
	if salt(first) != salt(last) || salt(last) == salt(next) || bytes.Equal(first, last) {
		t.Fatalf("expected one salt with two nonces and then another salt, got %x, %x and %x", first, last, next)
	}
	otherProcess := &DataKey{secret: key.secret}
	for _, sealed := range [][]byte{first, last, next} {
		if opened, isAuthentic := otherProcess.Open(sealed, nil); !isAuthentic || !bytes.Equal(opened, plaintext) {
			t.Fatalf("opened %q, authentic %t", opened, isAuthentic)
		}
	}
}

func TestOpen_RefusesChangedInput(t *testing.T) {
	key := NewDataKey()
	sealed := key.Seal(nil, []byte("plaintext"), []byte("context"))
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		for _, input := range [][]byte{changed, sealed[:i]} {
			if _, isAuthentic := key.Open(input, []byte("context")); isAuthentic {
				t.Fatalf("a change or truncation at byte %d was accepted", i)
			}
		}
	}
	if _, isAuthentic := key.Open(sealed, nil); isAuthentic {
		t.Fatal("other additional data was accepted")
	}
}
