package domain

import (
	"encoding/json"
	"slices"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// NewStudentKey returns the engine's name for a student.
func NewStudentKey(student ID) (record.OrderingKey, error) {
	if student.IsZero() {
		return record.OrderingKey{}, outbox.Invalid("student", "is required: a ref or an id")
	}
	return toResourceKey(kindStudent, student), nil
}

// isStudentErased reports whether a recitation went with its student. A sync can no longer compare
// it, and must neither create it again nor refuse its removal.
func isStudentErased(recitation *engine.Change) bool {
	return recitation.Erased && len(recitation.Fields) == 0
}

// NaturalKeyItem implements [engine.ItemDomain].
func (*Domain) NaturalKeyItem(request *record.Request) string {
	if request.ResourceKind == kindStudent || request.OrderingKey.Kind == kindStudent {
		return externalIDMember
	}
	return ""
}

// RemoveFromBaseline implements [engine.ItemDomain].
func (*Domain) RemoveFromBaseline(baseline string, ids []string) (string, error) {
	var entries []listingEntry
	if err := json.Unmarshal([]byte(baseline), &entries); err != nil {
		return "", err
	}
	entries = slices.DeleteFunc(entries, func(entry listingEntry) bool { return slices.Contains(ids, record.NormalizeID(entry.ID)) })
	data, err := json.Marshal(entries)
	return string(data), err
}
