package outbox

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
)

// Sentinels for [errors.Is]. One error can match several. Package client documents each.
var (
	ErrInvalid     = errors.New("invalid input")
	ErrRefConflict = errors.New("the ref names a different write")
	ErrErased      = errors.New("the student has been erased")
	ErrFull        = errors.New("the outbox is full")
	ErrNotStored   = errors.New("nothing was stored")
	ErrMaybeStored = errors.New("it may or may not be stored: submit it again with the same ref")

	ErrPending     = errors.New("stored but not yet delivered")
	ErrRejected    = errors.New("rejected")
	ErrUnknown     = errors.New("it is unknown whether the write was applied")
	ErrCancelled   = errors.New("cancelled")
	ErrNeedsPerson = errors.New("an operator is needed")

	ErrUnprocessable = errors.New("the server found the input invalid")
	ErrLifecycle     = errors.New("the resource's state forbids the write")
	ErrKeyConflict   = errors.New("the server has seen the idempotency key with another request")
	ErrAuth          = errors.New("the API key was refused")
	ErrNotFound      = errors.New("not found")
	ErrAlreadyExists = errors.New("the resource already exists")

	ErrNoSuchRef  = errors.New("no write has this ref")
	ErrWrongState = errors.New("not allowed in the write's state")

	ErrClosed      = errors.New("the outbox is closed")
	ErrLocked      = errors.New("the outbox is open in another process")
	ErrDamaged     = errors.New("the outbox is damaged")
	ErrNewerFormat = errors.New("the outbox was written by a newer release")
	ErrPinned      = errors.New("the outbox belongs to another server, profile or school")

	ErrEncryptionKey = errors.New("the encryption key is missing or wrong")
)

// Error is the SDK's error. Its text omits the server's messages, which can quote children's data;
// they are in Problem.
type Error struct {
	// Ref is the write that the error is about, if any.
	Ref string
	// State is that write's state, or 0 if it is not stored.
	State State
	Problem

	text  string
	kinds []error
}

// NewError returns an error that matches each of kinds with [errors.Is]. In text, put refs and
// nothing else in double quotes: [Error.LogValue] redacts quoted text.
func NewError(text string, kinds ...error) *Error { return &Error{text: text, kinds: kinds} }

// Invalid returns the error for input that is refused before it is stored.
func Invalid(field, message string) *Error { return InvalidFields([]FieldError{{field, message}}) }

// InvalidFields is [Invalid] for several fields.
func InvalidFields(fields []FieldError) *Error {
	texts := make([]string, len(fields))
	for i, f := range fields {
		texts[i] = f.Field + ": " + f.Message
	}
	return &Error{Fields: fields, text: strings.Join(texts, "; "), kinds: []error{ErrInvalid, ErrNotStored}}
}

// WithRef sets Ref and returns e.
func (e *Error) WithRef(ref string) *Error {
	e.Ref = ref
	return e
}

// WithCause returns a copy of e that also matches cause, with a prefix and cause appended to its text.
func (e *Error) WithCause(prefix string, cause error) *Error {
	extended := *e
	extended.text = fmt.Sprintf("%s; %s%v", e.text, prefix, cause)
	extended.kinds = append(slices.Clip(e.kinds), cause)
	return &extended
}

func (e *Error) Error() string {
	if e.Ref == "" {
		return e.text
	}
	return fmt.Sprintf("write %q: %s", e.Ref, e.text)
}

// Unwrap returns the sentinels and causes that the error matches.
func (e *Error) Unwrap() []error { return e.kinds }

var quotedRef = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// LogValue omits the server's messages from structured logs, and refs, which could name a child.
func (e *Error) LogValue() slog.Value {
	return slog.StringValue(quotedRef.ReplaceAllString(e.text, "[ref]"))
}
