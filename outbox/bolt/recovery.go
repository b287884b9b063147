package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/outbox"
)

// recordLastCommit records the newest commit in db. If a remap has failed, db cannot be read and
// the previous values remain correct, because bbolt remaps before it writes.
func (s *Store) recordLastCommit(db *database) {
	_ = db.View(func(raw *bbolt.Tx) error {
		s.lastTxID.Store(int64(raw.ID()))
		s.usedBytes.Store(raw.Size())
		return nil
	})
}

// checkIdentity fails if s.path no longer names the open file. The caller holds writeMu or dbMu.
func (s *Store) checkIdentity() error {
	usedBytes := s.usedBytes.Load()
	if !s.isReplaced.Load() && isUnchanged(s.path, s.db.info, usedBytes) {
		return nil
	}
	info, err := os.Stat(s.path)
	switch {
	case s.isReplaced.Load(), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return s.markReplaced()
	case err != nil:
		return fmt.Errorf("%w: %w", outbox.ErrUnavailable, err)
	case !os.SameFile(info, s.db.info), info.Size() < usedBytes:
		return s.markReplaced()
	}
	return nil
}

// markReplaced makes every later transaction fail, and returns the error that they fail with.
func (s *Store) markReplaced() error {
	s.isReplaced.Store(true)
	return fmt.Errorf("the outbox file %s was deleted or replaced while it was open: check the file, then reopen the outbox", s.path)
}

// recoverFile discards bbolt's in-memory state after a commit ran out of space. The caller holds writeMu.
func (s *Store) recoverFile() error {
	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	if err := s.checkIdentity(); err != nil {
		return err
	}
	_ = s.db.Close() // it releases the file even if it fails
	if err := s.reopenFile(s.db.info); err != nil {
		return err
	}
	if err := s.db.rewriteMetaPages(); err != nil {
		err = fmt.Errorf("recovering %s: %w", s.path, err)
		if isOutOfSpace(err) {
			return fmt.Errorf("%w: %w", outbox.ErrUnavailable, err)
		}
		s.commitErr = err
		return err
	}
	s.needsRecovery = false
	return nil
}

// reopenFile replaces the closed s.db. The file was unlocked in between, so it must still be the
// expected file and end with the same commit. The caller holds writeMu and dbMu.
func (s *Store) reopenFile(expected fs.FileInfo) error {
	db, err := openDatabase(s.path, false)
	if err != nil {
		s.needsRecovery = true
		s.closedErr = fmt.Errorf("%w: reopening %s: %w", outbox.ErrUnavailable, s.path, err)
		return s.closedErr
	}
	expectedTxID := s.lastTxID.Load()
	s.recordLastCommit(db)
	if !os.SameFile(db.info, expected) || s.lastTxID.Load() != expectedTxID {
		s.closedErr = s.markReplaced()
		return errors.Join(s.closedErr, db.Close())
	}
	s.db, s.closedErr = db, nil
	return nil
}
