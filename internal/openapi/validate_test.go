package openapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

const pets = `
  Cat: {type: object, required: [kind], properties: {kind: {type: string}, lives: {type: integer}}},
  Dog: {type: object, required: [kind], properties: {kind: {type: string}, bark: {type: string}}},
  Tree: {type: object, properties: {n: {type: integer}, kids: {type: array, items: {$ref: "#/components/schemas/Tree"}}}},
  Self: {type: string, allOf: [{$ref: "#/components/schemas/Self"}]}`

const catOrDog = `[{$ref: "#/components/schemas/Cat"}, {$ref: "#/components/schemas/Dog"}]`

// bodyCases maps a body to the fields that are rejected in it.
type bodyCases map[string]string

func (v bodyCases) check(t *testing.T, id, schema string) {
	t.Helper()
	op := loadBodyOperation(t, id, schema, pets)
	for body, expected := range v {
		if got := getRejectedFields(t, op, Input{Body: []byte(body)}); got != expected {
			t.Errorf("%s against %s: got %q, expected %q", body, schema, got, expected)
		}
	}
}

var commonKeywords = map[string]bodyCases{
	`{type: integer, minimum: 1, maximum: 3}`:                                           {`1`: "", `3.0`: "", `0`: "body", `4`: "body", `1.5`: "body", `"1"`: "body"},
	`{type: number, minimum: 1, exclusiveMinimum: true}`:                                {`1.1`: "", `1`: "body"},
	`{type: number, exclusiveMaximum: 1}`:                                               {`0.9`: "", `1`: "body"},
	`{type: number, multipleOf: 0.01}`:                                                  {`0.07`: "", `0.075`: "body"},
	`{type: integer, format: int32}`:                                                    {`2147483647`: "", `2147483648`: "body"},
	`{type: string, minLength: 2, maxLength: 3}`:                                        {`"مري"`: "", `"م"`: "body", `"abcd"`: "body"},
	`{type: string, pattern: '^[\u0600-\u06FF]+$'}`:                                     {`"مريم"`: "", `"a"`: "body"},
	`{type: string, format: date-time}`:                                                 {`"2027-01-04T08:00:00+03:00"`: "", `"2027-01-04"`: "body"},
	`{type: string, nullable: true}`:                                                    {`null`: "", `1`: "body"},
	`{type: [boolean, "null"]}`:                                                         {`null`: "", `true`: "", `1`: "body"},
	`{nullable: true, allOf: [{type: string, enum: [a]}]}`:                              {`null`: "", `"a"`: "", `"b"`: "body"},
	`{enum: [1, 2.5, true, 2027-01-04, [1], {a: 1}]}`:                                   {`1.0`: "", `2.5`: "", `true`: "", `"2027-01-04"`: "", `[1]`: "", `{"a":1}`: "", `{"b":1}`: "body", `"1"`: "body"},
	`{type: array, uniqueItems: true, maxItems: 2}`:                                     {`[1,2]`: "", `[1,1.0]`: "body[1]", `[1,2,3]`: "body"},
	`{minProperties: 1, additionalProperties: {type: integer}}`:                         {`{"a":1}`: "", `{"a":"x"}`: "a", `{}`: "body"},
	`{not: {type: string}}`:                                                             {`1`: "", `"a"`: "body"},
	`{anyOf: [{type: "null"}, {properties: {a: {enum: [x]}}, type: object}]}`:           {`null`: "", `{"a":"y"}`: "a", `1`: "body"},
	`{oneOf: ` + catOrDog + `}`:                                                         {`{"kind":"","lives":"x"}`: "", `{"kind":""}`: "body", `{}`: "body"},
	`{oneOf: ` + catOrDog + `, discriminator: {propertyName: kind, mapping: {c: Cat}}}`: {`{"kind":"c"}`: "", `{"kind":"c","lives":"x"}`: "lives"},
	`{allOf: [{properties: {id: {readOnly: true}}}, {required: [id]}]}`:                 {`{}`: "", `{"id":1}`: "id"},
	`{$ref: "#/components/schemas/Tree"}`:                                               {`{"kids":[{"kids":[{"n":1}]}]}`: "", `{"kids":[{"kids":[{"n":"x"}]}]}`: "kids[0].kids[0].n"},
	`{$ref: "#/components/schemas/Self"}`:                                               {`"a"`: "", `1`: "body"},
}

func TestValidate_AgreesWithKinOpenAPI(t *testing.T) {
	for schema, cases := range commonKeywords {
		cases.check(t, "op", schema)
		library := loadBodyOperation(t, "op", schema, pets).body.schema.Value
		for body, rejected := range cases {
			var decoded any
			if err := json.Unmarshal([]byte(body), &decoded); err != nil {
				t.Fatal(err)
			}
			if err := library.VisitJSON(decoded, openapi3.VisitAsRequest()); (err != nil) != (rejected != "") {
				t.Errorf("%s against %s: the library says %v", body, schema, err)
			}
		}
	}
}

func TestValidate_OpenAPI31Keywords(t *testing.T) {
	for schema, cases := range map[string]bodyCases{
		`{const: a}`:                                              {`"a"`: "", `"b"`: "body"},
		`{properties: {a: false, b: true}}`:                       {`{"b":null}`: "", `{"a":1}`: "a"},
		`{type: integer, format: int64}`:                          {`9223372036854775807`: "", `9223372036854775808`: "body"},
		`{type: integer}`:                                         {`1e400`: "", `9007199254740993.5`: "body"},
		`{type: string, pattern: "(?=a)"}`:                        {`"left to the server"`: ""},
		`{prefixItems: [{type: string}], items: {type: integer}}`: {`["a",1]`: "", `[1,"a"]`: "body[0] body[1]"},
		`{contains: {const: 1}, maxContains: 1}`:                  {`[1,2]`: "", `[2]`: "body", `[1,1]`: "body"},
		`{patternProperties: {"^x": {type: integer}}, additionalProperties: false}`: {`{"x1":1}`: "", `{"x1":"a","y":1}`: "x1 y"},
		`{propertyNames: {maxLength: 1}}`:                                           {`{"a":1}`: "", `{"ab":1}`: "ab"},
		`{dependentRequired: {a: [b]}, dependentSchemas: {b: {required: [c]}}}`:     {`{"c":1}`: "", `{"a":1}`: "b", `{"b":1}`: "c"},
		`{if: {required: [a]}, then: {required: [b]}, else: {required: [c]}}`:       {`{"a":1,"b":1}`: "", `{"a":1}`: "b", `{}`: "c"},
		`{allOf: [{properties: {a: {}}}], unevaluatedProperties: false}`:            {`{"a":1}`: "", `{"b":1}`: "b"},
		`{$ref: "#/components/schemas/Cat", required: [lives]}`:                     {`{"kind":"","lives":9}`: "", `{"kind":""}`: "lives"},
	} {
		cases.check(t, "op", schema)
	}
}

func TestValidate_RefAsID(t *testing.T) {
	for schema, expected := range map[string]string{
		`{type: string, pattern: "^app_", maxLength: 3}`:  "text",
		`{anyOf: [{type: string}, {type: "null"}]}`:       "text",
		`{oneOf: [{type: integer}, {type: string}]}`:      "text",
		`{type: integer, minimum: 1}`:                     "integer",
		`{type: string, enum: [a]}`:                       "rejected",
		`{allOf: [{type: string}, {format: date}]}`:       "rejected",
		`{anyOf: [{allOf: [{type: string}, false]}, {}]}`: "rejected",
		`{type: number}`:                                  "rejected",
		`{type: object}`:                                  "rejected",
		`{}`:                                              "rejected",
	} {
		request, err := loadBodyOperation(t, "op", `{properties: {ids: {items: `+schema+`}}}`, "").Build(Input{Body: []byte(`{"ids":[{"@ref":"a"}]}`)})
		got := "rejected"
		if err == nil && request.Holes[0].Field == "ids" {
			got = map[bool]string{false: "text", true: "integer"}[request.Holes[0].Integer]
		}
		if got != expected {
			t.Errorf("%s: got %s (%v), expected %s", schema, got, err, expected)
		}
	}
}

func TestValidate_WaqarWritesRejectUnknownMembers(t *testing.T) {
	const schema = `{allOf: [
    {properties: {a: {properties: {x: {}}}, free: {type: object}}},
    {properties: {a: {properties: {y: {}}}, open: {properties: {x: {}}, additionalProperties: true}}}]}`
	const known, unknown = `{"a":{"x":1,"y":1},"free":{"z":1},"open":{"z":1}}`, `{"a":{"z":1},"b":1}`
	bodyCases{known: "", unknown: "a.z b"}.check(t, "createStudent", schema)
	bodyCases{known: "", unknown: ""}.check(t, "createWidget", schema)
}

func TestValidate_ExponentialAlternatives(t *testing.T) {
	var levels strings.Builder
	for i := range 60 {
		fmt.Fprintf(&levels, `L%d: {anyOf: [{$ref: "#/components/schemas/L%d"}, {$ref: "#/components/schemas/L%[2]d"}]}, `, i, i+1)
	}
	op := loadBodyOperation(t, "op", `{$ref: "#/components/schemas/L0"}`, levels.String()+"L60: {type: string}")
	if _, err := op.Build(Input{Body: []byte(`"a"`)}); err == nil || !strings.Contains(err.Error(), "too many combinations") {
		t.Errorf("got %v", err)
	}
}

func TestValidate_EdgeCases(t *testing.T) {
	const ref = `{"@ref":"a"}`
	for schema, cases := range map[string]bodyCases{
		`{pattern: '^[\u0600-\u06FF\s]+$'}`:        {`"مريم\u00a0أحمد"`: "", `"a"`: "body"},
		`{pattern: '^\S\s[^\S]$'}`:                 {`"a\u2003\ufeff"`: "", `"\u00a0  "`: "body"},
		`{pattern: '^\\s$'}`:                       {`"\\s"`: "", `" "`: "body"},
		`{minimum: 1, maximum: 9007199254740992}`:  {`9007199254740992`: "", `9007199254740993`: "body", `1e999999999`: "body", `1e-999999999`: "body"},
		`{const: null}`:                            {`null`: "", `1`: "body"},
		`{type: [string, "null"], enum: [a]}`:      {`"a"`: "", `null`: "body"},
		`{required: [a, a], oneOf: []}`:            {`{"a":1}`: "", `{}`: "a"},
		`{type: file}`:                             {`1`: "body"},
		`{items: {propertyNames: {maxLength: 1}}}`: {`[{"ab":1},{"a":1}]`: "body[0].ab"},
		`{$ref: "#/paths/~1things/post/requestBody/content/application~1json/schema/$defs/a", $defs: {a: {type: string}}}`: {`"a"`: "", `1`: "body"},
		`{items: {type: string}, uniqueItems: true}`:                                                                       {`[` + ref + `,{"@ref":"b"}]`: "", `[` + ref + `,` + ref + `]`: "body[1]"},
		`{allOf: [{properties: {id: {type: string, pattern: "^x"}}}], unevaluatedProperties: false}`:                       {`{"id":` + ref + `}`: "", `{"id":` + ref + `,"b":1}`: "b"},
		`{oneOf: [{properties: {k: {const: 1}, id: {type: string}}}, {properties: {k: {const: 2}, id: {type: integer}}}]}`: {`{"k":1,"id":` + ref + `}`: "", `{"k":2,"id":` + ref + `}`: ""},
	} {
		cases.check(t, "op", schema)
	}
}

func TestValidate_NamesConfusableCharacter(t *testing.T) {
	op := mustFind(t, Builtin(), "updateSession")
	for _, tc := range []struct{ id, date, expected string }{
		{testUUID, "٢٠٢٧-01-04", "U+0662, a non-ASCII digit"},
		{testUUID, "\u200f2027-01-04", "U+200F, an invisible direction mark"},
		{testUUID, "2027\u201301-04", "U+2013, a non-ASCII dash"},
		{testUUID + "\u200e", "2027-01-04", "U+200E, an invisible direction mark"},
		{"۰" + testUUID[1:], "2027-01-04", "U+06F0, a non-ASCII digit"},
		{testUUID, "مريم", "YYYY-MM-DD"},
	} {
		_, err := op.Build(Input{Path: newParams("session_id", `"`+tc.id+`"`), Body: []byte(`{"date":"` + tc.date + `"}`)})
		if err == nil || !strings.HasSuffix(err.Error(), tc.expected) {
			t.Errorf("%q, %q: got %v, expected %q", tc.id, tc.date, err, tc.expected)
		}
	}
}
