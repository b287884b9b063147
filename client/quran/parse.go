package quran

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/textnorm"
)

const maxTextBytes = 512

var errSyntax = errors.New(`quran: invalid range; expected a form such as "Al-Baqarah 1-5", "2:255", "surah 2", "juz 30" or "page 604"`)

// keywords maps folded words to tokens. The tokens are in upper case, which folded text never has.
var keywords = func() map[string]string {
	tokens := map[string]string{}
	for token, words := range map[string]string{
		"SURAH": "سورة السورة surah sura surat soorah chapter",
		"AYAH":  "آية الآية آيات الآيات الآيتان ayah aya ayat ayahs verse verses",
		"JUZ":   "جزء الجزء الأجزاء juz para",
		"PAGE":  "صفحة الصفحة صفحات الصفحات page pages p pp pg",
		"FROM":  "من from of",
		"TO":    "إلى حتى to through until",
		"START": "أول أولها بداية بدايتها البداية start beginning",
		"END":   "آخر آخرها نهاية نهايتها النهاية end",
		"":      "رقم كاملة كاملا the",
	} {
		for word := range strings.FieldsSeq(words) {
			tokens[textnorm.Fold(word)] = token
		}
	}
	return tokens
}()

// The patterns after tokenPattern match tokens that are joined by single spaces.
var (
	apostropheReplacer = strings.NewReplacer("'", "", "`", "", "’", "", "‘", "", "ʿ", "", "ʾ", "", "ʼ", "")
	tokenPattern       = regexp.MustCompile(`\d+|\pL+|[^\s()\[\]{}﴾﴿«»"]`)

	// trailingSurahPattern matches "ayahs 1-5 of surah X".
	trailingSurahPattern = regexp.MustCompile(`^((?:FROM )?(?:AYAH )?\d+(?: (?:-|TO) (?:AYAH )?\d+)?) FROM ((?:SURAH )?[^A-Z]+)$`)
	divisionPattern      = regexp.MustCompile(`^(JUZ|PAGE) (?:[:.] )?(?:(\d+)|` + namePattern + `)$`)
	namedVersePattern    = regexp.MustCompile(`^(SURAH (?:[-:] )?)?` + namePattern + `(?: [-:,،])?(?: (?:AYAH (?:: )?)?(\d+))?$`)
	numericVersePattern  = regexp.MustCompile(`^(?:SURAH )?(\d+) (?::|(?:[,،] )?AYAH) (\d+)$|^SURAH (\d+)$`)
	articleTokenPattern  = regexp.MustCompile(`^(?:a[dlnrstz]|a[sd]h|[eu]l|aal)$`)
	numberPattern        = regexp.MustCompile(`^(AYAH )?(\d+)$`)
)

const namePattern = `([\p{Ll}\p{Lo}]+(?:(?: -)? [\p{Ll}\p{Lo}]+)*)`

// unit is what an endpoint counts, and so what a bare number after it means.
type unit int

const (
	unitAyah unit = iota
	unitNamedSurah
	unitSurah
	unitJuz
	unitPage
)

// endpoint is one side of a range: a verse, a surah, a juz or a page.
type endpoint struct {
	client.QuranRange
	unit unit
}

// Parse reads a range in Arabic or English: ayahs, whole surahs, a juz or pages. Both ends are
// inclusive. A range across surahs may run backward: "An-Nas to An-Naba" is 114:1 to 78:40.
//
// An unknown or ambiguous name gives a [*NameError]. Parse never selects a name by similarity.
func Parse(text string) (client.QuranRange, error) {
	if len(text) > maxTextBytes {
		return client.QuranRange{}, fmt.Errorf("quran: text has %d bytes; the limit is %d", len(text), maxTextBytes)
	}
	tokens := splitTokens(text)
	whole, err := parseEndpoint(strings.Join(tokens, " "))
	result := whole.QuranRange
	// A dash also occurs inside names, so each one is tried as the separator.
	for i := 0; i < len(tokens) && err != nil; i++ {
		isSeparator := tokens[i] == "TO" || tokens[i] == "-" && i > 0 && !articleTokenPattern.MatchString(tokens[i-1])
		if !isSeparator {
			continue
		}
		span, spanErr := parseSpan(tokens[:i], tokens[i+1:])
		if rankError(spanErr) > rankError(err) {
			result, err = span, spanErr
		}
	}
	if err == nil {
		err = validateRange(result)
	}
	if err != nil {
		return client.QuranRange{}, err
	}
	return result, nil
}

// rankError orders the results of trying each separator: a higher rank is more specific.
func rankError(err error) int {
	nameErr, isNameErr := errors.AsType[*NameError](err)
	switch {
	case err == nil:
		return 3
	case errors.Is(err, errSyntax):
		return 0
	case isNameErr && !nameErr.IsAmbiguous:
		return 1
	}
	return 2
}

func splitTokens(text string) []string {
	var tokens []string
	for _, word := range tokenPattern.FindAllString(apostropheReplacer.Replace(textnorm.Fold(text)), -1) {
		token, isKeyword := keywords[word]
		// After "juz", "أول" is an ordinal.
		if !isKeyword || token == "START" && slices.Contains(tokens, "JUZ") {
			token = word
		}
		if token != "" {
			tokens = append(tokens, token)
		}
	}
	joined := strings.TrimSuffix(strings.Join(tokens, " "), " .")
	return strings.Fields(trailingSurahPattern.ReplaceAllString(joined, "$2 $1"))
}

// parseSpan parses the tokens on each side of a separator.
func parseSpan(left, right []string) (client.QuranRange, error) {
	fromText, hasStart := joinWithout(left, "START")
	from, err := parseEndpoint(fromText)
	if err != nil {
		return client.QuranRange{}, err
	}
	if hasStart && from.unit == unitNamedSurah {
		from.unit = unitAyah
	}
	toText, hasEnd := joinWithout(right, "END")
	number := numberPattern.FindStringSubmatch(toText)
	var to endpoint
	switch {
	case hasEnd && (toText == "" && from.unit <= unitSurah || toText == "SURAH"):
		to.To = getLastVerse(from.From.Surah)
	case number == nil:
		to, err = parseEndpoint(toText)
	case from.unit == unitNamedSurah || number[1] != "" && from.unit != unitAyah:
		err = errSyntax
	default:
		to, err = makeEndpoint(from.unit, from.From.Surah, parseNumber(number[2]))
	}
	if err != nil {
		return client.QuranRange{}, err
	}
	isDescending := to.To.Surah < from.From.Surah || to.To.Surah == from.From.Surah && to.To.Ayah < from.From.Ayah
	if isDescending && max(from.unit, to.unit) >= unitJuz {
		return client.QuranRange{}, errors.New("quran: a range of juz or pages must be in ascending order")
	}
	return client.QuranRange{From: from.From, To: to.To}, nil
}

// joinWithout joins tokens, except FROM and keyword, and reports whether keyword was among them.
func joinWithout(tokens []string, keyword string) (string, bool) {
	kept := slices.DeleteFunc(slices.Clone(tokens), func(token string) bool { return token == "FROM" || token == keyword })
	return strings.Join(kept, " "), slices.Contains(tokens, keyword)
}

func parseEndpoint(text string) (endpoint, error) {
	division := divisionPattern.FindStringSubmatch(text)
	numeric := numericVersePattern.FindStringSubmatch(text)
	named := namedVersePattern.FindStringSubmatch(text)
	switch {
	case division != nil && division[1] == "JUZ":
		return parseJuz(division[2], division[3])
	case division != nil && division[2] != "":
		return makeEndpoint(unitPage, 0, parseNumber(division[2]))
	case numeric != nil && numeric[3] != "":
		return makeEndpoint(unitSurah, 0, parseNumber(numeric[3]))
	case numeric != nil:
		return makeEndpoint(unitAyah, parseNumber(numeric[1]), parseNumber(numeric[2]))
	case named != nil && !strings.HasSuffix(text, "-"):
		return parseNamedVerse(named[2], named[3], named[1] != "", strings.Contains(text, "AYAH"))
	}
	return endpoint{}, errSyntax
}

func parseJuz(digits, name string) (endpoint, error) {
	if digits != "" {
		return makeEndpoint(unitJuz, 0, parseNumber(digits))
	}
	number, err := getJuzByName().findNumber(strings.ReplaceAll(name, " - ", "-"), func(number int, language Language) string {
		return formatSpan(juzLabels[language], number, number, language)
	})
	if err != nil {
		return endpoint{}, err
	}
	return makeEndpoint(unitJuz, 0, number)
}

// parseNamedVerse parses a surah name with an optional ayah number.
func parseNamedVerse(name, ayahDigits string, hasSurahKeyword, hasAyahKeyword bool) (endpoint, error) {
	name = strings.ReplaceAll(name, " - ", "-")
	surah, err := getSurahsByName().findNumber(name, formatSurah)
	if err != nil {
		return endpoint{}, err
	}
	language := detectLanguage(name)
	isNickname := slices.ContainsFunc(juzNicknames, func(nickname string) bool { return makeNameKey(nickname) == makeNameKey(name) })
	var alternative string
	switch {
	case hasSurahKeyword || hasAyahKeyword:
	case name == pageAbbreviation && ayahDigits != "":
		alternative = pageLabels[language]
	case isNickname && ayahDigits == "":
		alternative = juzLabels[language] + " " + name
	}
	if alternative != "" {
		return endpoint{}, &NameError{Name: name, IsAmbiguous: true, Suggestions: []string{formatSurah(surah, language), alternative}}
	}
	if ayahDigits == "" {
		return makeEndpoint(unitNamedSurah, 0, surah)
	}
	return makeEndpoint(unitAyah, surah, parseNumber(ayahDigits))
}

// makeEndpoint returns the endpoint with this number. Only unitAyah uses surah.
func makeEndpoint(u unit, surah, number int) (endpoint, error) {
	result := endpoint{unit: u}
	var err error
	switch u {
	case unitAyah:
		result.From = client.Verse{Surah: surah, Ayah: number}
		result.To = result.From
		_, err = SurahRange(surah)
	case unitNamedSurah, unitSurah:
		result.QuranRange, err = SurahRange(number)
	case unitJuz:
		result.QuranRange, err = JuzRange(number)
	case unitPage:
		result.QuranRange, err = PageRange(number)
	}
	return result, err
}

// parseNumber parses ASCII digits. An overflow gives the largest int, which fails every bounds check.
func parseNumber(digits string) int {
	number, _ := strconv.Atoi(digits)
	return number
}
