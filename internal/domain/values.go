package domain

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/internal/quran"
)

// A year in this range is implausible as Gregorian and plausible as Hijri.
const minHijriYear, maxHijriYear = 1300, 1599

// birthDateTolerance covers time zones that are ahead of UTC.
const birthDateTolerance = 24 * time.Hour

// releaseDate is a lower bound for the current time, for a wall clock that is unset or fake.
var releaseDate = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

// exponentPattern matches a number as a spreadsheet abbreviates it, such as 9.66551E+11.
var exponentPattern = regexp.MustCompile(`^\s*[+-]?\d([.,]\d+)?[eE]\+?\d+\s*$`)

// checkValues refuses values that match the schema but are certainly mistakes. body has passed
// schema validation. Messages never quote a value.
func (d *Domain) checkValues(operation, body string) error {
	var problems openapi.Problems
	check := func(member string, describeProblem func(string) string) {
		value := gjson.Get(body, member).Str
		if value == "" {
			return
		}
		if message := describeProblem(value); message != "" {
			problems = append(problems, openapi.Problem{Field: member, Message: message})
		}
	}
	switch operation {
	case createStudent, updateStudent:
		check("full_name", describeNameProblem)
		check("date_of_birth", d.describeBirthDateProblem)
		check("guardian_name", describeNameProblem)
		check("guardian_phone", describePhoneProblem)
	case createSession, updateSession:
		check("date", describeDateProblem)
	case createRecitation:
		problems = d.checkRange(gjson.Get(body, rangeMember))
	}
	if len(problems) == 0 {
		return nil
	}
	return problems
}

// isBlank reports whether text has only white space and invisible format characters.
func isBlank(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.In(r, unicode.White_Space, unicode.Cf) })
}

func describeNameProblem(name string) string {
	if isBlank(name) {
		return "is blank: it has only white space or invisible characters"
	}
	for _, r := range name {
		if unicode.IsControl(r) {
			return fmt.Sprintf("contains the control character %U", r)
		}
	}
	return ""
}

func describePhoneProblem(phone string) string {
	if exponentPattern.MatchString(phone) {
		return "is a number in a spreadsheet's exponent form, which drops digits: export the column as text"
	}
	return ""
}

func describeDateProblem(text string) string {
	date, err := time.Parse(time.DateOnly, text)
	if err == nil && date.Year() >= minHijriYear && date.Year() <= maxHijriYear {
		return "is probably a Hijri date: convert it to the Gregorian calendar"
	}
	return ""
}

func (d *Domain) describeBirthDateProblem(text string) string {
	date, err := time.Parse(time.DateOnly, text)
	earliestNow := date.Add(-birthDateTolerance)
	if err == nil && earliestNow.After(releaseDate) && earliestNow.After(d.config.Now()) {
		return "is in the future"
	}
	return describeDateProblem(text)
}

// checkRange checks a recitation's range against the ayah counts.
func (d *Domain) checkRange(verses gjson.Result) openapi.Problems {
	from, to := verses.Get("from"), verses.Get("to")
	if !from.Get("surah").Exists() || !to.Get("ayah").Exists() {
		return nil // the loaded document has another schema for ranges
	}
	var problems openapi.Problems
	for _, p := range quran.CheckRange(d.config.AyahCounts, parseVerse(from), parseVerse(to)) {
		problems = append(problems, openapi.Problem{Field: strings.TrimSuffix(rangeMember+"."+p.Field, "."), Message: p.Message})
	}
	return problems
}

func parseVerse(verse gjson.Result) quran.Verse {
	return quran.Verse{Surah: int(verse.Get("surah").Int()), Ayah: int(verse.Get("ayah").Int())}
}
