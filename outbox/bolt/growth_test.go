package bolt

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/outbox"
)

func TestUpdate_FileGrowsInProportion(t *testing.T) {
	path := filepath.Join(t.TempDir(), "waqar.db")
	s, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close() }()

	const largeCommit = 40 // this commit exceeds one growth step
	var refs []string
	var records [][]byte
	for i := range 3 * largeCommit {
		ref, record := strconv.Itoa(i), bytes.Repeat([]byte{byte(i + 1)}, 3000)
		if i == largeCommit {
			record = bytes.Repeat(record, 100)
		}
		refs, records = append(refs, ref), append(records, record)
		err := s.Update(t.Context(), func(tx outbox.Tx) error {
			return tx.Put([]outbox.Row{{Ref: ref, Number: uint64(i + 1), Version: 1, Data: record}})
		})
		if err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		var used int64
		if err := s.db.View(func(raw *bbolt.Tx) error { used = raw.Size(); return nil }); err != nil {
			t.Fatal(err)
		}
		if maxSize := used + 2*int64(growthStep(used)); info.Size() > maxSize {
			t.Fatalf("commit %d: the file has %d bytes, expected at most %d", i, info.Size(), maxSize)
		}
	}

	err = s.View(t.Context(), func(tx outbox.Tx) error {
		found, err := tx.Get(refs)
		for i := range found {
			if !bytes.Equal(found[i], records[i]) {
				t.Errorf("record %d has changed", i)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
