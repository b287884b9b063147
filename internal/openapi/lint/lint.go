// Package lint examines an OpenAPI document: against the rules for safe retries, and against
// the typed client.
package lint

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/waqargo/waqar-go/internal/openapi"
)

const (
	ruleKeyHeader         = "idempotency-key-header"
	ruleConflictResponses = "idempotency-conflict-responses"

	maxKeyLength = 255
)

// Finding is one rule that one operation breaks.
type Finding struct {
	Rule    string `json:"rule"`
	Method  string `json:"method"`
	Path    string `json:"path"`
	Message string `json:"message"`
}

type lintProfile struct {
	covers      func(*openapi.Document, *openapi.Operation) bool
	keyRequired bool
}

var lintProfiles = map[string]lintProfile{
	"provider": {covers: func(_ *openapi.Document, op *openapi.Operation) bool { return op.Creates }},
	"platform": {covers: func(*openapi.Document, *openapi.Operation) bool { return false }},
	"waqar": {
		covers:      func(doc *openapi.Document, op *openapi.Operation) bool { return op.Creates || setsAttendance(doc, op) },
		keyRequired: true,
	},
}

// Lint applies the rules of a profile: provider, platform or waqar. Findings are ordered by path,
// then by method, with the header's rule first.
func Lint(doc *openapi.Document, profile string) ([]Finding, error) {
	rules, ok := lintProfiles[profile]
	if !ok {
		return nil, fmt.Errorf("unknown lint profile %q: use provider, platform or waqar", profile)
	}
	var findings []Finding
	for _, op := range doc.Operations() {
		if !rules.covers(doc, op) {
			continue
		}
		if message := checkKeyHeader(op, rules.keyRequired); message != "" {
			findings = append(findings, Finding{ruleKeyHeader, op.Method, op.Path, message})
		}
		if message := checkConflictResponses(op); message != "" {
			findings = append(findings, Finding{ruleConflictResponses, op.Method, op.Path, message})
		}
	}
	return findings, nil
}

// setsAttendance also goes by the path's end, as the official paths and ids may not be ours.
func setsAttendance(doc *openapi.Document, op *openapi.Operation) bool {
	if op.Method != http.MethodPut {
		return false
	}
	ours, _ := openapi.Builtin().Operation("putAttendance")
	theirs, _ := doc.Counterpart(ours)
	return op == theirs || strings.HasSuffix(strings.TrimSuffix(op.Path, "/"), "/attendance")
}

func checkKeyHeader(op *openapi.Operation, mustBeRequired bool) string {
	header := op.Parameter(openapi3.ParameterInHeader, openapi.KeyHeader)
	if header == nil {
		return "the " + openapi.KeyHeader + " header is not documented"
	}
	var needs []string
	if header.Required != mustBeRequired {
		needs = append(needs, "be "+requiredOrOptional(mustBeRequired))
	}
	schema := openapi.Outline(header.Schema)
	if !schema.Type.Is(openapi3.TypeString) {
		needs = append(needs, "be a string")
	}
	if schema.MinLength != 1 {
		needs = append(needs, "have minLength 1")
	}
	if schema.MaxLength == nil || *schema.MaxLength != maxKeyLength {
		needs = append(needs, fmt.Sprint("have maxLength ", maxKeyLength))
	}
	if len(needs) == 0 {
		return ""
	}
	return "the " + openapi.KeyHeader + " header must " + strings.Join(needs, " and ")
}

func checkConflictResponses(op *openapi.Operation) string {
	var missing []string
	for _, status := range []string{"409", "422"} {
		if op.Definition.Responses.Value(status) == nil {
			missing = append(missing, status)
		}
	}
	if len(missing) == 0 {
		return ""
	}
	return "the responses must declare " + strings.Join(missing, " and ")
}

func requiredOrOptional(required bool) string {
	if required {
		return "required"
	}
	return "optional"
}
