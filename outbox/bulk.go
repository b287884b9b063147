package outbox

// BulkPlan is the preview of one action on many writes. It is plain data, so it can be stored or
// encoded until an operator confirms it.
type BulkPlan struct {
	// Action is [ActionRetry], [ActionCancel], [ActionResolveApplied] or [ActionResolveNotApplied].
	Action   Action   `json:"action"`
	Decision Decision `json:"decision"`
	// Writes are the selected writes that allow the action, in the order in which it is applied.
	Writes []PlannedWrite `json:"writes"`
	// Dependents are the other writes that [Decision.WithDependents] cancels with them.
	Dependents []PlannedWrite `json:"dependents,omitempty"`
	// Refusals are the selected writes that do not allow the action.
	Refusals []Refusal `json:"refusals,omitempty"`
	// Next is set if [Filter.Limit] ended the selection. RemainingCount is then an upper bound on the
	// matching writes that were not selected. It comes from counters, which ignore times and refs.
	Next           string `json:"next,omitempty"`
	RemainingCount int    `json:"remaining,omitempty"`
}

// PlannedWrite is a write as it was previewed.
type PlannedWrite struct {
	Ref string `json:"ref"`
	// Revision is opaque. It changes with the write's state, content or suggested id.
	Revision string `json:"revision"`
}

// Refusal is why an action was not applied to a write.
type Refusal struct {
	Ref    string `json:"ref"`
	Reason string `json:"reason"`
}

// BulkResult is the effect of applying a [BulkPlan].
type BulkResult struct {
	// AppliedCount counts the changed writes, including dependents.
	AppliedCount int `json:"applied"`
	// Refusals are the planned writes that changed after the preview, or no longer allow the action.
	Refusals []Refusal `json:"refusals,omitempty"`
}
