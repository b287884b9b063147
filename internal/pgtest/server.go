package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// serverTimeout is generous, since tests run on loaded machines.
const serverTimeout = time.Minute

// Server is a running PostgreSQL.
type Server struct {
	admin     url.URL
	process   *process // nil if the server is external
	pooler    *process // nil unless IsPooled
	clientURL url.URL  // admin, or the same through the pooler
	databases sync.Map
}

// Start returns the server that WAQAR_TEST_POSTGRES names, or else starts one. With neither, the
// error matches [ErrNoServer].
func Start() (*Server, error) {
	externalURL := os.Getenv(urlVariable)
	if externalURL == "" {
		return startInstalled(nil)
	}
	admin, err := url.Parse(externalURL)
	if err != nil || !strings.HasPrefix(admin.Scheme, "postgres") || admin.Query().Has("dbname") {
		return nil, fmt.Errorf("%s must be a postgres:// URL, with any database in its path", urlVariable)
	}
	s := &Server{admin: *admin}
	if err := s.startPooler(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// NewDatabase creates an empty database that lasts until Close.
func (s *Server) NewDatabase() (url string, err error) {
	name, err := s.createDatabase()
	if err != nil {
		return "", err
	}
	return s.databaseURL(name), nil
}

func (s *Server) createDatabase() (string, error) {
	name := "waqar_test_" + strings.ToLower(rand.Text()[:12])
	s.databases.Store(name, nil)
	return name, execSQL(s.admin, "CREATE DATABASE "+name)
}

func (s *Server) dropDatabase(name string) error {
	s.databases.Delete(name)
	return execSQL(s.admin, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
}

func (s *Server) databaseURL(database string) string {
	u := s.clientURL
	u.Path = "/" + database
	return u.String()
}

func execSQL(address url.URL, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), serverTimeout)
	defer cancel()
	conn, err := pgconn.Connect(ctx, address.String())
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, sql).Close(), conn.Close(ctx))
}

// Restart crashes the server, as an immediate shutdown does, and returns once it has recovered at
// the same address. For the server that WAQAR_TEST_POSTGRES names it is [errors.ErrUnsupported].
func (s *Server) Restart() error {
	if s.process == nil {
		return fmt.Errorf("restarting the server that %s names: %w", urlVariable, errors.ErrUnsupported)
	}
	if err := s.process.restart(); err != nil {
		return err
	}
	return s.process.awaitReady(s.admin)
}

func (p *process) awaitReady(address url.URL) error {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		err := execSQL(address, "SELECT")
		if err == nil {
			return nil
		}
		if time.Since(start) > serverTimeout {
			return p.errorWithLog(err)
		}
	}
}

// Close removes all that the Server made.
func (s *Server) Close() (err error) {
	if s.pooler != nil {
		err = s.pooler.stop()
	}
	if s.process != nil {
		return errors.Join(err, s.process.stop())
	}
	for name := range s.databases.Range {
		err = errors.Join(err, s.dropDatabase(name.(string)))
	}
	return err
}
