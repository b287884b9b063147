// Package quran checks that a range of verses exists.
package quran

import "fmt"

// Verse is a position in the Quran. Both numbers start at 1.
type Verse struct{ Surah, Ayah int }

// Problem is one error in a range. Field is relative to the range, such as "to.ayah".
type Problem struct{ Field, Message string }

// CheckRange returns what is wrong with a range, given the number of ayahs in each surah.
// Across surahs a range may run backwards, because many students memorize from the last surah.
func CheckRange(ayahs [114]int, from, to Verse) []Problem {
	problems := append(checkVerse(ayahs[:], "from", from), checkVerse(ayahs[:], "to", to)...)
	if len(problems) == 0 && from.Surah == to.Surah && from.Ayah > to.Ayah {
		return []Problem{{"to.ayah", "must not come before from.ayah within one surah"}}
	}
	return problems
}

func checkVerse(ayahs []int, field string, verse Verse) []Problem {
	if verse.Surah < 1 || verse.Surah > len(ayahs) {
		return []Problem{{field + ".surah", fmt.Sprintf("must be from 1 to %d", len(ayahs))}}
	}
	if last := ayahs[verse.Surah-1]; verse.Ayah < 1 || verse.Ayah > last {
		return []Problem{{field + ".ayah", fmt.Sprintf("must be from 1 to %d in this surah", last)}}
	}
	return nil
}
