package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestScenario_SendsOnlyTheLastVersion(t *testing.T) {
	server := waqartest.Start(t)
	var out strings.Builder
	if err := runScenario(t.Context(), &out, server, filepath.Join(t.TempDir(), "waqar.db")); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"queued     Yusuf is absent", "delivered  Yusuf is late", "delivered  Maryam recited", "delivered  finalize"} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("the output lacks %q:\n%s", expected, &out)
		}
	}
	effects := server.Effects()
	if len(effects) != 6 || effects[3].Operation != "putAttendance" || strings.Contains(effects[3].Body, "absent") {
		t.Errorf("the server applied %+v", effects)
	}
}
