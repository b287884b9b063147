// Package postgres is the outbox store for services that run as several replicas, or that enqueue
// writes in their own database transactions.
//
//	store, err := postgres.Open(ctx, databaseURL)
//	c, err := client.OpenStore(baseURL, apiKey, store)
//	defer c.Close() // closes the store too
//
// To serve many schools from one connection pool, use [OpenDatabase].
//
// All data is in the schema "waqar", which is created and migrated on opening.
package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Store implements [outbox.SharedStore] for one school. Give each client its own Store.
// Connections and goroutines belong to its [Database].
type Store struct {
	db           *Database
	ownsDatabase bool
	label        string
	schoolID     int32

	// These bound how many of this school's transactions queue for the Database's slots, so that a
	// busy school cannot crowd out the others.
	writeSlots, readSlots semaphore

	// senderID is the payload of this store's own notifications.
	senderID string
	// seenCommits is the school's commit count at the end of this store's last Update.
	seenCommits  atomic.Int64
	changes      chan struct{}
	prefetchRefs atomic.Pointer[[]string]
	isClosed     atomic.Bool
}

var _ outbox.SharedStore = (*Store)(nil)

// Open connects to the database at url, which is anything that [pgxpool.ParseConfig] accepts, and
// migrates the schema. Any number of replicas may do so concurrently. A schema from a newer
// release is refused with [outbox.ErrNewerFormat]. ctx bounds the opening only.
//
// The store uses one connection for commits, one for LISTEN, and up to pool_max_conns for reads.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	settings, err := resolveSettings(options)
	if err != nil {
		return nil, err
	}
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns++ // for commits
	db, err := connectDatabase(ctx, config, settings)
	if err != nil {
		return nil, err
	}
	s, err := db.openStore(ctx, settings.school)
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	s.ownsDatabase = true
	db.watcher.start(s.schoolID, s.schoolID)
	return s, nil
}

// School returns the school's label. A client takes it as its own.
func (s *Store) School() string { return s.label }

// Changes implements [outbox.SharedStore].
func (s *Store) Changes() <-chan struct{} { return s.changes }

const (
	verifyPageSize = 500
	verifySQL      = `SELECT ref, data FROM waqar.writes WHERE school = $1 AND ref >= $2 ORDER BY ref LIMIT $3`
)

// Verify checks the checksum and format version of the school's metadata and of all its records,
// one page in each transaction. It fails with [outbox.ErrDamaged] if any is corrupt.
func (s *Store) Verify(ctx context.Context) error {
	for cursor := []byte{}; cursor != nil; {
		next, err := s.verifyPage(ctx, cursor)
		if err != nil {
			return err
		}
		cursor = next
	}
	return nil
}

// verifyPage checks a page of records with ref >= from. next is nil after the last page.
func (s *Store) verifyPage(ctx context.Context, from []byte) (next []byte, err error) {
	t, err := s.begin(ctx, false)
	if err != nil {
		return nil, err
	}
	defer t.end()
	var checkErr error
	if t.meta != nil {
		checkErr = record.CheckEncoding(t.meta)
	}
	t.batch.Queue(verifySQL, s.schoolID, from, verifyPageSize).Query(func(rows pgx.Rows) error {
		var ref, data []byte
		_, err := pgx.ForEachRow(rows, []any{&ref, &data}, func() error {
			if checkErr == nil {
				checkErr = record.CheckEncoding(data)
			}
			next = slices.Concat(ref, []byte{0})
			return nil
		})
		return err
	})
	if err := t.send(); err != nil {
		return nil, err
	}
	return next, checkErr
}

// Format keeps the password out of any formatted output.
func (s *Store) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "PostgreSQL outbox of school %q", s.label)
}

// Close closes the store, and its connections if it came from [Open].
func (s *Store) Close() error {
	s.isClosed.Store(true)
	s.db.watcher.removeStore(s)
	if s.ownsDatabase {
		return s.db.Close()
	}
	return nil
}
