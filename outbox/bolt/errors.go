package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/waqargo/waqar-go/outbox"
)

var errLocked = fmt.Errorf("%w, which holds its lock", outbox.ErrLocked)

// corruptionError reports a failed integrity check. Nothing else may match [outbox.ErrDamaged],
// because restoring a backup discards accepted writes.
func corruptionError(problem string) error {
	return fmt.Errorf("%w: %s; restore a backup", outbox.ErrDamaged, problem)
}

func classifyOpenError(err error) error {
	_, namesOperation := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errLocked
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrVersionMismatch), errors.Is(err, bolterrors.ErrChecksum),
		strings.HasPrefix(err.Error(), "file size too small"): // bbolt has no sentinel for this
		return corruptionError("it is not an outbox file, or is truncated: " + err.Error())
	case namesOperation:
		return err
	}
	return fmt.Errorf("locking or memory-mapping the file: %w", err)
}

// isOutOfSpace reports whether err is a lack of disk space or address space. It compares text,
// because bbolt formats the errors of growing and remapping a file with %s.
func isOutOfSpace(err error) bool {
	return slices.ContainsFunc(outOfSpaceErrors, func(errno error) bool { return strings.HasSuffix(err.Error(), errno.Error()) })
}

// recoverPageFault converts the panics and memory faults that a corrupt page causes in bbolt into
// *err. Defer the function that it returns.
func recoverPageFault(err *error) func() {
	previous := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(previous)
		*err = replaceWithPageError(*err, recover())
	}
}

// recoverPagePanic is recoverPageFault for code that already runs with panics on faults.
func recoverPagePanic(err *error) { *err = replaceWithPageError(*err, recover()) }

// replaceWithPageError quotes only a [runtime.Error], because bbolt's panic values can contain refs.
func replaceWithPageError(err error, panicValue any) error {
	if panicValue == nil {
		return err
	}
	cause, _ := panicValue.(runtime.Error)
	return errors.Join(corruptionError("a page cannot be read"), cause)
}
