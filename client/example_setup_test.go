package client_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

var (
	exampleMaryam = client.NewStudent{FullName: "مريم أحمد"}
	exampleYusuf  = client.NewStudent{FullName: "يوسف علي"}
	exampleLesson = client.NewSession{Date: client.DateOf(time.Date(2027, 1, 4, 6, 0, 0, 0, time.UTC))}
)

// exampleSchool is a simulator, and a temporary directory for its outbox.
type exampleSchool struct {
	*waqartest.Server
	Dir, Outbox string
	clients     []*client.Client
}

func exampleStart(options ...waqartest.Option) (context.Context, *exampleSchool) {
	dir := exampleMust(os.MkdirTemp("", "waqar"))
	srv := exampleMust(waqartest.Listen("127.0.0.1:0", options...))
	return context.Background(), &exampleSchool{Server: srv, Dir: dir, Outbox: filepath.Join(dir, "waqar.db")}
}

// Open is client.Open for this school. Opening again is a restart: the earlier client is closed.
func (s *exampleSchool) Open(options ...client.Option) *client.Client {
	s.closeClients()
	quiet := client.WithLogger(slog.New(slog.DiscardHandler))
	c := exampleMust(client.Open(s.URL, s.APIKey, s.Outbox, slices.Insert(options, 0, quiet)...))
	s.clients = append(s.clients, c)
	return c
}

func (s *exampleSchool) closeClients() {
	for _, c := range s.clients {
		exampleCheck(c.Close())
	}
}

func (s *exampleSchool) Stop() {
	s.closeClients()
	s.Close()
	exampleCheck(os.RemoveAll(s.Dir))
}

// exampleAfterAttempt returns a write's receipt once its first attempt has ended.
func exampleAfterAttempt(ctx context.Context, c *client.Client, ref string) client.Receipt {
	for ; ; time.Sleep(time.Millisecond) {
		if receipt := exampleMust(c.Writes.Get(ctx, ref)); len(receipt.History) > 0 {
			return receipt
		}
	}
}

func exampleMust[T any](value T, err error) T {
	exampleCheck(err)
	return value
}

func exampleCheck(err error) {
	if err != nil {
		panic(err)
	}
}
