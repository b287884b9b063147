package domain

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
)

// Both syncs compare desired state with stored writes in the same way. A write sets items: the
// fields of a student, session or recitation, or the rows of an attendance sheet. An item is known by
// a keyed digest, which outlives the body. foldItems gives the latest digest of each item in a
// history, and diffItems compares that with the desired digests. engine.Sync makes this atomic.

// itemDigests maps an item's name to the keyed digest of its value, which is "" for null.
type itemDigests = map[string]string

// DigestItems implements [engine.ItemDomain].
func (d *Domain) DigestItems(request *record.Request) map[string]string {
	digester := d.engine.Digester()
	if request.Operation != putAttendance {
		items := digester.Fields(request.Body)
		if request.Operation == createRecitation {
			items[studentIDMember] = d.digestStudent(parseStudentID(gjson.Parse(request.Body)))
		}
		return items
	}
	items := itemDigests{}
	for _, row := range gjson.Get(request.Body, recordsMember).ForEach {
		var members []string
		for name, value := range row.ForEach {
			if name.Str != studentIDMember && value.Type != gjson.Null {
				members = append(members, name.Raw+value.Raw)
			}
		}
		slices.Sort(members)
		student := d.digestStudent(parseStudentID(row))
		items[student] = digester.Sum([]byte(student+strings.Join(members, ",")), "", "row")[:len(student)]
	}
	return items
}

// ListMentions implements [engine.ItemDomain].
func (*Domain) ListMentions(operation string, items map[string]string) []string {
	switch {
	case operation == putAttendance:
		return slices.Collect(maps.Keys(items))
	case operation == createRecitation && items[studentIDMember] != "":
		return []string{items[studentIDMember]}
	}
	return nil
}

func toResourceKey(kind string, id ID) record.OrderingKey {
	if id.IsRef() {
		return record.OrderingKey{Kind: kind, Ref: id.String()}
	}
	return record.OrderingKeyOf(kind, id.String())
}

func (d *Domain) digestStudent(id ID) string {
	return d.engine.Digester().Resource(toResourceKey(kindStudent, id))
}

// NewFilter returns the filter for the writes of a session and a student, either of which may be zero.
func NewFilter(session, student ID) (filter engine.Filter) {
	if !session.IsZero() {
		filter.Resources = append(filter.Resources, toResourceKey(kindSession, session))
	}
	if !student.IsZero() {
		filter.Resources = append(filter.Resources, toResourceKey(kindStudent, student))
	}
	return filter
}

// storedItem is the value that an item has once every write of a history is applied.
type storedItem struct {
	digest string
	// write is the latest write that sets the item.
	write *engine.Change
}

func foldItems(history []*engine.Change) map[string]storedItem {
	items := map[string]storedItem{}
	for _, write := range history {
		for name, digest := range write.Fields {
			items[name] = storedItem{digest, write}
		}
	}
	return items
}

// itemDiff has sorted item names.
type itemDiff struct {
	// changed are desired with another value than the stored one.
	changed []string
	// removed are not desired, and have a value that a sync set.
	removed []string
}

func (d itemDiff) isEmpty() bool { return len(d.changed)+len(d.removed) == 0 }

func diffItems(subject *engine.Subject, desired itemDigests, stored map[string]storedItem) (diff itemDiff) {
	for name, digest := range desired {
		if stored[name].digest != digest {
			diff.changed = append(diff.changed, name)
		}
	}
	for name, item := range stored {
		if _, isDesired := desired[name]; !isDesired && item.digest != "" && isSyncWrite(subject, item.write) {
			diff.removed = append(diff.removed, name)
		}
	}
	slices.Sort(diff.changed)
	slices.Sort(diff.removed)
	return diff
}

// buildPatch returns a JSON object with the named members of object, and null for those that it lacks.
func buildPatch(object string, names []string) []byte {
	members, patch := gjson.Parse(object).Map(), map[string]json.RawMessage{}
	for _, name := range names {
		patch[name] = json.RawMessage("null")
		if value, found := members[name]; found {
			patch[name] = json.RawMessage(value.Raw)
		}
	}
	body, _ := json.Marshal(patch) // the values come from valid JSON
	return body
}

// maxUnhashedRefBytes leaves room for a sync's suffix within the 255 bytes of a ref.
const maxUnhashedRefBytes = 200

// formatSyncPrefix returns the prefix of the ref of every write that a sync makes after the create ref.
func formatSyncPrefix(ref string) string {
	if len(ref) > maxUnhashedRefBytes {
		ref = fmt.Sprintf("%x", sha256.Sum256([]byte(ref)))
	}
	return ref + "/sync/"
}

// formatSyncRef returns an unused ref. label must be unique within the subject's edit.
func formatSyncRef(subject *engine.Subject, label string) string {
	return fmt.Sprintf("%sv%d-%s", formatSyncPrefix(subject.Ref), subject.Revision(), label)
}

// isSyncWrite reports whether a sync made write. The store does not record which API made a
// create, so every create counts, unless it was bound to an existing resource.
func isSyncWrite(subject *engine.Subject, write *engine.Change) bool {
	if write.Ref == subject.Ref {
		return !write.Bound
	}
	return strings.HasPrefix(write.Ref, formatSyncPrefix(subject.Ref))
}

func selectWrites(writes []*engine.Change, keep func(*engine.Change) bool) []*engine.Change {
	return slices.DeleteFunc(slices.Clone(writes), func(write *engine.Change) bool { return !keep(write) })
}
