package bolt

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/outbox"
)

func openTestDirectory(t *testing.T, path string) *Directory {
	t.Helper()
	d, err := OpenDirectory(path)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, d.Close()) })
	return d
}

// createSchool commits record number to label's outbox, and returns the open store.
func createSchool(t *testing.T, d *Directory, label string, number int) outbox.Store {
	t.Helper()
	s, err := d.OpenSchool(t.Context(), label)
	requireNoError(t, err)
	requireNoError(t, putRecord(t, s, number, 10))
	return s
}

func requireSummary(t *testing.T, summary outbox.SchoolSummary, label string, number int) {
	t.Helper()
	requireNoError(t, summary.Err)
	if summary.Label != label || !slices.Equal(summary.Meta, encodeRecord([]byte(strconv.Itoa(number)))) {
		t.Fatalf("got label %q with metadata %q, expected %q with record %d", summary.Label, summary.Meta, label, number)
	}
}

func TestEncodeFileName(t *testing.T) {
	for label, expected := range map[string]string{
		"al-noor_2": "al-noor_2.db", "Noor": "%4eoor.db", "../a": "%2e%2e%2fa.db", "nul": "%6eul.db", "com1": "%63om1.db", "null": "null.db",
		"": "~e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855.db",
	} {
		if name := encodeFileName(label); name != expected {
			t.Errorf("label %q: got %s, expected %s", label, name, expected)
		}
	}
}

func TestDirectory_AnyLabel(t *testing.T) {
	labels := []string{
		"", ".", "..", "../outside", `a\b`, "a/b", "a%2fb", "c:", "con", "NUL.txt", "trailing.", "~", "x.db", "\u00e9", "e\u0301",
		"مدرسة النور لتحفيظ القرآن الكريم", strings.Repeat("a", 100), strings.Repeat("a", 254) + "b", strings.Repeat("a", 255),
	}
	slices.Sort(labels)
	path := t.TempDir()
	d := openTestDirectory(t, path)
	for i, label := range labels {
		requireNoError(t, createSchool(t, d, label, i+1).(*Store).Compact())
	}
	requireNoError(t, d.Close())

	d = openTestDirectory(t, path)
	listed, err := d.Schools(t.Context())
	if err != nil || !slices.Equal(listed, labels) {
		t.Fatalf("got labels %q and error %v, expected %q", listed, err, labels)
	}
	summaries, err := d.ReadSummaries(t.Context())
	requireNoError(t, err)
	portableName := regexp.MustCompile(`^[a-z0-9_%~-]{1,100}\.db$`)
	for i, label := range labels {
		requireSummary(t, summaries[i], label, i+1)
		if filepath.Dir(d.Path(label)) != path || !portableName.MatchString(filepath.Base(d.Path(label))) {
			t.Errorf("label %q has the path %s", label, d.Path(label))
		}
	}
}

func TestDirectory_InvalidArguments(t *testing.T) {
	requireErrorIs(t, errorOf(OpenDirectory(filepath.Join(t.TempDir(), "absent"))), fs.ErrNotExist)
	d := openTestDirectory(t, t.TempDir())
	s := createSchool(t, d, "noor", 1)
	for _, label := range []string{"Noor", "noor ", "a\x00", strings.Repeat("a", 256)} {
		requireErrorIs(t, errorOf(d.OpenSchool(t.Context(), label)), outbox.ErrInvalid)
	}
	requireErrorIs(t, errorOf(d.OpenSchool(t.Context(), "noor")), outbox.ErrLocked)

	requireNoError(t, openTestStore(t, filepath.Join(d.path, "Al Huda.db")).Close())
	requirePlainError(t, errorOf(d.OpenSchool(t.Context(), "Al Huda")), "rename it to %41l%20%48uda.db")

	requireNoError(t, d.Close())
	requireErrorIs(t, putRecord(t, s, 2, 10), outbox.ErrClosed)
	requireErrorIs(t, errorOf(d.OpenSchool(t.Context(), "noor")), outbox.ErrClosed)
}

func TestDirectory_FailureAffectsOneSchool(t *testing.T) {
	d := openTestDirectory(t, t.TempDir())
	requireNoError(t, createSchool(t, d, "closed", 1).Close())
	requireNoError(t, os.WriteFile(d.Path("corrupt"), []byte("not an outbox"), 0o600))
	openTestStore(t, d.Path("locked"))
	createSchool(t, d, "open", 2)

	summaries, err := d.ReadSummaries(t.Context())
	requireNoError(t, err)
	requireSummary(t, summaries[0], "closed", 1)
	requireErrorIs(t, summaries[1].Err, outbox.ErrDamaged)
	requireErrorIs(t, summaries[2].Err, outbox.ErrLocked)
	requireSummary(t, summaries[3], "open", 2)
	requireErrorIs(t, errorOf(d.OpenSchool(t.Context(), "corrupt")), outbox.ErrDamaged)
	requireErrorIs(t, errorOf(d.OpenSchool(t.Context(), "locked")), outbox.ErrLocked)

	createSchool(t, d, "closed", 3)
	summaries, err = d.ReadSummaries(t.Context(), "absent", "closed")
	if err != nil || len(summaries) != 1 {
		t.Fatalf("got %d summaries and error %v, expected 1", len(summaries), err)
	}
	requireSummary(t, summaries[0], "closed", 3)
}

func TestDirectory_WaitForChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := openTestDirectory(t, t.TempDir())
		createSchool(t, other, "idle", 1)
		changed := createSchool(t, other, "changed", 1)
		// The file system's clock is real and coarse, so the next commit could repeat this time.
		requireNoError(t, os.Chtimes(other.Path("changed"), time.Now(), time.Now()))
		d := openTestDirectory(t, other.path)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		requireErrorIs(t, errorOf(d.WaitForChanges(ctx)), context.DeadlineExceeded)

		requireNoError(t, putRecord(t, changed, 2, 10))
		createSchool(t, other, "new", 1)
		labels, err := d.WaitForChanges(t.Context())
		if err != nil || !slices.Equal(labels, []string{"changed", "new"}) {
			t.Fatalf("got labels %q and error %v, expected changed and new", labels, err)
		}
		requireNoError(t, d.Close())
		requireErrorIs(t, errorOf(d.WaitForChanges(t.Context())), outbox.ErrClosed)
	})
}
