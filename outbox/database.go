package outbox

import (
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Database holds the outboxes of many schools, each under a label. It is safe for concurrent use.
type Database interface {
	// OpenSchool opens the outbox with this label, and creates it if there is none. An error
	// concerns that school only. Closing the Store leaves the Database open.
	OpenSchool(ctx context.Context, label string) (Store, error)
	// Schools returns the labels of all outboxes, sorted.
	Schools(ctx context.Context) ([]string, error)
	// ReadSummaries returns the summary of each existing outbox among labels, or of all outboxes if
	// no label is given, sorted by label. It creates nothing and holds nothing open.
	ReadSummaries(ctx context.Context, labels ...string) ([]SchoolSummary, error)
	// EraseSchool deletes the outbox with this label, which must not be open. It returns nil if there is none.
	EraseSchool(ctx context.Context, label string) error
	// WaitForChanges blocks until another process or a caller's transaction may have created or
	// changed some outboxes, and returns their labels. Changes accumulate from the opening of the
	// Database, and each is returned to one caller. It fails if ctx ends, with [ErrClosed] after
	// Close, and with [ErrUnavailable] if it should be called again.
	WaitForChanges(ctx context.Context) ([]string, error)
	// Close releases the Database's resources. Its Stores fail afterwards.
	Close() error
}

// SchoolSummary is enough to decide whether a school has work, without opening its outbox.
type SchoolSummary struct {
	Label string
	// Meta is what [Tx.Meta] would return.
	Meta []byte
	// HasStaged reports whether a caller's transaction has committed rows that Meta does not count yet.
	HasStaged bool
	// Err is why this school could not be read, such as [ErrLocked] or [ErrDamaged]. The end of
	// such a condition is not a change, so read the summary again later.
	Err error
}

const maxLabelBytes = 255

// ValidateLabel checks the syntax of a school's label. It is for implementations of [Database].
func ValidateLabel(label string) error {
	if len(label) > maxLabelBytes || !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
		return Invalid("school", fmt.Sprintf("must be at most %d bytes of UTF-8 text with no control characters", maxLabelBytes))
	}
	return nil
}

// ValidateNewLabel refuses a new label that differs from an existing one only by case or spaces:
// such a typo would start an empty outbox, which repeats the school's writes. It is for
// implementations of [Database].
func ValidateNewLabel(label string, existing []string) error {
	removeSpaces := func(text string) string { return strings.Join(strings.Fields(text), "") }
	compactLabel := removeSpaces(label)
	for _, other := range existing {
		if other != label && strings.EqualFold(compactLabel, removeSpaces(other)) {
			return Invalid("school", fmt.Sprintf("the label %q differs from the existing label %q only by case or spaces", label, other))
		}
	}
	return nil
}
