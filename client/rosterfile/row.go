package rosterfile

import (
	"strings"
	"unicode"
)

// row is a row that has at least one non-blank cell.
type row struct {
	number int
	cells  []cell
}

// cell holds a cell as it is stored, and for XLSX as its number format displays it.
type cell struct {
	text      string
	displayed string // empty if equal to text
}

func (c cell) isBlank() bool { return !strings.ContainsFunc(c.text, isVisible) }

func isVisible(r rune) bool { return !unicode.IsSpace(r) && !unicode.Is(unicode.Cf, r) }

func (r row) getCell(index int) cell {
	if index >= len(r.cells) {
		return cell{}
	}
	return r.cells[index]
}

func (r row) countValues() int {
	count := 0
	for _, c := range r.cells {
		if !c.isBlank() {
			count++
		}
	}
	return count
}
