package quran

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/waqargo/waqar-go/internal/textnorm"
)

// NameError reports a surah or juz name that is unknown or ambiguous.
type NameError struct {
	// Name is the name after normalization of its case and letter forms.
	Name        string
	IsAmbiguous bool
	// Suggestions are replacements for Name that [Parse] accepts, the most similar first.
	Suggestions []string
}

func (e *NameError) Error() string {
	cause := "unknown"
	if e.IsAmbiguous {
		cause = "ambiguous"
	}
	return fmt.Sprintf("quran: %s name %q; suggestions: %s", cause, e.Name, strings.Join(e.Suggestions, ", "))
}

// pageAbbreviation abbreviates "صفحة" and is also the name of surah 38.
const pageAbbreviation = "ص"

const suggestionCount = 3

// surahAliases holds other names and spellings that key normalization does not derive.
var surahAliases = map[int][]string{
	3: {"Imran"}, 9: {"براءة", "Bara'ah"}, 17: {"بني إسرائيل", "Bani Isra'il"}, 36: {"ياسين"}, 38: {"صاد"},
	50: {"قاف"}, 51: {"Az-Zariyat"}, 55: {"الرحمان"}, 58: {"Al-Mujadalah"}, 60: {"Al-Mumtahinah"},
	67: {"تبارك", "Tabarak"}, 74: {"Al-Muddassir"}, 76: {"الدهر", "Ad-Dahr"}, 78: {"عم", "Amma"},
	93: {"Ad-Duha", "Adh-Dhuha"}, 94: {"الانشراح", "Al-Inshirah"}, 99: {"الزلزال", "Az-Zilzal"},
	102: {"At-Takasur"}, 108: {"Al-Kausar"}, 111: {"اللهب", "Al-Lahab", "تبت"},
}

// juzNames holds the names that a juz takes from its opening words.
var juzNames = map[int][]string{
	26: {"الأحقاف", "Al-Ahqaf"}, 27: {"الذاريات", "Adh-Dhariyat"}, 28: {"قد سمع", "Qad Sami'a"},
	29: {"تبارك", "Tabarak"}, 30: {"عم", "Amma"},
}

// juzNicknames are names that mean a juz as often as a surah.
var juzNicknames = []string{"عم", "تبارك", "Amma", "Tabarak"}

var (
	articlePattern  = regexp.MustCompile(`^(?:A(?:[dlnrstz]|sh|dh)-|ال)`)
	vowelReplacer   = strings.NewReplacer("ee", "i", "e", "i", "o", "u", "ay", "ai", "aw", "au", "thth", "th")
	getSurahsByName = sync.OnceValue(func() nameIndex {
		index := nameIndex{}
		for i, names := range surahNames {
			index.addNames(i+1, slices.Concat(names[:], surahAliases[i+1]))
		}
		return index
	})
	getJuzByName = sync.OnceValue(func() nameIndex {
		index := nameIndex{}
		for number, names := range juzNames {
			index.addNames(number, names)
		}
		units := strings.Fields("الحادي الثاني الثالث الرابع الخامس السادس السابع الثامن التاسع")
		for i, unit := range units {
			index.addNames(i+11, []string{unit + " عشر"})
			index.addNames(i+21, []string{unit + " والعشرون", unit + " والعشرين"})
			if i > 0 {
				index.addNames(i+1, []string{unit})
			}
		}
		index.addNames(1, []string{"الأول"})
		index.addNames(10, []string{"العاشر"})
		index.addNames(20, []string{"العشرون", "العشرين"})
		index.addNames(30, []string{"الثلاثون", "الثلاثين"})
		return index
	})
)

// nameIndex maps a name's key to a surah or juz number. No two numbers share a key.
type nameIndex map[string]int

func (index nameIndex) addNames(number int, names []string) {
	for _, name := range names {
		for _, key := range listNameKeys(name) {
			index[key] = number
		}
	}
}

// listNameKeys returns the keys of name with each form of its article, and with none.
func listNameKeys(name string) []string {
	keys := []string{makeNameKey(name)}
	stem := articlePattern.ReplaceAllString(name, "")
	switch {
	case stem == name:
		return keys
	case detectLanguage(name) == Arabic:
		return append(keys, makeNameKey(stem))
	}
	return append(keys, makeNameKey(stem), makeNameKey("al"+stem), makeNameKey("el"+stem), makeNameKey("ul"+stem))
}

// makeNameKey removes the differences between transliterations: long vowels, doubled letters and a
// final "h" for ta marbuta.
func makeNameKey(name string) string {
	key := textnorm.FoldKey(name)
	if detectLanguage(key) == Arabic {
		return key
	}
	key = string(slices.Compact([]rune(vowelReplacer.Replace(strings.ReplaceAll(key, "yy", "y")))))
	if strings.HasSuffix(key, "ah") {
		return strings.TrimSuffix(key, "h")
	}
	return key
}

func detectLanguage(text string) Language {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(unicode.Arabic, r) }) {
		return Arabic
	}
	return English
}

// findNumber returns the number that name has in the index. Similarity selects suggestions only.
func (index nameIndex) findNumber(name string, formatNumber func(int, Language) string) (int, error) {
	key := makeNameKey(name)
	if index[key] != 0 {
		return index[key], nil
	}
	type candidate struct{ distance, number int }
	var candidates []candidate
	for indexKey, number := range index {
		candidates = append(candidates, candidate{computeEditDistance([]rune(key), []rune(indexKey)), number})
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.distance-b.distance, a.number-b.number) })
	err := &NameError{Name: name}
	for _, c := range candidates {
		suggestion := formatNumber(c.number, detectLanguage(name))
		if len(err.Suggestions) < suggestionCount && !slices.Contains(err.Suggestions, suggestion) {
			err.Suggestions = append(err.Suggestions, suggestion)
		}
	}
	return 0, err
}

// computeEditDistance returns the Levenshtein distance between a and b.
func computeEditDistance(a, b []rune) int {
	distances := make([]int, len(b)+1)
	for j := range distances {
		distances[j] = j
	}
	for i := range a {
		diagonal := distances[0]
		distances[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, distances[j+1] = distances[j+1], min(diagonal, distances[j]+1, distances[j+1]+1)
		}
	}
	return distances[len(b)]
}
