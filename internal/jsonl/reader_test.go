package jsonl_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/jsonl"
)

const (
	create     = `{"op":"createStudent","ref":"sis:4711","body":{"full_name":"مريم \u0026 أحمد","n":12345678901234567890.10}}`
	finalize   = `{"op":"finalizeSession","ref":"end","path":{"session_id":{"@ref":"lesson-1"}},"query":null,"body":null}`
	validInput = create + "\n" + finalize + "\n"
)

func readAllLines(t *testing.T, r io.Reader) (lines []jsonl.Line) {
	t.Helper()
	for line, err := range jsonl.ReadLines(r) {
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	}
	return lines
}

func encodeUTF16(order unicode.Endianness, bomPolicy unicode.BOMPolicy) string {
	text, _ := unicode.UTF16(order, bomPolicy).NewEncoder().String(validInput)
	return text
}

func TestReadLines_EncodingsAndLineEndings(t *testing.T) {
	expected := []client.Call{
		{Op: "createStudent", Ref: "sis:4711", Body: []byte(`{"full_name":"مريم \u0026 أحمد","n":12345678901234567890.10}`)},
		{Op: "finalizeSession", Ref: "end", Path: client.Params{"session_id": []byte(`{"@ref":"lesson-1"}`)}},
	}
	for name, c := range map[string]struct {
		text string
		last int
	}{
		"LF":               {validInput, 2},
		"no final newline": {strings.TrimSpace(validInput), 2},
		"BOM":              {"\ufeff" + validInput, 2},
		"concatenated":     {"\ufeff" + create + "\n\ufeff" + finalize, 2},
		"CRLF":             {strings.ReplaceAll(validInput, "\n", "\r\n"), 2},
		"CR":               {strings.ReplaceAll(validInput, "\n", "\r"), 2},
		"blank lines":      {"\r\n \t\n  " + create + " \n\n" + finalize + "\n\n", 5},
		"UTF-16 LE":        {encodeUTF16(unicode.LittleEndian, unicode.UseBOM), 2},
		"UTF-16 BE":        {encodeUTF16(unicode.BigEndian, unicode.UseBOM), 2},
	} {
		lines := readAllLines(t, iotest.OneByteReader(strings.NewReader(c.text)))
		if len(lines) != len(expected) || lines[1].Number != c.last {
			t.Fatalf("%s: got %+v", name, lines)
		}
		for i, line := range lines {
			if line.Errors != nil || !reflect.DeepEqual(line.Call, expected[i]) {
				t.Errorf("%s: got %+v, expected %+v", name, line, expected[i])
			}
		}
	}
}

func TestReadLines_ErrorsOmitValues(t *testing.T) {
	for text, expected := range map[string]string{
		`SECRET,2`:                       ": must be a JSON object",
		`[{"op":"SECRET"}]`:              ": starts a JSON array",
		"{\n\"op\":\"SECRET\"\n}":        ": starts pretty-printed JSON",
		`{"op":"a","ref":"SECRET`:        ": has an unterminated object",
		`{"op":"a","ref":"SECRET"},`:     ": has trailing data",
		`{"op":"a","ref":SECRET}`:        "ref: is not valid JSON at character 17",
		`{"op":"a","ref":4711}`:          "ref: must be a string",
		`{"op":"a"}`:                     "ref: is required",
		`{"Op":"SECRET","ref":"a"}`:      "Op: is not a member",
		`{"op":"a","ref":"b","path":[]}`: "path: must be an object",

		`{"op":"a","ref":"b","body":{"r":[{"x":"SECRET","x":2}]}}`:  "r[0].x: is a duplicate member",
		`{"op":"a","ref":"b","body":{"name":"` + "\xe3\xd1" + `"}}`: "name: is not valid UTF-8",
		encodeUTF16(unicode.LittleEndian, unicode.IgnoreBOM):        ": has NUL bytes",
	} {
		lines := readAllLines(t, strings.NewReader(text))
		if len(lines) != 1 || len(lines[0].Errors) != 1 {
			t.Fatalf("%q: got %+v", text, lines)
		}
		p := lines[0].Errors[0]
		if got := p.Field + ": " + p.Message; !strings.HasPrefix(got, expected) || strings.Contains(got, "SECRET") {
			t.Errorf("%q: got %q, expected %q", text, got, expected)
		}
	}
}

func TestReadLines_InvalidUTF16(t *testing.T) {
	text := strings.Replace(encodeUTF16(unicode.LittleEndian, unicode.UseBOM), "s\x00i\x00", "\x00\xd8i\x00", 1)
	if lines := readAllLines(t, strings.NewReader(text)); lines[0].Errors == nil {
		t.Fatalf("half a surrogate pair was read as ref %q", lines[0].Call.Ref)
	}
}

func TestReadLines_StopsAtOversizedLine(t *testing.T) {
	longest := create + strings.Repeat(" ", jsonl.MaxLineBytes-len(create))
	input := strings.NewReader(longest + "\r\n" + strings.Repeat("x", 3*jsonl.MaxLineBytes) + "\n" + create)
	lines := readAllLines(t, input)
	if len(lines) != 2 || lines[0].Errors != nil || lines[1].Number != 2 || !strings.Contains(lines[1].Errors[0].Message, "over 8 MiB") {
		t.Fatalf("got %+v", lines)
	}
	if input.Len() < jsonl.MaxLineBytes/2 {
		t.Errorf("only %d bytes were left unread", input.Len())
	}
}

func TestReadLines_ReadError(t *testing.T) {
	readErr := errors.New("input/output error")
	var last error
	for line, err := range jsonl.ReadLines(io.MultiReader(strings.NewReader(validInput+create[:20]), iotest.ErrReader(readErr))) {
		last = err
		if line.Errors != nil {
			t.Errorf("read error reported as an invalid line: %+v", line)
		}
	}
	if !errors.Is(last, readErr) {
		t.Fatalf("got %v", last)
	}
}

// FuzzReadLines checks that read sizes do not affect the result, and that encoding/json decodes each
// accepted line to the same call.
func FuzzReadLines(f *testing.F) {
	for _, seed := range []string{validInput, "\ufeff" + create + "\r\r\n", encodeUTF16(unicode.BigEndian, unicode.UseBOM), "[", `{"op":"a","ref":"b","line":"c","id_at":"d","query":{"e":[1]}}`, "{\"op\":\"\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		lines := readAllLines(t, bytes.NewReader(data))
		if byteWise := readAllLines(t, iotest.OneByteReader(bytes.NewReader(data))); !reflect.DeepEqual(lines, byteWise) {
			t.Fatalf("read at once as %+v, and a byte at a time as %+v", lines, byteWise)
		}
		text, _ := io.ReadAll(jsonl.NewUTF8Reader(bytes.NewReader(data)))
		texts := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
		for _, line := range lines {
			if line.Errors != nil {
				continue
			}
			var expected client.Call
			source := strings.Trim(texts[line.Number-1], " \t\ufeff")
			if err := json.Unmarshal([]byte(source), &expected); err != nil || !utf8.ValidString(source) || expected.Op == "" || expected.Ref == "" {
				t.Fatalf("accepted %q: %v", source, err)
			}
			if string(expected.Body) == "null" {
				expected.Body = nil
			}
			if !reflect.DeepEqual(line.Call, expected) {
				t.Fatalf("read %q as %+v, expected %+v", source, line.Call, expected)
			}
		}
	})
}
