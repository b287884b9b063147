//go:build unix

package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

var outOfSpaceErrors = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.ENOMEM}

// lockPath does nothing here: compaction renames the new file while both files are locked.
func lockPath(string) (unlock func() error, err error) { return func() error { return nil }, nil }

func syncParentDirectory(path string) error {
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// copyOwner stops a compaction run by root from making the file inaccessible to the service.
func copyOwner(from, to string) error {
	var old syscall.Stat_t
	if err := syscall.Stat(from, &old); err != nil || int(old.Uid) == os.Geteuid() {
		return err
	}
	return os.Chown(to, int(old.Uid), int(old.Gid))
}
