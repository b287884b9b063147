package outbox

import (
	"fmt"
	"slices"
)

// State is the delivery state of a write.
type State uint8

// The states of a write. Their numbers are part of the stored format.
const (
	Queued    State = iota + 1 // no attempt can have been applied
	Sending                    // an attempt may have been applied; only the identical request may follow
	Delivered                  // applied
	Rejected                   // certainly not applied
	Unknown                    // may have been applied, and no replay can tell
	Cancelled                  // withdrawn while certainly not applied
)

var stateNames = [...]string{"", "queued", "sending", "delivered", "rejected", "unknown", "cancelled"}

func (s State) String() string {
	if int(s) >= len(stateNames) {
		return fmt.Sprintf("State(%d)", uint8(s))
	}
	return stateNames[s]
}

// Pending reports whether the state is [Queued] or [Sending].
func (s State) Pending() bool { return s == Queued || s == Sending }

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText parses a state's name.
func (s *State) UnmarshalText(name []byte) error {
	i := slices.Index(stateNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("%q is not a state: use one of %v", name, stateNames[1:])
	}
	*s = State(i)
	return nil
}
