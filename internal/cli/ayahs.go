package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/waqargo/waqar-go/internal/jsonl"
)

const (
	surahCount       = 114
	maxAyahFileBytes = 16 << 10
)

// inlineListPattern distinguishes a list of numbers from a file path.
var inlineListPattern = regexp.MustCompile(`^[\s\[]*\d+\s*,`)

// loadAyahCounts parses the value of --ayah-counts: a comma-separated list, or the path of a file
// that has such a list, a JSON array or one number per line.
func loadAyahCounts(value string) (counts [surahCount]int, err error) {
	text := value
	if !inlineListPattern.MatchString(value) {
		text, err = readTextFile(value, maxAyahFileBytes)
		if err != nil {
			return counts, err
		}
	}
	fields := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",[]", r) })
	if len(fields) != surahCount {
		return counts, fmt.Errorf("expected %d numbers, one for each surah, got %d", surahCount, len(fields))
	}
	for i, field := range fields {
		counts[i], err = strconv.Atoi(field)
		if err != nil || counts[i] < 1 {
			return counts, fmt.Errorf("the count of surah %d must be a positive integer in ASCII digits, got %.20q", i+1, field)
		}
	}
	return counts, nil
}

// readTextFile returns the content of path as UTF-8, or an error if that exceeds maxBytes.
func readTextFile(path string, maxBytes int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(jsonl.NewUTF8Reader(file), int64(maxBytes)+1))
	if len(text) > maxBytes {
		return "", fmt.Errorf("the file is larger than %d bytes", maxBytes)
	}
	return string(text), err
}
