package rosterfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hablullah/go-hijri"
	"github.com/xuri/excelize/v2"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/textnorm"
)

const (
	minGregorianYear = 1910
	// go-hijri's Umm al-Qura table covers these years, and it panics outside them.
	minHijriYear, maxHijriYear = 1356, 1499
)

type calendar uint8

const (
	calendarUnstated calendar = iota
	calendarGregorian
	calendarHijri
)

var (
	errDateSyntax  = errors.New("is not a date; write it as YYYY-MM-DD")
	errInvalidDate = errors.New("is not a date that exists")

	serialPattern      = regexp.MustCompile(`^\d{5}(?:\.\d+)?$`)
	compactDatePattern = regexp.MustCompile(`^((?:1[349]|20)\d\d)(\d\d)(\d\d)$`)
	timeSuffixPattern  = regexp.MustCompile(`[t ](\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:am|pm|ص|م)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$`)
	dateTokenPattern   = regexp.MustCompile(`\d+|\pL+(?: \pL+)*`)
	// ignoredDateWordPattern matches ordinal suffixes and weekdays.
	ignoredDateWordPattern = regexp.MustCompile(`(\d)(?:st|nd|rd|th)\b(?: of)?|^(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b`)

	eras       = indexWords(map[calendar]string{calendarGregorian: "م, ميلادي, AD, CE", calendarHijri: "هـ, هجري, H, AH"})
	monthNames = map[calendar]map[string]int16{
		calendarGregorian: indexWords(map[int16]string{
			1: "january, jan, يناير, كانون الثاني", 2: "february, feb, فبراير, شباط", 3: "march, mar, مارس, آذار",
			4: "april, apr, أبريل, نيسان", 5: "may, مايو, أيار", 6: "june, jun, يونيو, يونيه, حزيران",
			7: "july, jul, يوليو, يوليه, تموز", 8: "august, aug, أغسطس, آب", 9: "september, sep, sept, سبتمبر, أيلول",
			10: "october, oct, أكتوبر, تشرين الأول", 11: "november, nov, نوفمبر, تشرين الثاني", 12: "december, dec, ديسمبر, كانون الأول",
		}),
		calendarHijri: indexWords(map[int16]string{
			1: "محرم, المحرم, muharram", 2: "صفر, safar", 3: "ربيع الأول, ربيع أول", 4: "ربيع الآخر, ربيع الثاني, ربيع ثاني",
			5: "جمادى الأولى, جمادى الأول", 6: "جمادى الآخرة, جمادى الآخر, جمادى الثانية, جمادى الثاني", 7: "رجب, rajab",
			8: "شعبان, shaban", 9: "رمضان, ramadan", 10: "شوال, shawwal", 11: "ذو القعدة, ذي القعدة", 12: "ذو الحجة, ذي الحجة",
		}),
	}
)

// dateForm is how a cell represents a date.
type dateForm uint8

const (
	formSerial    dateForm = iota // a spreadsheet's day count
	formOrdered                   // text with the year first or a month name
	formUnordered                 // text such as 4/2/2014, held as day and month until the order is known
)

type dateParts struct {
	year, month, day int16
	form             dateForm
	calendar         calendar
}

// dateColumn collects a column's dates, because the day and month order depends on all of them.
type dateColumn struct {
	hasSerials, is1904 bool
	cells              []dateCell
}

type dateCell struct {
	dateParts
	entryIndex int32
}

func (d *dateColumn) addCell(text string, entryIndex int) error {
	parts, err := d.parseCell(text)
	if err == nil {
		d.cells = append(d.cells, dateCell{parts, int32(entryIndex)})
	}
	return err
}

func (d *dateColumn) parseCell(text string) (dateParts, error) {
	// A four-digit serial number is a day before 1928, and far more probably a year.
	if !serialPattern.MatchString(text) {
		return parseDateText(text)
	}
	if !d.hasSerials {
		return dateParts{}, errors.New("is a serial number, and CSV does not state its date system; format the column as a date and save again")
	}
	serial, _ := strconv.ParseFloat(text, 64) // serialPattern has validated text
	t, err := excelize.ExcelDateToTime(serial, d.is1904)
	return dateParts{year: int16(t.Year()), month: int16(t.Month()), day: int16(t.Day()), form: formSerial}, err
}

func parseDateText(text string) (dateParts, error) {
	text = ignoredDateWordPattern.ReplaceAllString(textnorm.Fold(text), "$1")
	clock := timeSuffixPattern.FindStringSubmatch(text)
	if clock != nil {
		// An export in UTC turns local midnight into an hour of the previous day.
		if clock[2] != "" && strings.Trim(clock[1], "0:.") != "" {
			return dateParts{}, errors.New("has a time of day and a time zone, so its day is ambiguous; write it as YYYY-MM-DD")
		}
		text = strings.TrimSuffix(text, clock[0])
	}
	parts := dateParts{form: formOrdered}
	var numbers []string
	for _, token := range dateTokenPattern.FindAllString(compactDatePattern.ReplaceAllString(text, "$1-$2-$3"), -1) {
		if hasDigit(token) {
			numbers = append(numbers, token)
		} else if !parts.applyWord(textnorm.FoldKey(token)) {
			return parts, errDateSyntax
		}
	}
	if parts.month != 0 && len(numbers) == 2 {
		numbers = []string{numbers[0], strconv.Itoa(int(parts.month)), numbers[1]}
	} else if parts.month != 0 || len(numbers) != 3 {
		return parts, errDateSyntax
	}
	year, month, day := numbers[2], numbers[1], numbers[0]
	if len(day) == 4 {
		year, day = day, year
	} else if parts.month == 0 {
		parts.form = formUnordered
	}
	switch {
	case len(year) > 4 || len(month) > 2 || len(day) > 2:
		return parts, errDateSyntax
	case len(year) < 4:
		return parts, errors.New("needs a four-digit year; a shorter year leaves the century and the calendar ambiguous")
	}
	parts.year, parts.month, parts.day = parseDatePart(year), parseDatePart(month), parseDatePart(day)
	return parts, nil
}

// parseDatePart parses up to four ASCII digits.
func parseDatePart(digits string) int16 {
	number, _ := strconv.ParseInt(digits, 10, 16)
	return int16(number)
}

// applyWord records a month name or an era, and reports whether it is known and consistent.
func (p *dateParts) applyWord(key string) bool {
	stated := eras[key]
	for c, months := range monthNames {
		if months[key] != 0 && p.month == 0 {
			p.month, stated = months[key], c
		}
	}
	isConsistent := stated != calendarUnstated && (p.calendar == calendarUnstated || p.calendar == stated)
	p.calendar = stated
	return isConsistent
}

// getProvenOrder returns the only order in which p can be a date, if there is exactly one.
func (p dateParts) getProvenOrder() DateOrder {
	switch {
	case p.form == formUnordered && p.day > 12 && p.day <= 31 && p.month <= 12:
		return DayFirst
	case p.form == formUnordered && p.month > 12 && p.month <= 31 && p.day <= 12:
		return MonthFirst
	}
	return ""
}

func (p dateParts) isSwappable() bool { return p.day <= 12 && p.month <= 12 && p.day != p.month }

// resolveDates sets each entry's date of birth, and calls reportError for each cell that it cannot.
func (d *dateColumn) resolveDates(order DateOrder, entries []Entry, reportError func(rowNumber int, err error)) {
	provingRows := map[DateOrder]int{} // the first row that proves each order
	for _, c := range d.cells {
		if provingRows[c.getProvenOrder()] == 0 {
			provingRows[c.getProvenOrder()] = entries[c.entryIndex].Row
		}
	}
	hasDayFirst, hasMonthFirst := provingRows[DayFirst] != 0, provingRows[MonthFirst] != 0
	orderErr := errors.New("the order of day and month is ambiguous in this column; set --date-order dmy or mdy")
	switch {
	case order != "":
		orderErr = fmt.Errorf("is not a date in the order of --date-order %s", order)
	case hasDayFirst && hasMonthFirst:
		orderErr = fmt.Errorf("row %d has the day first and row %d the month first; correct the column, or set --date-order to list the cells that differ",
			provingRows[DayFirst], provingRows[MonthFirst])
	case hasDayFirst:
		order = DayFirst
	case hasMonthFirst:
		order = MonthFirst
	}
	isPartlyConverted := d.isPartlyConverted()
	for _, c := range d.cells {
		proven := c.getProvenOrder()
		switch {
		case proven != "" && proven != order, order == "" && c.form == formUnordered && c.isSwappable():
			reportError(entries[c.entryIndex].Row, orderErr)
			continue
		case isPartlyConverted && c.form == formSerial && c.isSwappable():
			reportError(entries[c.entryIndex].Row, errors.New("is a date cell among text dates, so the spreadsheet may have swapped its day and month; "+
				"check it, and store the whole column as dates or as text"))
			continue
		case c.form == formUnordered && order == MonthFirst:
			c.day, c.month = c.month, c.day
		}
		date, err := c.convertToDate()
		if err != nil {
			reportError(entries[c.entryIndex].Row, err)
			continue
		}
		entries[c.entryIndex].Student.DateOfBirth = &date
	}
}

// isPartlyConverted detects dates typed in the opposite order to the spreadsheet's locale. It turns
// those that it can into date cells, with day and month swapped, and leaves the others as text.
func (d *dateColumn) isPartlyConverted() bool {
	hasUnconvertedText := false
	for _, c := range d.cells {
		isGregorianText := c.form == formUnordered && c.year > maxHijriYear
		if c.form == formSerial && c.day > 12 || isGregorianText && c.isSwappable() {
			return false
		}
		hasUnconvertedText = hasUnconvertedText || isGregorianText && c.getProvenOrder() != ""
	}
	return hasUnconvertedText
}

func (p dateParts) convertToDate() (client.Date, error) {
	if p.month < 1 || p.month > 12 || p.day < 1 {
		return client.Date{}, errInvalidDate
	}
	var t time.Time
	switch {
	case p.year >= minHijriYear && p.year <= maxHijriYear && p.calendar != calendarGregorian:
		t = hijri.UmmAlQuraDate{Year: int64(p.year), Month: int64(p.month), Day: int64(p.day)}.ToGregorian()
		inverse, err := hijri.CreateUmmAlQuraDate(t)
		if err != nil || inverse.Day != int64(p.day) {
			return client.Date{}, errors.New("is not a date in the Umm al-Qura calendar")
		}
	case p.year >= minGregorianYear && p.calendar != calendarHijri:
		t = time.Date(int(p.year), time.Month(p.month), int(p.day), 0, 0, 0, 0, time.UTC)
		if t.Day() != int(p.day) {
			return client.Date{}, errInvalidDate
		}
	default:
		return client.Date{}, fmt.Errorf("needs a Gregorian year from %d or a Hijri year from %d", minGregorianYear, minHijriYear)
	}
	if t.After(time.Now()) {
		return client.Date{}, errors.New("is in the future")
	}
	return client.DateOf(t), nil
}
