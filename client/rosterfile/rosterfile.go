// Package rosterfile reads a school's list of students from a CSV or XLSX file.
//
// It finds the header row, maps the usual Arabic and English headers to fields, and validates every
// cell. The result is the whole roster or an error, never a part. Where a file is ambiguous, the
// error names the cause and the flag of "waqar roster sync" that resolves it; each flag is a field
// of [Options]. Errors name rows, columns and headers, and never the value of a student's cell.
package rosterfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/waqargo/waqar-go/client"
)

// The limits on a file. An error for exceeding one matches [ErrTooLarge].
const (
	MaxFileBytes     = 32 << 20
	MaxUnzippedBytes = 256 << 20 // all parts of an XLSX file
	MaxRows          = 200_000   // non-empty rows below the header
	MaxColumns       = 1000
)

// ErrTooLarge matches the error for a file that exceeds a limit.
var ErrTooLarge = errors.New("the file is too large")

var (
	errTooManyRows    = fmt.Errorf("%w: the limit is %d rows", ErrTooLarge, MaxRows)
	errTooManyColumns = fmt.Errorf("%w: the limit is %d columns", ErrTooLarge, MaxColumns)
)

// DefaultRefPrefix starts each ref if [Options.RefPrefix] is empty.
const DefaultRefPrefix = "sis:"

// DateOrder is the order of day and month in a date such as 4/2/2014.
type DateOrder string

// The values of --date-order.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// Options resolves what a file leaves ambiguous. The zero value suits most files.
type Options struct {
	// Columns (--column FIELD=HEADER) maps fields to headers, and takes precedence over the
	// recognized headers. An empty header leaves the field unmapped.
	Columns map[Field]string
	// DateOrder (--date-order) is by default inferred from the whole column.
	DateOrder DateOrder
	// Encoding (--encoding) is the WHATWG name of a CSV file's encoding, such as "windows-1256".
	// The default is UTF-8. A byte order mark takes precedence.
	Encoding string
	// Sheet (--sheet) names a sheet of an XLSX file. The default is the only visible sheet that has
	// a header row.
	Sheet string
	// RefPrefix (--ref-prefix) precedes the id in each ref. The default is [DefaultRefPrefix].
	// Keep it constant: a student's ref must not change between syncs.
	RefPrefix string
}

// Roster is the content of a file.
type Roster struct {
	// Entries are in file order. There is at least one, and their refs are unique.
	Entries []Entry
	// Columns are the columns that were read. Unmapped are the others, whose cells are discarded.
	Columns, Unmapped []Column
	// SkippedRows are the non-empty rows below the header that hold no student: totals, repeated
	// headers, footers, and rows with only unmapped cells.
	SkippedRows []int
	// Sheet is the sheet that was read, and OtherSheets are the rest. Both are empty for CSV.
	Sheet       string
	OtherSheets []string
}

// Entry is one student.
type Entry struct {
	// Row is the row number that a spreadsheet shows, starting at 1.
	Row int
	// Ref is the ref prefix followed by the id, which is also Student.ExternalID.
	Ref     string
	Student client.NewStudent
	// Status is nil if the file gives none.
	Status *client.StudentStatus
}

// Students returns each ref with its student, in the form that [client.Roster.SyncAll] takes.
func (r *Roster) Students() iter.Seq2[string, client.NewStudent] {
	return func(yield func(string, client.NewStudent) bool) {
		for _, entry := range r.Entries {
			if !yield(entry.Ref, entry.Student) {
				return
			}
		}
	}
}

// RosterEntries returns each student with their status, in the form that [client.Roster.SyncEntries] takes.
func (r *Roster) RosterEntries() []client.RosterEntry {
	entries := make([]client.RosterEntry, len(r.Entries))
	for i, entry := range r.Entries {
		entries[i] = client.RosterEntry{Ref: entry.Ref, Student: entry.Student, Status: entry.Status}
	}
	return entries
}

// ReadFile is [Read] for the file at path.
func ReadFile(path string, options Options) (*Roster, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Read(file, options)
}

// Read reads a CSV or XLSX file, which it identifies by content. If cells are invalid, the error is
// a [CellErrors] that lists all of them.
func Read(reader io.Reader, options Options) (*Roster, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	options.RefPrefix = cmp.Or(options.RefPrefix, DefaultRefPrefix)
	data, err := io.ReadAll(io.LimitReader(reader, MaxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > MaxFileBytes:
		return nil, fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, MaxFileBytes>>20)
	case len(data) == 0:
		return nil, errors.New("the file is empty")
	case bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("the file is a legacy .xls workbook or has a password; save it as .xlsx without a password")
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return readXLSX(data, options)
	}
	return readCSV(data, options)
}

func (o Options) validate() error {
	if o.DateOrder != "" && o.DateOrder != DayFirst && o.DateOrder != MonthFirst {
		return fmt.Errorf("--date-order must be dmy or mdy, got %q", o.DateOrder)
	}
	for field := range o.Columns {
		if !slices.Contains(Fields(), field) {
			return fmt.Errorf("--column: unknown field %q; the fields are %v", field, Fields())
		}
	}
	return nil
}
