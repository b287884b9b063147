package openapi

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// maxTargetBytes is what RFC 9110 asks every server to accept. A proxy's refusal of a longer
// target would not look like the API's, and would leave the write in doubt.
const maxTargetBytes = 8000

var (
	templateParam = regexp.MustCompile(`\{[^{}/]+\}`)
	// A template with any of these would not reach the path that it names.
	unsafeTemplate = regexp.MustCompile(`^[^/]|^//|[?#]|/\.\.?(/|$)|^$`)
)

func (op *Operation) readTemplate() {
	op.shape = templateParam.ReplaceAllString(op.Path, "{}")
	for _, param := range templateParam.FindAllString(op.Path, -1) {
		op.PathParams = append(op.PathParams, strings.Trim(param, "{}"))
	}
	for _, literal := range templateParam.Split(op.Path, -1) {
		if unescaped, err := url.PathUnescape(literal); err == nil {
			op.literals = append(op.literals, (&url.URL{Path: unescaped, RawPath: literal}).EscapedPath())
		} else {
			op.literals = append(op.literals, (&url.URL{Path: literal}).EscapedPath())
		}
	}
	if unsafeTemplate.MatchString(op.Path) {
		op.unusable.add("path", "is not a plain absolute path in the document")
	}
}

func (b *builder) buildTarget(in Input) {
	op := b.op
	if len(op.PathParams) > 0 {
		b.request.PathValues = make([]string, len(op.PathParams))
	}
	for i, name := range op.PathParams {
		b.target = append(b.target, op.literals[i]...)
		b.request.PathValues[i] = b.addPathValue(name, in.Path[name])
	}
	b.target = append(b.target, op.literals[len(op.PathParams)]...)
	for _, name := range sortedNames(in.Path) {
		if !slices.Contains(op.PathParams, name) {
			b.problems.add("path"+memberPath(name), unknownParameter)
		}
	}

	pathEnd := len(b.target)
	for _, name := range sortedNames(in.Query) {
		b.addQueryValue(name, in.Query[name])
	}
	if len(b.target) > pathEnd {
		b.target[pathEnd] = '?'
	}
	for _, p := range op.Parameters {
		if p.In == openapi3.ParameterInQuery && p.Required && len(in.Query[p.Name]) == 0 {
			b.problems.add("query"+memberPath(p.Name), isRequired)
		}
	}

	if len(b.target) > maxTargetBytes {
		b.problems.add("path", fmt.Sprintf("is longer than %d bytes with its query", maxTargetBytes))
	}
	b.request.Target = string(b.target)
}

const unknownParameter = "is not a parameter of this operation"

// parseParameter returns nil after recording what is wrong with data.
func (b *builder) parseParameter(p *openapi3.Parameter, field string, data []byte) *value {
	switch {
	case len(data) == 0:
		b.problems.add(field, "must have a value")
		return nil
	case len(data) > MaxBodyBytes:
		b.problems.add(field, "is too long")
		return nil
	case len(p.Content) > 0 || p.Style == openapi3.SerializationLabel || p.Style == openapi3.SerializationMatrix:
		b.problems.add(field, "is written in a style that the SDK cannot send")
		return nil
	}
	v := b.parse(data, field, p.Name)
	if v == nil {
		return nil
	}
	before := len(b.problems)
	b.validate(b.op.parameterSchemas[p], v, field)
	if len(b.problems) > before {
		return nil
	}
	v.name = p.Name
	return v
}

func (b *builder) addPathValue(name string, data []byte) string {
	field := "path." + name
	if len(data) == 0 {
		b.problems.add(field, isRequired)
		return ""
	}
	p := cmp.Or(b.op.Parameter(openapi3.ParameterInPath, name), b.op.undeclaredParameters[name])
	v := b.parseParameter(p, field, data)
	if v == nil {
		return ""
	}
	b.path = append(b.path, *v)
	if v.kind == kindString && (v.text == "" || v.text == "." || v.text == "..") {
		b.problems.add(field, "must not be empty, or only one or two dots")
	}
	return b.addScalar(v, field, name, url.PathEscape)
}

func (b *builder) addQueryValue(name string, data []byte) {
	field := "query" + memberPath(name)
	p := b.op.Parameter(openapi3.ParameterInQuery, name)
	if p == nil {
		b.problems.add(field, unknownParameter)
		return
	}
	v := b.parseParameter(p, field, data)
	if v == nil {
		return
	}
	b.query = append(b.query, *v)

	items := []value{*v}
	if v.kind == kindArray {
		items = v.children
	}
	if len(items) == 0 && p.Required {
		b.problems.add(field, "must not be empty")
	}
	separator := itemSeparator(p)
	for i := range items {
		if i > 0 && separator != "" {
			b.target = append(b.target, separator...)
		} else {
			b.target = append(b.target, "&"+queryEscape(name)+"="...)
		}
		b.addScalar(&items[i], field, name, queryEscape)
	}
}

// itemSeparator returns "" if each item of an array repeats the parameter's name.
func itemSeparator(p *openapi3.Parameter) string {
	switch {
	case p.Explode != nil && *p.Explode:
		return ""
	case p.Style == openapi3.SerializationSpaceDelimited:
		return "%20"
	case p.Style == openapi3.SerializationPipeDelimited:
		return "%7C"
	case p.Explode != nil:
		return ","
	}
	return ""
}

// queryEscape avoids "+", which only some servers read as a space.
func queryEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// addScalar appends v to the target, and returns its plain text.
func (b *builder) addScalar(v *value, field, name string, escape func(string) string) string {
	text := v.text
	switch {
	case v.kind == kindRef:
		start := len(b.target)
		b.target = append(b.target, "{"+escape(name)+"}"...)
		b.request.Holes = append(b.request.Holes,
			Hole{Ref: v.text, Field: name, Start: start, End: len(b.target), Integer: v.isIntegerID()})
		return ""
	case v.kind == kindNull || v.kind == kindArray || v.kind == kindObject:
		b.problems.add(field, "must be a string, a number or a boolean to go in a URL")
	case v.flags&flagUUID != 0:
		text = strings.ToLower(text)
	case v.kind == kindNumber && v.decimal().isPlain():
		text = v.decimal().String()
	}
	b.target = append(b.target, escape(text)...)
	return text
}
