package bolt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/internal/failpoint"
)

// canRenameOpenFiles is a variable so that tests can run the Windows sequence on any system.
var canRenameOpenFiles = runtime.GOOS != "windows"

func compactionPathOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".compacting")
}

func (s *Store) compactionPath() string { return compactionPathOf(s.path) }

// Compact implements [outbox.FileStore]. The path names a complete file at every moment. Commits
// continue during the copy, and wait only for its last changes and the rename.
func (s *Store) Compact() error {
	s.compactMu.Lock()
	defer s.compactMu.Unlock()
	if err := s.startTracking(); err != nil {
		return err
	}
	defer s.stopTracking()
	removeTempFiles(s.path)
	tempPath := s.compactionPath()
	defer func() { _ = os.Remove(tempPath) }()
	if err := os.WriteFile(tempPath, nil, 0o600); err != nil {
		return err
	}
	if err := copyOwner(s.path, tempPath); err != nil {
		return err
	}
	compacted, err := buildDatabase(tempPath, func(db *bbolt.DB) error { return onlineCopy{s, db}.run() })
	if err != nil {
		return err
	}
	failpoint.Reach("compact:copied")
	unused, err := s.switchToCompacted(compacted)
	if unused != nil {
		_ = unused.Close()
	}
	return err
}

func (s *Store) startTracking() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.prepareWrite(); err != nil {
		return err
	}
	s.changes = changedKeys{}
	return nil
}

func (s *Store) stopTracking() {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.changes = nil
}

// switchToCompacted completes the copy and replaces the file with it. It returns the database that
// is no longer needed, if that is still open: freeing a large file is too slow for the locks.
func (s *Store) switchToCompacted(compacted *database) (unused *database, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if _, err := (onlineCopy{s, compacted.DB}).copyChanges(func() {}); err != nil {
		return compacted, err
	}
	failpoint.Reach("compact:written")

	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	if err := s.checkIdentity(); err != nil {
		return compacted, err
	}
	if tempPath := s.compactionPath(); !isFileAt(tempPath, compacted.info) {
		return compacted, fmt.Errorf("%s was deleted or replaced during compaction", tempPath)
	}
	if !canRenameOpenFiles {
		return nil, s.renameClosedFile(compacted)
	}
	old := s.db
	if err := s.renameCompacted(compacted); err != nil {
		return compacted, err
	}
	return old, s.commitErr
}

// renameClosedFile relies on lockPath to exclude other processes while both files are closed.
func (s *Store) renameClosedFile(compacted *database) error {
	oldTxID, oldUsedBytes := s.lastTxID.Load(), s.usedBytes.Load()
	s.recordLastCommit(compacted)
	err := errors.Join(compacted.Close(), s.db.Close())
	if err == nil {
		err = s.renameCompacted(compacted)
	}
	if err != nil {
		s.lastTxID.Store(oldTxID)
		s.usedBytes.Store(oldUsedBytes)
	}
	return errors.Join(err, s.commitErr, s.reopenFile(s.db.info))
}

// renameCompacted moves compacted to s.path and makes it s.db. If it fails, nothing has changed.
func (s *Store) renameCompacted(compacted *database) error {
	if err := os.Rename(s.compactionPath(), s.path); err != nil {
		return err
	}
	failpoint.Reach("compact:renamed")
	// If the rename is not durable, a power failure would restore the old file without later commits.
	s.commitErr = syncParentDirectory(s.path)
	s.db = compacted
	s.recordLastCommit(compacted)
	return nil
}
