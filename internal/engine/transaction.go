package engine

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/waqargo/waqar-go/internal/clock"
	"github.com/waqargo/waqar-go/internal/encryption"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// pageSize bounds the records that one scan holds in memory, and largePageSize those that one
	// transaction of a long task changes.
	pageSize, largePageSize = 500, 2000
	// firstPageSize is where [transaction.all] starts, since most loops over it end early.
	firstPageSize = 16
)

type mode uint8

const (
	modeView mode = iota
	modeUpdate
	modeStage // inside a caller's database transaction
)

// transaction is one store transaction. Each record is decoded once, changed in place after a call
// of edit, and written back with its index keys and counts. A change to the metadata needs no call.
//
// A change without edit would be lost, so tests turn on [failpoint.VerifyEdits], which aborts on one.
type transaction struct {
	env   *environment
	store outbox.Tx
	mode  mode
	meta  *record.Metadata
	now   clock.Timestamp
	// encrypted is what store encrypts with. It is nil if the outbox is not encrypted.
	encrypted *encryption.Tx

	// records has nil for a ref that the store does not have.
	records map[string]*record.Record
	dirty   []*record.Record
	// transitioned lists the records whose dependents have not been unblocked yet.
	transitioned []*record.Record
	// insertedBytes are pending bytes that the metadata does not count yet.
	insertedBytes int
	hasPutRows    bool
	// hasMoreStaged means that only a part of the staged records has been adopted.
	hasMoreStaged bool

	buffers *buffers
	// snapshots has each clean record's encoding, for failpoint.VerifyEdits only.
	snapshots map[*record.Record][]byte
	effects   effects
}

// effects are what the dispatcher does once the transaction has committed.
type effects struct {
	settled    []*record.Record
	tasks      []*task
	logEntries []logEntry
	// lease is set if the transaction took or renewed it.
	lease *lease
	// dropLease means that the dispatcher's lease has been reaped.
	dropLease bool
	// skippedRequests means that the commit requests have not run, and belong in the next cycle.
	skippedRequests bool
	// wakeAt is when there will next be something to do.
	wakeAt                        clock.Timestamp
	scopesToFetch, scopesRecorded []string
	// dateProbe carries the credentials with which to learn the server's clock.
	dateProbe *task
}

// abort carries a store's error out of a transaction. It is raised by panic, since no rule can do
// anything about such an error, and it never leaves [runTransaction].
type abort struct{ err error }

func abortIf(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func valueOrAbort[T any](value T, err error) T {
	abortIf(err)
	return value
}

// runTransaction runs fn in a transaction from begin, and returns it once it has committed.
func runTransaction(ctx context.Context, env *environment, begin outbox.Transaction, mode mode, fn func(*transaction) error) (*transaction, error) {
	var tx *transaction
	run := func(store outbox.Tx) (err error) {
		defer func() {
			if p := recover(); p != nil {
				aborted, isAbort := p.(abort)
				if !isAbort {
					panic(p)
				}
				err = aborted.err
			}
		}()
		tx = &transaction{env: env, store: store, mode: mode, buffers: new(buffers), records: map[string]*record.Record{}}
		storedMeta := tx.loadMetadata()
		wall := store.Now()
		if wall.IsZero() {
			wall = env.Now()
		}
		tx.now = tx.meta.AdvanceClock(wall)
		if err := fn(tx); err != nil || mode == modeView {
			return err
		}
		return tx.finish(storedMeta)
	}
	if env.keyring == nil {
		err := begin(ctx, run)
		return tx, err
	}
	err := env.keyring.Run(ctx, func() error { return begin(ctx, run) })
	return tx, err
}

// loadMetadata sets tx.meta and returns its encoding. With a keyring it makes tx.store encrypt.
func (tx *transaction) loadMetadata() []byte {
	stored := valueOrAbort(tx.store.Meta())
	if tx.env.keyring != nil {
		tx.encrypted = valueOrAbort(tx.env.keyring.Begin(tx.store, stored))
		tx.store = tx.encrypted.WithCapabilities()
		stored = valueOrAbort(tx.store.Meta())
	}
	tx.meta = valueOrAbort(record.DecodeMetadata(stored))
	if tx.encrypted != nil && !tx.meta.Encryption.IsEnabled {
		tx.meta.Encryption = record.Encryption{IsEnabled: true, IsRekeying: stored != nil}
	}
	return stored
}

// finish writes what has changed. A transaction that changed nothing writes nothing.
func (tx *transaction) finish(storedMeta []byte) error {
	tx.flush()
	for r := range tx.snapshots {
		tx.verifyUnchanged(r)
	}
	if tx.mode != modeUpdate {
		return nil
	}
	leases{transaction: tx}.deleteIdle()
	if !tx.hasPutRows && reflect.DeepEqual(tx.meta, valueOrAbort(record.DecodeMetadata(storedMeta))) {
		return nil
	}
	tx.meta.CommittedAt = tx.now
	return tx.store.SetMeta(tx.meta.Encode())
}

func (tx *transaction) takeSnapshot(r *record.Record) {
	if !failpoint.VerifyEdits || tx.mode == modeView {
		return
	}
	if tx.snapshots == nil {
		tx.snapshots = map[*record.Record][]byte{}
	}
	tx.snapshots[r] = r.AppendEncoded(nil)
}

func (tx *transaction) verifyUnchanged(r *record.Record) {
	if snapshot, found := tx.snapshots[r]; found && !bytes.Equal(snapshot, r.AppendEncoded(nil)) {
		abortIf(fmt.Errorf("write %d was changed without a call of edit", r.Number))
	}
}

// load decodes a record, or returns the copy that the transaction already has.
func (tx *transaction) load(data []byte) *record.Record {
	return tx.register(valueOrAbort(record.Decode(data)))
}

func (tx *transaction) register(r *record.Record) *record.Record {
	if known := tx.records[r.Ref]; known != nil {
		return known
	}
	tx.records[r.Ref] = r
	tx.takeSnapshot(r)
	return r
}

// prefetch loads in one round trip what get will be called for. It skips invalid refs.
func (tx *transaction) prefetch(refs []string) {
	if len(tx.records) == 0 {
		tx.records = make(map[string]*record.Record, len(refs))
	}
	var missing []string
	for i, ref := range refs {
		if _, isKnown := tx.records[ref]; !isKnown && checkRef(ref) == nil {
			tx.records[ref] = nil
			missing = append(slices.Grow(missing, len(refs)-i), ref)
		}
	}
	tx.fetch(missing)
}

func (tx *transaction) fetch(refs []string) {
	if len(refs) == 0 {
		return
	}
	for i, data := range valueOrAbort(tx.store.Get(refs)) {
		if data == nil {
			continue
		}
		if r := tx.buffers.decoded[refs[i]]; r != nil && bytes.Equal(tx.buffers.encode(r), data) {
			tx.records[r.Ref] = r
			tx.takeSnapshot(r)
			continue
		}
		r := tx.load(data)
		switch {
		case r.Ref != refs[i]:
			abortIf(record.Corrupt("a ref leads to another write's record"))
		case r.Staged && tx.mode == modeUpdate && !tx.hasMoreStaged:
			// It was committed during this transaction, and must be adopted with its batch, in order.
			abortIf(outbox.ErrContended)
		}
	}
}

// get returns the record with this ref, or nil.
func (tx *transaction) get(ref string) *record.Record {
	if r, isKnown := tx.records[ref]; isKnown {
		return r
	}
	tx.prefetch([]string{ref})
	return tx.records[ref]
}

// scan reads several ranges in one round trip. It flushes first, so edit must be called again afterward.
func (tx *transaction) scan(ranges ...record.Range) [][]*record.Record {
	if len(ranges) == 0 {
		return nil
	}
	tx.flush()
	storeRanges := make([]outbox.Range, len(ranges))
	for i, r := range ranges {
		storeRanges[i] = outbox.Range(r)
	}
	found := make([][]*record.Record, len(ranges))
	for i, rows := range valueOrAbort(tx.store.Scan(storeRanges)) {
		found[i] = make([]*record.Record, len(rows))
		for j, data := range rows {
			found[i][j] = valueOrAbort(record.Decode(data))
		}
		if tx.encrypted != nil {
			verifyIndexKeys(ranges[i], found[i])
		}
		for j, r := range found[i] {
			found[i][j] = tx.register(r)
		}
	}
	return found
}

// verifyIndexKeys binds ciphertext to its row: the key that each record derives must be where the
// scan found it. A staged record has no key of its own.
func verifyIndexKeys(scanned record.Range, records []*record.Record) {
	previous := ""
	for _, r := range records {
		if r.Staged && scanned.From[:1] == outbox.StagedPrefix {
			continue
		}
		key := r.Keys()[scanned.Index]
		if key < scanned.From || key >= scanned.To || key <= previous {
			abortIf(record.Corrupt("an index key leads to another write's record"))
		}
		previous = key
	}
}

func (tx *transaction) scanOne(r record.Range) []*record.Record { return tx.scan(r)[0] }

// all yields every record in a range, reading a page at a time.
func (tx *transaction) all(r record.Range) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) {
		for limit, hasMore := firstPageSize, true; hasMore; limit = min(4*limit, pageSize) {
			page := tx.scanOne(r.First(limit))
			hasMore = len(page) == limit
			if hasMore {
				r = r.After(page[limit-1])
			}
			for _, found := range page {
				if !yield(found) {
					return
				}
			}
		}
	}
}

// parts returns the direct members of a group.
func (tx *transaction) parts(group *record.Record) []*record.Record {
	tx.prefetch(group.Parts)
	parts := make([]*record.Record, len(group.Parts))
	for i, ref := range group.Parts {
		parts[i] = tx.get(ref)
		if parts[i] == nil {
			abortIf(record.Corrupt("a part of a group is missing"))
		}
	}
	return parts
}

// leaves returns the writes of a group, or the write itself.
func (tx *transaction) leaves(r *record.Record) []*record.Record {
	if !r.IsGroup() {
		return []*record.Record{r}
	}
	var all []*record.Record
	for _, part := range tx.parts(r) {
		all = append(all, tx.leaves(part)...)
	}
	return all
}

// edit must be called before a record is changed, and again after any scan.
func (tx *transaction) edit(r *record.Record) {
	if r.IsDirty() {
		return
	}
	tx.verifyUnchanged(r)
	r.MarkDirty()
	tx.records[r.Ref] = r
	tx.dirty = append(tx.dirty, r)
}

// addEvent adds a decision or the result of a check to a record's history.
func (tx *transaction) addEvent(r *record.Record, what, why string) {
	tx.edit(r)
	r.AddEvent(record.Event{At: tx.now, What: what, Why: why})
}

// flush writes the dirty records to the store.
func (tx *transaction) flush() {
	if len(tx.dirty) == 0 {
		return
	}
	rows := slices.Grow(tx.buffers.rows, len(tx.dirty))[:len(tx.dirty)]
	for i, r := range tx.dirty {
		rows[i] = r.NextRow(tx.meta, tx.mode == modeStage)
		rows[i].Data = tx.buffers.encode(r)
		tx.takeSnapshot(r)
	}
	tx.dirty, tx.insertedBytes, tx.hasPutRows = tx.dirty[:0], 0, true
	abortIf(tx.store.Put(rows))
	clear(rows)
	tx.buffers.rows = rows[:0]
}

// wakeAt schedules a commit cycle for t or earlier.
func (tx *transaction) wakeAt(t clock.Timestamp) {
	if t != 0 && (tx.effects.wakeAt == 0 || t < tx.effects.wakeAt) {
		tx.effects.wakeAt = t
	}
}

// notifyWaiters makes every waiting caller, in any process, reread its writes.
func (tx *transaction) notifyWaiters() { tx.meta.NotifyCount++ }

// queueLog logs an entry after the commit, and notifies the waiting callers.
func (tx *transaction) queueLog(entry logEntry) {
	tx.effects.logEntries = append(tx.effects.logEntries, entry)
	tx.notifyWaiters()
}
