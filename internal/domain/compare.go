package domain

import (
	"net/http"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/internal/record"
)

// finalizedBody is the effect of finalizeSession, whose own body is empty.
const finalizedBody = `{"status":"` + string(gen.SessionStatusFinalized) + `"}`

// comparison collects the fields of a resource that differ from those sent.
type comparison struct {
	// strict makes a field that the server omits count as a difference.
	strict bool
	fields []string
}

// Differences implements [engine.Domain]. A field that resource omits is not a difference.
func (*Domain) Differences(sent *record.Request, resource string) []string {
	return diffFields(sent, resource, false)
}

func diffFields(sent *record.Request, resource string, strict bool) []string {
	c, actual := comparison{strict: strict}, gjson.Parse(resource)
	switch rows := gjson.Get(sent.Body, recordsMember); {
	case sent.Operation == finalizeSession:
		c.compareObjects("", gjson.Parse(finalizedBody), actual)
	case sent.Operation == putAttendance && rows.IsArray():
		c.compareRows(rows, actual.Get(recordsMember))
	default:
		c.compareObjects("", gjson.Parse(sent.Body), actual)
	}
	return c.fields
}

func (c *comparison) compareObjects(prefix string, sent, actual gjson.Result) {
	if !sent.IsObject() {
		return
	}
	members := actual.Map()
	for name, expected := range sent.ForEach {
		switch actualValue := members[name.Str]; {
		case !actualValue.Exists() && (!c.strict || expected.Type == gjson.Null):
		case expected.IsObject() && actualValue.IsObject():
			c.compareObjects(prefix+name.Str+".", expected, actualValue)
		case !equalValues(expected, actualValue):
			c.fields = append(c.fields, prefix+name.Str)
		}
	}
}

// compareRows matches attendance rows by student, because the server's order is unspecified.
func (c *comparison) compareRows(sent, actual gjson.Result) {
	if sent.Raw == actual.Raw || (!actual.Exists() && !c.strict) {
		return
	}
	byStudent := map[ID]gjson.Result{}
	for _, row := range actual.ForEach {
		byStudent[parseStudentID(row)] = row
	}
	for i, row := range sent.ForEach {
		if actualValue, found := byStudent[parseStudentID(row)]; !found {
			c.fields = append(c.fields, formatRowField(int(i.Int())))
		} else if actualValue.Raw != row.Raw {
			c.compareObjects(formatRowField(int(i.Int()))+".", row, actualValue)
		}
	}
}

func equalValues(a, b gjson.Result) bool {
	switch {
	case a.Type != b.Type || !b.Exists():
		return false
	case a.Type == gjson.String:
		return a.Str == b.Str || (strings.EqualFold(a.Str, b.Str) && uuid.Validate(a.Str) == nil)
	case a.Type == gjson.JSON:
		left, right := a.Array(), b.Array()
		if !a.IsArray() || !b.IsArray() || len(left) != len(right) {
			return false
		}
		var items comparison
		for i := range left {
			if left[i].IsObject() && right[i].IsObject() {
				items.compareObjects("", left[i], right[i])
			} else if !equalValues(left[i], right[i]) {
				return false
			}
		}
		return items.fields == nil
	}
	return a.Num == b.Num
}

// Overwrites implements [engine.Domain]. It reports whether earlier sets anything that later has
// set. Both have the same ordering key.
func (*Domain) Overwrites(earlier, later *record.Request) bool {
	_, isWaqar := writeRules[earlier.Operation]
	path := func(r *record.Request) string { return strings.Split(r.Target, "?")[0] }
	switch {
	case later.Creates || earlier.Operation == finalizeSession:
		return false
	case isWaqar && earlier.Operation != later.Operation:
		return false
	case later.Target == "": // erased, so only its operation is known
		return earlier.Operation == later.Operation
	case !isWaqar && path(earlier) != path(later):
		return false
	case !isWaqar && (earlier.Method != http.MethodPatch || later.Method != http.MethodPatch):
		return true
	}
	laterKeys := collectModifiedKeys(later)
	for key := range collectModifiedKeys(earlier) {
		if laterKeys[key] {
			return true
		}
	}
	return false
}

// collectModifiedKeys returns the students of an attendance body, or the member names of any other.
func collectModifiedKeys(r *record.Request) map[ID]bool {
	keys, body := map[ID]bool{}, gjson.Parse(r.Body)
	if rows := body.Get(recordsMember); r.Operation == putAttendance && rows.IsArray() {
		for _, row := range rows.ForEach {
			keys[parseStudentID(row)] = true
		}
		return keys
	}
	for name := range body.ForEach {
		keys[waqar.IDOf(name.Str)] = true
	}
	return keys
}
