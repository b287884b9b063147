package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	requireErrorIs(t, err, nil)
}

func requireErrorIs(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("got error %v, expected %v", err, expected)
	}
}

// requirePlainError checks that err contains text, and reports neither corruption nor a transient failure.
func requirePlainError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, outbox.ErrDamaged) || errors.Is(err, outbox.ErrUnavailable) {
		t.Fatalf("got error %v, expected a plain error that contains %q", err, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func openTestStore(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path)
	requireNoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newTestStore(t *testing.T) *Store {
	t.Helper()
	return openTestStore(t, filepath.Join(t.TempDir(), "waqar.db"))
}

func encodeRecord(content []byte) []byte {
	data := append([]byte{record.FormatVersion}, content...)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

// putRecord commits a record with size bytes of content, under its number as ref.
func putRecord(t *testing.T, s outbox.Store, number, size int) error {
	return s.Update(t.Context(), func(tx outbox.Tx) error {
		row := outbox.Row{Ref: strconv.Itoa(number), Number: uint64(number), Version: 1, Data: encodeRecord(make([]byte, size))}
		return errors.Join(tx.SetMeta(encodeRecord([]byte(row.Ref))), tx.Put([]outbox.Row{row}))
	})
}

// requireRecords checks that s passes verification and contains exactly records 1 to count.
func requireRecords(t *testing.T, s *Store, count int) {
	t.Helper()
	requireNoError(t, s.Verify(t.Context()))
	requireNoError(t, s.View(t.Context(), func(tx outbox.Tx) error {
		for number := 1; number <= count+1; number++ {
			found, err := tx.Get([]string{strconv.Itoa(number)})
			requireNoError(t, err)
			if exists := found[0] != nil; exists != (number <= count) {
				t.Fatalf("record %d exists: %t, expected %d records", number, exists, count)
			}
		}
		return nil
	}))
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	requireNoError(t, err)
	return data
}

func runAtFailpoint(t *testing.T, step string, action func()) {
	action = sync.OnceFunc(action)
	failpoint.Hook = func(reached string) {
		if reached == step {
			action()
		}
	}
	t.Cleanup(func() { failpoint.Hook = nil })
}

func useWindowsRename(t *testing.T) {
	previous := canRenameOpenFiles
	canRenameOpenFiles = false
	t.Cleanup(func() { canRenameOpenFiles = previous })
}

func TestOpenExisting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "waqar.db")
	requireErrorIs(t, errorOf(OpenExisting(path)), fs.ErrNotExist)
	requireErrorIs(t, errorOf(os.Stat(path)), fs.ErrNotExist)

	created := openTestStore(t, path)
	requireNoError(t, putRecord(t, created, 1, 10))
	requireNoError(t, created.Close())
	s, err := OpenExisting(path)
	requireNoError(t, err)
	requireRecords(t, s, 1)
	requireNoError(t, s.Close())
}

func TestClassifyOpenError_ErrnoIsNotCorruption(t *testing.T) {
	for _, errno := range []error{syscall.ENOLCK, syscall.ENOMEM, syscall.ENODEV} {
		requirePlainError(t, classifyOpenError(errno), errno.Error())
	}
}

func TestUpdate_RemapDuringReadsAndBackups(t *testing.T) {
	s := newTestStore(t)
	requireNoError(t, putRecord(t, s, 1, 10))
	backupDirectory, done := t.TempDir(), make(chan struct{})
	var readers sync.WaitGroup
	for _, read := range []func(i int) error{
		func(int) error { return s.Verify(t.Context()) },
		func(int) error { return s.View(t.Context(), func(tx outbox.Tx) error { return errorOf(tx.Meta()) }) },
		func(i int) error {
			path := filepath.Join(backupDirectory, strconv.Itoa(i))
			return errors.Join(s.Backup(path, func(meta []byte) ([]byte, error) { return meta, nil }), os.Remove(path))
		},
	} {
		readers.Go(func() {
			for i := 0; ; i++ {
				if err := read(i); err != nil {
					t.Error(err)
					return
				}
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
	const count = 20
	var err error
	for number := 2; number <= count; number++ {
		err = errors.Join(err, putRecord(t, s, number, minMapBytes/4))
		if number == count/2 {
			err = errors.Join(err, s.Compact())
		}
	}
	close(done)
	readers.Wait()
	requireNoError(t, err)
	requireRecords(t, s, count)
}

func TestCompact_SeveralChunks(t *testing.T) {
	s := newTestStore(t)
	for number := 1; number <= 3; number++ {
		requireNoError(t, putRecord(t, s, number, copyChunkBytes/2+1))
	}
	requireNoError(t, s.Compact())
	requireRecords(t, s, 3)
}

func TestCompact_ClosesBeforeRename(t *testing.T) {
	useWindowsRename(t)
	s := newTestStore(t)
	requireNoError(t, putRecord(t, s, 1, 10))
	erased := []byte("erased content")
	requireNoError(t, s.Update(t.Context(), func(tx outbox.Tx) error { return tx.SetMeta(encodeRecord(erased)) }))
	requireNoError(t, putRecord(t, s, 2, 10))
	requireNoError(t, s.Compact())
	if bytes.Contains(readFile(t, s.path), erased) {
		t.Fatal("the compacted file contains an overwritten value")
	}
	requireErrorIs(t, errorOf(Open(s.path)), outbox.ErrLocked)
	requireNoError(t, putRecord(t, s, 3, 10))
	requireNoError(t, s.Close())
	requireRecords(t, openTestStore(t, s.path), 3)
}
