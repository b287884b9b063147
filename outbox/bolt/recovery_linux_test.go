package bolt

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/waqargo/waqar-go/outbox"
)

const replacedMessage = "was deleted or replaced while it was open"

// runInChild reruns the test in a child process after the shell command, so that resource limits
// affect no other test. It returns true in the child.
func runInChild(t *testing.T, shellCommand string) bool {
	const childVariable = "WAQAR_TEST_CHILD"
	if os.Getenv(childVariable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", shellCommand+` && exec "$@"`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"=1", "MALLOC_ARENA_MAX=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

func TestOpen_LimitedAddressSpace(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector needs more address space than the limit")
	}
	if !runInChild(t, "ulimit -v 3000000") {
		return
	}
	s := newTestStore(t)
	requireNoError(t, putRecord(t, s, 1, 10))
	requireNoError(t, s.Compact())
	requireNoError(t, s.Close())

	data, directory := readFile(t, s.path), t.TempDir()
	for i := range 1000 {
		path := filepath.Join(directory, strconv.Itoa(i))
		requireNoError(t, os.WriteFile(path, data[:s.usedBytes.Load()], 0o600))
		openTestStore(t, path)
	}

	s = openTestStore(t, s.path)
	requireNoError(t, os.Truncate(s.path, 1<<30+1)) // valid, but needs a map of 2 GiB
	requireErrorIs(t, putRecord(t, s, 2, minMapBytes), outbox.ErrUnavailable)
	requireErrorIs(t, s.Verify(t.Context()), outbox.ErrUnavailable)
	requireErrorIs(t, putRecord(t, s, 2, minMapBytes), outbox.ErrUnavailable)
	requirePlainError(t, errorOf(Open(s.path)), "memory-mapping")
	requireNoError(t, os.Truncate(s.path, int64(len(data))))
	requireNoError(t, putRecord(t, s, 2, minMapBytes))
	requireRecords(t, s, 2)
}

func TestUpdate_RecoversFromFileSizeLimit(t *testing.T) {
	if !runInChild(t, "true") {
		return
	}
	var original syscall.Rlimit
	requireNoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &original))
	// The limits make growing the file fail, and writing a page within it.
	for _, limit := range []uint64{200_000, 8192} {
		s := newTestStore(t)
		requireNoError(t, putRecord(t, s, 1, 10))
		requireNoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: original.Max}))
		for range 3 {
			requireErrorIs(t, putRecord(t, s, 2, int(limit)), outbox.ErrUnavailable)
			requireRecords(t, s, 1)
			requireErrorIs(t, errorOf(Open(s.path)), outbox.ErrLocked)
		}
		requireNoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &original))
		requireNoError(t, putRecord(t, s, 2, int(limit)))
		requireNoError(t, s.Close())
		requireRecords(t, openTestStore(t, s.path), 2)
	}
}

// redirectFile points the store's file descriptor at device. Writes to /dev/full fail with ENOSPC.
// Writes to /dev/null succeed, and the sync fails with EINVAL.
func redirectFile(t *testing.T, s *Store, device string) {
	file, err := os.OpenFile(device, os.O_WRONLY, 0)
	requireNoError(t, err)
	requireNoError(t, syscall.Dup3(int(file.Fd()), int(s.db.file.Fd()), syscall.O_CLOEXEC))
	requireNoError(t, file.Close())
}

// newStoreWithFreePages returns a store with records 1 to 5, whose next commit does not grow the file.
func newStoreWithFreePages(t *testing.T) *Store {
	s := newTestStore(t)
	for number := 1; number <= 5; number++ {
		requireNoError(t, putRecord(t, s, number, 10))
	}
	return s
}

func TestUpdate_RecoversFromFullDisk(t *testing.T) {
	s := newStoreWithFreePages(t)
	redirectFile(t, s, "/dev/full")
	err := putRecord(t, s, 6, 10)
	requireErrorIs(t, err, outbox.ErrUnavailable)
	requireErrorIs(t, err, syscall.ENOSPC)
	requireNoError(t, putRecord(t, s, 6, 10))
	requireRecords(t, s, 6)
}

func TestUpdate_SyncFailureStopsStore(t *testing.T) {
	s := newStoreWithFreePages(t)
	redirectFile(t, s, "/dev/null")
	requirePlainError(t, putRecord(t, s, 6, 10), syscall.EINVAL.Error())
	requirePlainError(t, putRecord(t, s, 6, 10), "an earlier commit")
}

func TestUpdate_FileDeletedOrReplaced(t *testing.T) {
	for name, replace := range map[string]func(path string, oldCopy []byte) error{
		"deleted":           func(path string, _ []byte) error { return os.Remove(path) },
		"directory deleted": func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) },
		"truncated":         func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"overwritten":       func(path string, oldCopy []byte) error { return os.WriteFile(path, oldCopy, 0o600) },
		"overwritten by a longer history": func(path string, _ []byte) error {
			other := newStoreWithFreePages(t)
			for number := 6; number < 10; number++ {
				requireNoError(t, putRecord(t, other, number, 10))
			}
			return os.WriteFile(path, readFile(t, other.path), 0o600)
		},
		"renamed over": func(path string, oldCopy []byte) error {
			requireNoError(t, os.WriteFile(path+".old", oldCopy, 0o600))
			return os.Rename(path+".old", path)
		},
	} {
		for _, first := range []int{0, 1} {
			t.Run(name, func(t *testing.T) {
				s := newStoreWithFreePages(t)
				oldCopy := readFile(t, s.path)
				requireNoError(t, putRecord(t, s, 6, 10))
				requireNoError(t, replace(s.path, oldCopy))
				operations := []func() error{
					func() error { return s.View(t.Context(), func(outbox.Tx) error { return nil }) },
					func() error { return putRecord(t, s, 7, 10) },
					func() error { return s.Update(t.Context(), func(outbox.Tx) error { return nil }) },
					s.Compact,
				}
				for _, operation := range operations[first:] {
					requirePlainError(t, operation(), replacedMessage)
				}
			})
		}
	}
}

func TestUpdate_FileDeletedDuringCommit(t *testing.T) {
	s := newTestStore(t)
	runAtFailpoint(t, "commit:before", func() { requireNoError(t, os.Remove(s.path)) })
	requirePlainError(t, putRecord(t, s, 1, 10), replacedMessage)
}

func TestCompact_KeepsAnotherFile(t *testing.T) {
	s, other := newStoreWithFreePages(t), newTestStore(t)
	expected := readFile(t, other.path)
	runAtFailpoint(t, "compact:written", func() { requireNoError(t, os.Rename(other.path, s.path)) })
	requirePlainError(t, s.Compact(), replacedMessage)
	if !bytes.Equal(readFile(t, s.path), expected) {
		t.Fatal("compaction replaced another store's file")
	}
}

// Linux has no lock file, so this can show what happens if a process ignores it.
func TestCompact_AnotherOwnerWhileClosed(t *testing.T) {
	useWindowsRename(t)
	for _, otherCommits := range []bool{false, true} {
		s := newStoreWithFreePages(t)
		var other *Store
		runAtFailpoint(t, "compact:renamed", func() { other = openTestStore(t, s.path) })
		requireErrorIs(t, s.Compact(), outbox.ErrUnavailable)
		requireErrorIs(t, putRecord(t, s, 6, 10), outbox.ErrLocked)
		if otherCommits {
			requireNoError(t, putRecord(t, other, 6, 10))
		}
		requireNoError(t, other.Close())
		err := putRecord(t, s, 6, 10)
		if otherCommits {
			requirePlainError(t, err, replacedMessage)
		} else {
			requireNoError(t, err)
		}
		requireNoError(t, s.Close())
		requireRecords(t, openTestStore(t, s.path), 6)
	}
}
