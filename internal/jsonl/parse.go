package jsonl

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/waqargo/waqar-go/client"
)

const (
	maxErrorsPerLine = 20
	maxFieldRunes    = 80
)

// parser parses one line at a time. Its messages name the field and the rule, never a value.
type parser struct {
	decoder     jsontext.Decoder
	fieldErrors []client.FieldError
}

func (p *parser) parseLine(text []byte) (call client.Call, _ []client.FieldError) {
	p.fieldErrors = nil
	if text[0] != '{' {
		p.addError("", `must be a JSON object, such as {"op":"createStudent","ref":"sis:4711","body":{...}}`)
		return call, p.fieldErrors
	}
	p.decoder.Reset(bytes.NewBuffer(text)) // the decoder reads a bytes.Buffer without copying
	err := p.readObject(func(name string) error { return p.readMember(&call, name) })
	switch {
	case err != nil:
		p.addError(describeSyntaxError(err, text))
	case p.decoder.InputOffset() < int64(len(text)):
		p.addError("", "has trailing data after its object; each write must be on its own line, with no comma or comment")
	case bytes.Contains(text, []byte("\ufffd")):
		p.addError("", `has U+FFFD, the replacement character, which indicates a lossy encoding conversion; if it is intended, write \ufffd`)
	default:
		p.requireMember("op", call.Op, "is required: it is the operationId, such as createStudent")
		p.requireMember("ref", call.Ref, "is required: it identifies the write, so that sending the file again is idempotent")
	}
	return call, p.fieldErrors
}

func (p *parser) addError(field, message string) {
	if len(p.fieldErrors) < maxErrorsPerLine {
		p.fieldErrors = append(p.fieldErrors, client.FieldError{Field: fmt.Sprintf("%.*s", maxFieldRunes, field), Message: message})
	}
}

func (p *parser) requireMember(field, value, message string) {
	for _, fieldError := range p.fieldErrors {
		if strings.EqualFold(fieldError.Field, field) {
			return
		}
	}
	if value == "" {
		p.addError(field, message)
	}
}

// readObject calls member for each name in the next object. member must consume the value.
func (p *parser) readObject(member func(name string) error) error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for {
		name, err := p.decoder.ReadToken()
		if err != nil || name.Kind() == '}' {
			return err
		}
		if err := member(name.String()); err != nil {
			return err
		}
	}
}

func (p *parser) readMember(call *client.Call, name string) (err error) {
	switch name {
	case "op":
		call.Op, err = p.readString(name)
	case "ref":
		call.Ref, err = p.readString(name)
	case "line":
		call.Line, err = p.readString(name)
	case "id_at":
		call.IDAt, err = p.readString(name)
	case "path":
		call.Path, err = p.readParams(name)
	case "query":
		call.Query, err = p.readParams(name)
	case "header":
		call.Header, err = p.readHeaders(name)
	case "body":
		call.Body, err = p.readValue()
		if string(call.Body) == "null" {
			call.Body = nil
		}
	default:
		p.addError(name, "is not a member of a line, which has op, ref, path, query, header, body, line and id_at")
		err = p.decoder.SkipValue()
	}
	return err
}

// checkKind reports whether the next value has the expected kind, and records message as an error if
// it has another. null counts as an absent member, because exporters write it that way.
func (p *parser) checkKind(name string, expected jsontext.Kind, message string) bool {
	switch kind := p.decoder.PeekKind(); {
	case kind == 'n' || kind == 0:
		return false
	case kind != expected:
		p.addError(name, message)
		return false
	}
	return true
}

func (p *parser) readValue() ([]byte, error) {
	value, err := p.decoder.ReadValue()
	return bytes.Clone(value), err
}

func (p *parser) readString(name string) (string, error) {
	if !p.checkKind(name, '"', "must be a string") {
		return "", p.decoder.SkipValue()
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return "", err
	}
	return token.String(), nil
}

func (p *parser) readParams(name string) (client.Params, error) {
	if !p.checkKind(name, '{', "must be an object of parameters") {
		return nil, p.decoder.SkipValue()
	}
	params := client.Params{}
	return params, p.readObject(func(name string) (err error) {
		params[name], err = p.readValue()
		return err
	})
}

func (p *parser) readHeaders(member string) (map[string]string, error) {
	if !p.checkKind(member, '{', "must be an object of header names and string values") {
		return nil, p.decoder.SkipValue()
	}
	headers := map[string]string{}
	return headers, p.readObject(func(name string) error {
		if !p.checkKind(member+"."+name, '"', "must be a string") {
			return p.decoder.SkipValue()
		}
		token, err := p.decoder.ReadToken()
		if err == nil {
			headers[name] = token.String()
		}
		return err
	})
}

// describeSyntaxError replaces the decoder's message, which can quote the input.
func describeSyntaxError(err error, text []byte) (field, message string) {
	var offset int64
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		field, offset = formatFieldPath(syntax.JSONPointer), min(syntax.ByteOffset, int64(len(text)))
	}
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return field, "is a duplicate member"
	case !utf8.Valid(text):
		return field, "is not valid UTF-8 (it may be Windows-1256); save the file as UTF-8"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "", "has an unterminated object: it is truncated, or is multi-line JSON, which jq -c . converts"
	}
	return field, fmt.Sprintf("is not valid JSON at character %d", utf8.RuneCount(text[:offset])+1)
}

// formatFieldPath converts pointer to the path that validation errors use, which omits "body".
func formatFieldPath(pointer jsontext.Pointer) string {
	var field strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			field.WriteString("[" + token + "]")
		} else {
			field.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(strings.TrimPrefix(field.String(), "."), "body.")
}
