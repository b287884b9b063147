package outbox

import (
	"context"
	"errors"
	"time"
)

// Store persists records and their index keys. Both are opaque to it: a store has no policy.
type Store interface {
	// Update runs fn while no other Update runs, in any process, and returns nil once the changes
	// are durable. If fn fails or changes nothing, nothing is committed. An error that is neither
	// fn's own, [ErrContended] nor [ErrUnavailable] stops the client.
	Update(ctx context.Context, fn func(Tx) error) error
	// View runs fn on one consistent snapshot.
	View(ctx context.Context, fn func(Tx) error) error
	Close() error
}

// SharedStore is a store that several processes use at once.
type SharedStore interface {
	Store
	// Changes signals that another process may have committed.
	Changes() <-chan struct{}
}

// PrefetchStore is a store that saves a round trip if it knows which records an Update will read.
type PrefetchStore interface {
	Store
	// PrefetchNext names the refs that the next Update will get. It is a hint.
	PrefetchNext(refs []string)
}

// SchoolStore is a store that was selected from several by a school's label.
type SchoolStore interface {
	Store
	School() string
}

// VerifiableStore is a store that can check all of its records, including those in no index.
type VerifiableStore interface {
	Store
	// Verify returns an error that matches [ErrDamaged] if any checksum is wrong.
	Verify(ctx context.Context) error
}

// FileStore is a store in a file of its own.
type FileStore interface {
	VerifiableStore
	// Compact rewrites the file without its free pages, which removes erased values.
	Compact() error
	// Backup writes a consistent copy to a new file, passing its metadata through stamp.
	Backup(path string, stamp func(meta []byte) ([]byte, error)) error
}

// Tx is one transaction. It reads its own writes. Returned bytes are valid until it ends.
type Tx interface {
	// Now returns the clock that the store's clients share, or zero if each uses its own.
	Now() time.Time
	// Meta returns what SetMeta last stored, or nil.
	Meta() ([]byte, error)
	SetMeta(meta []byte) error
	// Get returns the record of each ref, or nil where there is none.
	Get(refs []string) ([][]byte, error)
	// Scan returns the records in each range, in key order.
	Scan(ranges []Range) ([][][]byte, error)
	// Put may use rows until it returns, and their Data until the transaction ends.
	Put(rows []Row) error
}

// RefScanner is a [Tx] that can read records in the order of their refs. Without it, a list by ref
// prefix reads every write.
type RefScanner interface {
	// ScanRefs returns at most limit records with from <= ref < to, compared as bytes.
	ScanRefs(from, to string, limit int) ([][]byte, error)
}

// Transaction runs fn inside a caller's own database transaction, and undoes fn's changes if fn
// fails. Its Tx is used for Now, Meta, Get and a Put of staged rows. A sync also uses Scan, and a Put
// of rows that are not staged, are in no index and may have Number 0.
type Transaction func(ctx context.Context, fn func(Tx) error) error

// Index identifies one of a store's ordered indexes.
type Index uint8

// The indexes. A key's first byte belongs to exactly one index, and no range spans two first bytes.
const (
	ByQueue     Index = iota // due, blocked, in flight or staged
	ByLine                   // by ordering key: the writes to one resource
	ByOrder                  // pending writes by acceptance, settled writes by outcome
	ByAttention              // in doubt, rejected, unknown, or with unresolved refs
	NumIndexes
)

// Keys holds a record's key in each index, or "" where it is in none. Keys are unique byte strings.
type Keys [NumIndexes]string

// StagedPrefix starts the ByQueue key of a staged row.
const StagedPrefix = "i"

// Row is a record to store.
type Row struct {
	Ref string
	// Number is unique, and increases with each new record. It is 0 while a new record is staged.
	Number uint64
	// Version is 1 for a new record, and otherwise one more than the version that it replaces.
	// A shared store returns [ErrContended] if the stored version does not match.
	Version uint64
	// State is a copy of the record's state, for operators who query the store.
	State State
	// Keys are the new index keys, and Was the ones that they replace.
	Keys, Was Keys
	// Staged rows come from a [Transaction]. The store assigns their ByQueue key: [StagedPrefix] and
	// a ticket that sorts after those staged earlier in that transaction, or committed before it.
	Staged bool
	Data   []byte
}

// Range selects at most Limit records with From <= key < To.
type Range struct {
	Index    Index
	From, To string
	Limit    int
	// Claim means that the records are about to be changed, so those locked by others are skipped.
	Claim bool
}

// Transient errors of a store, from which a client recovers by itself.
var (
	// ErrContended means that nothing was committed, because a caller's transaction holds a ref.
	ErrContended = errors.New("another transaction is using the same ref")
	// ErrUnavailable means that the store is unreachable or full. The commit may have happened.
	ErrUnavailable = errors.New("the store is unavailable")
)
