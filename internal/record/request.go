package record

import (
	"slices"
	"strings"

	"github.com/google/uuid"
)

// Request is everything that is needed to send a write and to classify its response, without the
// OpenAPI document.
type Request struct {
	Operation      string
	Method, Target string
	Body           string
	// Headers are this write's own. The client's are added when it is sent.
	Headers []Header
	// Placeholders mark the ids that are not known yet, in ascending order, Target's first.
	Placeholders []Placeholder

	Scope                  string
	AuthHeader, AuthPrefix string
	Success                SuccessCriteria

	// OrderingKey groups the writes that are sent one at a time. The zero value orders nothing.
	OrderingKey OrderingKey
	// ResourceKind is the kind of resource that the write creates, if the SDK knows it.
	ResourceKind string

	// ItemKey names what a sync's write stands for within its subject, such as a recitation's key.
	ItemKey string
	// Supersedes has the refs of earlier writes that this one makes unnecessary. Each is cancelled
	// if it is found not to have been applied.
	Supersedes []string

	Creates    bool // it creates a resource
	Finalizes  bool // it also waits for earlier rejected writes with its ordering key
	Repeatable bool // applying it twice in a row has the effect of applying it once
	KeepFields bool // keyed digests of its items outlive its body
	Verify     bool // its ids are read before the first send
	Confirm    bool // it is read back after delivery
	BindsMatch bool // the duplicate check may turn it into a patch of a similar resource
}

// Header is an HTTP request header.
type Header struct{ Name, Value string }

// Placeholder is a span of the target or body that the id from another write will replace.
type Placeholder struct {
	Ref string
	// ResourceKind, if set, is what that write must create.
	ResourceKind string
	InBody       bool
	// Integer means that an id of digits goes into the body as a number.
	Integer    bool
	Start, End int
}

// SuccessCriteria says what a response must contain to prove success. Paths are in gjson syntax.
type SuccessCriteria struct {
	// Statuses are the declared statuses of success. Empty means any 2xx but 202.
	Statuses []int
	// ResourcePath is where the response must have an object. Empty means that none is required.
	ResourcePath string
	// IDPath is where the response has an id. With NeedsID it must have one, and refs resolve to it.
	IDPath  string
	NeedsID bool
	// SubjectPath is where the response may name the resource of the ordering key, and no other.
	SubjectPath string
}

// OrderingKey names a resource by its ID, or by the Ref of its create until that is delivered.
// At most one of the two is set.
type OrderingKey struct{ Kind, ID, Ref string }

// OrderingKeyOf returns the ordering key of a resource whose id is known.
func OrderingKeyOf(kind, id string) OrderingKey { return OrderingKey{Kind: kind, ID: NormalizeID(id)} }

// NormalizeID returns one spelling for all spellings of an id. Case is not significant in a UUID.
func NormalizeID(id string) string {
	if uuid.Validate(id) == nil {
		return strings.ToLower(id)
	}
	return id
}

// IsZero reports whether the key orders nothing.
func (k OrderingKey) IsZero() bool { return k.Kind == "" }

// Overhead is roughly the number of bytes that a record needs beside its request.
const Overhead = 256

// Size returns what the request counts toward the limit on pending bytes.
func (r *Request) Size() int { return len(r.Target) + len(r.Body) + Overhead }

// AppendDependencies appends the refs whose ids the request still needs.
func (r *Request) AppendDependencies(refs []string) []string {
	for _, p := range r.Placeholders {
		refs = append(refs, p.Ref)
	}
	return refs
}

// HasValidPlaceholders reports whether the placeholders ascend and lie within their texts.
func (r *Request) HasValidPlaceholders() bool {
	var targetEnd, bodyEnd int
	return !slices.ContainsFunc(r.Placeholders, func(p Placeholder) bool {
		text, end := r.Target, &targetEnd
		if p.InBody {
			text, end = r.Body, &bodyEnd
		}
		isValid := *end <= p.Start && p.Start <= p.End && p.End <= len(text)
		*end = p.End
		return !isValid
	})
}
