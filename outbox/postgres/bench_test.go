package postgres_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// runBenchmark times b.N student creates, from the call to the stored outcome, against a server that
// does nothing but respond.
func runBenchmark(b *testing.B, submit func(c *client.Client, store *postgres.Store, url string)) {
	var applied atomic.Int64
	sink := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(http.StatusCreated)
		fmt.Fprintf(rw, `{"data":{"id":"00000000-0000-4000-8000-%012d"}}`, applied.Add(1))
	}))
	defer sink.Close()
	url := pgtest.URL(b)
	store, err := postgres.Open(b.Context(), url)
	requireNoError(b, err)
	c, err := client.OpenStore(sink.URL, "benchmark-key", store, client.WithConcurrency(64))
	requireNoError(b, err)
	defer func() { requireNoError(b, c.Close()) }()

	b.ResetTimer()
	submit(c, store, url)
	requireNoError(b, c.Flush(b.Context()))
	b.StopTimer()

	requireEqual(b, "requests", int(applied.Load()), b.N)
	var commits float64
	requireNoError(b, connect(b, url).QueryRow(b.Context(), `SELECT commits FROM waqar.schools`).Scan(&commits))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
	b.ReportMetric(commits/float64(b.N), "commits/op")
}

func BenchmarkCallers(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers), func(b *testing.B) {
			runBenchmark(b, func(c *client.Client, _ *postgres.Store, _ string) {
				var group sync.WaitGroup
				for first := range callers {
					group.Go(func() {
						for i := first; i < b.N; i += callers {
							if _, err := c.Students.Create(b.Context(), fmt.Sprint("sis:", i), newStudent("مريم أحمد")); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				group.Wait()
			})
		})
	}
}

func BenchmarkBulk(b *testing.B) {
	const size = 1000
	runBenchmark(b, func(c *client.Client, _ *postgres.Store, _ string) {
		for done := 0; done < b.N; done += size {
			batch := c.Batch(fmt.Sprint("import:", done))
			for range min(size, b.N-done) {
				batch.CreateStudent(newStudent("مريم أحمد"))
			}
			requireNoError(b, errorOf(batch.Enqueue(b.Context())))
		}
	})
}

func BenchmarkCallersTransaction(b *testing.B) {
	runBenchmark(b, func(c *client.Client, store *postgres.Store, url string) {
		conn := connect(b, url)
		for i := range b.N {
			tx, err := conn.Begin(b.Context())
			requireNoError(b, err)
			requireNoError(b, errorOf(c.Students.EnqueueCreate(b.Context(), fmt.Sprint("sis:", i), newStudent("مريم أحمد"), client.In(store.Tx(tx)))))
			requireNoError(b, tx.Commit(b.Context()))
		}
	})
}
