package bolt

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// inspectFile checks a file without writing to it, every checksum if it has at most maxVerifiedBytes.
// It then calls use, if given, while the file is still open.
func inspectFile(path string, maxVerifiedBytes int64, use func(*bbolt.DB) error) (err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return outbox.Invalid("outbox", "must be a file")
	case info.Size() == 0:
		return corruptionError("the file is empty") // bbolt would initialize it as a new store
	}
	db, err := openDatabase(path, true)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	defer recoverPageFault(&err)()
	if err := checkPages(path, db.Info().PageSize, maxVerifiedBytes); err != nil {
		return err
	}
	err = db.View(func(raw *bbolt.Tx) error {
		if err := checkLayout(raw); err != nil || raw.Size() > maxVerifiedBytes {
			return err
		}
		return verifyBuckets(raw)
	})
	if err != nil || use == nil {
		return err
	}
	return use(db.DB)
}

func initializeLayout(db *bbolt.DB) error {
	return db.Update(func(raw *bbolt.Tx) error {
		for _, name := range [][]byte{recordsBucket, refsBucket, metaBucket} {
			if _, err := raw.CreateBucket(name); err != nil {
				return err
			}
		}
		return raw.Bucket(metaBucket).Put(layoutKey, []byte(layoutVersion))
	})
}

func checkLayout(raw *bbolt.Tx) error {
	meta := raw.Bucket(metaBucket)
	if meta == nil {
		return corruptionError("it is not an outbox file")
	}
	if layout := string(meta.Get(layoutKey)); layout != layoutVersion {
		if n, err := strconv.Atoi(layout); err == nil && n > 1 {
			return fmt.Errorf("%w: it has layout %d and this release reads %s", outbox.ErrNewerFormat, n, layoutVersion)
		}
		return corruptionError("it has no layout version")
	}
	if raw.Bucket(recordsBucket) == nil || raw.Bucket(refsBucket) == nil {
		return corruptionError("a bucket is missing")
	}
	data, err := (&tx{raw: raw}).Meta()
	if data == nil {
		return err
	}
	return record.CheckEncoding(data)
}

// verifyBuckets checks every checksum, and that no entry is missing or points to a missing record.
func verifyBuckets(raw *bbolt.Tx) error {
	records := raw.Bucket(recordsBucket).Cursor()
	return raw.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		if bucket == nil {
			return corruptionError("a bucket is missing")
		}
		if bytes.Equal(name, metaBucket) {
			return nil
		}
		var count uint64
		search := bucket.Cursor()
		err := bucket.ForEach(func(key, value []byte) error {
			found, _ := search.Seek(key)
			count++
			switch {
			case !bytes.Equal(found, key):
				return errKeyOutOfOrder
			case count > bucket.Sequence():
				return corruptionError("a bucket has entries that were never stored")
			case bytes.Equal(name, recordsBucket):
				return record.CheckEncoding(value)
			case !bytes.Equal(name, refsBucket) && !bytes.Equal(name, key[:1]):
				return corruptionError("an index key is in the wrong bucket")
			}
			_, err := resolvePointer(records, key, value)
			return err
		})
		if err == nil && count != bucket.Sequence() {
			return corruptionError("a bucket has lost entries")
		}
		return err
	})
}
