package lint

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/internal/openapi"
)

func mustLoad(t *testing.T, text string) *openapi.Document {
	t.Helper()
	doc, err := openapi.Load([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

const lintComponents = `
components:
  schemas:
    Key: {allOf: [{type: string, minLength: 1}, {maxLength: 255}]}
  parameters:
    Optional: {name: idempotency-key, in: header, schema: {$ref: "#/components/schemas/Key"}}
    Required: {name: IDEMPOTENCY-KEY, in: header, required: true, schema: {$ref: "#/components/schemas/Key"}}`

func TestLint_Profiles(t *testing.T) {
	const (
		optional  = `parameters: [{$ref: "#/components/parameters/Optional"}]`
		required  = `parameters: [{$ref: "#/components/parameters/Required"}]`
		conflicts = `responses: {201: {}, 409: {}, 422: {}}`
		header    = ruleKeyHeader
		both      = ruleKeyHeader + " " + ruleConflictResponses
	)
	withKey := func(in, schema string) string {
		return `/a: {post: {parameters: [{name: Idempotency-Key, in: ` + in + `, schema: ` + schema + `}], ` + conflicts + `}}`
	}
	for name, tc := range map[string]struct{ path, provider, waqar string }{
		"optional key":          {`/a: {post: {` + optional + `, ` + conflicts + `}}`, "", header},
		"required key":          {`/a: {post: {` + required + `, ` + conflicts + `}}`, header, ""},
		"key on the path":       {`/a: {` + optional + `, post: {` + conflicts + `}}`, "", header},
		"operation overrides":   {`/a: {` + optional + `, post: {` + required + `, ` + conflicts + `}}`, header, ""},
		"key in the query":      {withKey("query", `{type: string, minLength: 1, maxLength: 255}`), header, header},
		"no lower bound":        {withKey("header", `{type: string, maxLength: 255}`), header, header},
		"another upper bound":   {withKey("header", `{type: string, minLength: 1, maxLength: 256}`), header, header},
		"not a string":          {withKey("header", `{type: integer, minLength: 1, maxLength: 255}`), header, header},
		"a range is no 409":     {`/a: {post: {` + optional + `, responses: {201: {}, 4XX: {}, 422: {}}}}`, ruleConflictResponses, both},
		"creates by its name":   {`/a: {post: {operationId: inviteUser}}`, both, both},
		"creates by its flag":   {`/a: {post: {x-api360-creates-resource: true}}`, both, both},
		"flagged as not":        {`/a: {post: {operationId: createA, x-api360-creates-resource: false, responses: {201: {}}}}`, "", ""},
		"an action":             {`/a: {post: {operationId: search, responses: {200: {}}}}`, "", ""},
		"another PUT":           {`/a: {put: {operationId: createA, responses: {201: {}}}}`, "", ""},
		"attendance by its id":  {`/a: {put: {operationId: putAttendance}}`, "", both},
		"attendance by its end": {`/lessons/1/attendance: {put: {operationId: mark}}`, "", both},
	} {
		doc := mustLoad(t, "openapi: 3.0.3\npaths:\n  "+tc.path+lintComponents)
		for profile, expected := range map[string]string{"provider": tc.provider, "waqar": tc.waqar, "platform": ""} {
			findings, err := Lint(doc, profile)
			var rules []string
			for _, finding := range findings {
				rules = append(rules, finding.Rule)
			}
			if got := strings.Join(rules, " "); err != nil || got != expected {
				t.Errorf("%s under %s: got %q, %v; expected %q", name, profile, got, err, expected)
			}
		}
	}
}

func TestLint_BuiltinDocument(t *testing.T) {
	if findings, err := Lint(openapi.Builtin(), "waqar"); err != nil || len(findings) > 0 {
		t.Errorf("got %v, %v", findings, err)
	}
}

func TestLint_FindingOrderAndJSON(t *testing.T) {
	findings, err := Lint(openapi.Builtin(), "provider")
	if err != nil || len(findings) != 3 || findings[2].Path != "/v1/students" {
		t.Fatalf("got %v, %v", findings, err)
	}
	const expected = `{"rule":"idempotency-key-header","method":"POST","path":"/v1/sessions","message":"the Idempotency-Key header must be optional"}`
	if got, err := json.Marshal(findings[0]); err != nil || string(got) != expected {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestLint_UnknownProfile(t *testing.T) {
	if _, err := Lint(openapi.Builtin(), "api360"); err == nil || !strings.Contains(err.Error(), "provider, platform or waqar") {
		t.Errorf("got %v", err)
	}
}
