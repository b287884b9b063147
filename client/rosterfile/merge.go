package rosterfile

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"iter"
	"path"
	"strings"

	"github.com/xuri/excelize/v2"
)

// verticalMerges maps the top cell of each merged range to the range's last row number.
type verticalMerges map[cellPosition]int

type cellPosition struct{ rowNumber, columnIndex int }

// scanSheet checks that a sheet's XML is complete and within the row limit, and returns its merged
// ranges and its count of non-empty rows. excelize's row iterator ends without an error at malformed
// XML, which would drop students, and its GetMergeCells loads the whole sheet into memory.
func scanSheet(archive *zip.Reader, workbook *excelize.File, sheet string) (verticalMerges, int, error) {
	partName, err := findSheetPart(archive, workbook, sheet)
	if err != nil {
		return nil, 0, wrapWorkbookError(err)
	}
	part, err := archive.Open(partName)
	if err != nil {
		return nil, 0, wrapWorkbookError(err)
	}
	defer func() { _ = part.Close() }()
	merges := verticalMerges{}
	decoder := xml.NewDecoder(part)
	rowCount, isRowCounted := 0, false
	for rowCount <= MaxRows+headerSearchRows {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return merges, rowCount, nil
		}
		if err != nil {
			// The decoder's message can quote cell text.
			return nil, 0, wrapWorkbookError(errors.New("the sheet's XML is malformed or truncated"))
		}
		element, _ := token.(xml.StartElement)
		switch element.Name.Local {
		case "row":
			isRowCounted = false
		case "v", "is":
			if !isRowCounted {
				rowCount++
			}
			isRowCounted = true
		case "mergeCell":
			for _, attribute := range element.Attr {
				merges.addRange(attribute.Value)
			}
		}
	}
	return nil, 0, errTooManyRows
}

// addRange records a reference such as "C2:C4", if it spans several rows.
func (m verticalMerges) addRange(reference string) {
	first, last, _ := strings.Cut(reference, ":")
	column, firstRow, firstErr := excelize.CellNameToCoordinates(first)
	_, lastRow, lastErr := excelize.CellNameToCoordinates(last)
	if firstErr == nil && lastErr == nil && lastRow > firstRow {
		m[cellPosition{firstRow, column - 1}] = lastRow
	}
}

// findSheetPart returns the archive path of a sheet, which excelize does not export.
func findSheetPart(archive *zip.Reader, workbook *excelize.File, sheet string) (string, error) {
	content, err := fs.ReadFile(archive, "xl/_rels/workbook.xml.rels")
	if err != nil {
		return "", err
	}
	var document struct {
		Relationships []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	if err := xml.Unmarshal(content, &document); err != nil {
		return "", err
	}
	index, err := workbook.GetSheetIndex(sheet)
	if err != nil {
		return "", err
	}
	for _, relationship := range document.Relationships {
		if relationship.ID != workbook.WorkBook.Sheets.Sheet[index].ID {
			continue
		}
		if path.IsAbs(relationship.Target) {
			return relationship.Target[1:], nil
		}
		return path.Join("xl", relationship.Target), nil
	}
	return "", errors.New("the sheet has no relationship")
}

// fillMergedCells repeats a merged cell's value, such as the phone of siblings, in each row that it
// spans. A workbook stores the value in the top row only.
func fillMergedCells(rows iter.Seq2[row, error], merges verticalMerges, h header) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		values, lastRows := make([]cell, len(h.columns)), make([]int, len(h.columns))
		for r, err := range rows {
			for _, index := range h.indexes {
				lastRow := merges[cellPosition{r.number, index}]
				switch {
				case r.number <= h.rowNumber:
				case lastRow != 0:
					values[index], lastRows[index] = r.getCell(index), lastRow
				case r.number <= lastRows[index]:
					r.cells = append(r.cells, make([]cell, max(0, index+1-len(r.cells)))...)
					r.cells[index] = values[index]
				}
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
