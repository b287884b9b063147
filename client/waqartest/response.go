package waqartest

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/waqargo/waqar-go/gen"
)

const jsonType = "application/json"

// Detail describes one invalid field, such as "records[3].status".
type Detail struct{ Field, Message string }

// response is immutable, since the idempotency store may share it. The zero value aborts the request.
type response struct {
	status  int
	header  http.Header
	body    []byte
	cutOff  bool
	problem *gen.Problem // the content of body if it is an API error, for re-encoding in an [Envelope]
}

func (r response) succeeded() bool { return r.status >= 200 && r.status < 300 }

func (r response) withHeader(name, value string) response {
	header := http.Header{}
	maps.Copy(header, r.header)
	header.Set(name, value)
	r.header = header
	return r
}

func (r response) send(w http.ResponseWriter, now time.Time) {
	if r.status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	for name, values := range r.header {
		w.Header()[http.CanonicalHeaderKey(name)] = values
	}
	w.WriteHeader(r.status)
	if r.cutOff {
		_, _ = w.Write(r.body[:len(r.body)/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(r.body)
}

func jsonResponse[T any](status int, envelope T) response {
	return response{status: status, header: http.Header{"Content-Type": {jsonType}}, body: encode(envelope)}
}

func dataResponse[T any](status int, data T) response {
	return jsonResponse(status, struct {
		Data T `json:"data"`
	}{data})
}

func errorResponse(status int, code, message string, details ...Detail) response {
	return problemResponse(status, newProblem(code, message, details))
}

func problemResponse(status int, problem gen.Problem) response {
	resp := jsonResponse(status, gen.ErrorAnswer{Error: problem})
	resp.problem = &problem
	return resp
}

// statusResponse derives the error code from the status: 404 is not_found.
func statusResponse(status int, message string, details ...Detail) response {
	code := strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_")
	if code == "" {
		code = "error"
	}
	return errorResponse(status, code, message, details...)
}

func validationResponse(details []Detail) response {
	return errorResponse(http.StatusUnprocessableEntity, "validation_failed", "The body is not valid.", details...)
}

func notFoundResponse() response {
	return statusResponse(http.StatusNotFound, "There is no such resource.")
}

func newProblem(code, message string, details []Detail) gen.Problem {
	problem := gen.Problem{Code: code, Message: &message, RequestID: new("sim-" + uuid.NewString())}
	if len(details) > 0 {
		list := make([]gen.ProblemDetail, len(details))
		for i, d := range details {
			list[i] = gen.ProblemDetail{Field: &d.Field, Message: &d.Message}
		}
		problem.Details = &list
	}
	return problem
}

func encode[T any](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	panicOnError(encoder.Encode(value))
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// panicOnError is for encoding the simulator's own types and decoding validated bodies, which cannot fail.
func panicOnError(err error) {
	if err != nil {
		panic("waqartest: " + err.Error())
	}
}
