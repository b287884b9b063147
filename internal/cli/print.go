package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// printer writes all text output. Refs, documents and responses are untrusted, so it escapes control
// and formatting characters, which could move the cursor, start a line or reorder one.
type printer struct{ writer io.Writer }

func isUnsafeRune(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }

func escapeUnsafeRunes(text string, escape func(rune) string) string {
	if !strings.ContainsFunc(text, isUnsafeRune) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if isUnsafeRune(r) {
			safe.WriteString(escape(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func escapeForTerminal(text string) string {
	return escapeUnsafeRunes(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func (p printer) printLinef(format string, args ...any) {
	fmt.Fprintln(p.writer, escapeForTerminal(fmt.Sprintf(format, args...)))
}

func (p printer) printBlankLine() { fmt.Fprintln(p.writer) }

// flush writes the buffered output, for a long-running command.
func (p printer) flush() error {
	if buffered, ok := p.writer.(interface{ Flush() error }); ok {
		return buffered.Flush()
	}
	return nil
}

// table buffers rows, and aligns their columns on flush.
type table struct{ columns *tabwriter.Writer }

func (p printer) newTable() table { return table{tabwriter.NewWriter(p.writer, 0, 0, 2, ' ', 0)} }

func (t table) addRow(cells ...string) {
	for i, cell := range cells {
		cells[i] = escapeForTerminal(cell)
	}
	fmt.Fprintln(t.columns, strings.Join(cells, "\t"))
}

// addField adds a row of name and value, unless value is empty.
func (t table) addField(name, value string) {
	if value != "" {
		t.addRow(name, value)
	}
}

func (t table) flush() { _ = t.columns.Flush() } // the printer's bufio.Writer retains the error

// printJSON prints a value on one line.
func printJSON[T any](p printer, value T) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.writer, escapeUnsafeRunes(strings.TrimSuffix(line.String(), "\n"), func(r rune) (units string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			units += fmt.Sprintf(`\u%04x`, unit)
		}
		return units
	}))
	return err
}

// printJSONLines prints one value per line.
func printJSONLines[T any](p printer, values []T) error {
	for _, value := range values {
		if err := printJSON(p, value); err != nil {
			return err
		}
	}
	return nil
}

func formatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// formatDuration formats d in its two largest units.
func formatDuration(d time.Duration) string {
	seconds := int(max(d, 0) / time.Second)
	minutes, hours := seconds/60, seconds/3600
	switch {
	case hours >= 24:
		return fmt.Sprintf("%dd %dh", hours/24, hours%24)
	case hours > 0:
		return fmt.Sprintf("%dh %dm", hours, minutes%60)
	case minutes > 0:
		return fmt.Sprintf("%dm %ds", minutes, seconds%60)
	}
	return fmt.Sprintf("%ds", seconds)
}

// formatTimestamp formats t in UTC and relative to now. It returns "" for the zero time.
func formatTimestamp(t, now time.Time) string {
	timestamp := t.UTC().Format(time.RFC3339)
	switch {
	case t.IsZero():
		return ""
	case t.After(now):
		return fmt.Sprintf("in %s (%s)", formatDuration(t.Sub(now)), timestamp)
	default:
		return fmt.Sprintf("%s ago (%s)", formatDuration(now.Sub(t)), timestamp)
	}
}
