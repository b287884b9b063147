// Console serves the web console on a simulated school that has stuck writes of several kinds.
// Open the URL that it prints. Its data is invented, and is deleted when it exits.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/console"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

var labels = []string{"al-noor", "al-furqan", "dar-al-hikmah", "مدرسة الإتقان"}

func run(ctx context.Context, out io.Writer, address, directory string, showsAllSchools bool) error {
	// The clock starts in the past, so that the simulated day fills the chart.
	simulator, err := waqartest.Listen("127.0.0.1:0", waqartest.ClockSkew(-time.Duration(len(hourlyWriteCounts))*time.Hour))
	if err != nil {
		return err
	}
	defer simulator.Close()
	apiKeys := map[string]string{}
	for _, label := range labels {
		apiKeys[label] = simulator.AddSchool(label).APIKey
	}
	db, err := bolt.OpenDirectory(directory)
	if err != nil {
		return err
	}
	manager, err := client.NewManager(db, func(_ context.Context, label string) (client.SchoolConfig, error) {
		return client.SchoolConfig{BaseURL: simulator.URL, APIKey: apiKeys[label]}, nil
	}, client.WithWallClock(simulator.Now), client.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer func() { _ = manager.Close() }()

	school, err := manager.Client(ctx, labels[0])
	if err != nil {
		return err
	}
	if err := simulateDay(ctx, simulator, school); err != nil {
		return err
	}
	source := console.ForClient(school)
	if showsAllSchools {
		source = console.ForManager(manager)
		if err := addOtherSchools(ctx, manager); err != nil {
			return err
		}
	}

	// A service would mount console.New(source, console.Config{Authorize: ...}) on its own mux.
	server, err := console.Listen(address, source, console.Config{Authorize: authorizeDemoUser})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Open", server.URL)
	return server.Serve(ctx)
}

// authorizeDemoUser is called only for a browser that has opened the printed URL.
func authorizeDemoUser(*http.Request) (console.User, error) {
	return console.User{Name: "huda", Can: func(string, console.Permission) bool { return true }}, nil
}

func main() {
	address := flag.String("listen", "127.0.0.1:0", "a loopback address")
	showsAllSchools := flag.Bool("all-schools", false, "show several schools")
	flag.Parse()
	directory, err := os.MkdirTemp("", "waqar-console-")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, os.Stdout, *address, directory, *showsAllSchools)
	stop()
	_ = os.RemoveAll(directory)
	if err != nil {
		log.Fatal(err)
	}
}
