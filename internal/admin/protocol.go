package admin

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io/fs"
	"slices"
	"unicode/utf8"

	"github.com/waqargo/waqar-go/client"
)

// A request is POST /v1/NAME, with the operation's input as its JSON body. The response is JSON
// Lines: one frame for each output, then one error frame if the operation failed. An owner that
// shuts down during an operation aborts the response, so a truncated stream is never a success.
const pathPrefix = "/v1/"

// frame is one line of a response.
type frame[Out any] struct {
	Output Out          `json:"output"`
	Error  *remoteError `json:"error"`
}

// wireOptions make the encoding lossless. JSON strings cannot hold invalid UTF-8, which a file path
// or a response header may contain, and the encoder reformats raw JSON, whose exact bytes are
// stored and sent. Both are transferred as base64.
var wireOptions = json.JoinOptions(
	json.OmitZeroStructFields(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(func(encoder *jsontext.Encoder, text string) error {
			if utf8.ValidString(text) {
				return errors.ErrUnsupported // selects the default encoding
			}
			return json.MarshalEncode(encoder, rawBytes{[]byte(text)})
		}),
		json.MarshalToFunc(func(encoder *jsontext.Encoder, value jsontext.Value) error {
			return json.MarshalEncode(encoder, rawBytes{value})
		}),
	)),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(decodeRawBytes[string]),
		json.UnmarshalFromFunc(decodeRawBytes[jsontext.Value]),
	)),
)

type rawBytes struct {
	Base64 []byte `json:"base64"`
}

func decodeRawBytes[T ~string | ~[]byte](decoder *jsontext.Decoder, value *T) error {
	if decoder.PeekKind() != '{' {
		return errors.ErrUnsupported // selects the default decoding
	}
	var raw rawBytes
	err := json.UnmarshalDecode(decoder, &raw)
	*value = T(raw.Base64)
	return err
}

// sentinels are the errors that [errors.Is] matches across the socket, by their names on the wire.
var sentinels = map[string]error{
	"invalid": client.ErrInvalid, "ref_conflict": client.ErrRefConflict, "full": client.ErrFull,
	"not_stored": client.ErrNotStored, "maybe_stored": client.ErrMaybeStored,

	"pending": client.ErrPending, "rejected": client.ErrRejected, "unknown": client.ErrUnknown,
	"cancelled": client.ErrCancelled, "needs_person": client.ErrNeedsPerson,

	"unprocessable": client.ErrUnprocessable, "lifecycle": client.ErrLifecycle, "key_conflict": client.ErrKeyConflict,
	"auth": client.ErrAuth, "not_found": client.ErrNotFound, "already_exists": client.ErrAlreadyExists,

	"no_such_ref": client.ErrNoSuchRef, "wrong_state": client.ErrWrongState, "needs_confirmation": client.ErrNeedsConfirmation,

	"closed": client.ErrClosed, "locked": client.ErrLocked, "damaged": client.ErrDamaged,
	"newer_format": client.ErrNewerFormat, "pinned": client.ErrPinned,
	"erased": client.ErrErased, "encryption_key": client.ErrEncryptionKey,

	"file_exists": fs.ErrExist, "file_not_found": fs.ErrNotExist, "permission": fs.ErrPermission,
}

// remoteError is the wire form of an error.
type remoteError struct {
	Message   string   `json:"message"`
	Sentinels []string `json:"sentinels"`
}

func newRemoteError(err error) *remoteError {
	encoded := &remoteError{Message: err.Error()}
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			encoded.Sentinels = append(encoded.Sentinels, name)
		}
	}
	return encoded
}

func (e *remoteError) Error() string { return e.Message }

func (e *remoteError) Is(target error) bool {
	return slices.ContainsFunc(e.Sentinels, func(name string) bool { return errors.Is(sentinels[name], target) })
}
