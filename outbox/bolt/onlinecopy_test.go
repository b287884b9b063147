package bolt

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/outbox"
)

// moveRecord stores a version of a record, and moves its index key to the bucket of that version.
func moveRecord(t *testing.T, s *Store, number, version int) error {
	formatKey := func(version int) string { return fmt.Sprintf("%c%08d", 'a'+version, number) }
	row := outbox.Row{Ref: strconv.Itoa(number), Number: uint64(number), Version: uint64(version), Keys: outbox.Keys{formatKey(version)},
		Data: encodeRecord(append([]byte(formatKey(version)), make([]byte, 64<<10)...))}
	if version > 1 {
		row.Was[0] = formatKey(version - 1)
	}
	return s.Update(t.Context(), func(tx outbox.Tx) error {
		if err := tx.SetMeta(encodeRecord([]byte(formatKey(version)))); err != nil {
			return err
		}
		return tx.Put([]outbox.Row{row})
	})
}

// requireVersions checks that each record, numbered from 1, is found under the key of its version only.
func requireVersions(t *testing.T, s *Store, versions []int) {
	t.Helper()
	requireNoError(t, s.Verify(t.Context()))
	requireNoError(t, s.View(t.Context(), func(tx outbox.Tx) error {
		for version := 1; version <= slices.Max(versions); version++ {
			prefix := string(rune('a' + version))
			found, err := tx.Scan([]outbox.Range{{From: prefix, To: prefix + "\xff", Limit: len(versions)}})
			requireNoError(t, err)
			rows := found[0]
			for i, expected := range versions {
				if expected != version {
					continue
				}
				if len(rows) == 0 || !bytes.Contains(rows[0], fmt.Appendf(nil, "%s%08d", prefix, i+1)) {
					t.Fatalf("record %d is not at version %d", i+1, version)
				}
				rows = rows[1:]
			}
			if len(rows) > 0 {
				t.Fatalf("%d stale keys of version %d remain", len(rows), version)
			}
		}
		return nil
	}))
}

func TestCompact_KeepsConcurrentCommits(t *testing.T) {
	s := newTestStore(t)
	var versions []int
	change := func(index int) {
		if index == len(versions) {
			versions = append(versions, 0)
		}
		versions[index]++
		requireNoError(t, moveRecord(t, s, index+1, versions[index]))
	}
	for range 3 * onlineChunkBytes / (64 << 10) {
		change(len(versions))
	}
	var isDone atomic.Bool
	result := make(chan error)
	go func() {
		err := s.Compact()
		isDone.Store(true)
		result <- err
	}()
	for i := 0; !isDone.Load() && i < 500; i++ {
		change(i * 37 % len(versions))
		change(len(versions))
	}
	requireNoError(t, <-result)
	requireVersions(t, s, versions)
}

func TestCompact_CommitAfterCopy(t *testing.T) {
	s := newTestStore(t)
	requireNoError(t, moveRecord(t, s, 1, 1))
	failpoint.Hook = func(step string) {
		if step == "compact:copied" { // this would deadlock if the copy held the writer's lock
			requireNoError(t, moveRecord(t, s, 1, 2))
			requireNoError(t, moveRecord(t, s, 2, 1))
		}
	}
	t.Cleanup(func() { failpoint.Hook = nil })
	requireNoError(t, s.Compact())
	requireNoError(t, s.Close())
	requireVersions(t, openTestStore(t, s.path), []int{2, 1})
}
