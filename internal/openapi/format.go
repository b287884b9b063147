package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"uuid"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	nilUUID = "00000000-0000-0000-0000-000000000000"

	// formatReadOnly rejects every value. It replaces the schema of a read-only property.
	formatReadOnly = "x-read-only"
)

// formats are the formats that are asserted; the server checks the others. Zero ids and dates are
// rejected because they are what a Go field holds when the caller forgot to set it.
var formats = map[string]func(instance any) error{
	"uuid":         validateUUID,
	"date":         newTimeFormat(time.DateOnly, "must be a real date, written YYYY-MM-DD"),
	"date-time":    newTimeFormat(time.RFC3339, "must be a real date and time, written as in RFC 3339"),
	"int32":        newIntegerFormat(32),
	"int64":        newIntegerFormat(64),
	formatReadOnly: func(any) error { return errors.New("is read-only") },
}

func validateUUID(instance any) error {
	text, isString := instance.(string)
	if !isString || strings.HasPrefix(text, refPrefix) {
		return nil
	}
	_, err := uuid.Parse(text)
	switch {
	case err != nil || len(text) != len(nilUUID): // Parse also accepts braces, URNs and bare hex
		return errors.New("must be a UUID: hex digits in groups of 8-4-4-4-12" + describeConfusable(text))
	case text == nilUUID:
		return errors.New("must not be the nil UUID")
	}
	return nil
}

func newTimeFormat(layout, rule string) func(any) error {
	return func(instance any) error {
		text, isString := instance.(string)
		parsed, err := time.Parse(layout, strings.ToUpper(text))
		switch {
		case !isString:
		case err != nil:
			return errors.New(rule + describeConfusable(text))
		case !parsed.After(time.Time{}):
			return errors.New("must be set: it is the zero date")
		}
		return nil
	}
}

func newIntegerFormat(bits int) func(any) error {
	return func(instance any) error {
		text, _ := instance.(json.Number)
		number, _ := parseDecimal(string(text))
		if _, err := strconv.ParseInt(number.String(), 10, bits); err != nil && number.isInteger() {
			return fmt.Errorf("must fit in an int%d", bits)
		}
		return nil
	}
}

// describeConfusable names the first character that makes invalid text look valid, as a suffix for
// a message. It never names a letter, which could be part of a child's name.
func describeConfusable(text string) string {
	for _, char := range text {
		switch {
		case char <= unicode.MaxASCII:
		case unicode.IsDigit(char):
			return fmt.Sprintf("; it contains %U, a non-ASCII digit", char)
		case unicode.Is(unicode.Bidi_Control, char):
			return fmt.Sprintf("; it contains %U, an invisible direction mark", char)
		case unicode.In(char, unicode.Cf, unicode.Z):
			return fmt.Sprintf("; it contains %U, an invisible character", char)
		case unicode.Is(unicode.Dash, char):
			return fmt.Sprintf("; it contains %U, a non-ASCII dash", char)
		}
	}
	return ""
}

// The character class ranges of \s and \S in ECMA-262. Go's \s is ASCII only.
const (
	spaceRanges    = `\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}-\x{FEFF}`
	nonSpaceRanges = `\x00-\x08\x0E-\x1F!-\x9F\xA1-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
)

var patternToken = regexp.MustCompile(`\\u[0-9A-Fa-f]{4}|\\.|\[:\w+:\]|[\[\]]`)

// translatePattern converts an ECMA-262 pattern to Go's syntax.
func translatePattern(source string) (*regexp.Regexp, error) {
	inClass := false
	return regexp.Compile(patternToken.ReplaceAllStringFunc(source, func(token string) string {
		ranges := map[string]string{`\s`: spaceRanges, `\S`: nonSpaceRanges}[token]
		switch {
		case token == "[" || token == "]":
			inClass = token == "["
		case strings.HasPrefix(token, `\u`):
			return `\x{` + token[2:] + `}`
		case ranges != "" && inClass:
			return ranges
		case ranges != "":
			return "[" + ranges + "]"
		}
		return token
	}))
}

func isSupportedPattern(source string) bool {
	_, err := translatePattern(source)
	return err == nil
}

// pattern is a compiled pattern. One that Go cannot compile, such as a lookahead, has a nil
// expression and matches everything: otherwise no value could be sent.
type pattern struct {
	source     string
	expression *regexp.Regexp
}

func compilePattern(source string) (jsonschema.Regexp, error) {
	expression, _ := translatePattern(source)
	return &pattern{source, expression}, nil
}

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	return p.expression == nil || p.expression.MatchString(text)
}
