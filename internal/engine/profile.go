package engine

import (
	"net/http"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Profile is a server's idempotency contract. All differences between servers are data here. To add
// a profile, follow "Extending" in CONTRIBUTING.md.
type Profile struct {
	Name string
	// ReplayWindow is how long the server replays a stored response.
	ReplayWindow time.Duration
	// MaxBodyBytes is the largest request whose idempotency key the server honors.
	MaxBodyBytes int
	// MaxResponseBytes is the largest response that it stores, or 0 if no limit is stated.
	MaxResponseBytes int

	inProgress, keyReused documentedError
	// replaysAllWrites is false if a replay is promised for creates only.
	replaysAllWrites bool
	// storesNoServerError means that no 5xx is replayed. Otherwise only a 500 is assumed to come from
	// behind the idempotency layer.
	storesNoServerError bool
	// abandonedStatuses mean that the write may still finish, with no response stored.
	abandonedStatuses []int
	// storesDenials means that a 401 or 403 is replayed like any other response.
	storesDenials bool
}

type documentedError struct {
	status int
	code   string
}

var profiles = []Profile{{
	Name:             "waqar",
	ReplayWindow:     7 * 24 * time.Hour,
	MaxBodyBytes:     1 << 20,
	inProgress:       documentedError{http.StatusConflict, "idempotency_request_in_progress"},
	keyReused:        documentedError{http.StatusConflict, "idempotency_key_conflict"},
	replaysAllWrites: true,
}, {
	Name:                "api360",
	ReplayWindow:        24 * time.Hour,
	MaxBodyBytes:        64_000,
	MaxResponseBytes:    64_000,
	inProgress:          documentedError{http.StatusConflict, "idempotency_key_conflict"},
	keyReused:           documentedError{http.StatusUnprocessableEntity, "idempotency_key_mismatch"},
	storesNoServerError: true,
	abandonedStatuses:   []int{http.StatusBadGateway, http.StatusGatewayTimeout},
	storesDenials:       true,
}}

// LookupProfile returns the profile with this name.
func LookupProfile(name string) (Profile, error) {
	var names []string
	for _, p := range profiles {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Profile{}, outbox.Invalid("profile", quoteValue(name)+" is not a profile: use "+strings.Join(names, " or "))
}

func (p *Profile) mayReplay(r *record.Record) bool {
	return p.replaysAllWrites || r.Creates || r.Repeatable
}
