package rosterfile

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLineBytes bounds the fields that encoding/csv allocates for a line before they can be counted.
const maxLineBytes = 256 << 10

// separatorLinePattern matches Excel's "sep=" line, which Excel does not display as a row.
var separatorLinePattern = regexp.MustCompile(`^(?i)"?sep=([^\r\n"])"?[,;\t]*\r?\n`)

func readCSV(data []byte, options Options) (*Roster, error) {
	if options.Sheet != "" {
		return nil, errors.New("--sheet applies only to an XLSX file")
	}
	text, err := decodeText(data, cmp.Or(options.Encoding, "utf-8"))
	if err != nil {
		return nil, err
	}
	delimiters := ",;\t|"
	declaration := separatorLinePattern.FindSubmatch(text)
	if declaration != nil {
		text, delimiters = text[len(declaration[0]):], string(declaration[1])
	}
	// The delimiter is the one that yields a header row.
	var best header
	var delimiter rune
	for i, candidate := range delimiters {
		h := findHeader(iterateRecords(text, candidate, 0), options.Columns)
		if i == 0 || compareHeaders(h, best) > 0 {
			best, delimiter = h, candidate
		}
	}
	if best.err != nil {
		return nil, best.err
	}
	builder := newRosterBuilder(best, options, bytes.Count(text, []byte("\n")))
	builder.isDelimited = true
	return builder.buildRoster(iterateRecords(text, delimiter, best.rowNumber))
}

// decodeText returns data as UTF-8, with lines that end in LF or CRLF.
func decodeText(data []byte, encodingName string) ([]byte, error) {
	encoding, err := htmlindex.Get(encodingName)
	if err != nil {
		return nil, fmt.Errorf("--encoding: unknown encoding %q; examples are windows-1256 and utf-16le", encodingName)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("--encoding %s: %w", encodingName, err)
	}
	for i, b := range text {
		if b == '\r' && (i+1 == len(text) || text[i+1] != '\n') {
			text[i] = '\n'
		}
	}
	lineNumber := 0
	for line := range bytes.Lines(text) {
		lineNumber++
		// Decoders replace invalid bytes with U+FFFD.
		if bytes.ContainsAny(line, "\ufffd\x00") {
			return nil, fmt.Errorf("line %d is not valid %s text; save the file as CSV UTF-8, or name its encoding with --encoding, such as windows-1256",
				lineNumber, encodingName)
		}
		if len(line) > maxLineBytes {
			return nil, fmt.Errorf("%w: line %d exceeds the limit of %d KiB", ErrTooLarge, lineNumber, maxLineBytes>>10)
		}
	}
	return text, nil
}

// iterateRecords yields the non-blank records. Quoting is strict below headerRow, because an
// unclosed quote would otherwise absorb the following students. headerRow is 0 if it is not known.
func iterateRecords(text []byte, delimiter rune, headerRow int) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = delimiter, -1, true
		reader.LazyQuotes, reader.TrimLeadingSpace = true, delimiter != '\t'
		quotedLineBreaks := 0 // a spreadsheet does not count these as rows
		for {
			record, err := reader.Read()
			parseErr, isParseErr := errors.AsType[*csv.ParseError](err)
			switch {
			case errors.Is(err, io.EOF):
				return
			case isParseErr:
				err = fmt.Errorf("row %d: %w; enclose the cell in quotes and double each quote inside it", parseErr.StartLine-quotedLineBreaks, parseErr.Err)
			case len(record) > MaxColumns:
				err = errTooManyColumns
			}
			if err != nil {
				yield(row{}, err)
				return
			}
			line, _ := reader.FieldPos(0)
			r := row{number: line - quotedLineBreaks, cells: slices.Grow([]cell(nil), len(record))}
			for _, field := range record {
				r.cells = append(r.cells, cell{text: field})
				quotedLineBreaks += strings.Count(field, "\n")
			}
			reader.LazyQuotes = headerRow == 0 || r.number < headerRow
			if r.countValues() > 0 && !yield(r, nil) {
				return
			}
		}
	}
}
