package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waqargo/waqar-go/outbox"
)

const lockNotAvailable = "55P03"

// sentinelsBySQLState maps a SQLSTATE, or its class, to what the outbox can recover from.
var sentinelsBySQLState = map[string]error{
	"23505":          outbox.ErrContended, // unique violation
	"40001":          outbox.ErrContended, // serialisation failure, which waqar.put raises too
	"40P01":          outbox.ErrContended, // deadlock
	lockNotAvailable: outbox.ErrContended,

	"08":    outbox.ErrUnavailable, // connection lost
	"53":    outbox.ErrUnavailable, // out of disk, memory or connections
	"57":    outbox.ErrUnavailable, // shutting down, starting up, or cancelled
	"25006": outbox.ErrUnavailable, // a standby, after a failover
	"25P03": outbox.ErrUnavailable, // evicted for stalling
	"25P04": outbox.ErrUnavailable, // the server's transaction_timeout
}

// classifyError turns a driver's error into one that matches an outbox sentinel. It keeps none of the
// driver's values: a failed connection holds the password, and a server's detail can quote a row.
func classifyError(err error) error {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	// Connecting to a missing Unix socket also matches fs.ErrNotExist.
	isOwnError := errors.Is(err, outbox.ErrNewerFormat) || errors.Is(err, outbox.ErrInvalid) || (errors.Is(err, fs.ErrNotExist) && !connecting)
	if err == nil || isOwnError {
		return err
	}
	if state := sqlState(err); state != "" && !connecting {
		sanitized := &pgconn.PgError{Severity: "ERROR", Code: state, Message: err.Error()}
		if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok {
			sanitized.Severity, sanitized.Message = serverErr.Severity, serverErr.Message
		}
		for code, kind := range sentinelsBySQLState {
			if strings.HasPrefix(sanitized.Code, code) {
				return fmt.Errorf("%w: %w", kind, sanitized)
			}
		}
		return sanitized
	}
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) && !connecting {
			return fmt.Errorf("%w: %w", outbox.ErrUnavailable, ended)
		}
	}
	return fmt.Errorf("%w: %s", outbox.ErrUnavailable, err.Error())
}

// sqlState is the server's code for an error from any driver, or "".
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
