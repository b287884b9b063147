package openapi

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

const testUUID = "0b9f1c1e-7a52-4c0e-9d55-3f6a1b2c4d5e"

var sessionPath = newParams("session_id", `"`+testUUID+`"`)

// newParams takes names and JSON values in turn.
func newParams(pairs ...string) map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = json.RawMessage(pairs[i+1])
	}
	return values
}

func mustFind(t testing.TB, doc *Document, id string) *Operation {
	t.Helper()
	op, ok := doc.Operation(id)
	if !ok {
		t.Fatalf("no operation %q", id)
	}
	return op
}

func mustLoad(t testing.TB, text string) *Document {
	t.Helper()
	doc, err := Load([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func mustBuild(t testing.TB, op *Operation, in Input) Request {
	t.Helper()
	request, err := op.Build(in)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

// loadBodyOperation returns an operation whose body has the given schema. components is YAML in flow style.
func loadBodyOperation(t testing.TB, id, schema, components string) *Operation {
	t.Helper()
	return mustFind(t, mustLoad(t, `
openapi: 3.1.0
paths:
  /things:
    post:
      operationId: `+id+`
      requestBody: {required: true, content: {application/json: {schema: `+schema+`}}}
components: {schemas: {`+components+`}}`), id)
}

// getRejectedFields returns the fields that Build rejects, separated by spaces.
func getRejectedFields(t testing.TB, op *Operation, in Input) string {
	t.Helper()
	_, err := op.Build(in)
	problems, ok := errors.AsType[Problems](err)
	if err != nil && (!ok || len(problems) == 0) {
		t.Fatalf("the error is not Problems: %#v", err)
	}
	return joinFields(problems)
}

func joinFields(problems Problems) string {
	var names []string
	for _, problem := range problems {
		names = append(names, problem.Field)
	}
	return strings.Join(names, " ")
}
