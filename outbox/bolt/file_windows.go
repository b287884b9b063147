package bolt

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/windows"
)

var outOfSpaceErrors = []error{
	windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED,
	windows.ERROR_FILE_TOO_LARGE, windows.ERROR_NOT_ENOUGH_MEMORY,
}

// lockPath holds a lock file beside path, which excludes other processes while compaction has the
// database closed. Windows deletes the lock file when its handle closes, also after a crash.
func lockPath(path string) (unlock func() error, err error) {
	lockFile := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock")
	name, err := windows.UTF16PtrFromString(lockFile)
	if err != nil {
		return nil, err
	}
	const noSharing = 0
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, noSharing, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, errLocked
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: lockFile, Err: err}
	}
	return func() error { return windows.CloseHandle(handle) }, nil
}

// Windows cannot sync a directory.
func syncParentDirectory(string) error { return nil }

// A new file inherits its directory's access control list.
func copyOwner(_, _ string) error { return nil }
