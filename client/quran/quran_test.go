package quran

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
)

func TestParse_Spellings(t *testing.T) {
	for expected, texts := range map[string][]string{
		"2:1-2:5": {
			"البقرة ١-٥", "Al-Baqarah 1-5", "al baqara 1 – 5", "baqarah 1 to 5", "سورة البقره من ١ إلى ٥", "بقرة ۱ـ۵",
			"سُورَةُ ٱلْبَقَرَةِ (١ - ٥)", "\u200fالبقـــرة: 1-5", "من الآية 1 الى الآية 5 من سورة البقرة", "2:1-5", "٢:١-٢:٥",
			"Surah 2, verses 1-5", "verses 1-5 of Surah Al-Baqarah", "من أول البقرة إلى آية 5", "page 2", "صفحة ٢", "p. 2",
			"البقرة - 1-5", "Surat ul-Baqarah 1-5.",
		},
		"2:255-2:255":  {"2:255", "البقرة ٢٥٥", "Al-Baqarah, ayah 255", "البقرة255", "[البقرة: 255]"},
		"2:285-3:9":    {"2:285-3:9", "من البقرة ٢٨٥ إلى آل عمران ٩", "Al-Baqarah 285-Aal-e-Imran 9", "Baqarah 285 to Ali 'Imran 9"},
		"2:280-2:286":  {"البقرة من ٢٨٠ إلى آخرها", "البقرة 280 إلى نهاية السورة", "Al-Baqarah 280 to the end"},
		"78:1-114:6":   {"جزء عم", "جزء عمّ", "Juz' Amma", "juz 30", "الجزء الثلاثون", "An-Naba-An-Nas", "surah 78-114"},
		"1:1-2:141":    {"الجزء الأول", "جزء أول", "para 1", "pages 1-21"},
		"67:1-114:6":   {"juz 29-30", "من جزء تبارك إلى جزء عم"},
		"114:1-78:40":  {"من الناس إلى النبأ", "An-Nas to An-Naba'"},
		"36:1-36:83":   {"يس", "ياسين", "Ya-Sin", "Yaseen", "سورة يس كاملة", "surah 36"},
		"38:5-38:5":    {"سورة ص ٥", "ص آية 5", "Sad 5"},
		"38:1-38:88":   {"ص"},
		"67:1-67:30":   {"سورة تبارك", "الملك", "El-Mulk"},
		"17:1-17:111":  {"الاسراء", "الإسرا", "Al-Isrāʾ"},
		"112:1-114:6":  {"page 604", "الإخلاص-الناس"},
		"98:1-98:8":    {"Al-Bayyinah", "Bayinah"},
		"74:1-74:56":   {"Al-Muddathir"},
		"92:1-92:21":   {"Al-Layl", "ليل"},
		"109:1-109:6":  {"Al-Kafirun"},
		"103:1-103:3":  {"Al-'Asr"},
		"110:1-110:3":  {"An-Nasr", "Al-Nasr"},
		"18:83-18:110": {"Al-Kahf 83-end"},
	} {
		for _, text := range texts {
			r, err := Parse(text)
			actual := fmt.Sprintf("%d:%d-%d:%d", r.From.Surah, r.From.Ayah, r.To.Surah, r.To.Ayah)
			if err != nil || actual != expected {
				t.Errorf("Parse(%q) = %s, %v; expected %s", text, actual, err, expected)
			}
		}
	}
}

func TestParse_InvalidRange(t *testing.T) {
	for expected, texts := range map[string][]string{
		"invalid range": {
			"", "2", "1-5", "2.255", "البقرة 1،5", "البقرة 1 5", "البقرة 2:5", "البقرة من 5", "Al-Baqarah 255-", "البقرة -",
			"البقرة إلى 5", "2:1-5-9", "آخر البقرة", "أول البقرة", "surah 2 to ayah 5", "page 2.5", "juz 1 to end", "\xff",
		},
		"must be from 1 to 286": {"البقرة 287", "2:0", "2:1-99999999999999999999"},
		"must be from 1 to 114": {"115:1", "surah 0", "0:1-end"},
		"must be from 1 to 30":  {"juz 31", "juz 1-31"},
		"must be from 1 to 604": {"page 605"},
		"must not come before":  {"Al-Baqarah 5-1"},
		"ascending":             {"juz 30-29", "page 4-3"},
		"the limit is 512":      {strings.Repeat("a-", 300)},
	} {
		for _, text := range texts {
			r, err := Parse(text)
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("Parse(%q) = %v, %v; expected an error with %q", text, r, err, expected)
			}
		}
	}
}

func TestParse_NameError(t *testing.T) {
	for _, test := range []struct {
		text, suggestion string
		isAmbiguous      bool
	}{
		{"Al-Bakarah 1-5", "Al-Baqara", false},
		{"Al-Bakarah", "Al-Baqara", false},
		{"Al-Fatihah 1 - Al-Bakarah 5", "Al-Baqara", false},
		{"البقر ٥", "البقرة", false},
		{"Juz Ama'n", "Juz 30", false},
		{"ص ٥", "صفحة", true},
		{"ص 5-7", "سورة ص", true},
		{"عم", "الجزء عم", true},
		{"Tabarak", "Al-Mulk", true},
	} {
		_, err := Parse(test.text)
		nameErr, ok := errors.AsType[*NameError](err)
		if !ok || nameErr.IsAmbiguous != test.isAmbiguous || !slices.Contains(nameErr.Suggestions, test.suggestion) {
			t.Errorf("Parse(%q): got %v, expected %+v", test.text, err, test)
		}
	}
}

func TestNameIndex_KeysAreUnique(t *testing.T) {
	for i, names := range surahNames {
		for _, name := range slices.Concat(names[:], surahAliases[i+1]) {
			for _, key := range listNameKeys(name) {
				if getSurahsByName()[key] != i+1 {
					t.Errorf("key %q of surah %d maps to surah %d", key, i+1, getSurahsByName()[key])
				}
			}
		}
	}
}

func TestDivisions_CoverEveryAyahOnce(t *testing.T) {
	for count, getRange := range map[int]func(int) (client.QuranRange, error){114: SurahRange, 30: JuzRange, 604: PageRange} {
		next := client.Verse{Surah: 1, Ayah: 1}
		for number := 1; number <= count; number++ {
			r, err := getRange(number)
			if err != nil || r.From != next || validateRange(r) != nil {
				t.Fatalf("division %d of %d = %v, %v; expected it to start at %v", number, count, r, err, next)
			}
			next = client.Verse{Surah: r.To.Surah, Ayah: r.To.Ayah + 1}
			if r.To == getLastVerse(r.To.Surah) {
				next = client.Verse{Surah: r.To.Surah + 1, Ayah: 1}
			}
		}
		if next.Surah != 115 {
			t.Errorf("%d divisions end before %v", count, next)
		}
	}
}

func TestFormat_RoundTrip(t *testing.T) {
	checkRoundTrip := func(format func(client.QuranRange, Language) (string, error), r client.QuranRange) {
		for _, language := range []Language{English, Arabic} {
			text, formatErr := format(r, language)
			parsed, err := Parse(text)
			if formatErr != nil || err != nil || parsed != r {
				t.Fatalf("%v printed as %q (%v) and parsed as %v (%v)", r, text, formatErr, parsed, err)
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for from := 1; from <= 114; from++ {
		for _, to := range []int{from, 1 + from%114, 3, 38, 1 + random.IntN(114)} {
			r := client.QuranRange{From: client.Verse{Surah: from, Ayah: 1}, To: getLastVerse(to)}
			checkRoundTrip(Format, r)
			r.To.Ayah = 1 + random.IntN(r.To.Ayah)
			checkRoundTrip(Format, r)
			r.From.Ayah = min(r.To.Ayah, ayahCounts[from-1])
			checkRoundTrip(Format, r)
		}
	}
	for number := 1; number <= 604; number++ {
		page, _ := PageRange(number)
		checkRoundTrip(FormatPages, page)
		juz, _ := JuzRange(1 + number%30)
		checkRoundTrip(Format, juz)
	}
}

func TestFormat_InvalidArguments(t *testing.T) {
	verse := client.Verse{Surah: 2, Ayah: 3}
	_, rangeErr := Format(client.QuranRange{}, English)
	_, languageErr := Format(client.QuranRange{From: verse, To: verse}, 2)
	_, pageErr := FormatPages(client.QuranRange{From: verse, To: verse}, English)
	if rangeErr == nil || languageErr == nil || pageErr == nil {
		t.Errorf("got %v, %v, %v; expected three errors", rangeErr, languageErr, pageErr)
	}
}
