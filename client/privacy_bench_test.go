package client_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/failpoint"
)

var erasureWriteCount = flag.Int("erasure-writes", 10_000, "writes in the outbox of BenchmarkEraseStudent")

// openBenchmarkClient returns a client on a new file. Its server does the least possible work, so
// that the client's own cost is not diluted.
func openBenchmarkClient(b *testing.B, options ...client.Option) *client.Client {
	failpoint.VerifyEdits = false
	b.Cleanup(func() { failpoint.VerifyEdits = true })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"data":[]}`)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"data":{"id":%q,%s}`, uuid.New(), body[1:])
	}))
	b.Cleanup(server.Close)
	c, err := client.Open(server.URL, "key", filepath.Join(b.TempDir(), "waqar.db"), append(options, client.WithLogger(slog.New(slog.DiscardHandler)))...)
	requireBenchmarkSuccess(b, err)
	b.Cleanup(func() { _ = c.Close() })
	return c
}

func requireBenchmarkSuccess(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

var benchmarkStudent = client.NewStudent{FullName: "مريم أحمد عبد الله", GuardianName: new("أحمد عبد الله"), GuardianPhone: new("+966551234567")}

// BenchmarkEncryption accepts and delivers rounds of writes from 64 callers, alternately without and
// with encryption so that both see the same machine, and reports the median loss of throughput.
func BenchmarkEncryption(b *testing.B) {
	const callerCount, writesPerCaller = 64, 16
	clients := []*client.Client{openBenchmarkClient(b), openBenchmarkClient(b, withKeys(oldKey))}
	var lastRef atomic.Int64
	var totals [2]time.Duration
	var losses []float64
	for b.Loop() {
		var durations [2]time.Duration
		for turn := range clients {
			i, start := (turn+len(losses))%2, time.Now()
			var callers sync.WaitGroup
			for range callerCount {
				callers.Go(func() {
					for range writesPerCaller {
						if _, err := clients[i].Students.EnqueueCreate(b.Context(), fmt.Sprintf("sis:%08d", lastRef.Add(1)), benchmarkStudent); err != nil {
							b.Error(err)
						}
					}
				})
			}
			callers.Wait()
			requireBenchmarkSuccess(b, clients[i].Flush(b.Context()))
			durations[i] = time.Since(start)
			totals[i] += durations[i]
		}
		losses = append(losses, 100*(1-durations[0].Seconds()/durations[1].Seconds()))
	}
	slices.Sort(losses)
	b.ReportMetric(losses[len(losses)/2], "median-loss-%")
	b.ReportMetric(float64(b.N*callerCount*writesPerCaller)/totals[0].Seconds(), "plain-writes/s")
	b.ReportMetric(float64(b.N*callerCount*writesPerCaller)/totals[1].Seconds(), "encrypted-writes/s")
}

// BenchmarkEraseStudent reports the longest that another caller's enqueue takes during a compaction,
// and during an erasure, whose first run includes building the index by student.
func BenchmarkEraseStudent(b *testing.B) {
	const batchSize = 1000
	c, ctx := openBenchmarkClient(b, client.WithoutDelivery()), b.Context()
	for i := range *erasureWriteCount / batchSize {
		batch := c.Batch(fmt.Sprintf("class-%06d", i))
		student := batch.CreateStudent(client.NewStudent{FullName: fmt.Sprint("erased-name-", i, "."), ExternalID: new(fmt.Sprint(i))}, client.Named(fmt.Sprint("sis:", i)))
		session := batch.CreateSession(client.NewSession{Date: today})
		for range batchSize - 2 {
			batch.CreateRecitation(session, newRecitation(student, 7))
		}
		requireBenchmarkSuccess(b, errorOf(batch.Enqueue(ctx)))
	}
	lastRef := 0
	measureStall := func(name string, operation func() error) {
		var longest time.Duration
		result, start := make(chan error, 1), time.Now()
		go func() { result <- operation() }()
		for len(result) == 0 {
			lastRef++
			enqueueStart := time.Now()
			requireBenchmarkSuccess(b, errorOf(c.Students.EnqueueCreate(ctx, fmt.Sprint("other:", lastRef), benchmarkStudent)))
			longest = max(longest, time.Since(enqueueStart))
		}
		requireBenchmarkSuccess(b, <-result)
		b.ReportMetric(float64(longest.Milliseconds()), name+"-max-stall-ms")
		b.ReportMetric(time.Since(start).Seconds(), name+"-s")
	}
	for b.Loop() {
		measureStall("compact", func() error { return c.Compact(ctx) })
		measureStall("erase", func() error { return errorOf(c.EraseStudent(ctx, client.Ref("sis:0"))) })
	}
	file, err := os.ReadFile(c.Path())
	requireBenchmarkSuccess(b, err)
	if bytes.Contains(file, []byte("erased-name-0.")) {
		b.Fatal("the student's name is still in the file")
	}
	b.ReportMetric(float64(len(file)>>20), "file-MiB")
}
