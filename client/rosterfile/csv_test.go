package rosterfile_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/waqargo/waqar-go/client/rosterfile"
)

type columns = map[rosterfile.Field]string

// formatEntries prints each entry's ref, name and present values.
func formatEntries(roster *rosterfile.Roster) string {
	var lines []string
	for _, e := range roster.Entries {
		s := e.Student
		values := slices.Concat([]string{e.Ref, s.FullName}, formatOptional(s.DateOfBirth), formatOptional(s.Gender),
			formatOptional(s.GuardianName), formatOptional(s.GuardianPhone), formatOptional(s.Notes), formatOptional(e.Status))
		lines = append(lines, strings.Join(values, "|"))
	}
	return strings.Join(lines, "; ")
}

func formatOptional[T any](value *T) []string {
	if value == nil {
		return nil
	}
	return []string{fmt.Sprint(*value)}
}

func readFile(t *testing.T, content string, options rosterfile.Options) (*rosterfile.Roster, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "roster")
	requireNoError(t, os.WriteFile(path, []byte(content), 0o600))
	return rosterfile.ReadFile(path, options)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEntries(t *testing.T, content string, options rosterfile.Options, expected string) *rosterfile.Roster {
	t.Helper()
	roster, err := readFile(t, content, options)
	requireNoError(t, err)
	if formatEntries(roster) != expected {
		t.Fatalf("got      %s\nexpected %s", formatEntries(roster), expected)
	}
	return roster
}

func requireError(t *testing.T, content string, options rosterfile.Options, expected string) error {
	t.Helper()
	roster, err := readFile(t, content, options)
	if roster != nil || err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("got %+v, %v; expected an error with %q", roster, err, expected)
	}
	return err
}

func encodeText(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	requireNoError(t, err)
	return encoded
}

func TestRead_CSVLayouts(t *testing.T) {
	for name, content := range map[string]string{
		"semicolon":           "ID;Name\r\n007;Ali\r\n8;Huda",
		"tab and BOM":         "\ufeffID\tName\n007\tAli\n8\tHuda\n",
		"CR":                  "ID,Name\r007,Ali\r8,Huda\r",
		"sep line":            "sep=:\r\nID:Name\n007:Ali\n8:Huda\n",
		"titles":              "Al-Noor \"School\", term 1\nName:;Ustadh Omar\n;\nID;Name\n\n007;Ali\n;\n8;Huda\n",
		"spaces and marks":    " id , NAME \n\u200f٠٠٧ , \"Ali\"\n۸,\u00a0Huda\u200e\n",
		"text guards":         "ID,Name\n\"=\"\"007\"\"\",Ali\n'8,Huda\n",
		"float id":            "ID,Name\n007,Ali\n8.0,Huda\n",
		"trailing delimiters": "ID,Name\n007,Ali,\n8,Huda,\n",
		"totals":              "ID,Name\n007,Ali\nSubtotal,1\n8,Huda\n2,المجموع\nTotal: 2,\n",
		"repeated header":     "ID,Name\n007,Ali\nID,Name\nرقم الطالب,اسم الطالب\n8,Huda\n",
		"footer":              "ID,Name\n007,Ali\n8,Huda\n\nPrinted on 2027-01-04\n",
		"numbered empty rows": "No,ID,Name\n1,007,Ali\n2,8,Huda\n3,,\n",
		"other ids and names": "Teacher ID,School SIS ID,ID,Teacher Name,Student Number,Name,Student Name\n1,1,1,A,007,B,Ali\n1,1,2,A,8,B,Huda\n",
		"placeholders":        "ID,Name,DOB,Phone\n007,Ali,N/A,-\n8,Huda,,لا يوجد\n",
	} {
		t.Run(name, func(t *testing.T) { requireEntries(t, content, rosterfile.Options{}, "sis:007|Ali; sis:8|Huda") })
	}
}

func TestRead_Headers(t *testing.T) {
	for name, test := range map[string]struct {
		content, expected string
		columns           columns
	}{
		"Arabic": {
			content:  "م,اسم ولي الامر,رقم الطالب,إسم الطالب,تاريخ الميلاد,الجنس,الجوال,الحالة\n1,عمر,٥,هدى  عمر,١٤٣٥/٠٧/١٢ هـ,انثى,٠٥٥١٢٣٤٥٦٧,غير نشطة\n",
			expected: "sis:5|هدى عمر|2014-05-11|female|عمر|0551234567|inactive",
		},
		"name parts":        {content: "SIS ID,Last Name,First Name,Student Number,Middle Name\n5,Khan,Ali,9,Omar\n", expected: "sis:5|Ali Omar Khan"},
		"Arabic name parts": {content: "ID,الاسم الأول,اسم الأب,اسم الجد,العائلة\n5,علي,عمر,سعد,خان\n", expected: "sis:5|علي عمر سعد خان"},
		"student's parts":   {content: "ID,Name,Student First Name,Student Last Name\n5,Omar,Ali,Khan\n", expected: "sis:5|Ali Khan"},
		"notes and remarks": {content: "ID,Name,Remarks,Notes\n5,Ali,x,\"a 👨\u200d💻 \r\nb\"\n", expected: "sis:5|Ali|a 👨\u200d💻\nb"},
		"format hint":       {content: "ID*,Name,Date of birth (dd/mm/yyyy)\n5,Ali,25/12/2013\n", expected: "sis:5|Ali|2013-12-25"},
		"overrides": {
			content: "ID,Code,Name,Child,Status\n1,5,Omar,Ali,married\n", expected: "sis:5|Ali|Omar",
			columns: columns{"id": "code", "full_name": "Child", "guardian_name": "Name", "status": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			requireEntries(t, test.content, rosterfile.Options{Columns: test.columns}, test.expected)
		})
	}
}

func TestRead_ReportsMapping(t *testing.T) {
	content := "Title\n\nID,Password,Name,\n1,\"a\nb\",Ali,x\nTotal,,,\n2,c,Huda,\n"
	roster := requireEntries(t, content, rosterfile.Options{RefPrefix: "noor:"}, "noor:1|Ali; noor:2|Huda")
	actual := fmt.Sprint(roster.Columns, roster.Unmapped, roster.SkippedRows, roster.Entries[1].Row, " ", *roster.Entries[1].Student.ExternalID)
	expected := `[A ("ID") C ("Name")] [B ("Password") D] [5] 6 2`
	if actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func TestRead_Encodings(t *testing.T) {
	const content, expected = "رقم الطالب,الاسم\n1,هدى\n", "sis:1|هدى"
	requireEntries(t, encodeText(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), content), rosterfile.Options{}, expected)
	requireEntries(t, encodeText(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), content), rosterfile.Options{}, expected)
	legacy := encodeText(t, charmap.Windows1256, content)
	requireEntries(t, legacy, rosterfile.Options{Encoding: "windows-1256"}, expected)
	_ = requireError(t, legacy, rosterfile.Options{}, "--encoding")
	_ = requireError(t, encodeText(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "ID,Name\n1,Ali"), rosterfile.Options{}, "--encoding")
}

func TestRead_InvalidFile(t *testing.T) {
	const valid = "ID,Name\n1,Ali\n"
	for _, test := range []struct {
		content, expected string
		options           rosterfile.Options
	}{
		{content: "", expected: "empty"},
		{content: "ID,Name\n", expected: "no students"},
		{content: "1,Ali\n", expected: "no header row"},
		{content: "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", expected: "save it as .xlsx"},
		{content: "PK\x03\x04", expected: "not a valid XLSX"},
		{content: "الرقم;Teacher ID;Name\n1;7;Ali\n", expected: "--column id=HEADER"},
		{content: "ID,Guardian Name\n1,Omar\n", expected: "--column full_name=HEADER"},
		{content: "ID,First Name\n1,Ali\n", expected: "--column full_name=HEADER"},
		{content: "ID,Name,Surname\n1,Ali,Khan\n", expected: "--column first_name=HEADER"},
		{content: "ID,الاسم,اسم الأب\n1,علي,عمر\n", expected: "--column first_name=HEADER"},
		{content: "ID,Name,Name\n1,Ali,Omar\n", expected: "both match full_name"},
		{content: valid + "Name,ID\nHuda,2\n", expected: "row 3, column A (\"ID\"): starts a second table"},
		{content: valid + "Teacher,Omar\n", expected: "has no digits"},
		{content: valid + "2,\"Huda\n3,Omar\n", expected: "row 3: extraneous or missing"},
		{content: "ID,Name,Notes\n1,Ali,\n2,Khan, Huda,\n", expected: "4 fields and the header has 3"},
		{content: "ID,Name,Notes\n1,Ali,\n2,Hu", expected: "2 fields and the header has 3"},
		{content: "ID,Name\n1234567890123450,Ali\n", expected: "rounds numbers"},
		{content: "ID,Name\n\"13,001\",Ali\n", expected: "thousands separators"},
		{content: "ID,Name\n" + strings.Repeat("1", 255) + ",Ali\n", expected: "255 bytes"},
		{valid, `--column notes: no column has the header "X"`, rosterfile.Options{Columns: columns{"notes": "X"}}},
		{valid, "two fields", rosterfile.Options{Columns: columns{"notes": "ID", "id": "ID"}}},
		{valid, "--column: unknown field", rosterfile.Options{Columns: columns{"age": "X"}}},
		{valid, "--date-order must be", rosterfile.Options{DateOrder: "ymd"}},
		{valid, "--encoding: unknown", rosterfile.Options{Encoding: "ansi"}},
		{valid, "--sheet", rosterfile.Options{Sheet: "A"}},
	} {
		t.Run(test.expected, func(t *testing.T) { _ = requireError(t, test.content, test.options, test.expected) })
	}
}

func TestRead_NamesEveryInvalidCellWithoutItsValue(t *testing.T) {
	content := "ID,Name,DOB,Gender,Phone,Status\n" +
		"4711,Zayd,2014-02-30,xyzzy,9.66551E+11,plugh\n" +
		"٤٧١١,????,,,,\n" +
		",,2014-01-01,,#REF!,\n" +
		"9,Za\x1byd,,,12345,\n"
	err := requireError(t, content, rosterfile.Options{}, `row 3, column A ("ID"): duplicates the id in row 2`)
	cellErrors, _ := errors.AsType[rosterfile.CellErrors](err)
	var positions []string
	for _, e := range cellErrors {
		positions = append(positions, fmt.Sprintf("%c%d", 'A'+e.Column.Index, e.Row))
	}
	if strings.Join(positions, " ") != "C2 D2 E2 F2 A3 B3 A4 B4 E4 B5 E5" {
		t.Errorf("got cells %v", positions)
	}
	for _, value := range []string{"4711", "Za", "2014", "xyzzy", "66551", "plugh", "12345"} {
		if strings.Contains(err.Error(), value) {
			t.Errorf("the error contains the value %q", value)
		}
	}
}

func TestRead_Dates(t *testing.T) {
	createFile := func(dates ...string) string {
		content := "ID;Name;DOB\n"
		for i, date := range dates {
			content += fmt.Sprintf("%d;A;%s\n", i+1, date)
		}
		return content
	}
	for _, date := range []string{
		"2014-05-11", "2014/5/11", "20140511", "2014-05-11 00:00:00", "2014-05-11T00:00:00+03:00", "11-May-2014", "May 11th, 2014",
		"Sunday, May 11, 2014", "١١ مايو ٢٠١٤م", "11 أيار 2014", "1435-07-12", "14350712", "12 رجب 1435هـ",
	} {
		t.Run(date, func(t *testing.T) { requireEntries(t, createFile(date), rosterfile.Options{}, "sis:1|A|2014-05-11") })
	}
	requireEntries(t, createFile("4/2/2014", "12/7/1435", "25.12.2013"), rosterfile.Options{}, "sis:1|A|2014-02-04; sis:2|A|2014-05-11; sis:3|A|2013-12-25")
	requireEntries(t, createFile("4/2/2014", "12/25/2013 12:00:00 AM"), rosterfile.Options{}, "sis:1|A|2014-04-02; sis:2|A|2013-12-25")
	requireEntries(t, createFile("4/2/2014"), rosterfile.Options{DateOrder: rosterfile.MonthFirst}, "sis:1|A|2014-04-02")
	requireEntries(t, createFile("4/4/2014"), rosterfile.Options{}, "sis:1|A|2014-04-04")
	_ = requireError(t, createFile("25/12/2013"), rosterfile.Options{DateOrder: rosterfile.MonthFirst}, "--date-order mdy")
	_ = requireError(t, createFile("25/12/2013", "12/25/2013"), rosterfile.Options{}, "row 2 has the day first and row 3 the month first")
	for date, expected := range map[string]string{
		"4/2/2014": "--date-order", "25/12/14": "four-digit year", "11-May-14": "four-digit year", "41770": "serial number",
		"2014-05-10T21:00:00Z": "time zone", "2999-01-01": "future", "1499-12-01": "future", "1435-07-31": "Umm al-Qura",
		"1499-12-99": "Umm al-Qura", "1435-08-30": "Umm al-Qura", "1300-01-01": "year from", "1900-01-01": "year from", "12 رجب 2014": "year from",
		"1435-13-01": "exists", "2014": "", "May 2014": "", "11 Foo 2014": "",
	} {
		t.Run(date, func(t *testing.T) {
			_ = requireError(t, createFile(date), rosterfile.Options{}, cmp.Or(expected, "is not a date"))
		})
	}
}

func TestRead_Limits(t *testing.T) {
	for expected, content := range map[string]string{
		"32 MiB":       strings.Repeat("\n", rosterfile.MaxFileBytes+1),
		"200000 rows":  "ID,Name\n" + strings.Repeat(",,1\n", rosterfile.MaxRows+1),
		"1000 columns": "ID,Name\n" + strings.Repeat(",", rosterfile.MaxColumns),
		"256 KiB":      strings.Repeat(",", 300<<10),
	} {
		err := requireError(t, content, rosterfile.Options{}, expected)
		if !errors.Is(err, rosterfile.ErrTooLarge) {
			t.Errorf("%v does not match ErrTooLarge", err)
		}
	}
}
