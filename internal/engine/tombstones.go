package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// A tombstone is the keyed digests of an erased resource's names: its refs, its ids and its natural
// key, joined into one string. All tombstones are the Parts of one internal record, which each
// process caches, so that checking a write costs no read.
const tombstoneBlob = "tombstones"

// tombstoneSet has the digests of all tombstones. It is read-only.
type tombstoneSet struct {
	version uint64
	digests map[string]bool
}

func splitTombstone(tombstone string) (digests []string) {
	for ; len(tombstone) >= fieldDigestBytes; tombstone = tombstone[fieldDigestBytes:] {
		digests = append(digests, tombstone[:fieldDigestBytes])
	}
	return digests
}

// tombstones refuses the writes that mention an erased resource.
type tombstones struct{ *transaction }

func (t tombstones) loadDigests() map[string]bool {
	if cached := t.env.tombstones.Load(); cached != nil && cached.version == t.meta.TombstoneVersion {
		return cached.digests
	}
	set := &tombstoneSet{version: t.meta.TombstoneVersion, digests: map[string]bool{}}
	for _, tombstone := range t.getBlob().Parts {
		for _, digest := range splitTombstone(tombstone) {
			set.digests[digest] = true
		}
	}
	if t.mode != modeStage { // there the record may be newer than the metadata
		t.env.tombstones.Store(set)
	}
	return set.digests
}

func (t tombstones) getBlob() *record.Record {
	return resourceIndex(t).getInternal(record.BlobRef(tombstoneBlob))
}

// listNames returns the digests of the resources that a write creates, changes or mentions.
func listNames(tx *transaction, r *record.Record) []string {
	digests := resourceIndex{tx}.listResources(r)
	if r.ResourceKind != "" {
		digests = append(digests, tx.env.digester.Resource(record.OrderingKey{Kind: r.ResourceKind, Ref: r.Ref}))
	}
	return digests
}

// findNaturalKey returns the digest of the natural key that a write sets. It is "" if isSet is false,
// or if the write clears the key.
func findNaturalKey(env *environment, r *record.Record) (digest string, isSet bool) {
	name := env.domain.NaturalKeyItem(&r.Request)
	if name != "" {
		digest, isSet = fieldDigests(env, r)[name]
	}
	return digest, isSet
}

// matches reports whether a write mentions an erased resource by a ref or an id.
func (t tombstones) matches(r *record.Record) bool {
	if t.meta.TombstoneVersion == 0 || r.IsGroup() {
		return false
	}
	digests := t.loadDigests()
	return slices.ContainsFunc(listNames(t.transaction, r), func(name string) bool { return digests[name] })
}

// check refuses a new write that mentions an erased resource, or would create it under another ref.
func (t tombstones) check(r *record.Record) error {
	if t.meta.TombstoneVersion == 0 {
		return nil
	}
	naturalKey, _ := findNaturalKey(t.env, r)
	if !t.matches(r) && (!r.Creates || !t.loadDigests()[naturalKey]) {
		return nil
	}
	return outbox.NewError("it mentions a student who has been erased; remove that student from the input, or lift the tombstone",
		outbox.ErrErased, outbox.ErrNotStored).WithRef(r.Ref)
}

// remove removes the tombstones that have one of names, and returns all their digests.
func (t tombstones) remove(names []string) (digests []string) {
	blob := t.getBlob()
	var kept []string
	for _, tombstone := range blob.Parts {
		own := splitTombstone(tombstone)
		if slices.ContainsFunc(own, func(digest string) bool { return slices.Contains(names, digest) }) {
			digests = append(digests, own...)
		} else {
			kept = append(kept, tombstone)
		}
	}
	if len(digests) > 0 {
		t.replaceAll(kept)
	}
	return digests
}

// add stores the tombstone of the resource with these names, merged with any that it already has.
func (t tombstones) add(names []string, naturalKey string) {
	digests := append(slices.Clone(names), naturalKey)
	digests = append(digests, t.remove(digests)...)
	slices.Sort(digests)
	t.replaceAll(append(t.getBlob().Parts, strings.Join(slices.Compact(digests), "")))
}

func (t tombstones) replaceAll(all []string) {
	blob := t.getBlob()
	resourceIndex(t).editInternal(blob)
	blob.Parts, t.meta.TombstoneVersion = all, 0
	if len(all) > 0 {
		// It is random, since a cache may hold a version that was rolled back.
		t.meta.TombstoneVersion = rand.Uint64() | 1
	}
}

// LiftTombstone lets an erased resource be written again, by any of its names.
func (e *Engine) LiftTombstone(ctx context.Context, key record.OrderingKey) error {
	return e.commit(ctx, key.Ref, nil, func(tx *transaction) error {
		removed := tombstones{tx}.remove([]string{e.env.digester.Resource(key)})
		if len(removed) == 0 {
			return outbox.NewError("no erased student has this ref or id", outbox.ErrNoSuchRef).WithRef(key.Ref)
		}
		return nil
	})
}
