package quran

import (
	"slices"
	"testing"
)

func TestHafs_AyahCount(t *testing.T) {
	total := 0
	for _, ayahs := range Hafs() {
		total += ayahs
	}
	if total != 6236 {
		t.Errorf("total = %d", total)
	}
}

func TestCheckRange_Hafs(t *testing.T) {
	for name, tc := range map[string]struct {
		from, to Verse
		expected []string
	}{
		"one verse":                {Verse{1, 7}, Verse{1, 7}, nil},
		"the whole Quran":          {Verse{1, 1}, Verse{114, 6}, nil},
		"backwards across surahs":  {Verse{114, 6}, Verse{112, 1}, nil},
		"backwards within a surah": {Verse{2, 10}, Verse{2, 9}, []string{"to.ayah"}},
		"past a surah's end":       {Verse{1, 1}, Verse{1, 8}, []string{"to.ayah"}},
		"no such surahs":           {Verse{0, 1}, Verse{115, 1}, []string{"from.surah", "to.surah"}},
		"ayah zero":                {Verse{1, 0}, Verse{1, 1}, []string{"from.ayah"}},
	} {
		var got []string
		for _, problem := range CheckRange(Hafs(), tc.from, tc.to) {
			got = append(got, problem.Field)
		}
		if !slices.Equal(got, tc.expected) {
			t.Errorf("%s: got %v, expected %v", name, got, tc.expected)
		}
	}
}

func TestCheckRange_CustomAyahCounts(t *testing.T) {
	table := Hafs()
	table[1] = 285
	if CheckRange(table, Verse{2, 1}, Verse{2, 286}) == nil {
		t.Error("ayah 286 passed in a surah of 285")
	}
}
