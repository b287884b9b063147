package domain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// listingLifetime is how long a complete listing is kept, and partialLifetime how long an
	// interrupted one can be resumed.
	listingLifetime, partialLifetime = 10 * time.Minute, time.Hour
	// minBacklogToList is the fewest pending writes for which students are listed and not read singly.
	minBacklogToList = 8
	// A run of duplicate checks may spend initialCredit requests, plus creditPerCheck for each check.
	// A pause of runGap ends the run.
	initialCredit, creditPerCheck = 32, 0.005
	runGap                        = 5 * time.Second
	// refusalLifetime is how long a read that was refused is not tried again for a duplicate check.
	refusalLifetime = time.Minute
)

// lookup answers "does this resource already exist?", for the duplicate check, the check after a
// 500 and reconciliation.
//
// It reads a collection once for all the writes that are waiting, and keeps only ids and keyed
// digests. Its reads obey the quota. A listing answers exactly for the writes that were accepted
// before it began. For a later write the lookup reads again while the credit lasts, and then uses
// the older listing, so that a long run of creates costs under 2% more requests.
type lookup struct {
	engine             *engine.Engine
	students, sessions collection

	// epoch is the one in which the cached listings were read.
	epoch atomic.Pointer[engine.RestoreEpoch]

	mu          sync.Mutex
	credit      float64
	lastCheckAt time.Time
	// isCreditSpent means that a check of this run has used an older listing. From then on only the
	// check that sets isRefreshing waits for a new one.
	isCreditSpent bool
	isRefreshing  atomic.Bool
}

// collection holds the shared listing and the baseline of students or of sessions.
type collection struct {
	kind  string
	query listQuery

	complete      atomic.Pointer[listing]
	baseline      atomic.Pointer[baseline]
	lastPageCount atomic.Int64
	// baselineNeededAt is set while a baseline is being listed, so that retries resume one listing.
	baselineNeededAt atomic.Pointer[time.Time]
	lastFailure      atomic.Pointer[readFailure]

	// lock is held while listing, and guards the listing in progress.
	lock    contextLock
	epoch   engine.RestoreEpoch
	partial *listing
	pager   pager
}

type baseline struct {
	listing
	version int
}

type readFailure struct {
	err    error
	at     time.Time
	apiKey string // a fingerprint
}

// contextLock is a mutex whose wait ends with a context.
type contextLock chan struct{}

func newContextLock() contextLock { return make(contextLock, 1) }

func (l contextLock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l contextLock) release() { <-l }

func newLookup(e *engine.Engine) *lookup {
	l := &lookup{engine: e}
	l.students.kind, l.students.query.operation, l.students.lock = kindStudent, listStudents, newContextLock()
	l.sessions.kind, l.sessions.query.operation, l.sessions.lock = kindSession, listSessions, newContextLock()
	return l
}

// discardIfRestored drops the cached listings and baselines if the store has been restored since.
func (l *lookup) discardIfRestored(ctx context.Context) error {
	current := l.engine.RestoreEpoch()
	if cached := l.epoch.Load(); cached != nil && *cached == current {
		return nil
	}
	for _, c := range []*collection{&l.students, &l.sessions} {
		if err := c.lock.acquire(ctx); err != nil {
			return err
		}
		if c.epoch != current {
			c.epoch, c.partial = current, nil
			c.complete.Store(nil)
			c.baseline.Store(nil)
		}
		c.lock.release()
	}
	l.epoch.Store(new(current))
	return nil
}

// collectionOf returns the collection in which request creates a resource, or nil if it is not known.
func (l *lookup) collectionOf(request *record.Request) *collection {
	switch request.Operation {
	case createStudent:
		return &l.students
	case createSession:
		return &l.sessions
	case createRecitation:
		return &collection{query: listQuery{operation: listRecitations, session: waqar.IDOf(request.OrderingKey.ID)}, lock: newContextLock()}
	}
	return nil
}

func (l *lookup) recordFailure(r reader, c *collection, err error) {
	if !errors.Is(err, context.Canceled) {
		c.lastFailure.Store(&readFailure{err, time.Now(), l.engine.Digester().Fingerprint(r.writeKey)})
	}
}

// findRecentRefusal returns the error of a read that was impossible a moment ago, or nil.
func (l *lookup) findRecentRefusal(r reader, c *collection) error {
	f := c.lastFailure.Load()
	if f != nil && time.Since(f.at) < refusalLifetime && isReadImpossible(f.err) && f.apiKey == l.engine.Digester().Fingerprint(r.writeKey) {
		return f.err
	}
	return nil
}

// list returns a listing that began after the given time. Callers that wait for the same read
// share its result or its error.
func (l *lookup) list(ctx context.Context, r reader, c *collection, after time.Time) (*listing, error) {
	failureBefore := c.lastFailure.Load()
	if err := c.lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer c.lock.release()
	if complete := c.complete.Load(); complete != nil && complete.startedAt.After(after) {
		return complete, nil
	}
	if f := c.lastFailure.Load(); f != failureBefore && f.apiKey == l.engine.Digester().Fingerprint(r.writeKey) {
		return nil, f.err
	}
	if c.partial == nil || !c.partial.startedAt.After(after) || time.Since(c.partial.startedAt) > partialLifetime {
		c.partial, c.pager = &listing{lastNumber: l.engine.LastNumber(), startedAt: time.Now()}, pager{listQuery: c.query}
	}
	for !c.pager.isDone {
		page, err := r.readPage(ctx, &c.pager)
		if err != nil {
			isResumed := c.partial.pageCount > 0
			if isResumed && isReadImpossible(err) && !errors.Is(err, errMalformedResponse) { // the cursor may have expired
				c.partial, err = nil, errors.New(c.query.operation+" was refused after its first page")
			}
			l.recordFailure(r, c, err)
			return nil, err
		}
		c.partial.pageCount++
		for _, resource := range page {
			c.partial.addResource(l.engine.Digester(), resource)
		}
	}
	complete := c.partial
	c.partial, c.pager = nil, pager{}
	c.complete.Store(complete)
	c.lastPageCount.Store(int64(complete.pageCount))
	if c == &l.students {
		l.mu.Lock()
		l.credit -= float64(complete.pageCount)
		l.mu.Unlock()
	}
	// Weak pointers let an idle school's engine be freed before the timer fires.
	weakCollection, weakListing := weak.Make(c), weak.Make(complete)
	time.AfterFunc(listingLifetime, func() {
		if c := weakCollection.Value(); c != nil {
			c.complete.CompareAndSwap(weakListing.Value(), nil)
		}
	})
	return complete, nil
}

// readByExternalID reads the students that have an external_id now, or at some time after the given one.
func (l *lookup) readByExternalID(ctx context.Context, r reader, externalID string, key uint64, after time.Time) ([]listingEntry, error) {
	var found listing
	for resource, err := range r.listItems(ctx, listQuery{operation: listStudents, externalID: externalID}) {
		if errors.Is(err, outbox.ErrInvalid) { // the document in use has no such filter
			all, err := l.list(ctx, r, &l.students, after)
			if err != nil {
				return nil, err
			}
			return all.findByKey(key), nil
		}
		if err != nil {
			l.recordFailure(r, &l.students, err)
			return nil, err
		}
		found.addResource(l.engine.Digester(), resource).resource = resource
	}
	return found.findByKey(key), nil
}

// findByExternalID returns the students that have an external_id, by the cheapest read that the
// credit allows.
func (l *lookup) findByExternalID(ctx context.Context, r reader, attempt *engine.Attempt, externalID string, key uint64) ([]listingEntry, error) {
	current, listCost := l.students.complete.Load(), int(l.students.lastPageCount.Load())
	hasBacklog := attempt.PendingCount >= max(minBacklogToList, listCost)
	isCovered := current != nil && current.covers(attempt)

	l.mu.Lock()
	if time.Since(l.lastCheckAt) > runGap {
		l.credit, l.isCreditSpent = initialCredit, false
	}
	l.credit, l.lastCheckAt = l.credit+creditPerCheck, time.Now()
	readsSingly := !isCovered && !hasBacklog && l.credit >= 1
	if readsSingly {
		l.credit--
	}
	listsAgain := !isCovered && hasBacklog && l.credit >= float64(listCost)
	l.isCreditSpent = l.isCreditSpent || (!isCovered && !readsSingly && !listsAgain)
	isCreditSpent := l.isCreditSpent
	l.mu.Unlock()

	if listsAgain && isCreditSpent {
		listsAgain = l.isRefreshing.CompareAndSwap(false, true)
		if listsAgain {
			defer l.isRefreshing.Store(false)
		}
	}

	if readsSingly {
		return l.readByExternalID(ctx, r, externalID, key, attempt.AcceptedAt)
	}
	if current == nil || listsAgain {
		var after time.Time
		if current != nil {
			after = current.startedAt
		}
		var err error
		if current, err = l.list(ctx, r, &l.students, after); err != nil {
			return nil, err
		}
	}
	matches := current.findByKey(key)
	if len(matches) > 0 && !current.covers(attempt) {
		// A stale match would lose the write. This read takes the place of the create, so it needs no credit.
		return l.readByExternalID(ctx, r, externalID, key, attempt.AcceptedAt)
	}
	return matches, nil
}

// loadBaseline returns what the school had before this outbox first needed to know, listing and
// storing it if that has not been done.
func (l *lookup) loadBaseline(ctx context.Context, r reader, c *collection) (*listing, error) {
	version := l.engine.BaselineVersion(c.kind)
	if cached := c.baseline.Load(); cached != nil && cached.version == version {
		return &cached.listing, nil
	}
	if version == 0 {
		neededAt := new(time.Now())
		c.baselineNeededAt.CompareAndSwap(nil, neededAt)
		current, err := l.list(ctx, r, c, cmp.Or(c.baselineNeededAt.Load(), neededAt).Add(-runGap))
		if err != nil {
			return nil, err
		}
		if err := l.storeBaseline(ctx, c, current); err != nil {
			return nil, err
		}
	}
	if err := c.lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer c.lock.release()
	if cached := c.baseline.Load(); cached != nil && cached.version == l.engine.BaselineVersion(c.kind) {
		return &cached.listing, nil
	}
	data, version, err := l.engine.LoadBaseline(ctx, c.kind)
	var entries []listingEntry
	if err := cmp.Or(err, json.Unmarshal([]byte(data), &entries)); err != nil {
		return nil, err
	}
	loaded := &baseline{version: version}
	for _, entry := range entries {
		loaded.add(entry)
	}
	c.baseline.Store(loaded)
	c.baselineNeededAt.Store(nil)
	return &loaded.listing, nil
}

func (l *lookup) storeBaseline(ctx context.Context, c *collection, current *listing) error {
	if err := c.lock.acquire(ctx); err != nil {
		return err
	}
	defer c.lock.release()
	if l.engine.BaselineVersion(c.kind) != 0 {
		return nil
	}
	data, err := json.Marshal(current.entries)
	if err != nil {
		return err
	}
	return l.engine.StoreBaseline(ctx, c.kind, string(data))
}

// findUnowned returns the id of the last of entries that no write of this outbox owns, or "".
func (l *lookup) findUnowned(ctx context.Context, entries []listingEntry) (string, error) {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID
	}
	unowned, err := l.engine.SelectUnowned(ctx, ids)
	if len(unowned) == 0 {
		return "", err
	}
	return unowned[len(unowned)-1], err
}

// createEffect is what a read shows of a create that may have been applied.
type createEffect struct {
	// proven is the resource that the create made, if a read can prove that.
	proven *listingEntry
	// suggestedID names a resource that it may have made.
	suggestedID string
}

var errUnknownOperation = outbox.Invalid("op", "has no read that shows its effect")

// findCreateEffect looks for the resource that write may have created by the given time.
func (l *lookup) findCreateEffect(ctx context.Context, r reader, write *record.Record, after time.Time) (effect createEffect, err error) {
	c := l.collectionOf(&write.Request)
	if c == nil {
		return effect, errUnknownOperation
	}
	fields := newFieldSet(l.engine.Digester(), write.Body)
	key, hasExternalID := fields[externalIDMember]
	var candidates []listingEntry
	if hasExternalID && c == &l.students {
		candidates, err = l.readByExternalID(ctx, r, gjson.Get(write.Body, externalIDMember).String(), key, after)
		identical := selectIdentical(candidates, fields)
		// A forced write is known to have a twin. Otherwise even a student that differs may be its
		// effect, with values that the server has normalized.
		isForced := slices.ContainsFunc(write.History, func(e record.Event) bool { return e.What == engine.EventForced })
		if len(candidates) == 1 && len(identical) == 1 && !isForced {
			return createEffect{proven: &identical[0]}, nil
		}
		if isForced {
			candidates = nil
		}
		candidates = append(candidates, identical...)
	} else {
		var current *listing
		current, err = l.list(ctx, r, c, after)
		if err == nil {
			candidates = current.findIdentical(fields)
		}
	}
	if err != nil {
		return effect, err
	}
	effect.suggestedID, err = l.findUnowned(ctx, candidates)
	return effect, err
}
