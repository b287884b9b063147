package quran

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/client"
)

// Language selects the names and digits of a printed range.
type Language int

// The languages of a printed range.
const (
	English Language = iota // transliterated names and ASCII digits
	Arabic                  // Arabic names and Arabic-Indic digits
)

var (
	juzLabels  = [2]string{English: "Juz", Arabic: "الجزء"}
	pageLabels = [2]string{English: "Page", Arabic: "صفحة"}
)

// Format prints r as whole surahs, as a juz, or by its ayahs. [Parse] returns r for the result.
// It returns an error if r does not exist.
func Format(r client.QuranRange, language Language) (string, error) {
	if err := validateArguments(r, language); err != nil {
		return "", err
	}
	firstJuz, lastJuz := findDivisions(r, JuzRange, len(juzStarts))
	from, to := formatSurah(r.From.Surah, language), formatSurah(r.To.Surah, language)
	isWholeSurahs := r.From.Ayah == 1 && r.To == getLastVerse(r.To.Surah)
	switch {
	case firstJuz != 0 && firstJuz == lastJuz:
		return formatSpan(juzLabels[language], firstJuz, lastJuz, language), nil
	case isWholeSurahs && from == to:
		return from, nil
	case isWholeSurahs:
		return from + " - " + to, nil
	case from == to:
		return formatSpan(from, r.From.Ayah, r.To.Ayah, language), nil
	}
	return formatSpan(from, r.From.Ayah, r.From.Ayah, language) + " - " + formatSpan(to, r.To.Ayah, r.To.Ayah, language), nil
}

// FormatPages prints r by its page numbers. [Parse] returns r for the result. It returns an error
// unless r consists of whole pages.
func FormatPages(r client.QuranRange, language Language) (string, error) {
	if err := validateArguments(r, language); err != nil {
		return "", err
	}
	first, last := findDivisions(r, PageRange, len(pageStarts))
	if first == 0 || last < first {
		return "", errors.New("quran: the range does not consist of whole pages in ascending order")
	}
	return formatSpan(pageLabels[language], first, last, language), nil
}

func validateArguments(r client.QuranRange, language Language) error {
	if language != English && language != Arabic {
		return fmt.Errorf("quran: language must be English or Arabic, got %d", language)
	}
	return validateRange(r)
}

// findDivisions returns the numbers of the divisions that start at r.From and end at r.To, or 0.
func findDivisions(r client.QuranRange, getRange func(int) (client.QuranRange, error), count int) (first, last int) {
	for number := 1; number <= count; number++ {
		division, _ := getRange(number) // number is within bounds
		if division.From == r.From {
			first = number
		}
		if division.To == r.To {
			last = number
		}
	}
	return first, last
}

func formatSurah(number int, language Language) string {
	name := surahNames[number-1][language]
	if name == pageAbbreviation {
		return "سورة " + name
	}
	return name
}

func formatSpan(label string, first, last int, language Language) string {
	numbers := strconv.Itoa(first)
	if last != first {
		numbers += "-" + strconv.Itoa(last)
	}
	if language == Arabic {
		numbers = strings.Map(func(r rune) rune {
			if r == '-' {
				return r
			}
			return r - '0' + '٠'
		}, numbers)
	}
	return label + " " + numbers
}
