package model

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// slowStore delays each transaction once isSlow is set, as a lock held by a stalled replica does.
type slowStore struct {
	*bolt.Store
	isSlow *atomic.Bool
}

func (s slowStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	if s.isSlow.Load() {
		time.Sleep(5 * time.Second)
	}
	return s.Store.Update(ctx, fn)
}

// A slow claim must not make a listing from before the attempt appear to follow it.
func TestLookupAfter500_SlowClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv, isSlow := waqartest.Start(t, waqartest.InMemory()), new(atomic.Bool)
		store, err := bolt.Open(filepath.Join(t.TempDir(), "waqar.db"))
		if err != nil {
			t.Fatal(err)
		}
		c, err := client.OpenStore(srv.URL, srv.APIKey, slowStore{store, isSlow},
			client.WithHTTPClient(srv.HTTPClient()), client.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = c.Close() }()
		createSession := func(ref string) error {
			_, err := c.Sessions.Create(t.Context(), ref, client.NewSession{Date: client.DateOf(time.Now()), Notes: &ref})
			return err
		}
		srv.Inject(waqartest.Status(500)) // its lookup caches a listing
		if err := createSession("first"); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Second)
		srv.Inject(waqartest.FailAfterCommit(500))
		// The fake clock advances only after the 500 has been stored.
		time.AfterFunc(time.Nanosecond, func() { isSlow.Store(true) })
		err = createSession("second")
		isSlow.Store(false)
		if count := len(srv.Sessions()); count != 2 || !isOneOf(err, client.ErrUnknown) {
			t.Errorf("the server has %d sessions and Create returned %v, expected 2 and ErrUnknown", count, err)
		}
	})
}
