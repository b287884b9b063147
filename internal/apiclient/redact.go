package apiclient

import (
	"encoding/json"
	"net/url"
	"strings"
	"unicode"
)

const (
	redacted     = "[redacted]"
	maxTextBytes = 500
	// A shorter key would match by chance, and removing it would corrupt a resource.
	minKeyBytesInData = 8
)

// Redactor removes keys from responses.
type Redactor []string

// Text returns server text without keys or control characters, truncated to a bounded length.
func (r Redactor) Text(text string) string {
	text = r.remove(strings.Map(func(c rune) rune {
		if unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c) {
			return ' '
		}
		return c
	}, text), 1)
	if len(text) > maxTextBytes {
		return strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
	}
	return text
}

// Data returns a JSON response without keys.
func (r Redactor) Data(body string) string { return r.remove(body, minKeyBytesInData) }

func (r Redactor) remove(text string, minKeyBytes int) string {
	for _, key := range r {
		if len(key) < minKeyBytes {
			continue
		}
		text = strings.ReplaceAll(text, key, redacted)
		if escaped := url.QueryEscape(key); escaped != key {
			quoted, _ := json.Marshal(key)
			for _, form := range []string{escaped, url.PathEscape(key), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(key, "/", `\/`)} {
				text = strings.ReplaceAll(text, form, redacted)
			}
		}
	}
	return text
}
