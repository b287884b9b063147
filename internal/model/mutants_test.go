package model

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runsMutants = flag.Bool("mutants", false, "disable one rule of the engine at a time, and expect the model to fail")

const mutantEnvVar = "WAQAR_MODEL_MUTANT"

// mutant disables one rule. All mutants are compiled into one binary, and mutantEnvVar selects one.
type mutant struct {
	name string
	// file is relative to internal/. In it, mutated replaces original; isMutated is true if this mutant is selected.
	file, original, mutated string
	// runs is a -run pattern below TestModel/bbolt, and expectedFailure a pattern of the failure's label.
	runs, expectedFailure string
}

var mutants = []mutant{
	{"StableIdempotencyKey", "engine/completer.go", "replayWindow(c).confirmDoubt(r)\n",
		"replayWindow(c).confirmDoubt(r)\nif isMutated { r.IdempotencyKey = newIdempotencyKey() }\n", "", "DUPLICATE"},
	{"PersistentDoubt", "engine/classifier.go", "o.result == resultRefused && isInDoubt", "o.result == resultRefused && isInDoubt && !isMutated", "", "APPLIED|DUPLICATE"},
	{"ReplayWindow", "engine/window.go", "elapsed = max(elapsed, serverElapsed)",
		"if !isMutated { elapsed = max(elapsed, serverElapsed) }", "", "WINDOW|DUPLICATE"},
	{"SameAPIKey", "record/metadata.go", "return p.Kind != PartitionReplay ||", "return isMutated || p.Kind != PartitionReplay ||", "", "CALLER|DUPLICATE"},
	{"Ordering", "engine/ordering.go", "func (o ordering) findBlocker(r *record.Record, n neighbors) *record.Record {\n",
		"func (o ordering) findBlocker(r *record.Record, n neighbors) *record.Record {\nif isMutated { n.previous, n.active = nil, nil }\n", "", "ORDER"},
	{"LookupAfter500", "domain/preflight.go", "case write.Doubt.EffectLookup != record.LookupNone:",
		"case !isMutated && write.Doubt.EffectLookup != record.LookupNone:", "waqar/intact", "DUPLICATE"},
	{"DuplicateCheck", "domain/preflight.go", "if write.Creates && !write.DuplicateChecked {",
		"if !isMutated && write.Creates && !write.DuplicateChecked {", "waqar/stateloss", "DUPLICATE|APPLIED"},
	{"SchoolCheck", "domain/preflight.go", "if !attempt.IsSchoolKey {", "if !isMutated && !attempt.IsSchoolKey {", "",
		`SCHOOL|names no \w+ of this school; \w+ failed`},
}

func TestModel_DetectsMutants(t *testing.T) {
	if !*runsMutants {
		t.Skip("it rebuilds the engine: run it with -mutants")
	}
	binary := buildMutatedBinary(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			pattern := regexp.MustCompile(`(?s)FAIL: (TestModel/\S+).*?(` + m.expectedFailure + `): `)
			var output []byte
			var failure [][]byte
			// Goroutine scheduling decides which check reports a mutant first, so a run can end with another label.
			for attempt := 0; attempt < 5 && failure == nil; attempt++ {
				cmd := exec.CommandContext(t.Context(), binary, "-test.run", "TestModel$/bbolt/"+m.runs, "-test.failfast", "-seeds", "40")
				cmd.Env = append(os.Environ(), mutantEnvVar+"="+m.name)
				output, _ = cmd.CombinedOutput()
				failure = pattern.FindSubmatch(output)
			}
			if failure == nil {
				t.Fatalf("the model did not report %s:\n%.2000s", m.expectedFailure, output)
			}
			t.Logf("%s reported %s", failure[1], failure[2])
		})
	}
}

// buildMutatedBinary compiles this package's tests with every mutant, and returns the binary's path.
func buildMutatedBinary(t *testing.T) string {
	requireNoError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	sources := map[string]string{}
	for _, m := range mutants {
		path, err := filepath.Abs(filepath.Join("..", m.file))
		requireNoError(err)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			requireNoError(err)
			sources[path] = string(source)
		}
		if count := strings.Count(sources[path], m.original); count != 1 {
			t.Fatalf("%s contains %q %d times, expected once", m.file, m.original, count)
		}
		mutated := strings.ReplaceAll(m.mutated, "isMutated", fmt.Sprintf("(selectedMutant == %q)", m.name))
		sources[path] = strings.Replace(sources[path], m.original, mutated, 1)
		sources[filepath.Join(filepath.Dir(path), "selected_mutant.go")] = fmt.Sprintf(
			"package %s\nimport \"os\"\nvar selectedMutant = os.Getenv(%q)\n", filepath.Dir(m.file), mutantEnvVar)
	}

	directory, replacements := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replacements[path] = filepath.Join(directory, fmt.Sprintf("%d.go", len(replacements)))
		requireNoError(os.WriteFile(replacements[path], []byte(source), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replacements})
	requireNoError(err)
	overlayPath, binary := filepath.Join(directory, "overlay.json"), filepath.Join(directory, "model.test")
	requireNoError(os.WriteFile(overlayPath, overlay, 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlayPath, "-o", binary, ".").CombinedOutput()
	if err != nil {
		t.Fatalf("building the mutants: %v\n%s", err, output)
	}
	return binary
}
