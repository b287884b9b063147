// Package textnorm normalizes Arabic and English text that people type.
package textnorm

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	tatweel            = '\u0640'
	zeroWidthNonJoiner = '\u200c'
	zeroWidthJoiner    = '\u200d'
)

// Clean returns text in NFC, with ASCII digits, single spaces and no format characters such as
// direction marks. It keeps U+200C after an Arabic letter, where it is part of Persian and Urdu
// spelling, and U+200D inside an emoji.
func Clean(text string) string {
	var previous rune
	text = strings.Map(func(r rune) rune {
		isSignificant := r == zeroWidthNonJoiner && unicode.IsLetter(previous) && unicode.Is(unicode.Arabic, previous) ||
			r == zeroWidthJoiner && unicode.In(previous, unicode.So, unicode.Sk, unicode.Variation_Selector)
		previous = r
		switch {
		case r >= '٠' && r <= '٩':
			return r - '٠' + '0'
		case r >= '۰' && r <= '۹':
			return r - '۰' + '0'
		case r >= '０' && r <= '９':
			return r - '０' + '0'
		case unicode.Is(unicode.Cf, r) && !isSignificant:
			return -1
		}
		return r
	}, text)
	return norm.NFC.String(strings.Join(strings.Fields(text), " "))
}

// Fold returns a form of text for comparison: clean, in lower case, without diacritics or hamza,
// and with one form of each Arabic letter and of the dash.
func Fold(text string) string {
	var previous rune
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) || r == 'ء' || r == zeroWidthNonJoiner {
			return -1
		}
		// A tatweel stretches a letter, but is typed as a dash elsewhere: "1ـ5" is not 15.
		if r == tatweel && unicode.IsLetter(previous) {
			return -1
		}
		previous = foldRune(r)
		return previous
	}, norm.NFKD.String(Clean(text)))
}

// FoldKey returns only the letters and digits of [Fold]'s result.
func FoldKey(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) || unicode.IsLetter(r) && !unicode.Is(unicode.Lm, r) {
			return r
		}
		return -1
	}, Fold(text))
}

func foldRune(r rune) rune {
	switch r {
	case 'ٱ':
		return 'ا'
	case 'ة', 'ۃ', 'ہ':
		return 'ه'
	case 'ى', 'ی':
		return 'ي'
	case 'ک':
		return 'ك'
	}
	if r == tatweel || r == '−' || unicode.Is(unicode.Pd, r) {
		return '-'
	}
	return unicode.ToLower(r)
}
