//go:build unix

package control_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
)

func ExampleSocket() {
	server, err := waqartest.Listen("127.0.0.1:0")
	panicOnError(err)
	defer server.Close()
	directory, err := os.MkdirTemp("", "waqar")
	panicOnError(err)
	defer func() { _ = os.RemoveAll(directory) }()

	c, err := client.Open(server.URL, server.APIKey, filepath.Join(directory, "waqar.db"), control.Socket())
	panicOnError(err)
	defer func() { _ = c.Close() }()

	// `waqar status --outbox waqar.db` now finds this process here:
	socket, err := os.Stat(c.Path() + ".sock")
	panicOnError(err)
	fmt.Println(socket.Name(), socket.Mode())
	// Output: waqar.db.sock Srw-------
}

func panicOnError(err error) {
	if err != nil {
		log.Panic(err)
	}
}
