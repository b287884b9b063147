package openapi

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
)

func TestBuild_InvalidBodyIsNotQuoted(t *testing.T) {
	row := func(id, status string) string {
		return `{"records":[{"student_id":"` + testUUID + `","status":"late"},{"student_id":` + id + `,"status":` + status + `}]}`
	}
	for _, tc := range []struct{ op, body, field, rule string }{
		{"createStudent", ``, "body", "is required"},
		{"createStudent", `null`, "body", "must not be null"},
		{"createStudent", `["SECRET"]`, "body", "of type object"},
		{"createStudent", `{}`, "full_name", "is required"},
		{"createStudent", `{"full_name":""}`, "full_name", "must not be empty"},
		{"createStudent", `{"full_name":"a","notes":null}`, "notes", "must not be null"},
		{"createStudent", `{"full_name":"a","age":"SECRET"}`, "age", "not a known field"},
		{"createStudent", `{"full_name":"a","age":{"@ref":"SECRET"}}`, "age", "not a known field"},
		{"createStudent", `{"full_name":"a","\u001b[2J\n":1}`, `\x1b[2J\n`, "not a known field"},
		{"createStudent", `{"full_name":"a","` + strings.Repeat("م", 99) + `":1}`, strings.Repeat("م", 40) + "...", "not a known field"},
		{"createStudent", `{"full_name":"a","gender":"SECRET"}`, "gender", `one of "male", "female"`},
		{"createStudent", "{\"full_name\":\"SECRET\xe3\xd1\"}", "full_name", "UTF-8"},
		{"createStudent", "{\"\xe3\":1}", "body", "UTF-8"},
		{"createStudent", `{"full_name":"SECRET\ud83d"}`, "full_name", "surrogate"},
		{"createStudent", `{"full_name":"a","full_n\u0061me":"SECRET"}`, "full_name", "more than once"},
		{"createStudent", `{"full_name":"a"} SECRET`, "body", "after the end"},
		{"createStudent", `{"full_name":SECRET}`, "full_name", "not valid JSON"},
		{"createStudent", `{"full_name":"SECRET",}`, "body", "not valid JSON"},
		{"createStudent", `{"full_name":"SECRET"`, "body", "ends too soon"},
		{"createStudent", strings.Repeat("[", 9999), "body" + strings.Repeat("[0]", 64), "nested"},
		{"createStudent", `{"full_name":{"@ref":"SECRET"}}`, "full_name", "not an id"},
		{"createStudent", `{"@ref":"SECRET"}`, "body", "not an id"},
		{"createStudent", strings.Repeat("x", 5<<20), "body", "1 MiB"},
		{"createSession", `{"date":"2027-02-30"}`, "date", "real date"},
		{"createSession", `{"date":"2027-2-3"}`, "date", "real date"},
		{"createSession", `{"date":"0001-01-01"}`, "date", "zero date"},
		{"updateSession", `{"date":null}`, "date", "must not be null"},
		{"finalizeSession", `{"force":true}`, "force", "not a known field"},
		{"putAttendance", `{"records":[]}`, "records", "must not be empty"},
		{"putAttendance", attendanceBody(1001, numberedUUID), "records", "at most 1000"},
		{"putAttendance", row(`"SECRET"`, `"late"`), "records[1].student_id", "UUID"},
		{"putAttendance", row(`"`+nilUUID+`"`, `"late"`), "records[1].student_id", "nil UUID"},
		{"putAttendance", row(`"`+strings.ReplaceAll(testUUID, "-", "0")+`"`, `"late"`), "records[1].student_id", "UUID"},
		{"putAttendance", row(`{"@ref":""}`, `"late"`), "records[1].student_id", "well-formed ref"},
		{"putAttendance", row(`{"@ref":"SECRET","b":1}`, `"late"`), "records[1].student_id", "well-formed ref"},
		{"putAttendance", row(`{"@ref":"a"}`, `{"@ref":"SECRET"}`), "records[1].status", "not an id"},
		{"putAttendance", row("0."+strings.Repeat("1", 1_000_001), `"late"`), "records[1].student_id", "more than 10000 characters"},
		{"putAttendance", row(`1e99999999999`, `"late"`), "records[1].student_id", "exponent"},
	} {
		op, in := mustFind(t, Builtin(), tc.op), Input{Body: []byte(tc.body)}
		if len(op.PathParams) > 0 {
			in.Path = sessionPath
		}
		_, err := op.Build(in)
		problems, _ := errors.AsType[Problems](err)
		if joinFields(problems) != tc.field || !strings.Contains(err.Error(), tc.rule) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.80q: got %v, expected %s: %s", tc.body, err, tc.field, tc.rule)
		}
	}
}

func TestBuild_ProblemLimit(t *testing.T) {
	got := getRejectedFields(t, mustFind(t, Builtin(), "putAttendance"), Input{Path: sessionPath, Body: []byte(attendanceBody(500, "%d"))})
	if n := len(strings.Fields(got)); n != maxProblems {
		t.Errorf("got %d problems", n)
	}
}

func TestBuild_BodyIsCompactCopy(t *testing.T) {
	input := []byte(" {\r\n\t\"z\" : [ 1.50, 12345678901234567890123, true ], \"a\": \"<&> \\u0645 مريم\" } ")
	request := mustBuild(t, loadBodyOperation(t, "op", "{}", ""), Input{Body: input})
	clear(input)
	mustBuild(t, mustFind(t, Builtin(), "createStudent"), Input{Body: []byte(studentBody)})
	if expected := `{"z":[1.50,12345678901234567890123,true],"a":"<&> \u0645 مريم"}`; request.Body != expected {
		t.Errorf("got %s", request.Body)
	}
}

func TestBuild_MissingOrEmptyBody(t *testing.T) {
	if request := mustBuild(t, mustFind(t, Builtin(), "finalizeSession"), Input{Path: sessionPath}); request.Body != "{}" {
		t.Errorf("a required empty object became %q", request.Body)
	}
	bodiless := mustFind(t, Builtin(), "getSession")
	for _, body := range []string{"", "{}"} {
		if request := mustBuild(t, bodiless, Input{Path: sessionPath, Body: []byte(body)}); request.Body != "" {
			t.Errorf("%q became %q", body, request.Body)
		}
	}
	if got := getRejectedFields(t, bodiless, Input{Path: sessionPath, Body: []byte(`{"a":1}`)}); got != "body" {
		t.Errorf("an unexpected body: got %q", got)
	}
}

func TestBuild_RefPlaceholders(t *testing.T) {
	request := mustBuild(t, mustFind(t, Builtin(), "putAttendance"), Input{
		Path: newParams("session_id", `{"@ref":"lesson/1"}`),
		Body: []byte(`{"records":[
			{"student_id": { "\u0040ref" : "\u0062" }, "status":"late", "note":"{\"@ref\":\"text\"}"},
			{"status":"late","student_id":{"@ref":"a"}}]}`),
	})
	var got []string
	for _, hole := range request.Holes {
		text := request.Target
		if hole.InBody {
			text = request.Body
		}
		got = append(got, hole.Ref+" "+hole.Field+" "+text[hole.Start:hole.End])
	}
	expected := []string{"lesson/1 session_id {session_id}", `b student_id {"@ref":"b"}`, `a student_id {"@ref":"a"}`}
	if !reflect.DeepEqual(got, expected) || !reflect.DeepEqual(request.PathValues, []string{""}) {
		t.Errorf("got %q and path values %q", got, request.PathValues)
	}
}

func TestBuild_SizeCountsRefAsID(t *testing.T) {
	op := mustFind(t, Builtin(), "putAttendance")
	const format = `{"records":[{"student_id":%s,"status":"late","note":"%s"}]}`
	capacity := MaxBodyBytes - len(fmt.Sprintf(format, `"`+testUUID+`"`, ""))
	for _, id := range []string{`"` + testUUID + `"`, `{"@ref":"a"}`, ` {"@ref":"` + strings.Repeat("a", 200) + `"}`} {
		for excess, expected := range []string{"", "body"} {
			body := fmt.Appendf(nil, format, id, strings.Repeat("x", capacity+excess))
			if got := getRejectedFields(t, op, Input{Path: sessionPath, Body: body}); got != expected {
				t.Errorf("%.20s, %d over: got %q", id, excess, got)
			}
		}
	}
}

func TestBuild_Concurrent(t *testing.T) {
	op := loadBodyOperation(t, "op", `{properties: {n: {type: string, pattern: "^[0-9]+$"}}}`, "")
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range 200 {
				body := fmt.Sprintf(`{"n":"%d"}`, worker*1000+i)
				request, err := op.Build(Input{Body: []byte(body)})
				if err != nil || request.Body != body || string(request.Canonical) != "[[],{},"+body+"]" {
					t.Errorf("%s: got %s, %v", body, request.Canonical, err)
				}
			}
		})
	}
	group.Wait()
}

func TestBuild_WritesIntegersAsDigits(t *testing.T) {
	const format = `{"range":{"to":{"surah":%s,"ayah":%s},"from":{"surah":2,"ayah":1}},"student_id":{"@ref":"a"},"type":"test","mistakes":%s}`
	op := mustFind(t, Builtin(), "createRecitation")
	request := mustBuild(t, op, Input{Path: sessionPath, Body: fmt.Appendf(nil, format, "2.0", "1E2", "-0.0")})
	plain := fmt.Sprintf(format, "2", "100", "0")
	if request.Body != plain || !reflect.DeepEqual(request, mustBuild(t, op, Input{Path: sessionPath, Body: []byte(plain)})) {
		t.Errorf("got %+v", request)
	}

	op = loadBodyOperation(t, "op", `{properties: {a: {type: number}, b: {items: {anyOf: [{type: "null"}, {type: integer}]}}}}`, "")
	if request := mustBuild(t, op, Input{Body: []byte(`{"a":2.0,"b":[2.0],"c":2.0}`)}); request.Body != `{"a":2.0,"b":[2],"c":2.0}` {
		t.Errorf("got %s", request.Body)
	}
}
