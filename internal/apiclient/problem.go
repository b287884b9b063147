package apiclient

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/outbox"
)

const maxFieldErrors = 100

// Problem extracts what an error response says, with keys redacted. It understands the envelope in
// openapi.yaml, RFC 9457, and the shapes of JSON:API, FastAPI, Rails, Laravel and ASP.NET.
func (r Response) Problem(redactor Redactor) outbox.Problem {
	if r.Status == 0 || (r.Failure != "" && r.Status/100 == 2) {
		return outbox.Problem{Message: r.Failure}
	}
	problem := outbox.Problem{Status: r.Status}
	if !r.IsJSON() {
		return problem
	}
	top := gjson.Parse(r.Body)
	source := top
	if inner := top.Get("error"); inner.IsObject() {
		source = inner
	}
	problem.Code = redactor.Text(cmp.Or(firstString(source, "code", "error_code", "errorCode", "errors.0.code", "0.code"), identifierOnly(top.Get("error").Str)))
	problem.Message = redactor.Text(firstString(source, "message", "detail", "title", "error", "errors.0.message", "errors.0.detail", "errors.0"))
	problem.RequestID = redactor.Text(cmp.Or(firstString(source, "request_id", "requestId"), top.Get("request_id").Str))
	add := func(field, message string) bool {
		if field != "" {
			problem.Fields = append(problem.Fields, outbox.FieldError{Field: redactor.Text(field), Message: redactor.Text(message)})
		}
		return len(problem.Fields) < maxFieldErrors
	}
	for _, member := range []string{"details", "errors", "detail", "invalid-params", "invalid_params"} {
		if list := source.Get(member); list.Type == gjson.JSON && problem.Fields == nil {
			list.ForEach(func(name, item gjson.Result) bool {
				if list.IsObject() { // {"field": ["message"]}
					return add(name.Str, cmp.Or(item.Str, firstString(item, "0", "message")))
				}
				return add(fieldPath(item), firstString(item, "message", "msg", "detail", "reason", "title"))
			})
		}
	}
	return problem
}

func firstString(object gjson.Result, paths ...string) string {
	for _, path := range paths {
		if text := object.Get(path).Str; text != "" {
			return text
		}
	}
	return ""
}

// identifierOnly tells a code such as session_finalized from a reason phrase such as Conflict.
func identifierOnly(text string) string {
	if strings.Contains(text, "_") && !strings.Contains(text, " ") {
		return text
	}
	return ""
}

// fieldPath returns the field that an error item names, in the form records[3].status.
func fieldPath(item gjson.Result) string {
	if name := firstString(item, "field", "name", "param", "property", "path"); name != "" {
		return name
	}
	var segments []string
	if pointer := firstString(item, "pointer", "source.pointer"); pointer != "" {
		segments = strings.Split(strings.TrimLeft(pointer, "#/"), "/")
	}
	for i, segment := range item.Get("loc").Array() {
		if i > 0 || segment.Str != "body" {
			segments = append(segments, segment.String())
		}
	}
	var path strings.Builder
	for _, segment := range segments {
		if strings.Trim(segment, "0123456789") == "" {
			path.WriteString("[" + segment + "]")
		} else {
			path.WriteString("." + segment)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}
