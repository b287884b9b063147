package bolt

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// isUnchanged reports whether path is certainly still the file info, with at least minSize bytes.
//
// Unlike os.Stat it does not ask for the modification time. Once that has been read, Linux updates
// the inode at the next write, which slows every commit.
func isUnchanged(path string, info fs.FileInfo, minSize int64) bool {
	const mask = unix.STATX_INO | unix.STATX_SIZE
	var current unix.Statx_t
	opened, isStat := info.Sys().(*syscall.Stat_t)
	err := unix.Statx(unix.AT_FDCWD, path, 0, mask, &current)
	return isStat && err == nil && current.Mask&mask == mask && current.Ino == opened.Ino &&
		unix.Mkdev(current.Dev_major, current.Dev_minor) == uint64(opened.Dev) && //nolint:unconvert // Dev is narrower on some platforms
		int64(current.Size) >= minSize
}
