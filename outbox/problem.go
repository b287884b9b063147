package outbox

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// Problem describes why a request was refused or is failing. Keys are redacted from it, but the
// server's messages can quote children's data.
type Problem struct {
	// Status is the HTTP status, or 0 if there was no response.
	Status    int          `json:"status,omitempty"`
	Code      string       `json:"code,omitempty"`
	Message   string       `json:"message,omitempty"`
	RequestID string       `json:"request_id,omitempty"`
	Fields    []FieldError `json:"fields,omitempty"`
	// SuggestedID is the id of an existing resource that matches a rejected or unknown create.
	SuggestedID string `json:"suggested_id,omitempty"`
}

// FieldError describes what is wrong with one field, such as "records[3].status".
type FieldError struct {
	Field   string `json:"field"`
	Message string `json:"message"`
}

// The codes of problems that the SDK detects by itself. They are stored, so they never change.
const (
	CodeAlreadyExists         = "already_exists"         // the school has the resource that a create would make
	CodePrerequisiteNotFound  = "prerequisite_not_found" // an id in the request is not in the school
	CodePrerequisiteCancelled = "prerequisite_cancelled" // the request needs the id of a cancelled write
	CodeOvertaken             = "overtaken"              // the request would overwrite a later write
	CodeTooLarge              = "too_large"              // the body exceeds the profile's or a proxy's limit
	CodeDeclaredNotApplied    = "declared_not_applied"   // an operator or reconciler said so
	CodeMatchFound            = "match_found"            // a create is in doubt, and a matching resource exists
	CodeLookupImpossible      = "lookup_impossible"      // a create got a 500, and its effect cannot be read
	CodeWindowEnded           = "window_ended"           // the replay window ended
	CodeNoReplayPromised      = "no_replay_promised"     // the server does not replay this kind of request
	CodeReplaysStopped        = "replays_stopped"        // an operator stopped the replays
	CodeStoreMoved            = "store_moved"            // the store was pinned to another URL
	CodeRestoredWithoutKey    = "restored_without_key"   // restored from a backup, and not safe to replay
)

// identifier matches codes and field paths, and not prose, in which a server may echo a name.
var identifier = regexp.MustCompile(`^[a-z/][a-z0-9_./\[\]]{0,63}$`)

const maxSummaryFields = 5

// Summary returns the part of the problem that is safe to log.
func (p Problem) Summary() string {
	words := []string{p.Message} // without a status, the message is the SDK's own
	if p.Status != 0 {
		words[0] = fmt.Sprint("HTTP ", p.Status)
		if identifier.MatchString(p.Code) {
			words = append(words, p.Code)
		}
	}
	var fields []string
	for _, f := range p.Fields[:min(len(p.Fields), maxSummaryFields)] {
		if identifier.MatchString(f.Field) {
			fields = append(fields, f.Field)
		}
	}
	if len(fields) > 0 {
		words = append(words, "("+strings.Join(fields, ", ")+")")
	}
	return strings.Join(words, " ")
}

// Sentinels returns the sentinels that a request's error matches if it was refused for this problem.
func (p Problem) Sentinels() []error {
	switch {
	case p.Status == http.StatusUnprocessableEntity:
		return []error{ErrUnprocessable}
	case p.Status == http.StatusConflict:
		return []error{ErrLifecycle}
	case p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden:
		return []error{ErrAuth}
	case p.Status == http.StatusNotFound || p.Code == CodePrerequisiteNotFound:
		return []error{ErrNotFound}
	case p.Code == CodeAlreadyExists:
		return []error{ErrAlreadyExists}
	}
	return nil
}
