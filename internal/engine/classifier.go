package engine

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// result is how an attempt ended. The values appear in stored histories and in telemetry.
type result string

const (
	resultApplied      result = "applied"
	resultRefused      result = "refused"
	resultKeyReused    result = "key_reused"
	resultInProgress   result = "in_progress"
	resultInDoubt      result = "in_doubt"
	resultDenied       result = "denied"
	resultThrottled    result = "throttled"
	resultNotProcessed result = "not_processed"
	resultUnsent       result = "unsent"

	// These end an attempt before its request.
	resultLookupFailed result = EventLookupFailed
	resultPreflight    result = "preflight" // the preflight check settled or replaced the write
	resultWithheld     result = "withheld"  // the claim was revoked or is no longer valid
)

// isFailure reports whether the write backs off after this result, and may be escalated.
func (r result) isFailure() bool {
	return r == resultInDoubt || r == resultInProgress || r == resultNotProcessed || r == resultLookupFailed
}

// attemptOutcome is what an attempt means for its write.
type attemptOutcome struct {
	result result
	// state is the write's next state. 0 means that it returns to where it was before the claim.
	state      outbox.State
	status     int
	retryAfter time.Duration
	problem    outbox.Problem
	// needsNewKey means that the server would replay this refusal under the same idempotency key.
	needsNewKey  bool
	effectLookup record.EffectLookup
	// isBlocked means that a firewall may have blocked this request or its response.
	isBlocked bool

	id, resource string
}

// lifecycleCode is the one lifecycle conflict that openapi.yaml names.
const lifecycleCode = "session_finalized"

// mentionsProgress matches the ways in which idempotency layers say that a request is still running.
var mentionsProgress = regexp.MustCompile(`(?i)in[ _-]?(progress|flight)|being[ _-]processed|idempoten|concurrent|outstanding`)

// classifyResponse is the one place that gives a response its meaning. It is a pure function.
//
// The error envelope is an assumption, and proxies respond in place of the API, so the status
// decides and the body only refines it. A write that is in doubt can never be rejected or queued
// again, since a later response says nothing about an earlier attempt.
func classifyResponse(p *Profile, r *record.Record, response apiclient.Response, now time.Time, redactor apiclient.Redactor) attemptOutcome {
	status := response.Status
	o := attemptOutcome{status: status, retryAfter: response.RetryDelay(now)}
	if status/100 == 2 && !response.Unsent {
		var isProven bool
		o.id, o.resource, isProven = proveSuccess(&r.Request, response)
		if isProven {
			o.result, o.state = resultApplied, outbox.Delivered
			return o
		}
	}
	o.problem = response.Problem(redactor)
	mentions := func(e documentedError) bool {
		return status == e.status && strings.Contains(strings.ToLower(response.Body), e.code)
	}
	if mentions(documentedError{http.StatusConflict, lifecycleCode}) {
		o.problem.Code = cmp.Or(o.problem.Code, lifecycleCode)
	}

	switch {
	case response.Unsent:
		o.result = resultUnsent
	case status == http.StatusTooManyRequests:
		o.result = resultThrottled
	case status == http.StatusUnauthorized, status == http.StatusForbidden && response.IsJSON():
		o.result = resultDenied
	case status == http.StatusMisdirectedRequest, status == http.StatusTooEarly:
		o.result = resultNotProcessed
	case mentions(p.inProgress):
		o.result = resultInProgress
	case mentions(p.keyReused):
		o.result = resultKeyReused
	case status == http.StatusConflict && (response.RetryAfter != "" || o.problem.Code == "" ||
		(o.problem.Code != lifecycleCode && mentionsProgress.MatchString(response.Body))):
		o.result = resultInProgress
	case status == http.StatusRequestEntityTooLarge:
		o.result, o.problem.Code = resultRefused, cmp.Or(o.problem.Code, outbox.CodeTooLarge)
	case status == http.StatusUnprocessableEntity && response.Failure == "",
		status/100 == 4 && status != http.StatusRequestTimeout && response.IsJSON():
		o.result = resultRefused
	default:
		o.result, o.isBlocked = resultInDoubt, status == http.StatusForbidden
		if o.problem.Code == "" && status != 0 && response.Failure == "" {
			o.problem.Message = "the response is not recognizably the API's, or does not prove that this write was applied"
		}
		if r.Creates && !r.Repeatable {
			o.effectLookup = effectLookupAfter(p, response)
		}
	}

	isInDoubt := r.Doubt.Confirmed || response.Resent
	switch {
	case o.result == resultKeyReused, o.result == resultRefused && isInDoubt,
		o.result == resultInDoubt && slices.Contains(p.abandonedStatuses, status) && !r.Repeatable:
		o.state = outbox.Unknown
	case o.result == resultRefused:
		o.state = outbox.Rejected
	case o.result == resultInDoubt, o.result == resultInProgress, isInDoubt:
		o.state = outbox.Sending
	default:
		o.state, o.needsNewKey = outbox.Queued, o.result == resultDenied && p.storesDenials
	}
	return o
}

// effectLookupAfter says whether a create may have been applied with no response stored for its key.
func effectLookupAfter(p *Profile, response apiclient.Response) record.EffectLookup {
	switch status := response.Status; {
	case status == http.StatusServiceUnavailable && p.storesNoServerError, status/100 == 2 && (status == http.StatusAccepted || hasErrorMember(response)):
		return record.LookupIfPossible
	case status == http.StatusInternalServerError, status/100 == 5 && p.storesNoServerError:
		return record.LookupRequired
	}
	return record.LookupNone
}

func hasErrorMember(response apiclient.Response) bool {
	if !strings.Contains(response.Body, `"error`) {
		return false
	}
	for _, member := range gjson.GetMany(response.Body, "error", "errors") {
		if member.Str != "" || member.Type == gjson.True || len(member.Map()) > 0 || (member.IsArray() && len(member.Array()) > 0) {
			return true
		}
	}
	return false
}

// proveSuccess reports whether a 2xx response proves that this write was applied.
func proveSuccess(r *record.Request, response apiclient.Response) (id, resource string, isProven bool) {
	criteria, body := &r.Success, response.Body
	isDeclared := slices.Contains(criteria.Statuses, response.Status)
	switch {
	case response.Failure != "":
		return "", "", false
	case response.Status == http.StatusNoContent && (isDeclared || !r.Creates):
		if criteria.NeedsID && !r.Creates && criteria.SubjectPath != "" { // a patch that replaced a create
			return r.OrderingKey.ID, "", true
		}
		return "", "", !criteria.NeedsID
	case !isDeclared && (len(criteria.Statuses) > 0 || response.Status == http.StatusAccepted):
		return "", "", false
	case response.Truncated && strings.HasPrefix(body, "{"): // its prefix can still hold the proof
	case !response.IsObject(): // where no object is required, a captive portal's page is still no success
		return "", "", !criteria.NeedsID && criteria.ResourcePath == "" && !strings.HasPrefix(strings.TrimSpace(body), "<")
	}
	if hasErrorMember(response) {
		return "", "", false
	}
	resource = body
	if criteria.ResourcePath != "" {
		found := gjson.Get(body, criteria.ResourcePath)
		if !found.IsObject() {
			return "", "", false
		}
		resource = found.Raw
	}
	if criteria.SubjectPath != "" {
		if subject := gjson.Get(body, criteria.SubjectPath); subject.Type != gjson.Null && record.NormalizeID(subject.String()) != r.OrderingKey.ID {
			return "", "", false
		}
	}
	found := gjson.Get(body, criteria.IDPath)
	id = found.Str
	if found.Type == gjson.Number {
		id = found.Raw
	}
	if response.Truncated {
		resource = ""
		if found.Index == 0 || found.Index+len(found.Raw) >= len(body) { // the id may be cut short
			id = ""
		}
	}
	if !isUsableID(id) {
		if criteria.NeedsID {
			return "", "", false
		}
		id = ""
	}
	return strings.Clone(id), resource, true
}

const maxIDBytes = 512

// isUsableID reports whether an id can stand in a later path without changing its meaning.
func isUsableID(id string) bool {
	return id != "" && id != "." && id != ".." && len(id) <= maxIDBytes && utf8.ValidString(id) && !strings.ContainsFunc(id, unicode.IsControl)
}
