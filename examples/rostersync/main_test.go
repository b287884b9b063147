package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestJob_ThreeSyncsMakeThreeCreatesAndOnePatch(t *testing.T) {
	srv := waqartest.Start(t)
	var out strings.Builder
	j := job{out: &out, url: srv.URL, apiKey: srv.APIKey, path: filepath.Join(t.TempDir(), "waqar.db"), dryRun: true}
	err := j.sync(loadRoster())
	if err != nil || srv.Counts().Requests != 0 {
		t.Fatalf("dry run: %v, with %d requests", err, srv.Counts().Requests)
	}
	j.dryRun = false
	if err := j.runThreeSyncs(); err != nil {
		t.Fatal(err)
	}
	const expected = `3 to create, 0 to patch, 0 unchanged, 0 failed
night 1: 3 to create, 0 to patch, 0 unchanged, 0 failed
night 2: 0 to create, 0 to patch, 3 unchanged, 0 failed
night 3: 0 to create, 1 to patch, 2 unchanged, 0 failed
  sis:6002 [full_name notes]
`
	if out.String() != expected {
		t.Errorf("printed:\n%s\nexpected:\n%s", &out, expected)
	}
	effects := srv.Effects()
	if len(effects) != 4 || len(srv.Students()) != 3 || effects[3].Body != `{"full_name":"محمد علي حسن","notes":null}` {
		t.Errorf("the server applied %+v", effects)
	}
}
