// Package control lets the waqar command reach an outbox file while your service holds its lock.
//
//	c, err := client.Open(baseURL, apiKey, "waqar.db", control.Socket())
//
// `waqar status --outbox waqar.db`, and every other command, then runs inside the service.
package control

import (
	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// Socket serves the command's operations on a Unix socket beside the file ("waqar.db.sock") until
// the client is closed. Only the process's own user and root can connect, and they can run every
// operation with the service's API key. A stale socket from a crash is replaced.
//
// If the socket cannot be created, as on Windows, opening the client fails. With a store that is not a
// file the option does nothing: the command opens such a store itself.
func Socket() client.Option {
	return client.WithExtension(client.Extension{Start: admin.Serve})
}
