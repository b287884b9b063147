// Replicas keeps the outbox in PostgreSQL. A frontend replica enqueues each write in the transaction
// that stores its own row, and a worker replica delivers. They share nothing but the database.
//
//	go run ./examples/replicas -database postgres://localhost/scratch
//
// It talks to the simulator, unless it is given -url and WAQAR_API_KEY. It leaves the schema waqar
// and the table example_pupils in the database.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

const createTable = `CREATE TABLE IF NOT EXISTS example_pupils (
	school   text,
	ref      text,
	name     text NOT NULL,
	grade    integer NOT NULL CHECK (grade BETWEEN 1 AND 12),
	waqar_id text,
	PRIMARY KEY (school, ref))`

type student struct {
	ref, name string
	grade     int
}

// frontend is a replica that serves users. It has no API key, and sends nothing.
type frontend struct {
	db    *pgxpool.Pool
	store *postgres.Store
	waqar *client.Client
}

// createStudent stores the write and our own row atomically.
func (f frontend) createStudent(ctx context.Context, p student) error {
	return pgx.BeginFunc(ctx, f.db, func(tx pgx.Tx) error {
		_, err := f.waqar.Students.EnqueueCreate(ctx, p.ref, client.NewStudent{FullName: p.name}, client.In(f.store.Tx(tx)))
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO example_pupils VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			f.store.School(), p.ref, p.name, p.grade)
		return err
	})
}

// storeServerID waits for whichever replica delivers the write, and puts Waqar's id in our row.
func (f frontend) storeServerID(ctx context.Context, ref string) (id string, err error) {
	receipt, err := f.waqar.Writes.Wait(ctx, ref)
	if err != nil {
		return "", err
	}
	_, err = f.db.Exec(ctx, `UPDATE example_pupils SET waqar_id = $3 WHERE school = $1 AND ref = $2`, f.store.School(), ref, receipt.ID)
	return receipt.ID, err
}

// serve enrols two students. The first violates a CHECK constraint after the write has been enqueued.
func (f frontend) serve(ctx context.Context, out io.Writer) error {
	for _, p := range []student{{"sis:7001", "يوسف حسن", 40}, {"sis:7002", "آمنة خالد", 4}} {
		const checkViolation = "23514"
		err := f.createStudent(ctx, p)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == checkViolation {
			fmt.Fprintf(out, "%s rolled back: there is no grade %d\n", p.ref, p.grade)
			continue
		} else if err != nil {
			return err
		}
		id, err := f.storeServerID(ctx, p.ref)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s committed, and delivered by the worker as %s\n", p.ref, id)
	}
	return nil
}

type service struct {
	out                           io.Writer
	database, school, url, apiKey string
}

// openReplica opens a client with a store of its own. Closing the client closes the store.
func (s service) openReplica(ctx context.Context, url, apiKey string, options ...client.Option) (*client.Client, *postgres.Store, error) {
	store, err := postgres.Open(ctx, s.database, postgres.School(s.school))
	if err != nil {
		return nil, nil, err
	}
	c, err := client.OpenStore(url, apiKey, store, options...)
	return c, store, err
}

// run starts both replicas in one process. In production each has its own, and there can be many.
func (s service) run(ctx context.Context) (err error) {
	worker, _, err := s.openReplica(ctx, s.url, s.apiKey) // it delivers for as long as it is open
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, worker.Close()) }()

	var f frontend
	f.waqar, f.store, err = s.openReplica(ctx, "", "", client.WithoutDelivery())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.waqar.Close()) }()
	f.db, err = pgxpool.New(ctx, s.database)
	if err != nil {
		return err
	}
	defer f.db.Close()
	if _, err := f.db.Exec(ctx, createTable); err != nil {
		return err
	}
	return f.serve(ctx, s.out)
}

func (s service) simulate(ctx context.Context) error {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer srv.Close()
	// An outbox is pinned to its server, and each run has a new simulator.
	s.url, s.apiKey, s.school = srv.URL, srv.APIKey, "simulated-"+rand.Text()
	if err := s.run(ctx); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "simulator: %d student from %d write\n", len(srv.Students()), srv.Counts().Applied)
	return nil
}

func (s service) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	switch {
	case s.database == "":
		return errors.New("this example needs a PostgreSQL database to create tables in: pass -database postgres://user@host/name, with any password in PGPASSWORD")
	case s.url == "":
		return s.simulate(ctx)
	}
	return s.run(ctx)
}

func main() {
	s := service{out: os.Stdout, apiKey: os.Getenv("WAQAR_API_KEY")}
	flag.StringVar(&s.database, "database", "", "the URL of a PostgreSQL database (required)")
	flag.StringVar(&s.url, "url", "", "a server to write to, in place of the simulator")
	flag.StringVar(&s.school, "school", "example", "the outbox to use in that database, with -url")
	flag.Parse()

	if err := s.start(context.Background()); err != nil {
		log.Fatal(err)
	}
}
