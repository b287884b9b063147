package waqartest

import (
	"net/http"

	"github.com/waqargo/waqar-go/gen"
)

// Envelope is a format for the body of an API error. The default is only an assumption, so a
// client must work with any of them. Select one with [ErrorEnvelope].
type Envelope string

const (
	// EnvelopeDefault is the format that the OpenAPI document assumes:
	// {"error":{"code":…,"message":…,"details":[{"field":…,"message":…}]}}.
	EnvelopeDefault Envelope = "default"
	// EnvelopeProblem is plain RFC 9457, without the error code or the invalid fields:
	// {"type":"about:blank","title":…,"status":…,"detail":…}.
	EnvelopeProblem Envelope = "problem"
	// EnvelopeErrors is {"errors":[{"code":…,"field":…,"message":…}]}, with an item for each invalid
	// field, or else one item without a field.
	EnvelopeErrors Envelope = "errors"
	// EnvelopeDetail is FastAPI's {"detail":[{"type":code,"loc":["body",field],"msg":…}]}, with the
	// same items as EnvelopeErrors.
	EnvelopeDetail Envelope = "detail"
	// EnvelopeNumericCode is EnvelopeDefault with the HTTP status, as a number, for the error code.
	EnvelopeNumericCode Envelope = "numeric-code"
	// EnvelopeEmpty has no body.
	EnvelopeEmpty Envelope = "empty"
)

// Envelopes returns every [Envelope], for table tests.
func Envelopes() []Envelope {
	return []Envelope{EnvelopeDefault, EnvelopeProblem, EnvelopeErrors, EnvelopeDetail, EnvelopeNumericCode, EnvelopeEmpty}
}

// encodeError re-encodes the body of an API error, and returns any other response unchanged.
func (e Envelope) encodeError(resp response) response {
	problem := resp.problem
	if problem == nil {
		return resp
	}
	details := []gen.ProblemDetail{{Message: problem.Message}}
	if problem.Details != nil {
		details = *problem.Details
	}
	switch e {
	case EnvelopeProblem:
		resp = resp.withHeader("Content-Type", "application/problem+json")
		resp.body = encode(problemBody{"about:blank", http.StatusText(resp.status), resp.status, *problem.Message})
	case EnvelopeErrors:
		var items []errorsItem
		for _, detail := range details {
			items = append(items, errorsItem{problem.Code, detail})
		}
		resp.body = encode(map[string][]errorsItem{"errors": items})
	case EnvelopeDetail:
		var items []detailItem
		for _, detail := range details {
			item := detailItem{problem.Code, []string{"body"}, *detail.Message}
			if detail.Field != nil {
				item.Location = append(item.Location, *detail.Field)
			}
			items = append(items, item)
		}
		resp.body = encode(map[string][]detailItem{"detail": items})
	case EnvelopeNumericCode:
		resp.body = encode(map[string]numericProblem{"error": {resp.status, *problem}})
	case EnvelopeEmpty:
		resp.header, resp.body = resp.header.Clone(), nil
		resp.header.Del("Content-Type")
	}
	return resp
}

type problemBody struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

type errorsItem struct {
	Code string `json:"code"`
	gen.ProblemDetail
}

type detailItem struct {
	Type     string   `json:"type"`
	Location []string `json:"loc"`
	Message  string   `json:"msg"`
}

type numericProblem struct {
	Code int `json:"code"` // shadows Problem.Code
	gen.Problem
}
