package rosterfile_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/waqargo/waqar-go/client/rosterfile"
)

const firstSheet = "Sheet1"

// number is a number cell with a number format.
type number struct {
	value  float64
	format string
}

// addSheet writes rows whose cells are strings or numbers.
func addSheet(t *testing.T, workbook *excelize.File, sheet string, rows ...[]any) {
	t.Helper()
	_, err := workbook.NewSheet(sheet)
	requireNoError(t, err)
	for i, values := range rows {
		for j, value := range values {
			name := fmt.Sprintf("%c%d", 'A'+j, i+1)
			style := &excelize.Style{Font: &excelize.Font{Bold: true}}
			if n, isNumber := value.(number); isNumber {
				value, style.CustomNumFmt = n.value, &n.format
			}
			styleID, err := workbook.NewStyle(style)
			requireNoError(t, err)
			requireNoError(t, workbook.SetCellValue(sheet, name, value))
			requireNoError(t, workbook.SetCellStyle(sheet, name, name, styleID))
		}
	}
}

func createWorkbook(t *testing.T, rows ...[]any) *excelize.File {
	t.Helper()
	workbook := excelize.NewFile()
	addSheet(t, workbook, firstSheet, rows...)
	return workbook
}

func encodeWorkbook(t *testing.T, workbook *excelize.File) string {
	t.Helper()
	buffer, err := workbook.WriteToBuffer()
	requireNoError(t, err)
	return buffer.String()
}

// editSheetXML returns the workbook with its first sheet's XML replaced by edit's result.
func editSheetXML(t *testing.T, workbook *excelize.File, edit func(string) string) string {
	t.Helper()
	original := encodeWorkbook(t, workbook)
	archive, err := zip.NewReader(strings.NewReader(original), int64(len(original)))
	requireNoError(t, err)
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	for _, part := range archive.File {
		content, err := fs.ReadFile(archive, part.Name)
		requireNoError(t, err)
		if part.Name == "xl/worksheets/sheet1.xml" {
			content = []byte(edit(string(content)))
		}
		output, err := writer.Create(part.Name)
		requireNoError(t, err)
		_, err = output.Write(content)
		requireNoError(t, err)
	}
	requireNoError(t, writer.Close())
	return buffer.String()
}

func TestRead_XLSXNumberFormats(t *testing.T) {
	workbook := createWorkbook(t,
		[]any{"ID", "Name", "Phone"},
		[]any{number{7, "00000"}, "A", number{551234567, "0000000000"}},
		[]any{number{13001, "#,##0.00"}, "B", number{966551234567, "0.00E+00"}},
		[]any{"008", "C", int64(966551234567)},
		[]any{number{9, `"S-"000`}, "D", "+966551234567"},
		[]any{int64(123456789012345), "E"},
		[]any{"12345678901234567890", "F"},
	)
	requireEntries(t, encodeWorkbook(t, workbook), rosterfile.Options{}, "sis:00007|A|0551234567; sis:13001|B|966551234567; "+
		"sis:008|C|966551234567; sis:S-009|D|+966551234567; sis:123456789012345|E; sis:12345678901234567890|F")
	for expected, id := range map[string]any{
		"is a date": number{41770, "d-mmm"}, "fractional": number{7.5, "0"}, "round": 1.234567890123456e18,
	} {
		_ = requireError(t, encodeWorkbook(t, createWorkbook(t, []any{"ID", "Name"}, []any{id, "A"})), rosterfile.Options{}, expected)
	}
}

func TestRead_XLSXDates(t *testing.T) {
	workbook := createWorkbook(t,
		[]any{"ID", "Name", "DOB"}, []any{1, "A", number{41770.75, "mm-dd-yy"}}, []any{2, "B", 41770}, []any{3, "C", "1435-07-12"})
	requireEntries(t, encodeWorkbook(t, workbook), rosterfile.Options{}, "sis:1|A|2014-05-11; sis:2|B|2014-05-11; sis:3|C|2014-05-11")
	requireNoError(t, workbook.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)}))
	requireEntries(t, encodeWorkbook(t, workbook), rosterfile.Options{}, "sis:1|A|2018-05-12; sis:2|B|2018-05-12; sis:3|C|2014-05-11")

	addSheet(t, workbook, firstSheet, nil, nil, nil, []any{3, "C", "25/12/2013"})
	_ = requireError(t, encodeWorkbook(t, workbook), rosterfile.Options{}, "may have swapped its day and month")
}

func TestRead_XLSXMergedCells(t *testing.T) {
	workbook := createWorkbook(t,
		[]any{"Al-Noor school"}, nil, []any{"ID", "Name", "Phone"}, nil, []any{1, "A", "0551234567"}, []any{2, "B"}, []any{3, "C"})
	for _, cells := range [][2]string{{"A1", "C2"}, {"A3", "A4"}, {"C5", "C6"}} {
		requireNoError(t, workbook.MergeCell(firstSheet, cells[0], cells[1]))
	}
	roster := requireEntries(t, encodeWorkbook(t, workbook), rosterfile.Options{}, "sis:1|A|0551234567; sis:2|B|0551234567; sis:3|C")
	if roster.Entries[0].Row != 5 {
		t.Errorf("got row %d, expected 5", roster.Entries[0].Row)
	}
}

func TestRead_XLSXSheets(t *testing.T) {
	workbook := createWorkbook(t, []any{"Instructions"})
	addSheet(t, workbook, "Old", []any{"ID", "Name"}, []any{1, "A"})
	addSheet(t, workbook, "New", []any{"ID", "Name"}, []any{2, "B"})
	_ = requireError(t, encodeWorkbook(t, workbook), rosterfile.Options{}, `["Old" "New"] each have a header row; select one with --sheet`)
	_ = requireError(t, encodeWorkbook(t, workbook), rosterfile.Options{Sheet: "Other"}, "--sheet must be one of")

	requireNoError(t, workbook.SetSheetVisible("Old", false))
	requireEntries(t, encodeWorkbook(t, workbook), rosterfile.Options{Sheet: "Old"}, "sis:1|A")
	roster := requireEntries(t, encodeWorkbook(t, workbook), rosterfile.Options{}, "sis:2|B")
	if roster.Sheet != "New" || !slices.Equal(roster.OtherSheets, []string{firstSheet, "Old"}) {
		t.Errorf("got sheet %q and other sheets %q", roster.Sheet, roster.OtherSheets)
	}
}

func TestRead_XLSXTruncatedSheet(t *testing.T) {
	workbook := createWorkbook(t, []any{"ID", "Name"}, []any{1, "A"}, []any{2, "B"})
	content := editSheetXML(t, workbook, func(sheet string) string {
		before, _, _ := strings.Cut(sheet, `<row r="3"`)
		return before
	})
	_ = requireError(t, content, rosterfile.Options{}, "truncated")
}

func TestRead_XLSXLimits(t *testing.T) {
	content := editSheetXML(t, createWorkbook(t, []any{"ID", "Name"}), func(sheet string) string {
		return strings.Replace(sheet, "</sheetData>", strings.Repeat("<row><c><v>1</v></c></row>", rosterfile.MaxRows+100)+"</sheetData>", 1)
	})
	_ = requireError(t, content, rosterfile.Options{}, "200000 rows")

	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	_, err := writer.CreateRaw(&zip.FileHeader{Name: "xl/styles.xml", UncompressedSize64: rosterfile.MaxUnzippedBytes + 1})
	requireNoError(t, err)
	requireNoError(t, writer.Close())
	_ = requireError(t, buffer.String(), rosterfile.Options{}, "256 MiB unzipped")
}
