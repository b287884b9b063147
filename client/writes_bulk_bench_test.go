package client_test

import (
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// rejectingTransport responds with 404 and uses no network, which keeps the set-up short.
type rejectingTransport struct{}

func (rejectingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	body := io.NopCloser(strings.NewReader(`{"error":{"code":"missing"}}`))
	return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{"Content-Type": {"application/json"}}, Body: body, Request: r}, nil
}

// BenchmarkBulk measures the operations on 100,000 rejected creates, 1,000 of which block a patch.
// Run it with -benchtime 1x.
func BenchmarkBulk(b *testing.B) {
	options := []client.Option{client.WithLogger(slog.New(slog.DiscardHandler)), client.WithConcurrency(500), client.WithHTTPClient(&http.Client{Transport: rejectingTransport{}})}
	const url = "http://127.0.0.1"
	b.Run("file", func(b *testing.B) {
		measureBulk(b, exampleMust(client.Open(url, "key", filepath.Join(b.TempDir(), "waqar.db"), options...)))
	})
	b.Run("postgres", func(b *testing.B) {
		measureBulk(b, exampleMust(client.OpenStore(url, "key", exampleMust(postgres.Open(b.Context(), pgtest.URL(b))), options...)))
	})
}

func measureBulk(b *testing.B, c *client.Client) {
	defer func() { _ = c.Close() }()
	const writeCount, patchCount = 100_000, 1000
	ctx, calls := b.Context(), newNumberedStudents("s", writeCount)
	for _, create := range calls[:patchCount] {
		calls = append(calls, newPatchCall("patch:"+create.Ref, create.Ref, "notes"))
	}
	for chunk := range slices.Chunk(calls, 2000) {
		exampleMust(c.EnqueueAll(ctx, chunk))
	}
	_ = c.Flush(ctx) // every write needs an operator
	if err := c.Writes.Pause(ctx, client.Decision{}); err != nil {
		b.Fatal(err)
	}
	measure := func(name string, run func()) {
		start := time.Now()
		run()
		b.ReportMetric(float64(time.Since(start).Milliseconds()), name+"-ms")
	}
	runBulk := func(action client.Action, states ...client.State) {
		plan := exampleMust(c.Writes.PreviewBulk(ctx, action, client.Filter{States: states}, client.Decision{}))
		if result := exampleMust(c.Writes.ApplyBulk(ctx, plan)); result.AppliedCount < writeCount {
			b.Fatalf("%s changed %d writes, expected at least %d", action, result.AppliedCount, writeCount)
		}
	}
	measure("causes", func() { exampleMust(c.Writes.Causes(ctx)) })
	measure("page", func() { exampleMust(c.Writes.Search(ctx, client.Filter{}, "", 50)) })
	measure("empty-page", func() { exampleMust(c.Writes.Search(ctx, client.Filter{Code: "other"}, "", 50)) })
	measure("cancel-one", func() { exampleMust(c.Writes.Cancel(ctx, "s5000", client.Decision{})) })
	measure("cancel", func() { runBulk(client.ActionCancel) })
	measure("retry", func() { runBulk(client.ActionRetry, client.Cancelled) })
}
