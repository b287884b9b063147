package openapi

import (
	"strconv"
	"strings"
)

// maxPlainDigits is the longest integer that is written out without an exponent.
// Canonical forms depend on it, so it can never change.
const maxPlainDigits = 40

// decimal is a JSON number held exactly: digits × 10^exponent, with no zero at either end of digits.
type decimal struct {
	negative bool
	digits   string
	exponent int64
}

// parseDecimal takes a valid JSON number. It fails only if the exponent is beyond 32 bits.
func parseDecimal(text string) (decimal, bool) {
	var d decimal
	text, d.negative = strings.CutPrefix(text, "-")
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, err := strconv.ParseInt(text[i+1:], 10, 32)
		if err != nil {
			return decimal{}, false
		}
		text, d.exponent = text[:i], exponent
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}, true
	}
	d.digits = strings.TrimRight(digits, "0")
	d.exponent += int64(len(digits) - len(d.digits) - len(fraction))
	return d, true
}

func (v *value) decimal() decimal {
	d, _ := parseDecimal(v.text) // the parser has refused what would fail
	return d
}

// boundedNumber returns v's text with an extreme exponent clamped, because the library expands
// numbers to big.Rat. The result compares with every float64 as the original does.
func (v *value) boundedNumber() string {
	const maxExponent = 400
	if !strings.ContainsAny(v.text, "eE") {
		return v.text
	}
	d := v.decimal()
	d.exponent = max(min(d.exponent, maxExponent), -maxExponent-int64(len(d.digits)))
	return d.String()
}

func (d decimal) isInteger() bool { return d.exponent >= 0 }

func (d decimal) isPlain() bool {
	return d.isInteger() && int64(len(d.digits))+d.exponent <= maxPlainDigits
}

func (d decimal) String() string {
	sign := ""
	if d.negative {
		sign = "-"
	}
	switch {
	case d.digits == "":
		return "0"
	case d.isPlain():
		return sign + d.digits + strings.Repeat("0", int(d.exponent))
	}
	return sign + d.digits + "e" + strconv.FormatInt(d.exponent, 10)
}
