package rosterfile

import (
	"fmt"
	"strings"
)

// CellError describes an invalid cell without its value.
type CellError struct {
	Row     int
	Column  Column
	Message string
}

func (e CellError) Error() string {
	return fmt.Sprintf("row %d, column %s: %s", e.Row, e.Column, e.Message)
}

// CellErrors lists every invalid cell of a file, in row and column order.
type CellErrors []CellError

// Error returns one line for each cell.
func (e CellErrors) Error() string {
	lines := make([]string, len(e))
	for i, cellError := range e {
		lines[i] = cellError.Error()
	}
	return strings.Join(lines, "\n")
}
