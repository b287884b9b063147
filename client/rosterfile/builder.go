package rosterfile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/internal/textnorm"
)

// maxRefBytes is the outbox's limit on a ref.
const maxRefBytes = 255

// totalLabelPattern matches the comparison key of a label such as "Total: 25".
var totalLabelPattern = regexp.MustCompile(`^(?:(?:grand|sub)?totals?(?:students)?|count|sum|(?:ال)?(?:مجموع|اجمالي|عدد)(?:الكلي|الطلاب|الطالبات)?)\d*$`)

// rosterBuilder converts the rows below a header to entries, and collects the invalid cells.
type rosterBuilder struct {
	header  header
	options Options
	// isDelimited is true for CSV, where an unquoted or missing delimiter shifts a row's cells.
	isDelimited bool

	roster     Roster
	cellErrors CellErrors
	dates      dateColumn
	rowsByID   map[string]int
	hasValues  [MaxColumns]bool
	// fieldCounts is parallel to roster.Entries if isDelimited.
	fieldCounts []int
}

// newRosterBuilder allocates for rowCount rows at once, because growing would raise peak memory.
func newRosterBuilder(h header, options Options, rowCount int) *rosterBuilder {
	rowCount = min(rowCount, MaxRows)
	b := &rosterBuilder{header: h, options: options, rowsByID: make(map[string]int, rowCount)}
	b.roster.Entries = make([]Entry, 0, rowCount)
	return b
}

func (b *rosterBuilder) buildRoster(rows iter.Seq2[row, error]) (*Roster, error) {
	rowCount := 0
	for r, err := range rows {
		if err != nil {
			return nil, err
		}
		if r.number <= b.header.rowNumber {
			continue
		}
		rowCount++
		if rowCount > MaxRows {
			return nil, errTooManyRows
		}
		b.addRow(r)
	}
	b.dates.resolveDates(b.options.DateOrder, b.roster.Entries, func(rowNumber int, err error) {
		b.reportCell(rowNumber, b.header.indexes[FieldDateOfBirth], err)
	})
	b.checkIDColumn()
	b.checkFieldCounts()
	if len(b.cellErrors) > 0 {
		slices.SortStableFunc(b.cellErrors, func(x, y CellError) int { return cmp.Or(x.Row-y.Row, x.Column.Index-y.Column.Index) })
		return nil, b.cellErrors
	}
	if len(b.roster.Entries) == 0 {
		return nil, fmt.Errorf("no students below the header in row %d", b.header.rowNumber)
	}
	for index, hasValues := range b.hasValues {
		column := b.getColumn(index)
		if column.Field != "" {
			b.roster.Columns = append(b.roster.Columns, column)
		} else if column.Header != "" || hasValues {
			b.roster.Unmapped = append(b.roster.Unmapped, column)
		}
	}
	return new(b.roster), nil
}

func (b *rosterBuilder) getColumn(index int) Column {
	if index >= len(b.header.columns) {
		return Column{Index: index}
	}
	return b.header.columns[index]
}

func (b *rosterBuilder) reportCell(rowNumber, columnIndex int, err error) {
	b.cellErrors = append(b.cellErrors, CellError{Row: rowNumber, Column: b.getColumn(columnIndex), Message: err.Error()})
}

func (b *rosterBuilder) addRow(r row) {
	idIndex := b.header.indexes[FieldID]
	id := textnorm.Clean(r.getCell(idIndex).text)
	if !hasDigit(id) {
		repeated := parseHeader(r, b.options.Columns)
		if repeated.isComplete() {
			if !maps.Equal(repeated.indexes, b.header.indexes) {
				b.reportCell(r.number, idIndex, errors.New("starts a second table with other columns; keep one table in a file or sheet"))
			}
			b.roster.SkippedRows = append(b.roster.SkippedRows, r.number)
			return
		}
	}
	if b.isSkippable(r, id) {
		b.roster.SkippedRows = append(b.roster.SkippedRows, r.number)
		return
	}
	b.addEntry(r)
}

// isSkippable reports whether r is a total, a footer, or empty in every mapped column.
func (b *rosterBuilder) isSkippable(r row, id string) bool {
	var name string
	mappedValueCount := 0
	for _, column := range b.header.columns {
		c := r.getCell(column.Index)
		if column.Field == FieldFullName || slices.Contains(nameParts, column.Field) {
			name += c.text
		}
		if column.Field != "" && !c.isBlank() {
			mappedValueCount++
		}
	}
	isTotalLabel := func(c cell) bool { return totalLabelPattern.MatchString(textnorm.FoldKey(c.text)) }
	switch {
	case mappedValueCount == 0:
		return true
	case !hasLetter(name) && slices.ContainsFunc(r.cells, isTotalLabel):
		return true
	case mappedValueCount <= 2 && isTotalLabel(cell{text: name}):
		return true
	}
	// A footer is a phrase alone in the id column, after an empty row. A lone name is an error instead.
	lastRow := b.header.rowNumber
	if len(b.roster.Entries) > 0 {
		lastRow = b.roster.Entries[len(b.roster.Entries)-1].Row
	}
	return r.countValues() == 1 && r.number > lastRow+1 && hasLetter(id) && strings.Contains(id, " ") && !strings.ContainsAny(r.cells[0].text, ",;\t|")
}

func (b *rosterBuilder) addEntry(r row) {
	entry := Entry{Row: r.number}
	hasNameError := false
	for _, field := range Fields() {
		index, isMapped := b.header.indexes[field]
		if !isMapped {
			continue
		}
		if err := b.setField(&entry, field, r.getCell(index)); err != nil {
			b.reportCell(r.number, index, err)
			hasNameError = hasNameError || field == FieldFullName || slices.Contains(nameParts, field)
		}
	}
	if entry.Student.FullName == "" && !hasNameError {
		b.reportCell(r.number, max(b.header.indexes[FieldFullName], b.header.indexes[FieldFirstName]), errors.New("the name is missing"))
	}
	for index, c := range r.cells {
		b.hasValues[index] = b.hasValues[index] || !c.isBlank()
	}
	b.roster.Entries = append(b.roster.Entries, entry)
	if b.isDelimited {
		b.fieldCounts = append(b.fieldCounts, len(r.cells))
	}
}

// setField parses c into entry. It is called in the order of Fields, which joins the name parts.
func (b *rosterBuilder) setField(entry *Entry, field Field, c cell) error {
	text, err := cleanCell(c)
	if err == nil && text == "" && field == FieldID {
		return errors.New("the id is missing")
	}
	if err != nil || text == "" {
		return err
	}
	student := &entry.Student
	switch field {
	case FieldID:
		return b.setID(entry, text, c)
	case FieldFullName, FieldFirstName, FieldMiddleName, FieldGrandfatherName, FieldLastName:
		text, err = parseName(text)
		student.FullName = strings.TrimSpace(student.FullName + " " + text)
	case FieldDateOfBirth:
		err = b.dates.addCell(text, len(b.roster.Entries))
	case FieldGender:
		student.Gender, err = parseWord(text, genders, "male or female (ذكر, أنثى)")
	case FieldGuardianName:
		text, err = parseName(text)
		student.GuardianName = new(text)
	case FieldGuardianPhone:
		text, err = parsePhone(text, c)
		student.GuardianPhone = new(text)
	case FieldNotes:
		student.Notes = new(cleanLines(cmp.Or(c.displayed, c.text)))
	case FieldStatus:
		entry.Status, err = parseWord(text, statuses, "active, inactive or graduated (نشط, غير نشط, متخرج); --column status= ignores the column")
	}
	return err
}

func (b *rosterBuilder) setID(entry *Entry, text string, c cell) error {
	id, err := parseID(text, c)
	ref := b.options.RefPrefix + id
	switch {
	case err != nil:
		return err
	case len(ref) > maxRefBytes:
		return fmt.Errorf("with --ref-prefix, exceeds the limit of %d bytes for a ref", maxRefBytes)
	case b.rowsByID[id] != 0:
		return fmt.Errorf("duplicates the id in row %d", b.rowsByID[id])
	}
	id = ref[len(b.options.RefPrefix):] // shares ref's memory
	b.rowsByID[id] = entry.Row
	entry.Ref, entry.Student.ExternalID = ref, new(id)
	return nil
}

// checkIDColumn reports ids that are valid alone but implausible in their column.
func (b *rosterBuilder) checkIDColumn() {
	var labelRows, roundedRows []int
	digitIDCount, longIDCount := 0, 0
	for id, rowNumber := range b.rowsByID {
		switch {
		case !hasDigit(id):
			labelRows = append(labelRows, rowNumber)
		case len(id) > spreadsheetPrecision && id == extractDigits(id):
			longIDCount++
			if strings.Trim(id[spreadsheetPrecision:], "0") == "" && id[0] != '0' {
				roundedRows = append(roundedRows, rowNumber)
			}
			digitIDCount++
		default:
			digitIDCount++
		}
	}
	for _, rowNumber := range labelRows {
		if len(labelRows) <= digitIDCount {
			b.reportCell(rowNumber, b.header.indexes[FieldID], errors.New("has no digits, unlike the other ids; remove the row if it is not a student"))
		}
	}
	for _, rowNumber := range roundedRows {
		if len(roundedRows) == longIDCount {
			b.reportCell(rowNumber, b.header.indexes[FieldID], fmt.Errorf(
				"has only zeros after digit %d, where a spreadsheet rounds numbers; format the column as text and enter it again", spreadsheetPrecision))
		}
	}
}

// checkFieldCounts reports CSV records whose cells may be shifted or cut off. Every record has the
// header's field count, or else all have the same larger count and nothing in the extra fields.
func (b *rosterBuilder) checkFieldCounts() {
	headerCount := len(b.header.columns)
	if len(b.fieldCounts) == 0 {
		return
	}
	isUniform := slices.Min(b.fieldCounts) == slices.Max(b.fieldCounts) && !slices.Contains(b.hasValues[headerCount:], true)
	namedCount := headerCount
	for b.header.columns[namedCount-1].Header == "" {
		namedCount--
	}
	for i, count := range b.fieldCounts {
		if count < namedCount || count > headerCount && !isUniform {
			b.reportCell(b.roster.Entries[i].Row, min(count, headerCount), fmt.Errorf(
				"the row has %d fields and the header has %d; check for a missing delimiter or an unquoted one", count, headerCount))
		}
	}
}
