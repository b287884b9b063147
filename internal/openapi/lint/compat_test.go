package lint

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	waqar "github.com/waqargo/waqar-go"
)

func TestCompat_BuiltinDocument(t *testing.T) {
	if differences := Compat(mustLoad(t, string(waqar.OpenAPI()))); len(differences) > 0 {
		t.Errorf("got %v", differences)
	}
}

var inlineDescription = regexp.MustCompile(`, description: [^}]* }`)

// Each case edits our own document, and lists what that does to one operation.
func TestCompat_EditedDocument(t *testing.T) {
	const (
		mistakes = "mistakes: { type: integer, minimum: 0 }"
		note     = "note: { type: string }"
	)
	for _, tc := range []struct{ old, edit, op, expected string }{
		{"operationId: createStudent", "operationId: enrol", "createStudent", "operation  false"},
		{"/v1/students:", "/v2/pupils:", "createStudent", "path  false"},
		{"/v1/students:", "/v2/{school}/pupils:", "createStudent", "path  true"},
		{"    patch:", "    put:", "updateStudent", "method  false"},
		{"post:\n      operationId: createStudent", "put:\n      operationId: enrol", "createStudent", "operation  true"},
		{"post:\n      operationId: createStudent", "put:\n      operationId: enrol", "enrol", "operation  false"},
		{`"201":`, `"200":`, "createStudent", "status answer false"},
		{"scheme: bearer", "scheme: basic", "getStudent", "operation auth true"},
		{"name: cursor", "name: after", "listSessions", "parameter query.cursor true; parameter query.after false"},
		{"name: limit", "name: limit\n      required: true", "listSessions", "required query.limit true"},
		{"name: Idempotency-Key\n      in: header\n      required: true", "name: X-Trace\n      in: header", "createSession", "parameter header.Idempotency-Key true"},
		{"name: Idempotency-Key\n      in: header\n      required: false", "name: X-Tenant\n      in: header\n      required: true", "updateSession", "operation header.X-Tenant true; parameter header.Idempotency-Key false"},
		{"schema: { type: string, format: uuid }", "schema: { type: integer }", "getStudent", "type path.student_id true"},
		{"guardian_phone:", "phone:", "createStudent", "field body.guardian_phone true; field body.phone false; field answer.data.guardian_phone false; field answer.data.phone false"},
		{"required: [date]", "required: [date, title, capacity]", "createSession", "required body.title true; field body.capacity true"},
		{"required: [date]", "required: []", "createSession", "required body.date false"},
		{"title: { type: string, nullable: true }", "title: { type: string }", "updateSession", "nullable body.title true; nullable answer.data.title false"},
		{"title: { type: string }", "title: { type: string, readOnly: true }", "createSession", "field body.title true"},
		{"late, excused]", "late, sick]", "listAttendance", "enum answer.data[].status false; enum answer.data[].status false"},
		{"late, excused]", "late]", "putAttendance", "enum body.records[].status true; enum answer.data.records[].status false"},
		{"maxItems: 1000", "maxItems: 500", "putAttendance", "limit body.records true"},
		{"maxItems: 1000", "maxItems: 5000", "putAttendance", "limit body.records false"},
		{"date: { type: string, format: date }", "date: { type: string, format: date-time }", "createSession", "type body.date true; type answer.data.date true"},
		{mistakes, "mistakes: { type: number, minimum: 0 }", "createRecitation", "type body.mistakes false; type answer.data.mistakes true"},
		{mistakes, "mistakes: { type: integer, minimum: 0, exclusiveMinimum: true }", "createRecitation", "limit body.mistakes true; limit answer.data.mistakes false"},
		{"next_cursor:", "after:", "listSessions", "field answer.next_cursor true; field answer.after false"},
		{"        error: {", "        fault: {", "getStudent", "field error false"},
		{note, note + "\n        previous: { $ref: '#/components/schemas/AttendanceRecord' }", "listAttendance", "field answer.data[].previous false"},

		// Other spellings of the same thing.
		{mistakes, "mistakes: { allOf: [{ type: integer }, { exclusiveMinimum: -1 }] }", "createRecitation", ""},
		{"title: { type: string, nullable: true }", `title: { type: [string, "null"] }`, "updateSession", ""},
		{"title: { type: string, nullable: true }", `title: { anyOf: [{ type: "null" }, { type: string }] }`, "updateSession", ""},
		{"enum: [open, finalized]", "oneOf: [{ const: open }, { const: finalized }]", "getSession", ""},
		{"required: [date]", "required: [date]\n      allOf: [{ $ref: '#/components/schemas/NewSession' }]", "createSession", ""},
	} {
		text := inlineDescription.ReplaceAllString(string(waqar.OpenAPI()), " }")
		if !strings.Contains(text, tc.old) {
			t.Fatalf("the document has no %q", tc.old)
		}
		doc := mustLoad(t, strings.ReplaceAll(text, tc.old, tc.edit))
		differences := Compat(doc)
		var got []string
		for _, d := range differences {
			if d.Operation == tc.op {
				got = append(got, fmt.Sprint(string(d.Kind)+" "+d.Place+" ", d.Breaking))
			}
		}
		if strings.Join(got, "; ") != tc.expected {
			t.Errorf("after %q:\n got %s\nwant %s", tc.edit, strings.Join(got, "; "), tc.expected)
		}
		if !slices.Equal(differences, Compat(doc)) {
			t.Errorf("after %q: the order changes from run to run", tc.edit)
		}
	}
}

func TestCompat_MessageNamesBothSides(t *testing.T) {
	differences := Compat(mustLoad(t, strings.Replace(string(waqar.OpenAPI()), "maxItems: 1000", "maxItems: 500", 1)))
	expected := Difference{"putAttendance", KindLimit, "body.records", "maxItems 500 in the document, maxItems 1000 in the typed client", true}
	if !slices.Equal(differences, []Difference{expected}) {
		t.Errorf("got %v", differences)
	}
}

func TestDifference_JSONMembers(t *testing.T) {
	const expected = `{"operation":"a","kind":"field","place":"b","message":"c","breaking":true}`
	if got, err := json.Marshal(Difference{"a", KindField, "b", "c", true}); err != nil || string(got) != expected {
		t.Errorf("got %s, %v", got, err)
	}
}
