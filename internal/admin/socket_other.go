//go:build !unix

package admin

import "io/fs"

// File modes do not restrict access to a socket on these systems, so none is served or trusted.
const supportsPrivateSockets = false

func isTrustedSocket(_, _ fs.FileInfo) bool { return false }
