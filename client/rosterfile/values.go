package rosterfile

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/textnorm"
)

const (
	// spreadsheetPrecision is the number of significant digits that a number cell keeps.
	spreadsheetPrecision = 15
	minPhoneDigits       = 6
)

var (
	placeholderPattern  = regexp.MustCompile(`^(?:[-–—ـ_]+|N/A|n/a|NULL|null|NaN|nan|NaT|\\N|لا ?يوجد)$`)
	formulaErrorPattern = regexp.MustCompile(`^#(?:N/A|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!|NAME\?|##+)$`)
	// textGuardPattern matches ="007" and '007, which exporters write to keep leading zeros.
	textGuardPattern = regexp.MustCompile(`^="(.*)"$|^'([+\d].*)$`)
	exponentPattern  = regexp.MustCompile(`^\d+(?:[.,]\d+[eE][+-]?|[eE][+-])\d+$`)
	// quantityPattern matches a number with thousands separators or with a zero fraction.
	quantityPattern = regexp.MustCompile(`^[1-9]\d{0,2}(?:[,.'٬ ]\d{3})+(?:[.,٫]0+)?$|^\d+[.,٫]0+$`)
	floatPattern    = regexp.MustCompile(`^(\d+)\.0$`)

	genders = indexWords(map[client.Gender]string{
		client.Male:   "male, m, boy, ذكر, ذ, ولد, بنين, طالب",
		client.Female: "female, f, girl, أنثى, أ, بنت, بنات, طالبة",
	})
	statuses = indexWords(map[client.StudentStatus]string{
		client.Active:    "active, enrolled, current, نشط, نشطة, فعال, فعالة, منتظم, منتظمة, مستمر, مستمرة",
		client.Inactive:  "inactive, withdrawn, left, غير نشط, غير نشطة, غير فعال, غير فعالة, منقطع, منقطعة, منسحب, منسحبة, متوقف, متوقفة",
		client.Graduated: "graduated, graduate, متخرج, متخرجة, خريج, خريجة",
	})
)

// indexWords maps the key of each comma-separated word to the word's value.
func indexWords[T comparable](wordsByValue map[T]string) map[string]T {
	index := map[string]T{}
	for value, words := range wordsByValue {
		for word := range strings.SplitSeq(words, ",") {
			index[textnorm.FoldKey(word)] = value
		}
	}
	return index
}

// cleanCell returns a cell's normalized text, which is empty for an absent value.
func cleanCell(c cell) (string, error) {
	text := textGuardPattern.ReplaceAllString(textnorm.Clean(c.text), "$1$2")
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }):
		return "", errors.New("contains a control character or U+FFFD")
	case formulaErrorPattern.MatchString(text):
		return "", errors.New("contains a spreadsheet error instead of a value")
	case placeholderPattern.MatchString(text):
		return "", nil
	}
	return text, nil
}

// cleanLines is textnorm.Clean for text whose line breaks are kept.
func cleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = textnorm.Clean(line)
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func parseName(text string) (string, error) {
	if !hasLetter(text) {
		return "", errors.New("is not a name: it has no letters")
	}
	return text, nil
}

func parseID(text string, c cell) (string, error) {
	id, err := parseDigitString(text, c)
	if err == nil && quantityPattern.MatchString(id) {
		return "", errors.New("has thousands separators or decimal places; format the column as text or as a plain number")
	}
	return strings.ReplaceAll(id, "\u200c", ""), err
}

func parsePhone(text string, c cell) (string, error) {
	phone, err := parseDigitString(text, c)
	if err == nil && len(extractDigits(phone)) < minPhoneDigits {
		return "", errors.New("is not a phone number: it has too few digits")
	}
	return phone, err
}

// parseDigitString reads an id or phone number that a spreadsheet may have treated as a quantity.
// It keeps what a number format adds, such as leading zeros, and drops rounding and grouping.
func parseDigitString(text string, c cell) (string, error) {
	number, err := strconv.ParseFloat(text, 64)
	displayed := textnorm.Clean(c.displayed)
	if err != nil || displayed == "" || displayed == text {
		if exponentPattern.MatchString(text) {
			return "", errors.New("is in exponent form, so digits are lost; format the column as text and enter them again")
		}
		return floatPattern.ReplaceAllString(text, "$1"), nil
	}
	if number < 0 || number != math.Trunc(number) || number >= math.Pow10(spreadsheetPrecision) {
		return "", errors.New("is a negative, fractional or rounded number; format the column as text and enter it again")
	}
	digits := strconv.FormatFloat(number, 'f', 0, 64)
	switch {
	case exponentPattern.MatchString(displayed) || quantityPattern.MatchString(displayed):
		return digits, nil
	case strings.HasSuffix(extractDigits(displayed), digits):
		return displayed, nil
	}
	return "", errors.New("is a date or has a number format that changes its digits; format the column as text and enter it again")
}

func parseWord[T any](text string, words map[string]T, expected string) (*T, error) {
	value, isKnown := words[textnorm.FoldKey(text)]
	if !isKnown {
		return nil, errors.New("must be " + expected)
	}
	return &value, nil
}

func extractDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text)
}

func hasLetter(text string) bool { return strings.ContainsFunc(text, unicode.IsLetter) }

func hasDigit(text string) bool { return strings.ContainsFunc(text, unicode.IsDigit) }
