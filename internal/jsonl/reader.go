// Package jsonl parses the JSON Lines input of `waqar send`, which has one write per line.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/waqargo/waqar-go/client"
)

// MaxLineBytes is the maximum length of a line in UTF-8, excluding its terminator.
const MaxLineBytes = 8 << 20

// Line is one line that is not blank.
type Line struct {
	// Number counts from 1, blank lines included, as an editor does.
	Number int
	Size   int
	// Call holds the members that were parsed, even if Errors is not empty.
	Call   client.Call
	Errors []client.FieldError
}

// NewUTF8Reader decodes r according to its byte order mark (BOM), and removes the BOM. Input
// without a BOM is unchanged.
func NewUTF8Reader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadLines yields each non-blank line of r. Iteration ends after a read error, after a line longer
// than [MaxLineBytes], or after a first line which shows that the input is not JSON Lines.
func ReadLines(r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		var splitter lineSplitter
		var parser parser
		scanner := bufio.NewScanner(NewUTF8Reader(r))
		scanner.Buffer(make([]byte, 64<<10), 2*MaxLineBytes)
		scanner.Split(splitter.splitLine)
		number, isFirstLine := 0, true
		for scanner.Scan() {
			if scanner.Err() != nil { // the data before a read error is an incomplete line
				break
			}
			number++
			// Concatenated files have a BOM at the start of each part.
			text := bytes.Trim(scanner.Bytes(), " \t\ufeff")
			if len(text) == 0 {
				continue
			}
			if cause := detectOtherFormat(text); isFirstLine && cause != "" {
				yield(newInvalidLine(number, cause), nil)
				return
			}
			isFirstLine = false
			line := Line{Number: number, Size: len(text)}
			line.Call, line.Errors = parser.parseLine(text)
			if !yield(line, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(newInvalidLine(number+1, fmt.Sprintf("is over %d MiB, so nothing after it was read; each write must be on its own line", MaxLineBytes>>20)), nil)
		} else if err != nil {
			yield(Line{}, err)
		}
	}
}

func newInvalidLine(number int, message string) Line {
	return Line{Number: number, Errors: []client.FieldError{{Message: message}}}
}

// detectOtherFormat returns an error message if firstLine shows that the input is not JSON Lines.
func detectOtherFormat(firstLine []byte) string {
	switch {
	case bytes.IndexByte(firstLine, 0) >= 0:
		return "has NUL bytes (it may be binary, or UTF-16 without a byte order mark); save it as UTF-8"
	case firstLine[0] == '[':
		return "starts a JSON array, and the input must have one object per line; jq -c '.[]' converts it"
	case string(firstLine) == "{":
		return "starts pretty-printed JSON, and the input must have one object per line; jq -c . converts it"
	}
	return ""
}

// lineSplitter splits at LF, CRLF or CR. It scans each byte once, regardless of read sizes.
type lineSplitter struct{ scannedBytes int }

func (s *lineSplitter) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := len(data)
	if i := bytes.IndexAny(data[s.scannedBytes:], "\r\n"); i >= 0 {
		end = s.scannedBytes + i
	}
	rest := data[end:]
	switch {
	case end > MaxLineBytes:
		return 0, nil, bufio.ErrTooLong
	case len(data) == 0, !atEOF && (len(rest) == 0 || string(rest) == "\r"):
		s.scannedBytes = end
		return 0, nil, nil
	}
	s.scannedBytes = 0
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return min(end+1, len(data)), data[:end], nil
}
