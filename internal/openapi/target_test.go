package openapi

import (
	"strings"
	"testing"
)

const filesDocument = `
openapi: 3.0.3
servers: [{url: "https://example.com/api"}]
paths:
  /ملف/{name}/v/{n}:
    parameters:
      - {name: n, in: path, required: true, schema: {type: string}}
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      operationId: put
      parameters:
        - {name: n, in: path, required: true, schema: {type: integer}}
        - {name: mode, in: query, required: true, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: csv, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}`

func TestBuild_TargetEscaping(t *testing.T) {
	op := mustFind(t, mustLoad(t, filesDocument), "put")
	request := mustBuild(t, op, Input{
		Path:  newParams("name", `"../a?b#c%2F {d}"`, "n", "1.2e1"),
		Query: newParams("tag", `["x",{"@ref":"r"}]`, "mode", `"a&b=c +"`, "csv", `["a,b","c"]`, "limit", "12345678901234567890"),
	})
	const expected = "/%D9%85%D9%84%D9%81/..%2Fa%3Fb%23c%252F%20%7Bd%7D/v/12" +
		"?csv=a%2Cb,c&limit=12345678901234567890&mode=a%26b%3Dc%20%2B&tag=x&tag={tag}"
	if request.Target != expected || strings.Join(request.PathValues, "|") != "../a?b#c%2F {d}|12" {
		t.Errorf("got %s and %q", request.Target, request.PathValues)
	}
	if hole := (Hole{Ref: "r", Field: "tag", Start: len(expected) - 5, End: len(expected)}); len(request.Holes) != 1 || request.Holes[0] != hole {
		t.Errorf("got holes %v", request.Holes)
	}
}

func TestBuild_LowercasesPathUUID(t *testing.T) {
	request := mustBuild(t, mustFind(t, Builtin(), "getSession"), Input{Path: newParams("session_id", `"`+strings.ToUpper(testUUID)+`"`)})
	if request.Target != "/v1/sessions/"+testUUID || request.PathValues[0] != testUUID {
		t.Errorf("got %s and %q", request.Target, request.PathValues)
	}
}

func TestBuild_InvalidParameters(t *testing.T) {
	op := mustFind(t, mustLoad(t, filesDocument), "put")
	for _, tc := range []struct{ in, name, value, expected string }{
		{"path", "name", ``, "path.name"},
		{"path", "name", `""`, "path.name"},
		{"path", "name", `"."`, "path.name"},
		{"path", "name", `".."`, "path.name"},
		{"path", "name", `bare`, "path.name"},
		{"path", "name", `"` + strings.Repeat("x", maxTargetBytes) + `"`, "path"},
		{"path", "n", `"1"`, "path.n"},
		{"path", "other", `1`, "path.other"},
		{"query", "mode", `null`, "query.mode"},
		{"query", "limit", `0`, "query.limit"},
		{"query", "tag", `["a",1]`, "query.tag[1]"},
		{"query", "filter", `{"a":1}`, "query.filter"},
		{"query", "other", `1`, "query.other"},
	} {
		in := Input{Path: newParams("name", `"a"`, "n", "1"), Query: newParams("mode", `"m"`)}
		if tc.in == "path" {
			in.Path[tc.name] = []byte(tc.value)
		} else {
			in.Query[tc.name] = []byte(tc.value)
		}
		if got := getRejectedFields(t, op, in); got != tc.expected {
			t.Errorf("%s.%s = %.20s: got %q", tc.in, tc.name, tc.value, got)
		}
	}
	if got := getRejectedFields(t, op, Input{}); got != "path.name path.n query.mode" {
		t.Errorf("no input: got %q", got)
	}
}
