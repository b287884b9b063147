// Package quran parses and prints ranges of the Quran as teachers write them, in Arabic and English:
//
//	البقرة ١-٥
//	Al-Baqarah 285 to Al Imran 9
//	2:255
//	جزء عم
//	page 604
//
// Ayah numbers follow the Hafs reading, and page numbers the 604-page Madinah mushaf. The data is
// from Tanzil Quran Metadata (https://tanzil.net), licensed under CC BY 3.0.
package quran

import (
	"fmt"

	"github.com/waqargo/waqar-go/client"
	verses "github.com/waqargo/waqar-go/internal/quran"
)

var ayahCounts = verses.Hafs()

// SurahRange returns the whole surah with this number, from 1 to 114.
func SurahRange(number int) (client.QuranRange, error) {
	if number < 1 || number > len(ayahCounts) {
		return client.QuranRange{}, fmt.Errorf("quran: surah must be from 1 to %d, got %d", len(ayahCounts), number)
	}
	return client.QuranRange{From: client.Verse{Surah: number, Ayah: 1}, To: getLastVerse(number)}, nil
}

// JuzRange returns the juz with this number, from 1 to 30.
func JuzRange(number int) (client.QuranRange, error) { return getDivision("juz", juzStarts, number) }

// PageRange returns the page of the Madinah mushaf with this number, from 1 to 604.
func PageRange(number int) (client.QuranRange, error) { return getDivision("page", pageStarts, number) }

// getDivision returns the range from starts[number-1] to the verse before the next start.
func getDivision(unitName string, starts [][2]int, number int) (client.QuranRange, error) {
	if number < 1 || number > len(starts) {
		return client.QuranRange{}, fmt.Errorf("quran: %s must be from 1 to %d, got %d", unitName, len(starts), number)
	}
	next := [2]int{len(ayahCounts) + 1, 1}
	if number < len(starts) {
		next = starts[number]
	}
	last := client.Verse{Surah: next[0], Ayah: next[1] - 1}
	if last.Ayah == 0 {
		last = getLastVerse(last.Surah - 1)
	}
	start := starts[number-1]
	return client.QuranRange{From: client.Verse{Surah: start[0], Ayah: start[1]}, To: last}, nil
}

func getLastVerse(surah int) client.Verse {
	return client.Verse{Surah: surah, Ayah: ayahCounts[surah-1]}
}

// validateRange applies the rules that the client applies to a recitation's range.
func validateRange(r client.QuranRange) error {
	problems := verses.CheckRange(ayahCounts,
		verses.Verse{Surah: r.From.Surah, Ayah: r.From.Ayah}, verses.Verse{Surah: r.To.Surah, Ayah: r.To.Ayah})
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("quran: range %d:%d-%d:%d: %s %s",
		r.From.Surah, r.From.Ayah, r.To.Surah, r.To.Ayah, problems[0].Field, problems[0].Message)
}
