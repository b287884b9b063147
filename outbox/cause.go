package outbox

import (
	"regexp"
	"strconv"
)

// Cause is a group of writes that are stuck for one reason: rejected or unknown writes with one
// operation and code, or pending writes with one hold.
type Cause struct {
	// State is [Rejected] or [Unknown], or 0 if Hold is set.
	State State `json:"state,omitzero"`
	// Operation and Code are empty in the group that counts the remainder of a state. There is such a
	// group only if the outbox has had over 64 causes at once.
	Operation string `json:"operation,omitempty"`
	// Code is the [Problem.CauseCode] of the writes, and Status its HTTP status or 0.
	Code   string `json:"code,omitempty"`
	Status int    `json:"status,omitempty"`
	// Hold is what the pending writes wait for. Ref names one of them, if one was found.
	Hold *Hold  `json:"hold,omitempty"`
	Ref  string `json:"ref,omitempty"`

	Count int `json:"count"`
	// Blocked counts the pending writes that wait for the group's writes, directly or not. It is a
	// lower bound if BlockedIsPartial, because only a limited number of writes is read.
	Blocked          int  `json:"blocked"`
	BlockedIsPartial bool `json:"blocked_is_partial,omitempty"`
}

// Filter selects the writes of a rejected or unknown group. For a hold it selects all pending writes.
func (c Cause) Filter() Filter {
	if c.Hold != nil {
		return Filter{States: []State{Queued, Sending}}
	}
	return Filter{States: []State{c.State}, Operation: c.Operation, Code: c.Code}
}

// SuggestFixes returns what an operator can do about the group, the most likely action first. A fix
// with NeedsID takes each write's suggested id.
func (c Cause) SuggestFixes() []Fix {
	inspect := newFix(ActionInspect, "to review them")
	cancel := newFix(ActionCancel, "to cancel them")
	switch {
	case c.Hold != nil:
		return c.Hold.SuggestFixes()
	case c.Code == "":
		return []Fix{inspect}
	case c.State == Unknown && c.Code == CodeMatchFound:
		return []Fix{{Action: ActionResolveApplied, When: "if they created the matching resources", NeedsID: true}, inspect}
	case c.State == Unknown:
		return []Fix{inspect, newFix(ActionResolveNotApplied, "if they were certainly not applied")}
	case c.Code == CodeAlreadyExists:
		return []Fix{inspect, newFix(ActionForceRetry, "if the existing resources are different ones"), cancel}
	case c.Code == CodeOvertaken || c.Code == CodePrerequisiteCancelled:
		return []Fix{cancel, inspect}
	case Problem{Status: c.Status, Code: c.Code}.needsCorrection():
		return []Fix{newFix(ActionCorrect, "to edit them, and then send the file"), cancel}
	}
	return []Fix{newFix(ActionRetry, "if the cause is fixed"), cancel}
}

// codePattern matches codes and not prose, in which a server may echo a name.
var codePattern = regexp.MustCompile(`^[\w./-]{1,64}$`)

// CauseCode returns the value by which problems are grouped: "STATUS:CODE" for a response, such as
// "422:validation_failed", and otherwise the SDK's code. "none" stands for a missing code.
func (p Problem) CauseCode() string {
	code := p.Code
	if !codePattern.MatchString(code) {
		code = "none"
	}
	if p.Status == 0 {
		return code
	}
	return strconv.Itoa(p.Status) + ":" + code
}
