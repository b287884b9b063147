// Package bolt is the default outbox store: one bbolt file, used by one process at a time.
// [OpenDirectory] keeps one such file for each of many schools.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/outbox"
)

// maxVerifiedOnOpen is the size of the largest file whose checksums are all checked when it is
// opened. In a larger file each is checked when it is read, so that opening stays fast.
const maxVerifiedOnOpen = 64 << 20

// Store implements [outbox.FileStore].
//
// A commit that outgrows the memory map waits for open read transactions and backups. These never
// wait for a commit, so the function passed to View must not wait for another transaction.
type Store struct {
	path string

	// The lock order is compactMu, writeMu, dbMu, then bbolt's locks. View takes only dbMu, and only once.
	// compactMu is held during Compact and Close. Backup and Verify hold it for reading, since the end
	// of a compaction would otherwise block commits until their long reads end.
	compactMu sync.RWMutex
	// writeMu serializes Update, the last step of Compact, and Close.
	writeMu sync.Mutex
	// changes is non-nil during a compaction. It is guarded by writeMu.
	changes changedKeys
	// commitErr is the commit failure that stopped the store. It is guarded by writeMu.
	commitErr error
	// needsRecovery is true until recoverFile succeeds. It is guarded by writeMu.
	needsRecovery bool

	// Changing the following fields requires both writeMu and dbMu.
	dbMu sync.RWMutex
	db   *database
	// closedErr is non-nil while db is closed: after Close, or after a failure to reopen it.
	closedErr error
	unlock    func() error

	// lastTxID and usedBytes describe the last commit. They detect an in-place overwrite.
	lastTxID, usedBytes atomic.Int64
	isReplaced          atomic.Bool
}

var _ outbox.FileStore = (*Store)(nil)

// Open opens the file at path, or creates it with mode 0600. It fails immediately with
// [outbox.ErrLocked] if another process has the file open. A corrupt file is not modified.
func Open(path string) (*Store, error) {
	if _, err := os.Lstat(path); path != "" && errors.Is(err, fs.ErrNotExist) {
		if err := createFile(path, initializeLayout); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("opening %s: %w", path, err)
		}
	}
	return OpenExisting(path)
}

// OpenExisting is like [Open], but fails with an error that matches [fs.ErrNotExist] instead of
// creating the file. Use it where a missing file means a missing volume or a wrong path.
func OpenExisting(path string) (*Store, error) {
	s, err := openStore(path)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return s, nil
}

func openStore(path string) (*Store, error) {
	if path == "" {
		return nil, outbox.Invalid("outbox", "needs a file's path")
	}
	// Compaction must replace the file and not a symlink to it, whatever the working directory.
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	unlock, err := lockPath(path)
	if err != nil {
		return nil, err
	}
	if err := inspectFile(path, maxVerifiedOnOpen, nil); err != nil {
		return nil, errors.Join(err, unlock())
	}
	db, err := openDatabase(path, false)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	s := &Store{path: path, db: db, unlock: unlock}
	s.recordLastCommit(db)
	// The output of a killed compaction contains request bodies that may have been erased since.
	_ = os.Remove(s.compactionPath())
	return s, nil
}

// Update implements [outbox.Store]. If the disk is full, the error matches [outbox.ErrUnavailable]
// and a later call succeeds once space is freed. Any other commit failure stops the store.
func (s *Store) Update(_ context.Context, fn func(outbox.Tx) error) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.prepareWrite(); err != nil {
		return err
	}
	if err := s.runUpdate(s.trackChanges(fn)); err != nil {
		return err
	}
	// A commit to a file that is no longer at s.path is lost, so it must not be acknowledged.
	return s.checkIdentity()
}

// prepareWrite returns nil if s.db may be written. The caller holds writeMu.
func (s *Store) prepareWrite() error {
	if s.commitErr != nil {
		return s.commitErr
	}
	if s.needsRecovery {
		if err := s.recoverFile(); err != nil {
			return err
		}
	}
	if s.closedErr != nil {
		return s.closedErr
	}
	return s.checkIdentity()
}

func (s *Store) runUpdate(fn func(outbox.Tx) error) (err error) {
	defer recoverPageFault(&err)()
	raw, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = raw.Rollback() }()
	if int64(raw.ID()) != s.lastTxID.Load()+1 {
		return s.markReplaced()
	}
	t := &tx{raw: raw}
	if err := t.run(fn); err != nil || !t.changed {
		return err // even an empty commit would cost two syncs
	}
	failpoint.Reach("commit:before")
	// A failed commit may still be on disk, and a later one could then corrupt the file.
	s.commitErr = fmt.Errorf("an earlier commit to %s failed", s.path)
	s.db.AllocSize = growthStep(raw.Size())
	err = raw.Commit()
	if err != nil && !isOutOfSpace(err) {
		return fmt.Errorf("committing to %s: %w", s.path, err)
	}
	s.commitErr = nil
	s.recordLastCommit(s.db)
	if err != nil {
		s.needsRecovery = true
		return fmt.Errorf("%w: committing to %s: %w", outbox.ErrUnavailable, s.path, err)
	}
	failpoint.Reach("commit:after")
	return nil
}

// View implements [outbox.Store].
func (s *Store) View(_ context.Context, fn func(outbox.Tx) error) error {
	return s.withDatabase(func(db *bbolt.DB) error {
		minTxID := s.lastTxID.Load()
		return db.View(func(raw *bbolt.Tx) error {
			txID, maxTxID := int64(raw.ID()), s.lastTxID.Load()+1 // one commit may be in progress
			if txID < minTxID || txID > maxTxID {
				return s.markReplaced()
			}
			return (&tx{raw: raw}).run(fn)
		})
	})
}

// withDatabase runs fn, which only reads, and keeps the database open until it returns.
func (s *Store) withDatabase(fn func(*bbolt.DB) error) (err error) {
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	if s.closedErr != nil {
		return s.closedErr
	}
	if err := s.checkIdentity(); err != nil {
		return err
	}
	defer recoverPageFault(&err)()
	err = fn(s.db.DB)
	if errors.Is(err, bolterrors.ErrInvalidMapping) { // a remap failed, and the next Update reopens the file
		return fmt.Errorf("%w: memory-mapping %s: %w", outbox.ErrUnavailable, s.path, err)
	}
	return err
}

// Verify implements [outbox.VerifiableStore]. It is not interrupted by the context.
func (s *Store) Verify(context.Context) error {
	s.compactMu.RLock()
	defer s.compactMu.RUnlock()
	return s.withDatabase(func(db *bbolt.DB) error { return db.View(verifyBuckets) })
}

// Close releases the file and its lock.
func (s *Store) Close() error {
	s.compactMu.Lock()
	defer s.compactMu.Unlock()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	if errors.Is(s.closedErr, outbox.ErrClosed) {
		return nil
	}
	s.closedErr, s.needsRecovery = outbox.ErrClosed, false
	return errors.Join(s.db.Close(), s.unlock())
}
