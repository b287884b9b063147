package openapi

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/getkin/kin-openapi/openapi3"
)

// RequiredHeaders returns the names of the required header parameters that [Input.Header] must supply.
func (op *Operation) RequiredHeaders() (names []string) {
	for _, p := range op.Parameters {
		if p.In == openapi3.ParameterInHeader && p.Required && !op.isManagedHeader(p.Name) {
			names = append(names, p.Name)
		}
	}
	return names
}

// isManagedHeader reports whether the SDK sets the header itself.
func (op *Operation) isManagedHeader(name string) bool {
	managed := []string{KeyHeader, op.AuthHeader, "Authorization", "Content-Type", "Content-Length", "Accept", "User-Agent"}
	return slices.ContainsFunc(managed, func(header string) bool { return strings.EqualFold(header, name) })
}

func (b *builder) validateHeaders(headers map[string]string) {
	seen := map[string]bool{}
	for _, name := range sortedNames(headers) {
		field, text := "header"+memberPath(name), headers[name]
		p := b.op.Parameter(openapi3.ParameterInHeader, name)
		switch {
		case !headerName.MatchString(name):
			b.problems.add(field, "is not a valid header name")
		case seen[strings.ToLower(name)]:
			b.problems.add(field, "appears more than once; header names are case-insensitive")
		case b.op.isManagedHeader(name):
			b.problems.add(field, "is set by the SDK and cannot be overridden")
		case !utf8.ValidString(text) || strings.ContainsFunc(text, func(char rune) bool { return unicode.IsControl(char) && char != '\t' }):
			b.problems.add(field, "must be valid UTF-8 without control characters")
		case p == nil: // a client's headers go to every operation, declared or not
		case p.Required && strings.TrimSpace(text) == "":
			b.problems.add(field, "must not be empty; "+headerAdvice)
		default:
			b.validate(b.op.parameterSchemas[p], new(decodeHeader(strings.Trim(text, " \t"), p.Schema, true)), field)
		}
		seen[strings.ToLower(name)] = true
	}
	for _, name := range b.op.RequiredHeaders() {
		if !seen[strings.ToLower(name)] {
			b.problems.add("header"+memberPath(name), "is required; "+headerAdvice)
		}
	}
}

const headerAdvice = "set it with client.WithHeader or --header"

// decodeHeader reads text in OpenAPI's simple style, as the type that schema declares.
func decodeHeader(text string, schema *openapi3.SchemaRef, allowsContainer bool) value {
	outline := Outline(schema)
	types := outline.Type
	_, isInRange := parseDecimal(text)
	switch {
	case types.Includes(openapi3.TypeString):
	case types.Includes(openapi3.TypeArray) && allowsContainer:
		array := value{kind: kindArray}
		for item := range strings.SplitSeq(text, ",") {
			array.children = append(array.children, decodeHeader(strings.TrimSpace(item), outline.Items, false))
		}
		return array
	case types.Includes(openapi3.TypeBoolean) && (text == "true" || text == "false"):
		return value{kind: kindBool, text: text}
	case (types.Includes(openapi3.TypeInteger) || types.Includes(openapi3.TypeNumber)) && isInRange &&
		strings.IndexAny(text, "-0123456789") == 0 && json.Valid([]byte(text)):
		return value{kind: kindNumber, text: text}
	}
	return value{kind: kindString, text: text}
}

func sortedNames[V any](values map[string]V) []string {
	if len(values) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(values))
}
