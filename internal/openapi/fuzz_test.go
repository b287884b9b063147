package openapi

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func FuzzBuild(f *testing.F) {
	op := mustFind(f, mustLoad(f, `
openapi: 3.1.0
paths:
  /a/{id}/b:
    post:
      operationId: op
      parameters: [{name: id, in: path, schema: {type: string}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Any"}}}}
components:
  schemas:
    Any:
      anyOf:
        - {type: [string, number, boolean, "null"]}
        - {type: array, items: {$ref: "#/components/schemas/Any"}}
        - {type: object, additionalProperties: {$ref: "#/components/schemas/Any"}}`), "op")
	attendance := mustFind(f, Builtin(), "putAttendance")
	f.Add(`"a/b"`, studentBody)
	f.Add(`{"@ref":"a"}`, attendanceBody(2, numberedRef))
	f.Add(`"`+testUUID+`"`, attendanceBody(2, numberedUUID))
	f.Add(`"%2e"`, `[1.0, -0e3, null, {"\u0040ref":"\n"}, "\ud83d\ude00"]`)

	f.Fuzz(func(t *testing.T, id, body string) {
		getRejectedFields(t, attendance, Input{Path: newParams("session_id", id), Body: []byte(body)})

		in := Input{Path: newParams("id", id), Body: []byte(body)}
		request, err := op.Build(in)
		if problems, rejected := errors.AsType[Problems](err); rejected {
			if len(problems) == 0 || len(problems) > maxProblems {
				t.Fatalf("got %d problems", len(problems))
			}
			return
		}
		if target, err := url.ParseRequestURI(request.Target); err != nil || target.RawQuery != "" || strings.Count(request.Target, "/") != 3 {
			t.Fatalf("the id escaped its segment: %s", request.Target)
		}
		if body == "" {
			return
		}
		if !jsontext.Value(body).IsValid() || !jsontext.Value(request.Canonical).IsValid() {
			t.Fatalf("bad JSON passed: %s", request.Canonical)
		}
		if !reflect.DeepEqual(decodeJSON(t, []byte(request.Body)), decodeJSON(t, in.Body)) {
			t.Fatalf("the body became %s", request.Body)
		}
		for _, hole := range request.Holes {
			if hole.InBody && !reflect.DeepEqual(decodeJSON(t, []byte(request.Body[hole.Start:hole.End])), map[string]any{refMember: hole.Ref}) {
				t.Fatalf("hole %v misses its ref in %s", hole, request.Body)
			}
		}
		if in.Body, err = json.Marshal(decodeJSON(t, in.Body)); err != nil {
			t.Fatal(err)
		}
		if reencoded := mustBuild(t, op, in); !bytes.Equal(reencoded.Canonical, request.Canonical) {
			t.Fatalf("%s is not %s", reencoded.Canonical, request.Canonical)
		}
	})
}

func decodeJSON(t *testing.T, data []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}
