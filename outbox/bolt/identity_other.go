//go:build !linux

package bolt

import "io/fs"

// isUnchanged is a shortcut that only Linux needs.
func isUnchanged(string, fs.FileInfo, int64) bool { return false }
