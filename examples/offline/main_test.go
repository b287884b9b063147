package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestOfflineScenario_DeliversInOrder(t *testing.T) {
	srv := waqartest.Start(t)
	var out strings.Builder
	a := app{&out, srv.URL, srv.APIKey, filepath.Join(t.TempDir(), "waqar.db")}
	if err := a.runOfflineScenario(t.Context(), srv, client.DateOf(time.Now())); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); !strings.Contains(text, "applied 0 writes. Back online") || strings.Count(text, "delivered") != 5 {
		t.Errorf("printed:\n%s", text)
	}

	var applied []string
	for _, e := range srv.Effects() {
		applied = append(applied, e.Operation)
	}
	if len(applied) != 5 || !slices.Equal(applied[2:], []string{"putAttendance", "createRecitation", "finalizeSession"}) {
		t.Fatalf("the server applied %v", applied)
	}
	student, session := srv.Students()[0].ID, srv.Sessions()[0].ID
	if srv.Attendance(session)[0].StudentID != student || srv.Recitations(session)[0].StudentID != student {
		t.Error("the lesson does not name the new student by the server's id")
	}
}
