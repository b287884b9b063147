package outbox

// Decision is an operator's decision about a write. It is recorded in the write's history.
type Decision struct {
	// Why is the reason to record.
	Why string `json:"why,omitempty"`
	// Actor is who decided, such as a user name. It is recorded, and never erased.
	Actor string `json:"actor,omitempty"`
	// WithDependents lets Cancel also cancel the writes that need this write's id.
	WithDependents bool `json:"with_dependents,omitempty"`
	// Despite422 lets Retry repeat a write that got a 422, because the cause was not in the request.
	Despite422 bool `json:"despite_422,omitempty"`
	// Force overrides a safety check. Retry skips the duplicate check, Bind replaces an id that still
	// exists, and LiftWait accepts an API key that appears to belong to another school.
	Force bool `json:"force,omitempty"`
}

// Finding is what is known about an unknown write. The zero value means that nothing is known.
type Finding struct {
	// State is [Delivered] if the write was applied, and [Rejected] if it certainly was not.
	State State
	// ID is the id of the resource that an applied create made.
	ID string
	// Why and Actor are recorded in the write's history.
	Why, Actor string
}

// Preview is what storing a write would do.
type Preview struct {
	// Joins means that it would be deduplicated, and Corrects that it would replace a rejected or
	// cancelled write.
	Joins, Corrects bool
	// Cancelled means that it would be deduplicated against a cancelled write, and so not be sent.
	Cancelled bool
	// Err is why it would be refused.
	Err error
}
