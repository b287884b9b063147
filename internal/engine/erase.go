package engine

import (
	"context"
	"slices"

	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// erasePageSize is small because a page can be whole attendance sheets.
const erasePageSize = 100

// The steps of an [outbox.BlockedErasure].
const (
	stepSending    = "it may have been applied: wait until it is settled, or stop and resolve it"
	stepUnknown    = "it may have been applied: resolve it"
	stepChecking   = "it is being read back: wait until that ends"
	stepShared     = "it also holds other students' rows: cancel it, and submit it again without this student's row"
	stepNaturalKey = "it has the student's external_id under another ref: if it is the same student, erase that ref too"
)

// erasureTarget is the resource to erase, as one query of the resource index found it.
type erasureTarget struct {
	refs, ids []string
	// names has the digests of refs and ids.
	names      []string
	naturalKey string
	writeRefs  []string
}

func (e *Engine) findErasureTarget(ctx context.Context, key record.OrderingKey) (*erasureTarget, error) {
	records, err := e.findByResources(ctx, []record.OrderingKey{key})
	if err != nil {
		return nil, err
	}
	if len(records) == 0 && key.Ref != "" {
		return nil, outbox.NewError("no "+key.Kind+" has this ref", outbox.ErrNoSuchRef).WithRef(key.Ref)
	}
	target := &erasureTarget{refs: []string{}, ids: []string{}}
	addName := func(key record.OrderingKey) {
		digest := e.env.digester.Resource(key)
		switch {
		case slices.Contains(target.names, digest):
			return
		case key.Ref != "":
			target.refs = append(target.refs, key.Ref)
		default:
			target.ids = append(target.ids, key.ID)
		}
		target.names = append(target.names, digest)
	}
	addName(key)
	for _, r := range records {
		target.writeRefs = append(target.writeRefs, r.Ref)
		if r.ResourceKind == key.Kind {
			addName(record.OrderingKey{Kind: key.Kind, Ref: r.Ref})
		}
		if r.ResourceKind == key.Kind && r.State == outbox.Delivered {
			addName(record.OrderingKeyOf(key.Kind, r.ID))
		}
		// An earlier natural key may belong to another resource by now.
		naturalKey, isSet := findNaturalKey(e.env, r)
		if isSet && (r.Creates || !r.IsCorrectable()) {
			target.naturalKey = naturalKey
		}
	}
	return target, nil
}

// Erase erases what the store holds about a resource, or with dryRun only reports it. It is safe to
// interrupt and to repeat.
func (e *Engine) Erase(ctx context.Context, key record.OrderingKey, dryRun bool) (outbox.Erasure, error) {
	target, err := e.findErasureTarget(ctx, key)
	if err == nil && !dryRun {
		target, err = e.storeTombstone(ctx, key, target)
	}
	if err != nil {
		return outbox.Erasure{}, err
	}
	result := outbox.Erasure{Refs: target.refs, IDs: target.ids, Erased: []string{}, Cancelled: []string{}, Blocked: []outbox.BlockedErasure{},
		Remains: e.describeRemains()}
	for refs := range slices.Chunk(target.writeRefs, erasePageSize) {
		var page outbox.Erasure
		run := func(tx *transaction) error {
			page = eraser{tx, target.names}.erasePage(refs)
			return nil
		}
		if dryRun {
			err = e.view(ctx, run)
		} else {
			err = e.commit(ctx, "", refs, run)
			failpoint.Reach("erase:page")
		}
		if err != nil {
			return result, err
		}
		result.Erased, result.Cancelled = append(result.Erased, page.Erased...), append(result.Cancelled, page.Cancelled...)
		result.Blocked = append(result.Blocked, page.Blocked...)
	}
	duplicates, err := e.findByNaturalKey(ctx, target)
	result.Blocked = append(result.Blocked, duplicates...)
	if err != nil || dryRun {
		return result, err
	}
	if err := e.commit(ctx, "", nil, func(tx *transaction) error { return eraser{tx, target.names}.eraseDerived(key.Kind, target.ids) }); err != nil {
		return result, err
	}
	return result, e.compactFile(ctx)
}

// storeTombstone returns the target as it is once no more writes can be added to it.
func (e *Engine) storeTombstone(ctx context.Context, key record.OrderingKey, target *erasureTarget) (*erasureTarget, error) {
	e.dispatcher.compactor.postpone()
	for {
		err := e.commit(ctx, key.Ref, nil, func(tx *transaction) error {
			tombstones{tx}.add(target.names, target.naturalKey)
			return nil
		})
		if err != nil {
			return nil, err
		}
		failpoint.Reach("erase:tombstone")
		current, err := e.findErasureTarget(ctx, key)
		if err != nil || (slices.Equal(current.names, target.names) && current.naturalKey == target.naturalKey) {
			return current, err
		}
		target = current
	}
}

// findByNaturalKey returns the unresolved creates that have the target's natural key and another
// ref. They are only reported, since that key could be a mistake in another resource's data.
func (e *Engine) findByNaturalKey(ctx context.Context, target *erasureTarget) (found []outbox.BlockedErasure, err error) {
	for _, remaining := range []record.Range{record.Pending(), record.Rejected(), record.Unknown()} {
		for hasMore := target.naturalKey != ""; hasMore && err == nil; {
			err = e.view(ctx, func(tx *transaction) error {
				page := tx.scanOne(remaining.First(pageSize))
				for _, r := range page {
					naturalKey, _ := findNaturalKey(tx.env, r)
					if r.Creates && naturalKey == target.naturalKey && !slices.Contains(target.refs, r.Ref) {
						found = append(found, outbox.BlockedErasure{Ref: r.Ref, State: r.State, Step: stepNaturalKey})
					}
				}
				hasMore = len(page) == pageSize
				if hasMore {
					remaining = remaining.After(page[pageSize-1])
				}
				return ctx.Err()
			})
		}
	}
	return found, err
}

func (e *Engine) describeRemains() []string {
	storage := "the database's dead rows, until VACUUM FULL, and its WAL, archives and standbys"
	if e.env.store.file != nil {
		storage = "the replaced file's disk blocks, until the file system reuses them, and its snapshots"
	}
	return []string{
		"Waqar's own copy of whatever was delivered: the API has no delete, so ask the school or Waqar",
		"backups and exports made before now; after restoring one, erase again",
		storage,
		"in the outbox: each write's ref, operation, state, times and server id, and the tombstone's keyed digests",
	}
}

// eraser erases the data of the resource whose refs and ids have the digests in names.
type eraser struct {
	*transaction
	names []string
}

func (x eraser) isName(digest string) bool { return slices.Contains(x.names, digest) }

// erasePage changes nothing in a view.
func (x eraser) erasePage(refs []string) (result outbox.Erasure) {
	x.prefetch(refs)
	for _, ref := range refs {
		r := x.get(ref)
		// It may have been corrected since it was found. An erased write has no digests.
		if !slices.ContainsFunc(listNames(x.transaction, r), x.isName) || (r.Digest == "" && len(r.FieldDigests) == 0) {
			continue
		}
		if step := x.findBlockingStep(r); step != "" {
			result.Blocked = append(result.Blocked, outbox.BlockedErasure{Ref: ref, State: r.State, Step: step})
			continue
		}
		result.Erased = append(result.Erased, ref)
		if r.IsUnsent() {
			result.Cancelled = append(result.Cancelled, ref)
		}
		if x.mode == modeUpdate {
			x.eraseWrite(r)
		}
	}
	return result
}

// isShared reports whether a write has items of other resources.
func (x eraser) isShared(r *record.Record) bool {
	mentions := x.env.domain.ListMentions(r.Operation, fieldDigests(x.env, r))
	return slices.ContainsFunc(mentions, func(digest string) bool { return !x.isName(digest) })
}

func (x eraser) findBlockingStep(r *record.Record) string {
	switch {
	case r.State == outbox.Sending:
		return stepSending
	case r.State == outbox.Unknown:
		return stepUnknown
	case r.Check != record.CheckNone:
		return stepChecking
	case r.IsUnsent() && x.isShared(r):
		return stepShared
	}
	return ""
}

// eraseWrite keeps the digests of other resources' items, so that a sync does not send those again.
// The content digest goes too, since it would confirm a guess of the erased values.
func (x eraser) eraseWrite(r *record.Record) {
	isShared := x.isShared(r)
	if r.IsUnsent() {
		transitions{x.transaction}.settle(r, outbox.Cancelled)
	}
	retention{x.transaction}.erase(r)
	r.FieldDigests = slices.DeleteFunc(r.FieldDigests, func(f record.FieldDigest) bool { return !isShared || x.isName(f.Name) })
	r.Digest, r.Differences = "", nil
	x.addEvent(r, "erased", "")
	x.notifyWaiters()
	requestCompaction(x.transaction)
}

// eraseDerived removes the resource from the baseline, and its erased writes from the resource index.
func (x eraser) eraseDerived(kind string, ids []string) error {
	if blob := getBlob(x.transaction, kind); blob != nil { // it outlives the acknowledgment of a restore
		body, err := x.env.domain.RemoveFromBaseline(blob.Body, ids)
		if err != nil {
			return err
		}
		if body != blob.Body {
			x.edit(blob)
			blob.Body = body
		}
		if blob.IsDirty() && x.meta.Baselines[kind] != 0 {
			x.meta.Baselines[kind] = int(blob.Version) + 1
		}
	}
	index := resourceIndex{x.transaction}
	for _, name := range x.names {
		posting := index.getInternal(postingRef(name))
		var kept []string
		for _, r := range x.parts(posting) {
			if slices.Contains(index.listResources(r), name) {
				kept = append(kept, r.Ref)
			}
		}
		if len(kept) < len(posting.Parts) {
			x.edit(posting)
			posting.Parts = kept
		}
	}
	requestCompaction(x.transaction)
	return nil
}

// eraseIfTombstoned handles a write whose caller's transaction was open during an erasure.
func eraseIfTombstoned(tx *transaction, r *record.Record) {
	if !(tombstones{tx}).matches(r) {
		return
	}
	erased := tombstones{tx}.loadDigests()
	x := eraser{tx, slices.DeleteFunc(listNames(tx, r), func(name string) bool { return !erased[name] })}
	if x.findBlockingStep(r) == "" {
		x.eraseWrite(r)
	}
}
