package main

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/waqargo/waqar-go/internal/pgtest"
)

func TestMain(m *testing.M) {
	serveIfSink()
	serveIfReplica()
	runIfSlowSync()
	os.Exit(pgtest.Main(m))
}

// TestBench_AllSections checks that the work is done and reported, and nothing about its speed.
func TestBench_AllSections(t *testing.T) {
	pgtest.URL(t) // skips where there is no PostgreSQL
	if _, err := exec.LookPath("strace"); err != nil {
		t.Skip("the slow-sync section needs strace")
	}
	var out, progress bytes.Buffer
	code := runMain(t.Context(), []string{"-scale", "0.002", "-rounds", "1", "-dir", t.TempDir()}, &out, &progress)
	if code != 0 {
		t.Fatalf("exit %d:\n%s", code, &progress)
	}
	if tables := strings.Count(out.String(), "\n## "); tables != len(sections)+2 {
		t.Errorf("%d tables, expected one for each section, a second for the slow sync, and the targets", tables)
	}
	_, targets, _ := strings.Cut(out.String(), "## Targets")
	for _, expected := range []string{"the best peer", "commits per write", "PostgreSQL, bulk", "Attendance", "Idle on PostgreSQL", "fixed window", "pending, heap", "delivered, rate", "time per line", "beside a backlog",
		"Slow sync, bbolt", "Slow sync and latency", "schools, send and wait", "5% rejected", "longest write", "per pruned write"} {
		if !strings.Contains(targets, expected) {
			t.Errorf("no target result for %q in:\n%s", expected, &out)
		}
	}
}

func TestBench_ProfilesSelectedRows(t *testing.T) {
	var out, progress bytes.Buffer
	path := filepath.Join(t.TempDir(), "cpu.prof")
	args := []string{"-sections", "peers", "-rows", "bbolt, send and wait", "-scale", "0.01", "-rounds", "1", "-cpuprofile", path}
	code := runMain(t.Context(), args, &out, &progress)
	if code != 0 {
		t.Fatalf("exit %d:\n%s", code, &progress)
	}
	if cellCount := strings.Count(progress.String(), "\n"); cellCount != 2 || strings.Contains(out.String(), "the best peer") {
		t.Errorf("expected two cells, and no target result against peers that did not run:\n%s%s", &progress, &out)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		_, err = profile.ParseData(data)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestTimeWrites_WriteCountMismatch(t *testing.T) {
	b := &bench{config: config{dir: t.TempDir()}, ctx: t.Context()}
	if err := b.open(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = b.close() }()
	_, err := b.timeWrites(3, func() error {
		_, err := b.timePlainHTTP(load{callers: 1, writes: 2})
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "got 2 writes, not 3") {
		t.Errorf("got %v", err)
	}
}

func TestSink_ListReturnsEmptyPageAndIsNotCounted(t *testing.T) {
	s, err := startSink()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.close() }()
	for _, path := range []string{"/v1/students?external_id=1", "/v1/sessions", "/v1/sessions/" + makeUUID(1) + "/attendance"} {
		err := s.checkWriteCount(func() (int, error) {
			response, err := http.Get(s.url + path)
			if err != nil {
				return 0, err
			}
			defer func() { _ = response.Body.Close() }()
			body, err := io.ReadAll(response.Body)
			if response.StatusCode != http.StatusOK || string(body) != `{"data":[],"next_cursor":null}` {
				t.Errorf("GET %s: got %d %q, expected an empty page", path, response.StatusCode, body)
			}
			return 0, err
		})
		if err != nil {
			t.Errorf("GET %s: %v", path, err)
		}
	}
}

func TestBench_InvalidArguments(t *testing.T) {
	for _, args := range []string{"-sections nothing", "-scale 0", "-rounds 0", "-long-rounds 0", "-rows (", "extra"} {
		code := runMain(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if code != 2 {
			t.Errorf("%s: exit %d", args, code)
		}
	}
}
