package bolt

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// These names are stored, and must not change.
const (
	storeSuffix = ".db"
	// A hashed name does not contain its label, so a file with labelSuffix beside it does.
	hashedPrefix = "~"
	labelSuffix  = ".label"
	// maxStemBytes leaves room for the affixes of temporary files within any file system's limit.
	maxStemBytes = 100
)

var windowsDeviceName = regexp.MustCompile(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])$`)

// encodeFileName maps labels to names that are distinct and valid on every file system. Names are
// lowercase ASCII, so case folding and Unicode normalization cannot merge two of them.
func encodeFileName(label string) string {
	isDeviceName := windowsDeviceName.MatchString(label)
	var stem strings.Builder
	for i, b := range []byte(label) {
		isSafe := 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '_' || b == '-'
		if isSafe && (i > 0 || !isDeviceName) {
			stem.WriteByte(b)
		} else {
			fmt.Fprintf(&stem, "%%%02x", b)
		}
	}
	if stem.Len() == 0 || stem.Len() > maxStemBytes {
		return fmt.Sprintf("%s%x%s", hashedPrefix, sha256.Sum256([]byte(label)), storeSuffix)
	}
	return stem.String() + storeSuffix
}
