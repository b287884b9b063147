package apiclient

import (
	"strings"
	"testing"
)

func TestRedactor_Text(t *testing.T) {
	const key = `sk/live+"1`
	for text, expected := range map[string]string{
		"Bearer " + key + ", " + key:   "Bearer [redacted], [redacted]",
		"?key=sk%2Flive%2B%221":        "?key=[redacted]",
		"/sk%2Flive+%221/":             "/[redacted]/",
		`{"key":"sk/live+\"1"}`:        `{"key":"[redacted]"}`,
		"a\x1b[2J\r\nb\u202ec":         "a [2J  b c",
		"مريم":                         "مريم",
		"a" + strings.Repeat("م", 300): "a" + strings.Repeat("م", 249) + "…",
		strings.Repeat("a", 495) + key: strings.Repeat("a", 495) + "[reda…",
	} {
		if got := (Redactor{"", key}).Text(text); got != expected {
			t.Errorf("%q: got %q, expected %q", text, got, expected)
		}
	}
}

func TestRedactor_DataIgnoresShortKeys(t *testing.T) {
	got := Redactor{"test", "a-longer-key"}.Data(`{"type":"test","notes":"a-longer-key"}`)
	if expected := `{"type":"test","notes":"[redacted]"}`; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}
