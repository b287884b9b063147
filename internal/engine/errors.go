package engine

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// quoteValue quotes text that is not a ref. Double quotes are reserved for refs, which logs redact.
func quoteValue(text string) string {
	quoted := strconv.Quote(text)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `"`, "x22") + "'"
}

func notStoredError(ref string, cause error) error {
	return outbox.NewError(fmt.Sprintf("%v: %v", outbox.ErrNotStored, cause), outbox.ErrNotStored, cause).WithRef(ref)
}

func maybeStoredError(ref string, cause error) error {
	return outbox.NewError(fmt.Sprintf("%v; %v", cause, outbox.ErrMaybeStored), outbox.ErrMaybeStored, cause).WithRef(ref)
}

func noSuchRefError(ref string) error {
	return outbox.NewError(outbox.ErrNoSuchRef.Error(), outbox.ErrNoSuchRef).WithRef(ref)
}

func recordError(r *record.Record, text string, kinds ...error) error {
	e := outbox.NewError(text, kinds...).WithRef(r.Ref)
	e.State = r.State
	return e
}

func wrongStateError(r *record.Record, advice string, otherKinds ...error) error {
	return recordError(r, fmt.Sprintf("it is %s: %s", r.State, advice), append(otherKinds, outbox.ErrWrongState)...)
}

func refConflictError(r *record.Record, cause string) error {
	return recordError(r, "the ref "+cause, outbox.ErrRefConflict, outbox.ErrNotStored)
}
