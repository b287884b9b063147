package openapi

import (
	"fmt"
	"strings"
	"testing"
)

func loadPostOperation(t *testing.T, definition string) *Operation {
	t.Helper()
	return mustFind(t, mustLoad(t, `
openapi: 3.1.0
security: [{basic: []}, {key: []}]
paths: {/a: {post: {`+definition+`}}}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    key: {type: apiKey, in: header, name: X-API-Key}
    query: {type: apiKey, in: query, name: key}
    oauth: {type: oauth2}`), "POST /a")
}

func TestBuiltin_Operations(t *testing.T) {
	for id, expected := range map[string]string{
		"createStudent":   `POST [] students:write true [201] data data.id [error]`,
		"finalizeSession": `POST [session_id] sessions:write false [200] data data.id [error]`,
		"putAttendance":   `PUT [session_id] attendance:write false [200] data  [error]`,
		"listStudents":    `GET [] students:read false [200] @this  [error]`,
	} {
		op := mustFind(t, Builtin(), id)
		if got := fmt.Sprintln(op.Method, op.PathParams, op.Scope, op.Creates, op.Success, op.Resource, op.IDPath, op.ErrorMembers); got != expected+"\n" {
			t.Errorf("%s: got %s", id, got)
		}
	}
}

func TestOperation_Security(t *testing.T) {
	for definition, expected := range map[string]string{
		``:                                       "X-API-Key||",
		`security: []`:                           "Authorization|Bearer |",
		`security: [{}, {key: []}]`:              "X-API-Key||",
		`security: [{query: []}, {}]`:            "Authorization|Bearer |",
		`security: [{oauth: [a, b]}]`:            "Authorization|Bearer |a b",
		`security: [{oauth: [a]}], x-scope: own`: "Authorization|Bearer |own",
	} {
		op := loadPostOperation(t, definition)
		if got := op.AuthHeader + "|" + op.AuthPrefix + "|" + op.Scope; got != expected || op.Unusable() != nil {
			t.Errorf("%s: got %q, %v", definition, got, op.Unusable())
		}
	}
}

func TestBuild_UnsupportedOperation(t *testing.T) {
	for definition, expected := range map[string]string{
		`security: [{basic: []}, {query: []}]`:                                  "auth",
		`security: [{key: [], oauth: []}]`:                                      "auth",
		`parameters: [{name: X-School, in: header, required: true}]`:            "header.X-School",
		`parameters: [{name: sid, in: cookie, required: true}]`:                 "cookie.sid",
		`parameters: [{name: idempotency-key, in: header, required: true}]`:     "",
		`parameters: [{name: x-api-key, in: header, required: true}]`:           "",
		`requestBody: {required: true, content: {multipart/form-data: {}}}`:     "body",
		`requestBody: {required: true, content: {"application/json; v=1": {}}}`: "",
	} {
		if got := getRejectedFields(t, loadPostOperation(t, definition), Input{}); got != expected {
			t.Errorf("%s: got %q, expected %q", definition, got, expected)
		}
	}
	for _, path := range []string{".example/a", "//a", "/a/../b", "/a#b", "/a?b"} {
		doc := mustLoad(t, `{"openapi":"3.0.0","paths":{"`+path+`":{"post":{}}}}`)
		if got := getRejectedFields(t, doc.Operations()[0], Input{}); got != "path" {
			t.Errorf("%s: got %q", path, got)
		}
	}
}

func TestOperation_Responses(t *testing.T) {
	with := func(schema string) string { return `{content: {application/json: {schema: ` + schema + `}}}` }
	enveloped := with(`{allOf: [{properties: {data: {type: object}}}, {properties: {data: {properties: {id: {}}}}}]}`)
	for responses, expected := range map[string]string{
		``:                           `[] "" "" []`,
		`204: {}`:                    `[204] "" "" []`,
		`201: ` + enveloped:          `[201] "data" "data.id" []`,
		`2XX: ` + enveloped:          `[] "data" "data.id" []`,
		`204: {}, 200: ` + enveloped: `[200 204] "" "data.id" []`,
		`202: ` + with(`{type: object}`) + `, 201: ` + enveloped:            `[201 202] "@this" "data.id" []`,
		`200: ` + with(`{properties: {id: {}, data: {type: object}}}`):      `[200] "@this" "id" []`,
		`200: ` + with(`{oneOf: [{type: object}, {properties: {id: {}}}]}`): `[200] "@this" "id" []`,
		`200: ` + with(`{type: array}`):                                     `[200] "" "" []`,
		`400: ` + with(`{properties: {detail: {}, code: {}}}`) + `, default: {content: {application/problem+json: {schema: {properties: {code: {}, title: {}}}}}}`: `[] "" "" [code detail title]`,
	} {
		op := loadPostOperation(t, "responses: {"+responses+"}")
		if got := fmt.Sprintf("%v %q %q %v", op.Success, op.Resource, op.IDPath, op.ErrorMembers); got != expected {
			t.Errorf("%s: got %s, expected %s", responses, got, expected)
		}
	}
}

func TestDocument_Counterpart(t *testing.T) {
	doc := mustLoad(t, `
openapi: 3.0.0
servers: [{url: "https://{host}/{version}/", variables: {host: {default: example.com}, version: {default: v1}}}]
paths:
  /pupils: {post: {operationId: createStudent}}
  /v1/students: {post: {operationId: decoy}}
  /v1/students/{id}: {patch: {operationId: edit}}
  /sessions: {post: {operationId: open}}`)
	for id, expected := range map[string]string{"createStudent": "createStudent", "updateStudent": "edit", "createSession": "open", "getStudent": ""} {
		if op, ok := doc.Counterpart(mustFind(t, Builtin(), id)); ok != (expected != "") || ok && op.ID != expected {
			t.Errorf("%s: got %v", id, op)
		}
	}
}

func TestDocument_DuplicateOperationID(t *testing.T) {
	doc := mustLoad(t, "openapi: 3.0.0\npaths: {/a: {post: {operationId: createStudent}}, /v1/students: {post: {operationId: createStudent}}}")
	if _, err := mustFind(t, doc, "createStudent").Build(Input{}); err == nil || !strings.Contains(err.Error(), `"POST /a"`) {
		t.Errorf("got %v", err)
	}
	if request := mustBuild(t, mustFind(t, doc, "POST /a"), Input{}); request.Target != "/a" {
		t.Errorf("got %s", request.Target)
	}
	if op, ok := doc.Counterpart(mustFind(t, Builtin(), "createStudent")); !ok || op.Path != "/v1/students" {
		t.Errorf("got %v", op)
	}
}
