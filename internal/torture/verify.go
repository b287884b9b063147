//go:build unix

package main

import (
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// runData is the data that a run collects for verification. The maps are keyed by ref.
type runData struct {
	usesGateway, isWriteOnly bool
	writes                   []write
	effects                  []waqartest.Effect

	acknowledged map[string]bool
	// missingRefs holds the writes that were acknowledged, and later not found in the store.
	missingRefs map[string]bool
	// unknown writes needed an operator. The value is true if the write received a 500, 502 or 504.
	unknown      map[string]bool
	serverErrors map[string]serverErrors
	// resubmittedIDs holds the id that a create had after each loss of state.
	resubmittedIDs map[string][]string
	// outcomes holds the final stored states. It is nil if the run ended early.
	outcomes map[string]outcome
}

// findings lists refs. The first group are violations; the second are what the server's contract permits.
type findings struct {
	lost, duplicated, outOfOrder, wrongSchool []string
	// mismatched writes were applied to the wrong resource, or have a wrong stored state or id.
	mismatched          []string
	unknownWithoutCause []string

	unknownAfterServerError []string
	// reapplied are patches, PUTs and finalizes that were applied again in order, which changes nothing.
	reapplied []string
	// unsaved are creates that were applied again after a 500 or 504 that the server did not save and no
	// process recorded. No client can detect that, unless it can read an external_id.
	unsaved []string
}

func (v findings) violationCount() int {
	return len(v.lost) + len(v.duplicated) + len(v.outOfOrder) + len(v.wrongSchool) + len(v.mismatched) + len(v.unknownWithoutCause)
}

func verifyRun(e runData) (v findings) {
	effects := v.groupEffects(e)
	for _, w := range e.writes {
		writeEffects := effects[w.Ref]
		if e.missingRefs[w.Ref] || e.acknowledged[w.Ref] && len(writeEffects) == 0 {
			v.lost = append(v.lost, w.Ref)
		}
		if len(writeEffects) > 1 {
			v.classifyRepeats(e, w, len(writeEffects)-1)
		}
		if len(writeEffects) > 0 && (!hasCorrectIDs(w, effects) || !hasCorrectOutcome(e, w, writeEffects)) {
			v.mismatched = append(v.mismatched, w.Ref)
		}
		if hasServerError, wasUnknown := e.unknown[w.Ref]; hasServerError {
			v.unknownAfterServerError = append(v.unknownAfterServerError, w.Ref)
		} else if wasUnknown {
			v.unknownWithoutCause = append(v.unknownWithoutCause, w.Ref)
		}
	}
	return v
}

// groupEffects groups the effects by ref, and records those applied after a later write with the same ordering key.
func (v *findings) groupEffects(e runData) map[string][]waqartest.Effect {
	indexOf, finalizeOf := map[string]int{}, map[string]string{}
	for i, w := range e.writes {
		indexOf[w.Ref] = i
		if w.Op == finalizeSession {
			finalizeOf[w.OrderingKey] = w.Ref
		}
	}
	effects := map[string][]waqartest.Effect{}
	creatorOf, maxIndex := map[client.ID]string{}, map[string]int{}
	for _, effect := range e.effects {
		ref := extractMarker(effect.Body)
		switch effect.Operation {
		case createSession:
			creatorOf[effect.ID] = ref
		case finalizeSession: // its body has no field for a marker
			ref = finalizeOf[creatorOf[effect.ID]]
		}
		i, planned := indexOf[ref]
		if !planned || e.writes[i].Op != effect.Operation {
			v.mismatched = append(v.mismatched, effect.Operation+" "+effect.Path)
			continue
		}
		if effect.School != extractSchool(ref) {
			v.wrongSchool = append(v.wrongSchool, ref)
			continue
		}
		effects[ref] = append(effects[ref], effect)
		orderingKey := e.writes[i].OrderingKey
		if i < maxIndex[orderingKey] {
			v.outOfOrder = append(v.outOfOrder, ref)
		}
		maxIndex[orderingKey] = max(maxIndex[orderingKey], i)
	}
	return effects
}

func (v *findings) classifyRepeats(e runData, w write, repeats int) {
	injected := e.serverErrors[w.Ref]
	unrecordedCount := min(injected.unsaved, injected.total-e.outcomes[w.Ref].ServerErrors)
	switch {
	case !w.creates() && (e.usesGateway || repeats <= injected.unsaved):
		v.reapplied = append(v.reapplied, w.Ref)
	case w.creates() && repeats <= unrecordedCount && (!w.hasExternalID() || e.isWriteOnly):
		v.unsaved = append(v.unsaved, w.Ref)
	default:
		v.duplicated = append(v.duplicated, w.Ref)
	}
}

// hasCorrectIDs reports whether each ref in w reached the server as the id of the resource that it names.
func hasCorrectIDs(w write, effects map[string][]waqartest.Effect) bool {
	containsID := func(text, ref string) bool {
		return slices.ContainsFunc(effects[ref], func(created waqartest.Effect) bool { return strings.Contains(text, created.ID.String()) })
	}
	for _, effect := range effects[w.Ref] {
		if w.OrderingKey != w.Ref && !containsID(effect.Path, w.OrderingKey) {
			return false
		}
		if slices.ContainsFunc(w.Students, func(student string) bool { return !containsID(effect.Body, student) }) {
			return false
		}
	}
	return true
}

// hasCorrectOutcome reports whether an applied write is stored as delivered, with the server's id.
func hasCorrectOutcome(e runData, w write, writeEffects []waqartest.Effect) bool {
	if e.outcomes == nil {
		return true
	}
	stored := e.outcomes[w.Ref]
	isWrongID := func(id string) bool {
		return !slices.ContainsFunc(writeEffects, func(created waqartest.Effect) bool { return created.ID.String() == id })
	}
	return stored.State == client.Delivered && (!w.creates() || !isWrongID(stored.ID)) && !slices.ContainsFunc(e.resubmittedIDs[w.Ref], isWrongID)
}
