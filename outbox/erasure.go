package outbox

// Erasure is what erasing a student did, or in a preview what it would do.
type Erasure struct {
	// Refs and IDs are the student's names in the outbox and in Waqar.
	Refs []string `json:"refs"`
	IDs  []string `json:"ids"`
	// Erased has the refs of the writes whose requests, responses and digests are erased. Cancelled
	// has those among them that were queued or rejected, and so are never applied.
	Erased    []string `json:"erased"`
	Cancelled []string `json:"cancelled"`
	// Blocked has the writes that still hold the student's data. Erase again once they are cleared.
	Blocked []BlockedErasure `json:"blocked"`
	// Remains describes, in English, the copies that an erasure cannot reach.
	Remains []string `json:"remains"`
}

// BlockedErasure is a write that cannot be erased yet.
type BlockedErasure struct {
	Ref   string `json:"ref"`
	State State  `json:"state"`
	// Step says, in English, why it is kept and what clears it.
	Step string `json:"step"`
}
