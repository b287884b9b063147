package bolt

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/outbox"
)

const (
	// onlineChunkBytes bounds one read transaction, for which a commit that remaps the file waits,
	// and one sync of the copy, with which commits share the disk.
	onlineChunkBytes = 4 << 20
	// maxFinalChanges is how many changed keys may be left for the round that blocks commits.
	maxFinalChanges = 2000
	// maxCatchUpRounds ends a catch-up that commits outpace.
	maxCatchUpRounds = 50
)

// changedKeys has, by bucket name, the keys that may have been put or deleted.
type changedKeys map[string]map[string]struct{}

func (c changedKeys) add(bucket, key string) {
	if c[bucket] == nil {
		c[bucket] = map[string]struct{}{}
	}
	c[bucket][key] = struct{}{}
}

// trackingTx records the keys that a transaction changes.
type trackingTx struct {
	*tx
	changes changedKeys
}

func (t trackingTx) Put(rows []outbox.Row) error {
	for _, row := range rows {
		t.changes.add(string(recordsBucket), string(binary.BigEndian.AppendUint64(nil, row.Number)))
		if row.Version == 1 {
			t.changes.add(string(refsBucket), row.Ref)
		}
		for index := range row.Keys {
			for _, key := range []string{row.Keys[index], row.Was[index]} {
				if key != "" && row.Keys[index] != row.Was[index] {
					t.changes.add(key[:1], key)
				}
			}
		}
	}
	return t.tx.Put(rows)
}

// trackChanges returns fn, made to record its changes if a copy is in progress. The caller holds writeMu.
func (s *Store) trackChanges(fn func(outbox.Tx) error) func(outbox.Tx) error {
	if s.changes == nil {
		return fn
	}
	return func(t outbox.Tx) error { return fn(trackingTx{t.(*tx), s.changes}) }
}

// onlineCopy copies a store while commits continue. It reads the buckets in short transactions, so
// the result is not a snapshot; each round of catch-up then copies the keys that have changed since
// the previous round, after which the copy equals the store as it was when that round began.
type onlineCopy struct {
	source *Store
	target *bbolt.DB
}

// copiedBucket is a part of a bucket. An entry with a nil value is to be deleted.
type copiedBucket struct {
	name     string
	sequence uint64
	entries  []copiedEntry
}

type copiedEntry struct{ key, value []byte }

// run leaves a verified copy that lacks few changes. source.changes must be set before it is called.
func (c onlineCopy) run() (err error) {
	defer recoverPageFault(&err)()
	var buckets []copiedBucket
	err = c.view(func(raw *bbolt.Tx) error {
		buckets, err = readChanges(raw, nil)
		return err
	})
	for i := 0; i < len(buckets) && err == nil; i++ {
		err = c.copyBucket(buckets[i].name)
	}
	if err != nil {
		return err
	}
	if _, err := c.catchUp(); err != nil {
		return err
	}
	if err := c.target.View(verifyBuckets); err != nil { // corruption must not be propagated
		return err
	}
	for range maxCatchUpRounds {
		changeCount, err := c.catchUp()
		if err != nil || changeCount <= maxFinalChanges {
			return err
		}
	}
	return nil
}

func (c onlineCopy) view(fn func(*bbolt.Tx) error) error {
	return c.source.withDatabase(func(db *bbolt.DB) error { return db.View(fn) })
}

func (c onlineCopy) copyBucket(name string) error {
	for from, hasMore := []byte{}, true; hasMore; {
		chunk := copiedBucket{name: name}
		err := c.view(func(raw *bbolt.Tx) error {
			cursor, size := raw.Bucket([]byte(name)).Cursor(), 0
			key, value := cursor.Seek(from)
			for ; key != nil && size < onlineChunkBytes; key, value = cursor.Next() {
				if bytes.Compare(key, from) < 0 {
					return errKeyOutOfOrder
				}
				from = slices.Concat(key, []byte{0})
				chunk.entries = append(chunk.entries, copiedEntry{from[:len(key)], bytes.Clone(value)})
				size += len(key) + len(value)
			}
			hasMore = key != nil
			return nil
		})
		if err != nil {
			return err
		}
		if err := c.write([]copiedBucket{chunk}); err != nil {
			return err
		}
	}
	return nil
}

// catchUp holds writeMu only to pair the set of changes with a snapshot.
func (c onlineCopy) catchUp() (changeCount int, err error) {
	s := c.source
	s.writeMu.Lock()
	unlock := sync.OnceFunc(s.writeMu.Unlock)
	defer unlock()
	return c.copyChanges(unlock)
}

// copyChanges runs one round of catch-up. The caller holds writeMu until onSnapshot is called.
func (c onlineCopy) copyChanges(onSnapshot func()) (changeCount int, err error) {
	defer recoverPageFault(&err)()
	if err := c.source.prepareWrite(); err != nil {
		return 0, err
	}
	changes := c.source.changes
	c.source.changes = changedKeys{}
	var buckets []copiedBucket
	err = c.view(func(raw *bbolt.Tx) error {
		onSnapshot()
		changes.add(string(metaBucket), string(metaKey))
		buckets, err = readChanges(raw, changes)
		return err
	})
	if err != nil {
		return 0, err
	}
	for _, keys := range changes {
		changeCount += len(keys)
	}
	return changeCount, c.write(buckets)
}

// readChanges returns every bucket, with the current values of its changed keys.
func readChanges(raw *bbolt.Tx, changes changedKeys) (buckets []copiedBucket, err error) {
	err = raw.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		if bucket == nil {
			return corruptionError("a bucket is missing")
		}
		copied := copiedBucket{name: string(name), sequence: bucket.Sequence()}
		for _, key := range slices.Sorted(maps.Keys(changes[copied.name])) {
			copied.entries = append(copied.entries, copiedEntry{[]byte(key), bytes.Clone(bucket.Get([]byte(key)))})
		}
		buckets = append(buckets, copied)
		return nil
	})
	return buckets, err
}

func (c onlineCopy) write(buckets []copiedBucket) error {
	return c.target.Update(func(raw *bbolt.Tx) error {
		for _, copied := range buckets {
			bucket, err := raw.CreateBucketIfNotExists([]byte(copied.name))
			if err != nil {
				return err
			}
			bucket.FillPercent = 1
			for _, entry := range copied.entries {
				if entry.value == nil {
					err = bucket.Delete(entry.key)
				} else {
					err = bucket.Put(entry.key, entry.value)
				}
				if err != nil {
					return err
				}
			}
			if err := bucket.SetSequence(copied.sequence); err != nil {
				return err
			}
		}
		return nil
	})
}
