//go:build unix

package main

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// TestVerifyRun_DetectsEachViolation mutates the data of a real run that has no violation.
func TestVerifyRun_DetectsEachViolation(t *testing.T) {
	t.Parallel()
	clean := requireCleanRun(t, config{writes: 200, seed: 1, profile: client.ProfileWaqar, replicaCount: 1}).runData
	findFirst := func(op string) write {
		return clean.writes[slices.IndexFunc(clean.writes, func(w write) bool { return w.Op == op })]
	}
	effectIndex := func(w write) int {
		return slices.IndexFunc(clean.effects, func(e waqartest.Effect) bool { return extractMarker(e.Body) == w.Ref })
	}
	recitation, attendance, patch := findFirst(createRecitation), findFirst(putAttendance), findFirst(updateStudent)
	finalize, student := findFirst(finalizeSession), clean.writes[slices.IndexFunc(clean.writes, write.hasExternalID)]
	finalizeIndex := slices.IndexFunc(clean.effects, func(e waqartest.Effect) bool {
		return e.Operation == finalizeSession && e.ID.String() == clean.outcomes[finalize.OrderingKey].ID
	})
	dropEffect := func(e *runData, i int) { e.effects = slices.Delete(e.effects, i, i+1) }
	repeatEffect := func(e *runData, w write) {
		e.effects = slices.Insert(e.effects, effectIndex(w), e.effects[effectIndex(w)])
	}
	appendEffect := func(e *runData, w write) { e.effects = append(e.effects, e.effects[effectIndex(w)]) }
	repeatAfterServerError := func(e *runData, w write) {
		e.serverErrors = map[string]serverErrors{w.Ref: {total: 1, unsaved: 1}}
		repeatEffect(e, w)
	}
	refList := func(w write) []string { return []string{w.Ref} }

	for name, test := range map[string]struct {
		mutate   func(*runData)
		expected findings
	}{
		"a loss":          {func(e *runData) { dropEffect(e, effectIndex(patch)) }, findings{lost: refList(patch)}},
		"a lost finalize": {func(e *runData) { dropEffect(e, finalizeIndex) }, findings{lost: refList(finalize)}},
		"a loss masked by resubmission": {
			func(e *runData) { e.missingRefs = map[string]bool{patch.Ref: true} }, findings{lost: refList(patch)},
		},
		"a duplicate":        {func(e *runData) { repeatEffect(e, recitation) }, findings{duplicated: refList(recitation)}},
		"a duplicated patch": {func(e *runData) { repeatEffect(e, patch) }, findings{duplicated: refList(patch)}},
		"a reordering": {
			func(e *runData) { appendEffect(e, attendance); dropEffect(e, effectIndex(attendance)) }, findings{outOfOrder: refList(attendance)},
		},
		"another student patched": {
			func(e *runData) { e.effects[effectIndex(patch)].Path = "/v1/students/other" }, findings{mismatched: refList(patch)},
		},
		"a wrong id on the receipt": {
			func(e *runData) { e.outcomes[recitation.Ref] = outcome{State: client.Delivered, ID: "other"} },
			findings{mismatched: refList(recitation)},
		},
		"applied but stored as rejected": {
			func(e *runData) { e.outcomes[patch.Ref] = outcome{State: client.Rejected} }, findings{mismatched: refList(patch)},
		},
		"unknown without cause": {
			func(e *runData) { e.unknown = map[string]bool{patch.Ref: false} }, findings{unknownWithoutCause: refList(patch)},
		},
		"gateway: a patch reapplied": {func(e *runData) { e.usesGateway = true; repeatEffect(e, patch) }, findings{reapplied: refList(patch)}},
		"gateway: a PUT reapplied out of order": {
			func(e *runData) { e.usesGateway = true; appendEffect(e, attendance) },
			findings{reapplied: refList(attendance), outOfOrder: refList(attendance)},
		},
		"gateway: a create reapplied": {
			func(e *runData) { e.usesGateway = true; repeatEffect(e, recitation) }, findings{duplicated: refList(recitation)},
		},
		"a create reapplied after an unrecorded 500": {
			func(e *runData) { repeatAfterServerError(e, recitation) }, findings{unsaved: refList(recitation)},
		},
		"a student with an external_id reapplied after an unrecorded 500": {
			func(e *runData) { repeatAfterServerError(e, student) }, findings{duplicated: refList(student)},
		},
		"a create reapplied after a recorded 500": {
			func(e *runData) {
				stored := e.outcomes[recitation.Ref]
				stored.ServerErrors = 1
				e.outcomes[recitation.Ref] = stored
				repeatAfterServerError(e, recitation)
			},
			findings{duplicated: refList(recitation)},
		},
		"a write in another school": {
			func(e *runData) { e.effects[effectIndex(patch)].School = "other" }, findings{wrongSchool: refList(patch), lost: refList(patch)},
		},
		"a wrong id after a loss of state": {
			func(e *runData) { e.resubmittedIDs = map[string][]string{student.Ref: {"other"}} }, findings{mismatched: refList(student)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := clean
			e.effects, e.outcomes = slices.Clone(e.effects), maps.Clone(e.outcomes)
			test.mutate(&e)
			actual := verifyRun(e)
			if !reflect.DeepEqual(actual, test.expected) {
				t.Errorf("got %+v, expected %+v", actual, test.expected)
			}
			isPermitted := test.expected.outOfOrder == nil && len(test.expected.reapplied)+len(test.expected.unsaved) > 0
			if (actual.violationCount() == 0) != isPermitted {
				t.Errorf("%d violations", actual.violationCount())
			}
		})
	}
}
