package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestService_SendsOnlyCommittedStudentOnce(t *testing.T) {
	srv := waqartest.Start(t)
	s := service{io.Discard, pgtest.URL(t), "example", srv.URL, srv.APIKey}
	for range 2 {
		if err := s.start(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	students := srv.Students()
	if counts := srv.Counts(); counts.Applied != 1 || counts.Replayed != 0 || len(students) != 1 || students[0].FullName != "آمنة خالد" {
		t.Fatalf("%+v made %+v", srv.Counts(), students)
	}

	db, err := pgx.Connect(t.Context(), s.database)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close(t.Context()) }()
	var rows, writes string
	err = db.QueryRow(t.Context(), `SELECT
		(SELECT string_agg(ref || ' ' || waqar_id, ', ') FROM example_pupils),
		(SELECT string_agg(convert_from(ref, 'UTF8') || ' ' || state, ', ') FROM waqar.writes WHERE state <> '')`).Scan(&rows, &writes)
	if err != nil || rows != "sis:7002 "+students[0].ID.String() || writes != "sis:7002 delivered" {
		t.Errorf("the database has rows %q and writes %q: %v", rows, writes, err)
	}
}

func TestService_SimulationReusesDatabase(t *testing.T) {
	database := pgtest.URL(t)
	for range 2 {
		var out strings.Builder
		err := service{out: &out, database: database}.start(t.Context())
		if text := out.String(); err != nil || !strings.Contains(text, "sis:7001 rolled back") || !strings.Contains(text, "1 student from 1 write") {
			t.Fatalf("%v, after printing:\n%s", err, text)
		}
	}
}

func TestService_MissingDatabaseFlag(t *testing.T) {
	err := service{out: io.Discard}.start(t.Context())
	if err == nil || !strings.Contains(err.Error(), "-database postgres://") {
		t.Errorf("the error is %v", err)
	}
}
