package rosterfile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/xuri/excelize/v2"

	"github.com/waqargo/waqar-go/internal/textnorm"
)

// headerSearchRows is the number of non-empty rows that are searched for the header.
const headerSearchRows = 50

// Column is a column of the file.
type Column struct {
	Index  int // 0 for column A
	Header string
	Field  Field // empty if the column is unmapped
}

// String returns the column's letter and its quoted header, such as `B ("Name")`.
func (c Column) String() string {
	letter, _ := excelize.ColumnNumberToName(c.Index + 1) // Index is below MaxColumns
	if c.Header == "" {
		return letter
	}
	return fmt.Sprintf("%s (%q)", letter, c.Header)
}

// header is the result of interpreting a row as the header row.
type header struct {
	rowNumber int
	columns   []Column      // one for each cell
	indexes   map[Field]int // the column of each mapped field
	// err is why the row cannot serve as the header, or nil.
	err error
}

// isComplete reports whether the row has an id and a name, even if it is ambiguous.
func (h header) isComplete() bool {
	return h.hasField(FieldID) && (h.hasField(FieldFullName) || h.hasField(FieldFirstName))
}

func (h header) hasField(field Field) bool {
	_, isMapped := h.indexes[field]
	return isMapped
}

// compareHeaders orders candidates by how closely they resemble a header row.
func compareHeaders(a, b header) int {
	score := func(h header) int {
		if h.isComplete() {
			return len(h.indexes) + MaxColumns
		}
		return len(h.indexes)
	}
	return cmp.Compare(score(a), score(b))
}

// findHeader returns the first complete header row, or else the closest candidate with its error.
func findHeader(rows iter.Seq2[row, error], overrides map[Field]string) header {
	best := header{err: fmt.Errorf("no header row with an id and a name column in the first %d rows; "+
		"add one, or map its headers with --column id=HEADER and --column full_name=HEADER", headerSearchRows)}
	rowCount := 0
	for r, err := range rows {
		if err != nil {
			return header{err: err}
		}
		candidate := parseHeader(r, overrides)
		if compareHeaders(candidate, best) > 0 {
			best = candidate
		}
		rowCount++
		if best.isComplete() || rowCount == headerSearchRows {
			break
		}
	}
	return best
}

func parseHeader(r row, overrides map[Field]string) header {
	h := header{rowNumber: r.number, indexes: map[Field]int{}}
	ranks := map[Field]int{}
	candidates := map[Field][]Column{}
	for index, cell := range r.cells {
		column := Column{Index: index, Header: textnorm.Clean(cell.text)}
		h.columns = append(h.columns, column)
		for _, match := range matchHeader(column.Header, overrides) {
			switch {
			case candidates[match.field] == nil || match.rank < ranks[match.field]:
				candidates[match.field], ranks[match.field] = []Column{column}, match.rank
			case match.rank == ranks[match.field]:
				candidates[match.field] = append(candidates[match.field], column)
			}
		}
	}
	problems := []error{selectNameFields(candidates, ranks, overrides)}
	for _, field := range Fields() {
		columns := candidates[field]
		switch {
		case len(columns) == 0 && overrides[field] != "":
			problems = append(problems, fmt.Errorf("--column %s: no column has the header %q", field, overrides[field]))
		case len(columns) == 0 && field == FieldID:
			problems = append(problems, errors.New("no id column; name it with --column id=HEADER"))
		case len(columns) > 1:
			problems = append(problems, fmt.Errorf("columns %s and %s both match %s; rename one, or select one with --column %[3]s=HEADER",
				columns[0], columns[1], field))
		case len(columns) == 1 && h.columns[columns[0].Index].Field != "":
			problems = append(problems, fmt.Errorf("--column maps column %s to two fields", columns[0]))
		}
		if len(columns) > 0 {
			h.indexes[field] = columns[0].Index
			h.columns[columns[0].Index].Field = field
		}
	}
	if err := errors.Join(problems...); err != nil {
		h.err = fmt.Errorf("header in row %d: %w", r.number, err)
	}
	return h
}

// matchHeader returns the fields that a header can hold. An override reserves its header and field.
func matchHeader(text string, overrides map[Field]string) []headerMatch {
	var matches []headerMatch
	for field, override := range overrides {
		if text != "" && textnorm.Fold(override) == textnorm.Fold(text) {
			matches = append(matches, headerMatch{field, explicitRank})
		}
	}
	known := matchKnownHeader(text)
	_, isOverridden := overrides[known.field]
	if matches == nil && known.field != "" && !isOverridden {
		return []headerMatch{known}
	}
	return matches
}

// selectNameFields keeps either the full name or its parts in candidates.
func selectNameFields(candidates map[Field][]Column, ranks map[Field]int, overrides map[Field]string) error {
	hasExplicitPart := slices.ContainsFunc(nameParts, func(field Field) bool { return overrides[field] != "" })
	isExplicitFullName := overrides[FieldFullName] != ""
	fullName, firstName, lastName := candidates[FieldFullName], candidates[FieldFirstName], candidates[FieldLastName]
	hasAnyPart := slices.ContainsFunc(nameParts, func(field Field) bool { return candidates[field] != nil })
	prefersParts := hasExplicitPart || firstName != nil && ranks[FieldFirstName] == studentRank && ranks[FieldFullName] > studentRank
	switch {
	case hasExplicitPart && isExplicitFullName:
		return errors.New("--column maps both full_name and a part of the name; map one or the other")
	case fullName != nil && !isExplicitFullName && ranks[FieldFullName] != fullNameRank && firstName == nil && hasAnyPart:
		return fmt.Errorf("column %s is either the full name or the first name, because another column is a part of the name; "+
			"select with --column full_name=HEADER or --column first_name=HEADER", fullName[0])
	case fullName != nil && !prefersParts:
		for _, field := range nameParts {
			delete(candidates, field)
		}
		return nil
	}
	delete(candidates, FieldFullName)
	if !isExplicitFullName && (firstName == nil || lastName == nil) {
		return errors.New("no name column; name it with --column full_name=HEADER, or map both first_name and last_name")
	}
	return nil
}
