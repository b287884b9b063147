package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/record"
)

// copyChunkBytes bounds the memory that a copy holds before it commits.
const copyChunkBytes = 16 << 20

// buildDatabase fills a new database in an empty file, and leaves it open and locked.
func buildDatabase(path string, fill func(*bbolt.DB) error) (*database, error) {
	db, err := openDatabase(path, false)
	if err != nil {
		return nil, err
	}
	if err := fill(db.DB); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func tempFilePrefix(path string) string { return "." + filepath.Base(path) + ".new-" }

// removeTempFiles removes what a killed restore has left, which contains request bodies.
func removeTempFiles(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempFilePrefix(path)) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// createFile atomically creates a database at path. It never replaces a file.
func createFile(path string, fill func(*bbolt.DB) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), tempFilePrefix(path)+"*")
	if err != nil {
		return fmt.Errorf("creating a file in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	if err := temp.Close(); err != nil {
		return err
	}
	db, err := buildDatabase(temp.Name(), fill)
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	failpoint.Reach("create:written")
	if err := os.Link(temp.Name(), path); err != nil {
		return err
	}
	// A second name left by a crash would keep the bodies that a later compaction erases.
	if err := os.Remove(temp.Name()); err != nil {
		return err
	}
	failpoint.Reach("create:linked")
	return syncParentDirectory(path)
}

// copyFrom copies one consistent snapshot, and checks the copy so that corruption is not propagated.
func copyFrom(source *bbolt.DB) func(*bbolt.DB) error {
	return func(db *bbolt.DB) (err error) {
		defer recoverPageFault(&err)()
		if err := source.View(func(raw *bbolt.Tx) error { return copyBuckets(db, raw) }); err != nil {
			return err
		}
		return db.View(verifyBuckets)
	}
}

// copyBuckets replaces [bbolt.Compact], which commits after closing its source transaction. The
// keys and values point into the source's memory map, which a concurrent commit can reuse or unmap.
func copyBuckets(target *bbolt.DB, source *bbolt.Tx) error {
	raw, err := target.Begin(true)
	if err != nil {
		return err
	}
	defer func() {
		if raw != nil {
			_ = raw.Rollback()
		}
	}()
	chunkBytes := 0
	err = source.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		copied, err := raw.CreateBucket(name)
		if err != nil {
			return err
		}
		if err := copied.SetSequence(bucket.Sequence()); err != nil {
			return err
		}
		return bucket.ForEach(func(key, value []byte) error {
			if chunkBytes > copyChunkBytes {
				if err := raw.Commit(); err != nil {
					return err
				}
				raw, err = target.Begin(true)
				if err != nil {
					return err
				}
				copied, chunkBytes = raw.Bucket(name), 0
			}
			chunkBytes += len(key) + len(value)
			copied.FillPercent = 1
			return copied.Put(key, value)
		})
	})
	if err != nil {
		return err
	}
	return raw.Commit()
}

// Backup implements [outbox.FileStore].
func (s *Store) Backup(path string, stamp func([]byte) ([]byte, error)) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("backing up to %s: %w", path, fs.ErrExist)
	}
	s.compactMu.RLock()
	defer s.compactMu.RUnlock()
	return createFile(path, func(db *bbolt.DB) error {
		if err := s.withDatabase(func(source *bbolt.DB) error { return copyFrom(source)(db) }); err != nil {
			return err
		}
		return db.Update(func(raw *bbolt.Tx) error {
			meta, err := stamp(raw.Bucket(metaBucket).Get(metaKey))
			if err != nil {
				return err
			}
			return raw.Bucket(metaBucket).Put(metaKey, meta)
		})
	})
}

// Restore checks a backup and copies it to path, where there must be no file. The backup is left
// as it is. When the copy is first opened, its queued writes are put in doubt.
func Restore(backup, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("restoring to %s: %w; it may hold later writes, so move it aside yourself", path, fs.ErrExist)
	}
	err := inspectFile(backup, math.MaxInt64, func(source *bbolt.DB) error {
		err := source.View(func(raw *bbolt.Tx) error { return record.CheckBackup(raw.Bucket(metaBucket).Get(metaKey)) })
		if err != nil {
			return err
		}
		return createFile(path, copyFrom(source))
	})
	if err != nil {
		return fmt.Errorf("restoring %s: %w", backup, err)
	}
	return nil
}
