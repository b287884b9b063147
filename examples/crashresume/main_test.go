package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-child") {
		main()
		return
	}
	m.Run()
}

// outputRecorder records the output, and whether the first line, which reports the child's exit, was printed.
type outputRecorder struct {
	text    strings.Builder
	started atomic.Bool
}

func (r *outputRecorder) Write(p []byte) (int, error) {
	r.started.Store(true)
	return r.text.Write(p)
}

func TestRun_CreatesEachStudentOnceAfterCrash(t *testing.T) {
	srv := waqartest.Start(t)
	var out outputRecorder
	dropResponses := newResponseDropper()
	srv.InjectFunc(func(r waqartest.Request) waqartest.Fault {
		// However late the kill comes, this write is left for the parent.
		if strings.Contains(r.Body, studentRef(studentCount-1)) && !out.started.Load() {
			return waqartest.LoseAnswer()
		}
		return dropResponses(r)
	})
	if err := run(t.Context(), &out, srv.URL, srv.APIKey, filepath.Join(t.TempDir(), "waqar.db")); err != nil {
		t.Fatal(err)
	}
	if text := out.text.String(); strings.Contains(text, "200 delivered") || strings.Contains(text, "(<nil>)") || !strings.Contains(text, "200 applied, 0 duplicated, 0 missing") {
		t.Errorf("printed:\n%s", text)
	}
	if counts := srv.Counts(); counts.Applied != studentCount || len(srv.Students()) != studentCount || counts.Faulted == 0 {
		t.Errorf("counts = %+v, expected %d applied and some responses lost", counts, studentCount)
	}
}

func TestVerifyStudents_DetectsDuplicatesAndMissing(t *testing.T) {
	srv := waqartest.Start(t)
	for range 2 {
		srv.AddStudent(client.NewStudent{FullName: "duplicate", ExternalID: new(studentRef(1))})
	}
	c, err := client.Open(srv.URL, srv.APIKey, filepath.Join(t.TempDir(), "waqar.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	var out strings.Builder
	err = verifyStudents(t.Context(), &out, c)
	if err == nil || !strings.Contains(out.String(), "2 applied, 1 duplicated, 199 missing") {
		t.Errorf("verifyStudents = %v, and printed %q", err, &out)
	}
}
