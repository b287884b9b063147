package openapi

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxInputDepth  = 64
	maxNumberBytes = 10_000 // the validator's big.Rat takes quadratic time, and fails on a million decimals
	refMember      = "@ref"
	notUTF8        = "is not valid UTF-8"
)

// The parser detects these two errors itself, to name the field.
var decoderOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// parseError is an error in the JSON itself. Its path is collected as the parser unwinds.
type parseError struct{ path, message string }

func (f *parseError) prependPath(prefix string) *parseError {
	f.path = prefix + f.path
	return f
}

// parser reads JSON into values, which last until reset. compact and holes are of the last parse.
type parser struct {
	compact []byte
	holes   []Hole

	decoder jsontext.Decoder
	input   bytes.Buffer
	source  string
	open    []value // children of the containers being read
	closed  []value // children of finished containers
}

func (p *parser) reset() {
	clear(p.closed)
	p.closed, p.source = p.closed[:0], ""
	p.input = bytes.Buffer{}
	p.decoder.Reset(&p.input)
}

// parse reads one JSON text. field names a ref that is not inside any member.
func (p *parser) parse(data []byte, field string) (*value, *parseError) {
	p.input = *bytes.NewBuffer(data)
	p.decoder.Reset(&p.input, decoderOptions...)
	p.source, p.compact, p.holes, p.open = string(data), p.compact[:0], p.holes[:0], p.open[:0]

	root, failure := p.readValue(field)
	if failure != nil {
		return nil, failure
	}
	if strings.Trim(p.source[p.decoder.InputOffset():], " \t\r\n") != "" {
		return nil, newParseError("has more after the end of its JSON value")
	}
	p.closed = append(p.closed, root)
	return &p.closed[len(p.closed)-1], nil
}

func newParseError(message string) *parseError { return &parseError{message: message} }

// newSyntaxError leaves out the decoder's message, which quotes the input.
func newSyntaxError(err error) *parseError {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return newParseError(fmt.Sprintf("is not valid JSON, at byte %d", syntax.ByteOffset))
	}
	return newParseError("is not valid JSON: it ends too soon")
}

func (p *parser) readValue(field string) (v value, failure *parseError) {
	offset := len(p.compact)
	switch p.decoder.PeekKind() {
	case '{':
		v, failure = p.readObject(field)
	case '[':
		v, failure = p.readArray(field)
	default:
		v, failure = p.readScalar()
	}
	v.offset = int32(offset)
	return v, failure
}

func (p *parser) readScalar() (value, *parseError) {
	raw, err := p.decoder.ReadValue()
	if err != nil {
		return value{}, newSyntaxError(err)
	}
	p.compact = append(p.compact, raw...)
	end := int(p.decoder.InputOffset())
	text := p.source[end-len(raw) : end]
	switch text[0] {
	case '"':
		return unquote(text)
	case 'n':
		return value{kind: kindNull, text: text}, nil
	case 't', 'f':
		return value{kind: kindBool, text: text}, nil
	case '{', '[':
		return value{}, newParseError("is not valid JSON")
	}
	if len(text) > maxNumberBytes {
		return value{}, newParseError(fmt.Sprintf("is a number of more than %d characters", maxNumberBytes))
	}
	if _, ok := parseDecimal(text); !ok {
		return value{}, newParseError("has an exponent that is out of range")
	}
	return value{kind: kindNumber, text: text}, nil
}

func unquote(quoted string) (value, *parseError) {
	text := quoted[1 : len(quoted)-1]
	if !utf8.ValidString(text) {
		return value{}, newParseError(notUTF8)
	}
	if strings.IndexByte(text, '\\') >= 0 {
		unescaped, err := jsontext.AppendUnquote(nil, quoted)
		if err != nil {
			return value{}, newParseError(notUTF8 + ": it has half of a surrogate pair")
		}
		text = string(unescaped)
	}
	return value{kind: kindString, text: text}, nil
}

func (p *parser) readDelimiter(char byte) *parseError {
	if _, err := p.decoder.ReadToken(); err != nil {
		return newSyntaxError(err)
	}
	if p.decoder.StackDepth() > maxInputDepth {
		return newParseError(fmt.Sprintf("is nested more than %d deep", maxInputDepth))
	}
	p.compact = append(p.compact, char)
	return nil
}

func (p *parser) readArray(field string) (value, *parseError) {
	if failure := p.readDelimiter('['); failure != nil {
		return value{}, failure
	}
	first := len(p.open)
	for i := 0; p.decoder.PeekKind() != ']'; i++ {
		if i > 0 {
			p.compact = append(p.compact, ',')
		}
		item, failure := p.readValue(field)
		if failure != nil {
			return value{}, failure.prependPath(indexPath(i))
		}
		p.open = append(p.open, item)
	}
	return value{kind: kindArray, children: p.takeChildren(first)}, p.readDelimiter(']')
}

func (p *parser) readObject(field string) (value, *parseError) {
	start, first, hasRef := len(p.compact), len(p.open), false
	if failure := p.readDelimiter('{'); failure != nil {
		return value{}, failure
	}
	for p.decoder.PeekKind() != '}' {
		if len(p.open) > first {
			p.compact = append(p.compact, ',')
		}
		name, failure := p.readScalar()
		if failure != nil {
			return value{}, failure
		}
		p.compact = append(p.compact, ':')
		member, failure := p.readValue(name.text)
		if failure != nil {
			return value{}, failure.prependPath(memberPath(name.text))
		}
		member.name = name.text
		hasRef = hasRef || member.name == refMember
		p.open = append(p.open, member)
	}
	if failure := p.readDelimiter('}'); failure != nil {
		return value{}, failure
	}
	members := p.takeChildren(first)
	if hasRef {
		return p.readRef(members, field, start)
	}
	slices.SortFunc(members, func(a, b value) int { return strings.Compare(a.name, b.name) })
	for i := 1; i < len(members); i++ {
		if members[i].name == members[i-1].name {
			return value{}, newParseError("appears more than once").prependPath(memberPath(members[i].name))
		}
	}
	return value{kind: kindObject, children: members}, nil
}

// readRef rewrites the object that began at start in canonical form.
func (p *parser) readRef(members []value, field string, start int) (value, *parseError) {
	if len(members) != 1 || members[0].kind != kindString || members[0].text == "" {
		return value{}, newParseError(`is not a well-formed ref: write {"@ref":"name"}`)
	}
	ref := value{kind: kindRef, text: members[0].text}
	p.compact = appendCanonical(p.compact[:start], &ref)
	p.holes = append(p.holes, Hole{Ref: ref.text, Field: field, InBody: true, Start: start, End: len(p.compact)})
	return ref, nil
}

func (p *parser) takeChildren(first int) []value {
	at := len(p.closed)
	p.closed = append(p.closed, p.open[first:]...)
	clear(p.open[first:])
	p.open = p.open[:first]
	return p.closed[at:]
}
