// Multischool is an HTTP service that enrolls students for many schools through one manager.
//
//	go run ./examples/multischool
//	curl -X PUT localhost:8080/schools/al-noor/students/4711 -d '{"full_name":"مريم أحمد"}'
//	curl localhost:8080/schools/al-noor/students/4711
//	curl localhost:8080/schools
//
// It talks to the simulator, which has the schools al-noor and al-huda, and keeps the outboxes in a
// temporary directory. It has no authentication, which a real service needs: see docs/many-schools.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *address, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string, out io.Writer) (err error) {
	simulator, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer simulator.Close()
	directory, err := os.MkdirTemp("", "multischool-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(directory)) }()
	apiKeys := map[string]string{"al-noor": simulator.AddSchool("al-noor").APIKey, "al-huda": simulator.AddSchool("al-huda").APIKey}
	manager, err := startManager(directory, simulator.URL, apiKeys)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, manager.Close()) }()

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "serving al-noor and al-huda on http://%s\n", listener.Addr())
	server := &http.Server{Handler: newHandler(manager), ReadHeaderTimeout: 10 * time.Second}
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// startManager resumes every school that has pending writes in directory.
func startManager(directory, baseURL string, apiKeys map[string]string) (*client.Manager, error) {
	db, err := bolt.OpenDirectory(directory)
	if err != nil {
		return nil, err
	}
	return client.NewManager(db, func(_ context.Context, label string) (client.SchoolConfig, error) {
		apiKey, found := apiKeys[label]
		if !found {
			return client.SchoolConfig{}, client.ErrUnknownSchool
		}
		return client.SchoolConfig{BaseURL: baseURL, APIKey: apiKey}, nil
	})
}
