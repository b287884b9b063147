package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestRun_IsIdempotentUnderFaults(t *testing.T) {
	srv := waqartest.Start(t, waqartest.SeededFaults(7, 0.4))
	path := filepath.Join(t.TempDir(), "waqar.db")
	today := client.DateOf(time.Date(2027, 1, 4, 6, 0, 0, 0, time.UTC))
	const expected = `session of 2027-01-04: "finalized"
  "present" "مريم أحمد"
  "late"    "يوسف علي"
  "present" "فاطمة حسن"
  "absent"  "عمر خالد"
  recited 1:1 to 1:7 "مريم أحمد"
  recited 114:1 to 114:6 "يوسف علي"
  recited 112:1 to 112:4 "فاطمة حسن"
`
	for range 2 {
		var out strings.Builder
		if err := run(&out, srv.URL, srv.APIKey, path, today); err != nil {
			t.Fatal(err)
		}
		if out.String() != expected {
			t.Errorf("printed:\n%s\nexpected:\n%s", &out, expected)
		}
		if counts := srv.Counts(); counts.Applied != 10 || counts.Duplicated != 0 || counts.Replayed == 0 {
			t.Errorf("counts = %+v, expected 10 applied, none twice, and some responses replayed", counts)
		}
	}
	if students, sessions := srv.Students(), srv.Sessions(); len(students) != 4 || len(sessions) != 1 {
		t.Errorf("the server has %d students and %d sessions, expected 4 and 1", len(students), len(sessions))
	}
}
