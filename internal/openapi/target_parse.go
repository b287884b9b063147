package openapi

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// ParseTarget is the inverse of building a target: it returns the path and query parameters as JSON
// values. holes are the spans of target that stand for refs. ok is false if target is not the operation's.
func (op *Operation) ParseTarget(target string, holes []Hole) (in Input, ok bool) {
	// A NUL is always escaped in a target, so it can mark the index of a hole.
	for i, hole := range slices.Backward(holes) {
		target = target[:hole.Start] + "\x00" + strconv.Itoa(i) + target[hole.End:]
	}
	decode := func(text string, schema *openapi3.SchemaRef) json.RawMessage {
		if index, isHole := strings.CutPrefix(text, "\x00"); isHole {
			if i, err := strconv.Atoi(index); err == nil && i < len(holes) {
				return marshalText(map[string]string{"@ref": holes[i].Ref})
			}
		}
		text, _ = url.PathUnescape(text) // the builder escaped it
		if typeIncludes(schema, openapi3.TypeString) || !json.Valid([]byte(text)) {
			return marshalText(text)
		}
		return json.RawMessage(text)
	}

	path, query, _ := strings.Cut(target, "?")
	literals := make([]string, len(op.literals))
	for i, literal := range op.literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	match := regexp.MustCompile("^" + strings.Join(literals, "([^/]+?)") + "$").FindStringSubmatch(path)
	if match == nil {
		return Input{}, false
	}
	in.Path, in.Query = map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for i, name := range op.PathParams {
		var schema *openapi3.SchemaRef
		if p := op.Parameter(openapi3.ParameterInPath, name); p != nil {
			schema = p.Schema
		}
		in.Path[name] = decode(match[i+1], schema)
	}

	values := map[string][]string{}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		name, _ = url.PathUnescape(name)
		values[name] = append(values[name], value)
	}
	for name, texts := range values {
		p := op.Parameter(openapi3.ParameterInQuery, name)
		if p == nil {
			return Input{}, false
		}
		if p.Schema == nil || !Outline(p.Schema).Type.Includes(openapi3.TypeArray) {
			in.Query[name] = decode(texts[0], p.Schema)
			continue
		}
		if separator := itemSeparator(p); separator != "" {
			texts = strings.Split(texts[0], separator)
		}
		items := make([]json.RawMessage, len(texts))
		for i, text := range texts {
			items[i] = decode(text, Outline(p.Schema).Items)
		}
		in.Query[name], _ = json.Marshal(items) // each item is valid JSON
	}
	return in, true
}

// typeIncludes reports whether schema allows a type. A missing schema or type allows all.
func typeIncludes(schema *openapi3.SchemaRef, name string) bool {
	return schema == nil || Outline(schema).Type.Permits(name)
}

func marshalText[T string | map[string]string](value T) json.RawMessage {
	encoded, _ := json.Marshal(value) // encoding these types cannot fail
	return encoded
}
