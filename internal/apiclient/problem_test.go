package apiclient

import (
	"reflect"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/outbox"
)

func TestResponse_Problem(t *testing.T) {
	fields := []outbox.FieldError{{Field: "records[3].status", Message: "bad"}}
	for name, c := range map[string]struct {
		body     string
		expected outbox.Problem
	}{
		"openapi.yaml": {`{"error":{"code":"invalid","message":"no","request_id":"r1","details":[{"field":"records[3].status","message":"bad"}]}}`,
			outbox.Problem{Code: "invalid", Message: "no", RequestID: "r1", Fields: fields}},
		"RFC 9457":          {`{"type":"about:blank","title":"Unprocessable","detail":"no"}`, outbox.Problem{Message: "no"}},
		"RFC 9457 pointers": {`{"title":"no","errors":[{"pointer":"#/records/3/status","detail":"bad"}]}`, outbox.Problem{Message: "no", Fields: fields}},
		"RFC 7807":          {`{"title":"no","invalid-params":[{"name":"records[3].status","reason":"bad"}]}`, outbox.Problem{Message: "no", Fields: fields}},
		"JSON:API": {`{"errors":[{"code":"invalid","detail":"bad","source":{"pointer":"/records/3/status"}}]}`,
			outbox.Problem{Code: "invalid", Message: "bad", Fields: fields}},
		"FastAPI":       {`{"detail":[{"loc":["body","records",3,"status"],"msg":"bad"}]}`, outbox.Problem{Fields: fields}},
		"Laravel":       {`{"message":"no","errors":{"records[3].status":["bad"]}}`, outbox.Problem{Message: "no", Fields: fields}},
		"list of texts": {`{"errors":["no"]}`, outbox.Problem{Message: "no"}},
		"array":         {`[{"code":"invalid"}]`, outbox.Problem{Code: "invalid"}},
		"numeric code":  {`{"error":{"code":422,"message":"no"}}`, outbox.Problem{Message: "no"}},
		"code as error": {`{"error":"not_valid","message":"no"}`, outbox.Problem{Code: "not_valid", Message: "no"}},
		"reason phrase": {`{"error":"Conflict"}`, outbox.Problem{Message: "Conflict"}},
		"HTML":          {`<html>{"code":"invalid"}</html>`, outbox.Problem{}},
		"invalid JSON":  {`{"code":"invalid"`, outbox.Problem{}},
		"empty":         {``, outbox.Problem{}},
	} {
		c.expected.Status = 422
		if got := (Response{Status: 422, Body: c.body}).Problem(nil); !reflect.DeepEqual(got, c.expected) {
			t.Errorf("%s: got %#v, expected %#v", name, got, c.expected)
		}
	}
}

func TestResponse_ProblemIsRedactedAndBounded(t *testing.T) {
	const key = "secret-api-key-0123456789"
	body := `{"code":"KEY","message":"KEY\u001b[2J","request_id":"KEY","errors":[` + strings.Repeat(`{"field":"KEY","message":"KEY"},`, 500) + `{}]}`
	problem := Response{Status: 422, Body: strings.ReplaceAll(body, "KEY", key)}.Problem(Redactor{key})
	if len(problem.Fields) != maxFieldErrors {
		t.Fatalf("got %d field errors, expected %d", len(problem.Fields), maxFieldErrors)
	}
	for _, text := range []string{problem.Code, problem.Message, problem.RequestID, problem.Fields[0].Field, problem.Fields[0].Message} {
		if text == "" || strings.Contains(text, key) || strings.Contains(text, "\x1b") {
			t.Errorf("got %q, expected text without the key or a control character", text)
		}
	}
}
