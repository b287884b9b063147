//go:build unix

package admin

import (
	"io/fs"
	"os"
	"syscall"
)

const supportsPrivateSockets = true

// isTrustedSocket rejects a socket that another user created in a shared directory, which would
// otherwise receive children's data.
func isTrustedSocket(socket, store fs.FileInfo) bool {
	socketUID := getOwnerUID(socket)
	return socketUID == getOwnerUID(store) || socketUID == os.Geteuid() || socketUID == 0
}

func getOwnerUID(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
