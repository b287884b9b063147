package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// exitCode, returned as an error, ends a command that has already printed its report.
type exitCode int

const (
	exitFailed        exitCode = 1
	exitUsage         exitCode = 2
	exitPending       exitCode = 3
	exitNeedsOperator exitCode = 4
)

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// exitForStatus returns the exit code of send and resume, or nil if every counted write is delivered
// or cancelled.
func exitForStatus(s client.Status) error {
	switch {
	case s.Rejected+s.Unknown+s.Held > 0:
		return exitNeedsOperator
	case s.Queued+s.Sending > 0:
		return exitPending
	}
	return nil
}

// exitForStore is [exitForStatus] for a whole store, which can also need an operator for a fault that
// is not any one write's.
func exitForStore(s client.Status) error {
	if s.Failing > 0 || s.CompactionError != "" || slices.ContainsFunc(s.Pauses, func(p client.Pause) bool { return admin.NeedsOperator(p.Hold) }) {
		return exitNeedsOperator
	}
	return exitForStatus(s)
}

const exitCodeUsage = "exit with 4 if an operator is needed"

// exitForFindings returns the exit code of lint and compat, or nil if findingCount is 0.
func exitForFindings(findingCount int) error {
	if findingCount > 0 {
		return exitNeedsOperator
	}
	return nil
}

// exitError overrides the exit code that the wrapped error would select.
type exitError struct {
	error
	code exitCode
}

func (e exitError) Unwrap() error { return e.error }

func usageErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// usageSentinels match the errors of an invalid request, which leave the store unchanged.
var usageSentinels = []error{client.ErrInvalid, client.ErrRefConflict, client.ErrNoSuchRef, client.ErrWrongState, client.ErrPinned,
	client.ErrErased, client.ErrEncryptionKey, fs.ErrExist}

// reportError prints err to standard error and returns the process's exit code.
func (a *app) reportError(err error) exitCode {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	text := strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted")
	for line := range strings.SplitSeq("waqar: "+text, "\n") {
		a.stderr.printLinef("%s", strings.ReplaceAll(line, "\t", "  "))
	}
	if exitErr, ok := errors.AsType[exitError](err); ok {
		return exitErr.code
	}
	if slices.ContainsFunc(usageSentinels, func(sentinel error) bool { return errors.Is(err, sentinel) }) {
		return exitUsage
	}
	return exitFailed
}
