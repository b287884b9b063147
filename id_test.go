package waqar_test

import (
	"database/sql"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

const serverID = "0b9f1c1e-7a52-4c0e-9d55-3f6a1b2c4d5e"

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestID_SQL(t *testing.T) {
	db, err := sql.Open("pgx", pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	for query, expected := range map[string]waqar.ID{
		"SELECT $1::uuid":                        waqar.IDOf(serverID),
		"SELECT $1::text":                        waqar.IDOf(`{"@ref":"a"}`),
		"SELECT convert_to($1::text, 'UTF8')":    waqar.IDOf("a"),
		"SELECT $1::text::bigint":                waqar.IDOf("42"),
		"SELECT $1::text WHERE $1::text IS NULL": {},
	} {
		got := waqar.Ref("previous value")
		if err := db.QueryRowContext(t.Context(), query, expected).Scan(&got); err != nil || got != expected {
			t.Errorf("%s: got %#v, %v", query, got, err)
		}
	}
	var id waqar.ID
	if err := db.QueryRowContext(t.Context(), "SELECT $1::text", waqar.Ref("a")).Scan(&id); err == nil || !strings.Contains(err.Error(), "is a ref") {
		t.Errorf("a ref as an argument: got %v", err)
	}
	if err := db.QueryRowContext(t.Context(), "SELECT true").Scan(&id); err == nil || !strings.Contains(err.Error(), "cannot scan bool") {
		t.Errorf("a boolean column: got %v", err)
	}
}

func TestID_Text(t *testing.T) {
	for _, expected := range []waqar.ID{{}, waqar.IDOf(serverID), waqar.IDOf(`{"@ref":"a"}`)} {
		text, err := expected.MarshalText()
		got := waqar.Ref("previous value")
		if err != nil || got.UnmarshalText(text) != nil || got != expected {
			t.Errorf("%#v: got %#v, %v", expected, got, err)
		}
	}
	if text, err := waqar.Ref("a").MarshalText(); err == nil {
		t.Errorf("a ref was encoded as %q", text)
	}
	if got := slog.AnyValue(waqar.Ref("a")).Resolve().String(); got != "a" {
		t.Errorf("a ref was logged as %q", got)
	}
}

func TestID_JSONNeverDecodesRef(t *testing.T) {
	encoded, err := json.Marshal(waqar.Ref("a"))
	if err != nil || string(encoded) != `{"@ref":"a"}` {
		t.Fatalf("got %s, %v", encoded, err)
	}
	id := waqar.Ref("previous value")
	if err := json.Unmarshal(encoded, &id); err == nil || id.IsRef() {
		t.Errorf("got %#v, %v", id, err)
	}
	var byID map[waqar.ID]int
	if err := json.Unmarshal([]byte(`{"a":1}`), &byID); err != nil || byID[waqar.IDOf("a")] != 1 {
		t.Errorf("got %v, %v", byID, err)
	}
}
