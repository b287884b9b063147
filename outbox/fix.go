package outbox

import (
	"net/http"
	"strings"
)

// Action is a step that an operator can take.
type Action string

// The actions of a [Fix]. The comments name the methods of client.Writes.
const (
	ActionInspect            Action = "inspect"             // Request, and the receipt's Problem
	ActionInspectBlocker     Action = "inspect_blocker"     // Get of the hold's Cause
	ActionCorrect            Action = "correct"             // submit new content under the same ref
	ActionRetry              Action = "retry"               // Retry
	ActionForceRetry         Action = "force_retry"         // Retry with Force
	ActionBind               Action = "bind"                // Bind
	ActionCancel             Action = "cancel"              // Cancel
	ActionResolveApplied     Action = "resolve_applied"     // Resolve as applied
	ActionResolveNotApplied  Action = "resolve_not_applied" // Resolve as not applied
	ActionStop               Action = "stop"                // Stop
	ActionLiftWait           Action = "lift_wait"           // LiftWait
	ActionForceLiftWait      Action = "force_lift_wait"     // LiftWait with Force
	ActionUseOtherKey        Action = "use_other_key"       // open the client with another API key
	ActionCheckServer        Action = "check_server"        // Client.CheckAccess
	ActionAcknowledgeRestore Action = "acknowledge_restore" // AcknowledgeRestore
	ActionUnpause            Action = "unpause"             // Unpause
)

// Fix is a suggested action for a stuck write.
type Fix struct {
	Action Action `json:"action"`
	// When is the condition or purpose of the action, in English.
	When string `json:"when"`
	// NeedsID means that the action takes a resource's id. ID is the suggested one, if there is any.
	NeedsID bool   `json:"needs_id,omitempty"`
	ID      string `json:"id,omitempty"`
}

func newFix(action Action, when string) Fix { return Fix{Action: action, When: when} }

// SuggestFixes returns what an operator can do about a write. It returns nil for a group, and for a
// write that is resolved or progressing.
func (r Receipt) SuggestFixes() []Fix {
	var problem Problem
	if r.Problem != nil {
		problem = *r.Problem
	}
	switch {
	case r.Parts != nil:
		return nil
	case r.State == Rejected:
		return problem.suggestRejectedFixes()
	case r.State == Unknown:
		applied := Fix{ActionResolveApplied, "if it was applied", strings.HasPrefix(r.Operation, "create") || problem.SuggestedID != "", problem.SuggestedID}
		if applied.ID != "" {
			applied.When = "if it created the matching resource"
		}
		return []Fix{newFix(ActionInspect, "to see what to look for in Waqar"), applied, newFix(ActionResolveNotApplied, "if it was certainly not applied")}
	case r.Hold == nil:
		return nil
	case r.Hold.Reason == HoldFailing && r.State == Sending:
		return append(r.Hold.SuggestFixes(), newFix(ActionStop, "to end its replays and resolve it manually"))
	case r.Hold.Reason == HoldFailing:
		return append(r.Hold.SuggestFixes(), newFix(ActionCancel, "to cancel it"))
	}
	return r.Hold.SuggestFixes()
}

func (p Problem) needsCorrection() bool {
	return p.Status == http.StatusUnprocessableEntity || p.Status == http.StatusRequestEntityTooLarge || p.Code == CodeTooLarge
}

func (p Problem) suggestRejectedFixes() []Fix {
	fixes := []Fix{newFix(ActionInspect, "to read the request and the response")}
	switch {
	case p.Code == CodeAlreadyExists && p.SuggestedID != "":
		fixes = append(fixes, Fix{ActionBind, "if the existing resource is the same one", true, p.SuggestedID},
			newFix(ActionForceRetry, "if it is a different one, to create both"))
	case p.needsCorrection():
		fixes = append(fixes, newFix(ActionCorrect, "to correct it, under the same ref"))
	default:
		fixes = append(fixes, newFix(ActionRetry, "if the cause is fixed"))
	}
	return append(fixes, newFix(ActionCancel, "to cancel it"))
}

// SuggestFixes returns what an operator can do about the hold, or nil if it ends by itself.
func (h *Hold) SuggestFixes() []Fix {
	if h.Cause != "" {
		return []Fix{newFix(ActionInspectBlocker, "to see what blocks it")}
	}
	checkServer := newFix(ActionCheckServer, "to check the key and the server")
	switch h.Reason {
	case HoldCredential:
		return []Fix{newFix(ActionUseOtherKey, "with the API key that sent it"), newFix(ActionStop, "if that key is unavailable, to resolve it manually")}
	case HoldWrongSchool:
		return []Fix{newFix(ActionUseOtherKey, "with this school's API key"), newFix(ActionForceLiftWait, "if the key is certainly this school's")}
	case HoldRestore:
		return []Fix{newFix(ActionAcknowledgeRestore, "once later creates cannot be sent again")}
	case HoldOperatorPause:
		return []Fix{newFix(ActionUnpause, "to restart delivery")}
	case HoldPaused:
		return []Fix{checkServer, newFix(ActionLiftWait, "once the key is fixed, to retry now")}
	case HoldFailing:
		return []Fix{newFix(ActionInspect, "to read the request and the response"), newFix(ActionLiftWait, "once the cause is fixed, to retry now")}
	case HoldOutage, HoldNoKey:
		return []Fix{checkServer}
	case HoldRetryAfter, HoldQuota:
		if h.NeedsPerson || h.Reason == HoldRetryAfter {
			return []Fix{newFix(ActionLiftWait, "if the delay is incorrect")}
		}
	}
	return nil
}
