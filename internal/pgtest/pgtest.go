// Package pgtest gives tests a real PostgreSQL: the one that WAQAR_TEST_POSTGRES names by URL, or
// else a temporary one on loopback, run from the installed binaries. If WAQAR_TEST_PGBOUNCER is
// set, tests reach it through PgBouncer in transaction mode.
package pgtest

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
)

const (
	urlVariable     = "WAQAR_TEST_POSTGRES"
	requireVariable = "WAQAR_REQUIRE_POSTGRES"
)

// ErrNoServer means that there is no PostgreSQL to test with.
var ErrNoServer = errors.New("no PostgreSQL is installed")

var shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Main runs a package's tests from TestMain, stops the server if [URL] started one, and returns
// the exit code.
func Main(m *testing.M) int {
	code := m.Run()
	if errors.Is(shared.err, ErrNoServer) {
		fmt.Fprintf(os.Stderr, "The PostgreSQL tests did not run: install it, or set %s.\n", urlVariable)
	}
	if shared.server != nil {
		if err := shared.server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}

// URL returns a fresh database that lasts until the test ends. With no server it skips the test,
// or fails it if WAQAR_REQUIRE_POSTGRES is set. Call it outside any synctest bubble.
func URL(t testing.TB) string {
	t.Helper()
	shared.once.Do(func() { shared.server, shared.err = Start() })
	requireServer(t, shared.err)
	name, err := shared.server.createDatabase()
	requireServer(t, err)
	t.Cleanup(func() {
		if err := shared.server.dropDatabase(name); err != nil {
			t.Error(err)
		}
	})
	return shared.server.databaseURL(name)
}

// Private starts a server that the test may crash, with settings such as "synchronous_commit=off".
// It needs the installed binaries, and without them skips or fails as [URL] does.
func Private(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := startInstalled(settings)
	requireServer(t, err)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func requireServer(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNoServer) && os.Getenv(requireVariable) == "" {
		t.Skipf("skipped: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
