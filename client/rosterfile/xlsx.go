package rosterfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxInMemoryPartBytes is the size above which excelize keeps a sheet or the shared strings in a
// temporary file until Close.
const maxInMemoryPartBytes = 4 << 20

func readXLSX(data []byte, options Options) (*Roster, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, wrapWorkbookError(err)
	}
	// archive/zip fails a read beyond a part's declared size, so the declared sizes are a bound.
	remainingBytes := uint64(MaxUnzippedBytes)
	for _, part := range archive.File {
		if part.UncompressedSize64 > remainingBytes {
			return nil, fmt.Errorf("%w: the limit is %d MiB unzipped", ErrTooLarge, MaxUnzippedBytes>>20)
		}
		remainingBytes -= part.UncompressedSize64
	}
	workbook, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{UnzipXMLSizeLimit: maxInMemoryPartBytes})
	if workbook != nil {
		defer func() { _ = workbook.Close() }()
	}
	if err != nil {
		return nil, wrapWorkbookError(err)
	}
	properties, err := workbook.GetWorkbookProps()
	if err != nil {
		return nil, wrapWorkbookError(err)
	}
	sheet, h, err := selectSheet(workbook, options)
	if err != nil {
		return nil, err
	}
	merges, rowCount, err := scanSheet(archive, workbook, sheet)
	if err != nil {
		return nil, err
	}
	builder := newRosterBuilder(h, options, rowCount)
	builder.dates.hasSerials = true
	builder.dates.is1904 = properties.Date1904 != nil && *properties.Date1904
	roster, err := builder.buildRoster(fillMergedCells(iterateSheet(workbook, sheet), merges, h))
	if err != nil {
		return nil, fmt.Errorf("sheet %q: %w", sheet, err)
	}
	roster.Sheet = sheet
	roster.OtherSheets = slices.DeleteFunc(workbook.GetSheetList(), func(name string) bool { return name == sheet })
	return roster, nil
}

func wrapWorkbookError(err error) error {
	return fmt.Errorf("the file is not a valid XLSX workbook; save it as .xlsx or CSV: %w", err)
}

// selectSheet returns the sheet that options names, or the only visible sheet with a header row.
func selectSheet(workbook *excelize.File, options Options) (string, header, error) {
	sheets := workbook.GetSheetList()
	if len(sheets) == 0 {
		return "", header{}, wrapWorkbookError(errors.New("it has no sheets"))
	}
	var best header
	var bestSheet string
	var completeSheets []string
	for _, sheet := range sheets {
		isVisible, _ := workbook.GetSheetVisible(sheet) // an invalid name fails in iterateSheet too
		isCandidate := strings.EqualFold(sheet, options.Sheet) || options.Sheet == "" && isVisible
		if !isCandidate {
			continue
		}
		h := findHeader(iterateSheet(workbook, sheet), options.Columns)
		if h.isComplete() {
			completeSheets = append(completeSheets, sheet)
		}
		if bestSheet == "" || compareHeaders(h, best) > 0 {
			best, bestSheet = h, sheet
		}
	}
	switch {
	case bestSheet == "":
		return "", best, fmt.Errorf("--sheet must be one of %q, got %q", sheets, options.Sheet)
	case len(completeSheets) > 1:
		return "", best, fmt.Errorf("sheets %q each have a header row; select one with --sheet", completeSheets)
	case best.err != nil && len(sheets) > 1:
		return "", best, fmt.Errorf("sheet %q (--sheet selects among %q): %w", bestSheet, sheets, best.err)
	}
	return bestSheet, best, best.err
}

// iterateSheet yields the non-blank rows. excelize streams either stored or displayed values, and no
// styles, so two iterators advance together: a date needs the first, and a zero-padded id the second.
func iterateSheet(workbook *excelize.File, sheet string) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		var iterators [2]*excelize.Rows
		for i := range iterators {
			rows, err := workbook.Rows(sheet)
			if err != nil {
				yield(row{}, wrapWorkbookError(err))
				return
			}
			defer func() { _ = rows.Close() }()
			iterators[i] = rows
		}
		stored, displayed := iterators[0], iterators[1]
		for number := 1; stored.Next() && displayed.Next(); number++ {
			storedValues, storedErr := stored.Columns(excelize.Options{RawCellValue: true})
			displayedValues, displayedErr := displayed.Columns()
			if err := errors.Join(storedErr, displayedErr); err != nil {
				yield(row{}, wrapWorkbookError(err))
				return
			}
			if len(storedValues) > MaxColumns {
				yield(row{}, errTooManyColumns)
				return
			}
			r := row{number: number, cells: make([]cell, len(storedValues))}
			for i, text := range storedValues {
				r.cells[i].text = text
				if i < len(displayedValues) && displayedValues[i] != text {
					r.cells[i].displayed = displayedValues[i]
				}
			}
			if r.countValues() > 0 && !yield(r, nil) {
				return
			}
		}
		if err := stored.Error(); err != nil {
			yield(row{}, wrapWorkbookError(err))
		}
	}
}
