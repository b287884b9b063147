package domain

import (
	"slices"
	"testing"

	"github.com/waqargo/waqar-go/internal/openapi"
)

// repeatableOperations have the same effect when they are applied twice in a row. buildSingleWrite
// assumes that of every built-in write that is not a create, and may then replay it without a stored
// response. An operation that increments, appends or notifies must not be added here.
var repeatableOperations = []string{updateStudent, updateSession, finalizeSession, putAttendance}

func TestWriteRules_CoverBuiltinDocument(t *testing.T) {
	writeCount := 0
	for _, builtin := range openapi.Builtin().Operations() {
		if slices.Contains(readMethods, builtin.Method) {
			continue
		}
		writeCount++
		rule, found := writeRules[builtin.ID]
		isCreate := (&operation{Operation: builtin, writeRule: rule}).isCreate()
		switch {
		case !found:
			t.Errorf("%s has no entry in writeRules, so it would have no ordering key", builtin.ID)
		case rule.subjectKind == "" && (!isCreate || len(builtin.PathParams) > 0):
			t.Errorf("%s has no subjectKind in writeRules, so it would have no ordering key", builtin.ID)
		}
		if isCreate == slices.Contains(repeatableOperations, builtin.ID) {
			t.Errorf("%s must be either a create or in repeatableOperations; if it is neither, change how buildSingleWrite sets Repeatable", builtin.ID)
		}
	}
	if writeCount != len(writeRules) {
		t.Errorf("openapi.yaml has %d writes, and writeRules has %d entries", writeCount, len(writeRules))
	}
}
