package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSubmission_SpillsToUnlinkedFile(t *testing.T) {
	const lines = 24
	path, tempDirectory := filepath.Join(t.TempDir(), "waqar.db"), t.TempDir()
	t.Setenv("TMPDIR", tempDirectory)
	body := func(i int) string { return fmt.Sprintf(`{"full_name":"<&> %d"}`, i) }
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, `{"op":"createStudent",%s"ref":"s%d","body":%s}`+"\n", strings.Repeat(" ", 1<<20), i, body(i))
	}
	input, err := ReadSubmission(strings.NewReader(text.String()))
	requireNoError(t, err)
	defer input.Close()
	if entries, _ := os.ReadDir(tempDirectory); len(input.spool.endOffsets) < 2 || len(entries) > 0 {
		t.Fatalf("%d chunks are in a file, and the temporary directory has %v", len(input.spool.endOffsets), entries)
	}

	c, err := client.Open("", "", path, client.WithoutDelivery())
	requireNoError(t, err)
	defer func() { _ = c.Close() }()
	if lineErrors, err := input.Validate(t.Context(), NewTarget(c), func(int) {}); lineErrors != nil || err != nil {
		t.Fatalf("got %v, %v", lineErrors, err)
	}
	requireNoError(t, input.Enqueue(t.Context(), NewTarget(c), func(int) {}))
	for i := range lines {
		if request, err := c.Writes.Request(t.Context(), fmt.Sprint("s", i)); err != nil || request.Body != body(i) {
			t.Fatalf("line %d is stored as %q, %v", i+1, request.Body, err)
		}
	}
	if summary, err := input.Summarize(t.Context(), NewTarget(c)); err != nil || summary.Queued != lines {
		t.Fatalf("got %+v, %v", summary, err)
	}
}

func TestSubmissionWait_IncludesConfirmation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const latency = time.Second
		server := waqartest.Start(t, waqartest.InMemory(), waqartest.Latency(latency))
		c, err := client.Open(server.URL, server.APIKey, filepath.Join(t.TempDir(), "waqar.db"), client.WithHTTPClient(server.HTTPClient()), client.WithConfirmation())
		requireNoError(t, err)
		defer func() { _ = c.Close() }()
		input, err := ReadSubmission(strings.NewReader(`{"op":"createStudent","ref":"a","body":{"full_name":"A"}}`))
		requireNoError(t, err)
		input.WaitForConfirmation = true
		requireNoError(t, input.Enqueue(t.Context(), NewTarget(c), func(int) {}))
		for len(server.Effects()) == 0 {
			time.Sleep(latency / 10)
		}
		time.Sleep(latency * 3 / 4) // the write is delivered, and its confirmation is in flight

		requireNoError(t, input.Wait(t.Context(), NewTarget(c), func(client.Status) error { return nil }))
		receipt, err := c.Writes.Get(t.Context(), "a")
		if err != nil || receipt.Confirmation != client.Confirmed {
			t.Fatalf("got confirmation %q, %v", receipt.Confirmation, err)
		}
	})
}

// scanCounter counts the calls of Scan in read-only transactions.
type scanCounter struct {
	*bolt.Store
	scans atomic.Int64
}

type countingTx struct {
	outbox.Tx
	scans *atomic.Int64
}

func (s *scanCounter) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.View(ctx, func(tx outbox.Tx) error { return fn(countingTx{tx, &s.scans}) })
}

func (t countingTx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	t.scans.Add(1)
	return t.Tx.Scan(ranges)
}

func TestSubmissionWait_BlockedChainIsLinear(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	const lines = 12 * maxChunkLines
	server := waqartest.Start(t)
	server.Inject(waqartest.Status(422).On("createStudent"))
	file, err := bolt.Open(filepath.Join(t.TempDir(), "waqar.db"))
	requireNoError(t, err)
	store := &scanCounter{Store: file}
	c, err := client.OpenStore(server.URL, server.APIKey, store, client.WithLogger(slog.New(slog.DiscardHandler)))
	requireNoError(t, err)
	defer func() { _ = c.Close() }()

	var text strings.Builder
	text.WriteString(`{"op":"createStudent","ref":"rejected","body":{"full_name":"A"}}` + "\n")
	text.WriteString(`{"op":"createSession","ref":"lesson","body":{"date":"2027-01-04"}}` + "\n")
	text.WriteString(`{"op":"putAttendance","ref":"attendance","path":{"session_id":{"@ref":"lesson"}},` +
		`"body":{"records":[{"student_id":{"@ref":"rejected"},"status":"late"}]}}` + "\n")
	for i := 3; i < lines; i++ {
		fmt.Fprintf(&text, `{"op":"updateSession","ref":"edit-%d","path":{"session_id":{"@ref":"lesson"}},"body":{"title":"%[1]d"}}`+"\n", i)
	}
	input, err := ReadSubmission(strings.NewReader(text.String()))
	requireNoError(t, err)
	defer input.Close()
	requireNoError(t, input.Enqueue(t.Context(), NewTarget(c), func(int) {}))
	if err := c.Flush(t.Context()); !errors.Is(err, client.ErrNeedsPerson) {
		t.Fatal(err)
	}

	before := store.scans.Load()
	requireNoError(t, input.Wait(t.Context(), NewTarget(c), func(client.Status) error { return nil }))
	if scans := store.scans.Load() - before; scans > 3*lines {
		t.Errorf("awaiting %d lines took %d scans", lines, scans)
	}
	if summary, err := input.Summarize(t.Context(), NewTarget(c)); err != nil || summary.Rejected != 1 || summary.Held != lines-2 {
		t.Fatalf("got %+v, %v", summary, err)
	}
}
