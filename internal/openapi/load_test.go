package openapi

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

const (
	smallYAML = "openapi: 3.1\ninfo: {title: وقار, version: 1}\npaths:\n  /a:\n    post: {operationId: op}\n"
	smallJSON = "{\n\t\"openapi\": \"3.0.0\", \"info\": {\"title\": \"\\ud83d\\ude00\"}, \"paths\": {\"\\/a\": {\"post\": {\"operationId\": \"op\"}}}}"
)

func encodeUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestLoad_Encodings(t *testing.T) {
	for _, text := range []string{smallYAML, smallJSON} {
		for _, encoded := range []string{
			text,
			"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			encodeUTF16("\ufeff"+text, binary.LittleEndian),
			encodeUTF16("\ufeff"+text, binary.BigEndian),
		} {
			if op := mustFind(t, mustLoad(t, encoded), "op"); op.Path != "/a" {
				t.Errorf("%q: got path %q", encoded, op.Path)
			}
		}
	}
}

func TestLoad_ErrorNamesCause(t *testing.T) {
	aliasBomb := smallYAML + "x-0: &a0 [x, x]\n"
	for i := range 40 {
		aliasBomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, expected := range map[string]string{
		"":                    "empty",
		"<html>":              "not an OpenAPI document",
		"a: [":                "cannot read",
		`{"swagger":"2.0"}`:   "Swagger 2",
		"openapi: 3.10.0":     "only 3.0 and 3.1",
		"\ufeffopenapi: \xe3": "UTF-8",
		"openapi: \xe3":       "UTF-8",
		encodeUTF16(smallJSON, binary.LittleEndian): "UTF-16",
		aliasBomb:                                           "aliases expand",
		smallYAML + "x-a: &a [*a]":                          "contains itself",
		"{\"openapi\":\"3.0.0\",\n\"tags\":7}":              "line 2",
		strings.Repeat("[", 300) + strings.Repeat("]", 300): "nested",
		strings.Repeat(" ", MaxDocumentBytes+1):             "16 MiB",
		smallYAML + `components: {schemas: {A: {$ref: "#/components/schemas/Gone"}}}`: "cannot be resolved",
	} {
		if _, err := Load([]byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.40q: got %v, expected %q", text, err, expected)
		}
	}
}

func TestLoad_RefLimits(t *testing.T) {
	for expected, count := range map[string]struct{ parts, refs int }{"values in all": {4000, 4000}, "more than 50000 $refs": {0, maxRefs}} {
		text := `{"openapi":"3.0.0","components":{"schemas":{` +
			`"A":{"allOf":[` + strings.Repeat(`{},`, count.parts) + `{}]},` +
			`"B":{"allOf":[` + strings.Repeat(`{"$ref":"#/components/schemas/A"},`, count.refs+1) + `{}]}}}}`
		if _, err := Load([]byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestLoad_SizeLimits(t *testing.T) {
	buildMapping := func(keyCount int) string {
		var keys strings.Builder
		for i := range keyCount {
			fmt.Fprintf(&keys, "k%d: 1, ", i)
		}
		return "{" + keys.String() + "}"
	}
	list := "[" + strings.Repeat("1,", maxSeparators) + "1]"
	for text, expected := range map[string]string{
		smallYAML + "x-a: " + buildMapping(80_000):                             "mappings are too large",
		smallYAML + "x-a: [" + strings.Repeat(buildMapping(6000)+",", 3) + "]": "mappings are too large",
		smallYAML + "x-a: " + list:                                             "too many values",
		`{"openapi":"3.0.0","x-a":` + list + "}":                               "too many values",
	} {
		if _, err := Load([]byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestLoad_ExternalRefIsNotFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "other.yaml")
	if err := os.WriteFile(file, []byte("type: string"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, ref := range []string{server.URL + "/a.yaml", server.URL + "/a.yaml#/A", filepath.ToSlash(file)} {
		for _, format := range []string{`components: {schemas: {A: {$ref: %q}}}`, `paths: {/a: {$ref: %q}}`} {
			if _, err := Load(fmt.Appendf(nil, "openapi: 3.1.0\n"+format, ref)); err == nil || !strings.Contains(err.Error(), "never fetched") {
				t.Errorf("%s: got %v", ref, err)
			}
		}
	}
}

func TestBuild_UnresolvedRefRejectsInput(t *testing.T) {
	const body = `paths: {/a: {post: {operationId: op, requestBody: %s}}}` + "\n"
	for _, text := range []string{
		fmt.Sprintf(body, `{content: {application/json: {schema: {$ref: "#/components/schemas/A"}}}}`) +
			`components: {schemas: {A: {$ref: "#/components/schemas/B"}, B: {$ref: "#/components/schemas/A"}}}`,
		fmt.Sprintf(body, `{$ref: "#/components/requestBodies/A"}`) + `components: {requestBodies: {A: {$ref: "#/components/requestBodies/A"}}}`,
		`paths: {/a: {$ref: "#/paths/~1b"}, /b: {$ref: "#/paths/~1a"}}`,
		`paths: {/a: null, /b: {post: null, parameters: [null]}}`,
	} {
		doc, err := Load([]byte("openapi: 3.0.0\n" + text))
		if err != nil {
			continue
		}
		for _, op := range doc.Operations() {
			if _, err := op.Build(Input{Body: []byte(`{"a":1}`)}); err == nil {
				t.Errorf("%s: the input passed", text)
			}
		}
	}
}

func TestLoad_IgnoresInvalidExamples(t *testing.T) {
	op := mustFind(t, mustLoad(t, `
openapi: 3.1.0
paths:
  /a:
    post:
      operationId: op
      requestBody:
        content:
          application/json:
            examples: {gone: {$ref: "examples/gone.json"}, odd: 7}
            schema:
              examples: {not: a list}
              example: &whole {type: integer}
              properties:
                example: {<<: *whole, example: text}`), "op")
	if got := getRejectedFields(t, op, Input{Body: []byte(`{"example":"text"}`)}); got != "example" {
		t.Errorf("a property named example: got %q", got)
	}
}

func TestLoadFile_SizeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "api.yaml")
	if err := os.WriteFile(path, []byte(smallYAML), 0o600); err != nil {
		t.Fatal(err)
	}
	if doc, err := LoadFile(path); err != nil || len(doc.Operations()) != 1 {
		t.Fatalf("got %v", err)
	}
	if err := os.Truncate(path, MaxDocumentBytes+1); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadFile(path); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}
