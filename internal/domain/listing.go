package domain

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
)

const (
	fullNameMember    = "full_name"
	dateOfBirthMember = "date_of_birth"
	titleMember       = "title"
)

// indexedMembers are those by which a listing is searched. Every create has one of them.
var indexedMembers = []string{externalIDMember, fullNameMember, titleMember, "date", studentIDMember}

// digestMember returns a keyed digest of one member. It ignores the differences that a server's
// normalization introduces: spacing, Unicode form, a UUID's case, and the order of nested members.
func digestMember(digester *engine.Digester, name string, value gjson.Result) uint64 {
	text := value.String()
	switch {
	case value.IsObject():
		var sum uint64
		for innerName, inner := range value.ForEach {
			sum += digestMember(digester, name+"."+innerName.Str, inner)
		}
		return sum
	case name == externalIDMember:
	case value.Type == gjson.String:
		text = record.NormalizeID(norm.NFC.String(strings.Join(strings.Fields(text), " ")))
	}
	return binary.BigEndian.Uint64([]byte(digester.Sum([]byte(text), "", "match", name)))
}

// fieldSet maps the members of an object that have a value to their digests.
type fieldSet map[string]uint64

func newFieldSet(digester *engine.Digester, object string) fieldSet {
	fields := fieldSet{}
	for name, value := range gjson.Parse(object).ForEach {
		if value.String() != "" {
			fields[name.Str] = digestMember(digester, name.Str, value)
		}
	}
	return fields
}

// listingEntry is a resource without its data. A baseline stores it as JSON.
type listingEntry struct {
	ID string `json:"id"`
	// Keys has the digests of the indexed members, and Others those of the rest.
	Keys   []uint64 `json:"keys"`
	Others []uint64 `json:"others"`
	// resource is set only by a lookup of one external_id, and is never stored.
	resource string
}

func (e *listingEntry) has(digest uint64) bool {
	return slices.Contains(e.Keys, digest) || slices.Contains(e.Others, digest)
}

// hasAll reports whether the resource has every value in fields. It may have other values too.
func (e *listingEntry) hasAll(fields fieldSet) bool {
	for _, digest := range fields {
		if !e.has(digest) {
			return false
		}
	}
	return true
}

// listing is a collection as it was read. It is read-only once it is complete.
type listing struct {
	entries []listingEntry
	byKey   map[uint64][]int32

	startedAt time.Time
	// lastNumber is the number of the last write that was accepted before startedAt.
	lastNumber uint64
	pageCount  int
}

// covers reports whether the listing began after a write was accepted. The number decides if the
// clock is too coarse to tell.
func (l *listing) covers(attempt *engine.Attempt) bool {
	return cmp.Or(l.startedAt.Compare(attempt.AcceptedAt), cmp.Compare(l.lastNumber, attempt.Write.Number)) >= 0
}

func (l *listing) addResource(digester *engine.Digester, resource string) *listingEntry {
	entry := listingEntry{ID: strings.Clone(gjson.Get(resource, idMember).String())}
	for name, digest := range newFieldSet(digester, resource) {
		if slices.Contains(indexedMembers, name) {
			entry.Keys = append(entry.Keys, digest)
		} else if name != idMember {
			entry.Others = append(entry.Others, digest)
		}
	}
	l.add(entry)
	return &l.entries[len(l.entries)-1]
}

func (l *listing) add(entry listingEntry) {
	if l.byKey == nil {
		l.byKey = map[uint64][]int32{}
	}
	for _, key := range entry.Keys {
		l.byKey[key] = append(l.byKey[key], int32(len(l.entries)))
	}
	l.entries = append(l.entries, entry)
}

// findByKey returns the resources that have an indexed member with this digest, each once.
func (l *listing) findByKey(key uint64) (found []listingEntry) {
	seenIDs := map[string]bool{"": true} // pages can overlap if the collection changes meanwhile
	for _, i := range l.byKey[key] {
		if entry := l.entries[i]; !seenIDs[entry.ID] {
			seenIDs[entry.ID], found = true, append(found, entry)
		}
	}
	return found
}

// findIdentical returns the resources that have every value in fields.
func (l *listing) findIdentical(fields fieldSet) []listingEntry {
	for _, name := range indexedMembers {
		if key, found := fields[name]; found {
			return selectIdentical(l.findByKey(key), fields)
		}
	}
	return selectIdentical(l.entries, fields)
}

func selectIdentical(entries []listingEntry, fields fieldSet) (identical []listingEntry) {
	for _, entry := range entries {
		if entry.hasAll(fields) {
			identical = append(identical, entry)
		}
	}
	return identical
}
