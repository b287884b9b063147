package outbox

import (
	"fmt"
	"time"
)

// Reason is why a write is not being sent now.
type Reason string

// The reasons for a [Hold].
const (
	HoldInFlight    Reason = "in_flight"    // a request is in flight
	HoldBackoff     Reason = "backoff"      // the last attempt failed
	HoldFailing     Reason = "failing"      // attempts have failed for 15 minutes although the API is reachable
	HoldRetryAfter  Reason = "retry_after"  // the server sent Retry-After
	HoldQuota       Reason = "quota"        // a 429
	HoldPaused      Reason = "paused"       // a 401 or 403
	HoldWrongSchool Reason = "wrong_school" // the API key cannot see what this outbox has delivered
	HoldNoKey       Reason = "no_key"       // the credential source returns no key
	HoldOutage      Reason = "outage"       // the circuit breaker is open
	HoldCredential  Reason = "credential"   // it is in doubt under another API key
	HoldBehind      Reason = "behind"       // another write must be sent first
	HoldRestore     Reason = "restore"      // a restore has not been acknowledged
	HoldChecking    Reason = "checking"     // a read may still settle it

	HoldOperatorPause Reason = "operator_pause" // an operator has paused delivery
)

var reasonTexts = map[Reason]string{
	HoldInFlight:    "a request is in flight",
	HoldBackoff:     "backing off after a failure",
	HoldFailing:     "it has been failing for over 15 minutes although the API is reachable",
	HoldRetryAfter:  "the server sent Retry-After",
	HoldQuota:       "the API key is over its quota",
	HoldPaused:      "the server refuses the API key or its scope",
	HoldWrongSchool: "the API key appears to belong to another school: the ids that this outbox delivered give 404",
	HoldNoKey:       "the credential source returns no key",
	HoldOutage:      "the server is not responding",
	HoldCredential:  "it may have been applied under another API key, and only that key can replay it",
	HoldBehind:      "it waits for another write",
	HoldRestore:     "new creates wait until the restore is acknowledged",
	HoldChecking:    "a read may still settle it",

	HoldOperatorPause: "an operator has paused the outbox",
}

// Hold describes what a write is waiting for.
type Hold struct {
	Reason Reason `json:"reason"`
	// Until is the earliest time of the next attempt, if that is known.
	Until time.Time `json:"until,omitzero"`
	// Ref is the write that blocks this one. Cause is the write at the root of that chain, if it is stuck.
	Ref   string `json:"ref,omitempty"`
	Cause string `json:"cause,omitempty"`
	// NeedsPerson means that the write is not expected to be delivered without an operator.
	NeedsPerson bool `json:"needs_person,omitempty"`
	// Denied means that this write, or one that blocks it, is paused because of its API key.
	Denied bool `json:"denied,omitempty"`
}

func (h *Hold) String() string {
	switch {
	case h.Cause != "":
		return fmt.Sprintf("it waits for %q, which is stuck", h.Cause)
	case h.Ref != "":
		return fmt.Sprintf("it waits for %q", h.Ref)
	case !h.Until.IsZero():
		return reasonTexts[h.Reason] + "; next attempt at " + h.Until.Format(time.RFC3339)
	}
	return reasonTexts[h.Reason]
}
