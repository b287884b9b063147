package client

import "github.com/waqargo/waqar-go/outbox"

// Error is the SDK's error type, for [errors.As]. It has the write's Ref and State, the HTTP
// Status, and the invalid Fields. Its text has the ref, but no key, submitted value or server
// message; slog omits the ref too. See [outbox.Error].
type Error = outbox.Error

// FieldError describes one invalid field, such as "records[3].status". See [outbox.FieldError].
type FieldError = outbox.FieldError

// Sentinels for [errors.Is]. One error can match several.
var (
	// ErrNotStored means that the submission was not accepted. Unless the context ended, the error also
	// matches a cause such as [ErrInvalid], [ErrRefConflict], [ErrFull] or [ErrClosed].
	ErrNotStored = outbox.ErrNotStored

	// ErrInvalid means that the input failed validation. The [Error]'s Fields name the causes.
	ErrInvalid = outbox.ErrInvalid

	// ErrRefConflict means that the ref already names a write with other content. To correct a write,
	// see [Writes].
	ErrRefConflict = outbox.ErrRefConflict

	// ErrErased means that the write mentions a student who has been erased; see [Client.EraseStudent].
	ErrErased = outbox.ErrErased

	// ErrFull means that the pending writes have reached the limit of [WithMaxPendingBytes].
	ErrFull = outbox.ErrFull

	// ErrClosed means that the client has stopped, as after [Client.Close].
	ErrClosed = outbox.ErrClosed

	// ErrMaybeStored means that the store failed during the commit. Submit again with the same ref, or
	// check with [Writes.Get].
	ErrMaybeStored = outbox.ErrMaybeStored

	// ErrPending means that the write is stored, and is sent whenever a client is open; see
	// [Writes.Wait].
	ErrPending = outbox.ErrPending

	// ErrRejected means that the write was certainly not applied. Correct it under the same ref, or see
	// [Writes.Retry].
	ErrRejected = outbox.ErrRejected

	// ErrUnknown means that the write may have been applied, and no replay can tell; see
	// [Writes.Resolve].
	ErrUnknown = outbox.ErrUnknown

	// ErrCancelled means that the write was withdrawn by [Writes.Cancel], and was not applied.
	ErrCancelled = outbox.ErrCancelled

	// ErrNeedsPerson means that the write will not progress without an operator; see [Writes].
	ErrNeedsPerson = outbox.ErrNeedsPerson

	// ErrUnprocessable means that the server responded 422. On a write it comes with [ErrRejected].
	ErrUnprocessable = outbox.ErrUnprocessable

	// ErrLifecycle means that the server responded 409, as for a write to a finalized session. It comes
	// with [ErrRejected].
	ErrLifecycle = outbox.ErrLifecycle

	// ErrKeyConflict means that the server has seen the idempotency key with another request. It comes
	// with [ErrUnknown].
	ErrKeyConflict = outbox.ErrKeyConflict

	// ErrAuth means that the server responded 401 or 403. On a write it comes with [ErrPending].
	ErrAuth = outbox.ErrAuth

	// ErrNotFound means that the server responded 404, or that [WithVerification] found an id missing.
	ErrNotFound = outbox.ErrNotFound

	// ErrAlreadyExists means that a create was not sent, because the school has the resource. It comes
	// with [ErrRejected], and the [Error]'s SuggestedID names the resource; see [Writes.Bind].
	ErrAlreadyExists = outbox.ErrAlreadyExists

	// ErrNoSuchRef means that no stored write has the ref given to a method of [Writes].
	ErrNoSuchRef = outbox.ErrNoSuchRef

	// ErrWrongState means that the decision is not safe in the write's [State].
	ErrWrongState = outbox.ErrWrongState

	// ErrLocked means that another process has the file given to [Open].
	ErrLocked = outbox.ErrLocked

	// ErrDamaged means that the store is corrupt; see [Client.Verify] and [Restore].
	ErrDamaged = outbox.ErrDamaged

	// ErrNewerFormat means that [Open] found a store written by a newer release.
	ErrNewerFormat = outbox.ErrNewerFormat

	// ErrEncryptionKey means that the outbox is encrypted and its key was not given, or that a key was
	// given and the outbox is not encrypted. Nothing has been changed; see [WithEncryption].
	ErrEncryptionKey = outbox.ErrEncryptionKey

	// ErrPinned means that the store belongs to another URL, profile or school; see [WithMoveFrom].
	ErrPinned = outbox.ErrPinned

	// ErrUnavailable means that a database could not be reached, or that the disk is full;
	// see [Client.Health]. A commit
	// may or may not have happened.
	ErrUnavailable = outbox.ErrUnavailable

	// ErrContended means that a concurrent transaction used the same ref, and nothing was committed.
	// Run the transaction given to [In] again.
	ErrContended = outbox.ErrContended
)

// NewError returns an [*Error] that matches each of sentinels, for tests and fakes. Set its Ref, State
// and Problem as needed.
func NewError(text string, sentinels ...error) *Error { return outbox.NewError(text, sentinels...) }
