package engine

import (
	"cmp"
	"context"
	"encoding/hex"
	"iter"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Filter selects the writes that match all of its non-zero fields.
type Filter struct {
	// Resources must each be created, changed or mentioned by the write.
	Resources []record.OrderingKey
	RefPrefix string
	States    []outbox.State
}

func (f *Filter) matches(r *record.Record) bool {
	return !r.IsGroup() && strings.HasPrefix(r.Ref, f.RefPrefix) && (len(f.States) == 0 || slices.Contains(f.States, r.State))
}

// Find yields the writes that match filter: in the order accepted if it has Resources, and
// otherwise by ref if it has a RefPrefix.
func (e *Engine) Find(ctx context.Context, filter Filter) iter.Seq2[outbox.Receipt, error] {
	if len(filter.Resources) == 0 && filter.RefPrefix == "" {
		return e.List(ctx, filter.States...)
	}
	return func(yield func(outbox.Receipt, error) bool) {
		for refs, err := range e.FindRefs(ctx, filter, nil) {
			var receipts []outbox.Receipt
			if err == nil {
				receipts, err = e.Receipts(ctx, refs)
			}
			if err != nil {
				yield(outbox.Receipt{}, err)
				return
			}
			for _, receipt := range receipts {
				if !yield(receipt, nil) {
					return
				}
			}
		}
	}
}

// FindRefs yields pages of the refs of the writes that match filter, and keep unless that is nil.
func (e *Engine) FindRefs(ctx context.Context, filter Filter, keep func(*record.Record) bool) iter.Seq2[[]string, error] {
	selectRefs := func(records []*record.Record) (refs []string) {
		for _, r := range records {
			if filter.matches(r) && (keep == nil || keep(r)) {
				refs = append(refs, strings.Clone(r.Ref)) // a substring would retain the whole record
			}
		}
		return refs
	}
	return func(yield func([]string, error) bool) {
		if len(filter.Resources) > 0 {
			records, err := e.findByResources(ctx, filter.Resources)
			yield(selectRefs(records), err)
			return
		}
		scan := prefixScan{prefix: filter.RefPrefix, from: max(filter.RefPrefix, " "), fallback: []record.Range{record.Pending(), record.Settled()}}
		for !scan.isDone {
			var refs []string
			err := cmp.Or(ctx.Err(), e.viewAdopted(ctx, func(tx *transaction) error {
				refs = selectRefs(scan.readPage(tx))
				return nil
			}))
			if !yield(refs, err) || err != nil {
				return
			}
		}
	}
}

// prefixScan pages through the records whose refs have a prefix. Internal records sort before a space.
type prefixScan struct {
	prefix, from string
	// fallback has the ranges that remain to be read if the store cannot scan by ref.
	fallback []record.Range
	isDone   bool
}

func (s *prefixScan) readPage(tx *transaction) (page []*record.Record) {
	scanner, canScanRefs := tx.store.(outbox.RefScanner)
	if !canScanRefs {
		page = tx.scanOne(s.fallback[0].First(pageSize))
		if len(page) == pageSize {
			s.fallback[0] = s.fallback[0].After(page[pageSize-1])
		} else {
			s.fallback = s.fallback[1:]
		}
		s.isDone = len(s.fallback) == 0
		return page
	}
	// UTF-8 has no byte 0xff.
	for _, data := range valueOrAbort(scanner.ScanRefs(s.from, s.prefix+"\xff", pageSize)) {
		page = append(page, tx.load(data))
	}
	s.isDone = len(page) < pageSize
	if !s.isDone {
		s.from = page[pageSize-1].Ref + "\x00"
	}
	return page
}

// Resource returns the keyed digest that stands for a resource in stored items and in the resource index.
func (d *Digester) Resource(key record.OrderingKey) string {
	return d.Sum([]byte(key.ID), "", "resource", key.Kind, key.Ref)[:fieldDigestBytes]
}

// resourceIndex finds the writes that create, change or mention a resource.
//
// It is stored as one internal record for each resource, whose Parts are refs. No write pays for
// it: a query first adds the writes that were accepted or settled since the previous query, which
// also covers those of earlier formats. An entry can be stale, so a query checks each write again.
type resourceIndex struct{ *transaction }

// indexCursorRef names the record whose Outcome and FencingToken are the outcome and the number up
// to which settled and pending writes are indexed.
var indexCursorRef = record.BlobRef("index")

func postingRef(digest string) string {
	return record.BlobRef("index/" + hex.EncodeToString([]byte(digest)))
}

func (x resourceIndex) getInternal(ref string) *record.Record {
	fetchUnchecked(x.transaction, []string{ref})
	return cmp.Or(x.records[ref], &record.Record{Ref: ref})
}

func (x resourceIndex) editInternal(r *record.Record) {
	x.edit(r)
	inserter(x).assignNumber(r)
}

// invalidate makes the next query index a pending write again, whose content has been replaced.
func (x resourceIndex) invalidate(r *record.Record) {
	if x.mode != modeUpdate {
		return
	}
	if cursor := x.getInternal(indexCursorRef); cursor.FencingToken >= r.Number {
		x.edit(cursor)
		cursor.FencingToken = r.Number - 1
	}
}

func (x resourceIndex) listResources(r *record.Record) (digests []string) {
	if !r.OrderingKey.IsZero() {
		digests = append(digests, x.env.digester.Resource(r.OrderingKey))
	}
	if r.ResourceKind != "" && r.State == outbox.Delivered && (r.OrderingKey.IsZero() || !r.Creates) {
		digests = append(digests, x.env.digester.Resource(record.OrderingKeyOf(r.ResourceKind, r.ID)))
	}
	if r.OrderingKey.IsZero() {
		return digests
	}
	return append(digests, x.env.domain.ListMentions(r.Operation, fieldDigests(x.env, r))...)
}

// update indexes a page of writes.
func (x resourceIndex) update() (hasMore bool) {
	cursor := x.getInternal(indexCursorRef)
	outcome, number := cursor.Outcome, cursor.FencingToken
	page := x.scanOne(record.Settled().Above(outcome).First(pageSize))
	hasMore = len(page) == pageSize
	if len(page) > 0 {
		outcome = page[len(page)-1].Outcome
	}
	if !hasMore { // otherwise the number could pass a rejected write that is then retried
		pending := x.scanOne(record.Pending().Above(number).First(pageSize))
		page, hasMore = append(page, pending...), len(pending) == pageSize
		if len(pending) > 0 {
			number = pending[len(pending)-1].Number
		}
	}
	if len(page) == 0 {
		return false
	}
	var postingRefs, writeRefs []string
	for _, r := range page {
		for _, digest := range x.listResources(r) {
			postingRefs, writeRefs = append(postingRefs, postingRef(digest)), append(writeRefs, r.Ref)
		}
	}
	fetchUnchecked(x.transaction, postingRefs)
	for i, ref := range postingRefs {
		if posting := x.getInternal(ref); !slices.Contains(posting.Parts, writeRefs[i]) {
			x.editInternal(posting)
			posting.Parts = append(posting.Parts, writeRefs[i])
		}
	}
	x.editInternal(cursor)
	cursor.Outcome, cursor.FencingToken = outcome, number
	return hasMore
}

// find returns the writes of one resource, by whichever of its names they use.
func (x resourceIndex) find(key record.OrderingKey) map[*record.Record]bool {
	found, isName := map[*record.Record]bool{}, map[string]bool{}
	var candidates []*record.Record
	for names := []record.OrderingKey{key}; len(names) > 0; names = names[1:] {
		digest := x.env.digester.Resource(names[0])
		if isName[digest] {
			continue
		}
		isName[digest] = true
		posted := x.parts(x.getInternal(postingRef(digest)))
		if create := x.get(names[0].Ref); create != nil && create.ResourceKind == key.Kind {
			found[create] = true
			if create.State == outbox.Delivered {
				names = append(names, record.OrderingKeyOf(key.Kind, create.ID))
			}
		}
		for _, r := range posted {
			if r.ResourceKind == key.Kind && r.State == outbox.Delivered && record.NormalizeID(r.ID) == names[0].ID {
				names = append(names, record.OrderingKey{Kind: key.Kind, Ref: r.Ref})
			}
		}
		candidates = append(candidates, posted...)
	}
	for _, r := range candidates {
		if slices.ContainsFunc(x.listResources(r), func(digest string) bool { return isName[digest] }) {
			found[r] = true
		}
	}
	return found
}

// findByResources returns the writes that all of keys have in common, in the order accepted.
func (e *Engine) findByResources(ctx context.Context, keys []record.OrderingKey) ([]*record.Record, error) {
	for hasMore := true; hasMore; {
		err := e.commit(ctx, "", nil, func(tx *transaction) error {
			hasMore = resourceIndex{tx}.update()
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	var records []*record.Record
	err := e.view(ctx, func(tx *transaction) error {
		counts := map[*record.Record]int{}
		for _, key := range keys {
			for r := range (resourceIndex{tx}).find(key) {
				counts[r]++
				if counts[r] == len(keys) {
					records = append(records, r)
				}
			}
		}
		return nil
	})
	slices.SortFunc(records, func(a, b *record.Record) int { return cmp.Compare(a.Number, b.Number) })
	return records, err
}
