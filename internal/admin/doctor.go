package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/waqargo/waqar-go/client"
)

// maxClockSkew is well above the one-second resolution of the Date header.
const maxClockSkew = time.Minute

// CheckResult is the outcome of a check.
type CheckResult string

// The results of a check.
const (
	Passed  CheckResult = "ok"
	Warning CheckResult = "warning"
	Failed  CheckResult = "failed"
	Skipped CheckResult = "skipped"
)

// Check is one row of the doctor command's report.
type Check struct {
	Name   string      `json:"check"`
	Result CheckResult `json:"result"`
	Detail string      `json:"detail"`
}

// CheckStore verifies every checksum, that the store accepts writes, and that no write is stuck.
var CheckStore = newOperation("check-store", func(ctx context.Context, s *session, _ Empty) ([]Check, error) {
	status, err := s.Writes.Status(ctx)
	if err == nil {
		err = s.Verify(ctx)
	}
	if err == nil {
		err = s.Health(ctx)
	}
	if err != nil {
		return []Check{{"store", Failed, err.Error()}}, ctx.Err()
	}
	writes := Check{"writes", Passed, fmt.Sprintf("%d pending, and none needs an operator", status.Queued+status.Sending)}
	if status.NeedsPerson() || len(status.Pauses) > 0 {
		writes = Check{"writes", Warning, "some are stuck or paused; run waqar status for the cause"}
	}
	return []Check{{"store", Passed, fmt.Sprintf("format %d, all checksums are valid, and new writes are accepted", status.Format)},
		checkEncryption(status), writes}, nil
})

// CheckServer sends one read request for each scope and measures the clock skew. It sends no write.
var CheckServer = newOperation("check-server", func(ctx context.Context, s *session, _ Empty) ([]Check, error) {
	url := Check{"url", Skipped, "the OpenAPI document has none of Waqar's read operations"}
	key := Check{"key", Skipped, "no response showed whether the key is valid"}
	var scopes []Check
	for _, access := range s.CheckAccess(ctx) {
		status := 0
		if apiErr, ok := errors.AsType[*client.Error](access.Err); ok {
			status = apiErr.Status
		}
		switch {
		case access.Err == nil:
			scopes = append(scopes, Check{access.Scope, Passed, "readable"})
			key = Check{"key", Passed, "accepted; write scopes cannot be tested without a write, so the school must confirm them"}
		case status == http.StatusUnauthorized && errors.Is(access.Err, client.ErrAuth):
			key = Check{"key", Failed, "HTTP 401: the key is mistyped, revoked or for another server"}
		case status == http.StatusForbidden && errors.Is(access.Err, client.ErrAuth):
			scopes = append(scopes, Check{access.Scope, Warning, "not readable: writes are still sent, but in this scope the duplicate check is skipped, " +
				"a create that gets HTTP 500 becomes unknown, and unknown writes cannot be reconciled"})
		case url.Result != Passed:
			return []Check{{"url", Failed, access.Err.Error()}}, ctx.Err()
		default:
			scopes = append(scopes, Check{access.Scope, Failed, access.Err.Error()})
		}
		url = Check{"url", Passed, "the API responds"}
	}
	return append(append([]Check{url, key}, scopes...), checkClock(s.Client)), ctx.Err()
})

func checkClock(c *client.Client) Check {
	skew, known := c.ClockSkew()
	direction := "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	switch {
	case !known:
		return Check{"clock", Skipped, "no response had a Date header"}
	case skew.Abs() > maxClockSkew:
		return Check{"clock", Warning, fmt.Sprintf("the server's clock is %v %s the local clock; check time synchronization on both", skew.Abs().Round(time.Second), direction)}
	}
	return Check{"clock", Passed, "within one minute of the server's clock"}
}
