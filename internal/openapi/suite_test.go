package openapi

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var (
	// These groups need $id, an anchor or a remote document, which Load does not support.
	unsupportedKeyword = regexp.MustCompile(`"\$(id|anchor|dynamicAnchor|dynamicRef)"\s*:|"\$ref"\s*:\s*"[^#]`)
	localRef           = regexp.MustCompile(`("\$ref"\s*:\s*"#)`)
)

// TestBuild_JSONSchemaSuite runs when JSON_SCHEMA_SUITE names the tests/draft2020-12 directory of
// https://github.com/json-schema-org/JSON-Schema-Test-Suite, or a subset of it.
func TestBuild_JSONSchemaSuite(t *testing.T) {
	directory := os.Getenv("JSON_SCHEMA_SUITE")
	if directory == "" {
		t.Skip("JSON_SCHEMA_SUITE is not set")
	}
	files, err := filepath.Glob(filepath.Join(directory, "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no suite files in %s: %v", directory, err)
	}
	counts := map[string]int{}
	for _, file := range files {
		var groups []struct {
			Description string
			Schema      json.RawMessage
			Tests       []struct {
				Description string
				Data        json.RawMessage
				Valid       bool
			}
		}
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(data, &groups); err != nil {
			t.Fatal(err)
		}
		for _, group := range groups {
			if unsupportedKeyword.Match(group.Schema) {
				counts["skipped"] += len(group.Tests)
				continue
			}
			relocate := func(text []byte) []byte { return localRef.ReplaceAll(text, []byte("${1}/components/schemas/Root")) }
			doc, err := Load(fmt.Appendf(nil, `{"openapi": "3.1.0", "components": {"schemas": {"Root": %s}},
				"paths": {"/a": {"post": {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Root"}}}}}}}}`,
				relocate(group.Schema)))
			if err != nil {
				counts["not loaded"] += len(group.Tests)
				t.Errorf("%s: %s: %v", filepath.Base(file), group.Description, err)
				continue
			}
			for _, tc := range group.Tests {
				_, err := doc.Operations()[0].Build(Input{Body: relocate(tc.Data)}) // an enum may hold a literal $ref
				if (err == nil) == tc.Valid {
					counts["agreed"]++
					continue
				}
				counts["disagreed"]++
				t.Errorf("%s: %s: %s: got %v, expected valid = %t", filepath.Base(file), group.Description, tc.Description, err, tc.Valid)
			}
		}
	}
	t.Log(counts)
}
