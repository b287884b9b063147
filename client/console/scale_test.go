package console

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

// cloneWrites appends count writes to a file, each a copy of the next of templateRefs. Sending a
// million writes would take minutes. A copy of a blocked write waits for the copy before it.
func cloneWrites(b *testing.B, path string, templateRefs []string, count int) {
	store, err := bolt.Open(path)
	requireNoError(b, err)
	defer func() { _ = store.Close() }()
	const chunkSize = 20_000
	for start := 0; start < count; start += chunkSize {
		requireNoError(b, store.Update(b.Context(), func(tx outbox.Tx) error {
			data, err := tx.Meta()
			requireNoError(b, err)
			meta, err := record.DecodeMetadata(data)
			requireNoError(b, err)
			templates, err := tx.Get(templateRefs)
			requireNoError(b, err)
			rows := make([]outbox.Row, chunkSize)
			for i := range rows {
				r, err := record.Decode(templates[i%len(templates)])
				requireNoError(b, err)
				meta.LastNumber++
				r.Ref, r.Number, r.Version = fmt.Sprintf("copy:%07d", start+i), meta.LastNumber, 0
				if r.State.Pending() {
					r.BlockedOn = rows[i-1].Ref
				} else {
					meta.LastOutcome++
					r.Outcome = meta.LastOutcome
				}
				rows[i] = r.NextRow(meta, false)
				rows[i].Data = r.AppendEncoded(nil)
			}
			return cmp.Or(tx.Put(rows), tx.SetMeta(meta.Encode()))
		}))
	}
}

// benchmarkPage reports the median and the longest time of a request over loopback.
func (e *testEnv) benchmarkPage(b *testing.B, name, target string, texts ...string) {
	b.Run(name, func(b *testing.B) {
		var durations []time.Duration
		for b.Loop() {
			start := time.Now()
			send(b, e.server.Client(), e.newRequest("admin", target, nil)).require(200, texts...)
			durations = append(durations, time.Since(start))
		}
		slices.Sort(durations)
		b.ReportMetric(durations[len(durations)/2].Seconds()*1000, "median-ms")
		b.ReportMetric(durations[len(durations)-1].Seconds()*1000, "max-ms")
	})
}

// The outbox has 600,000 delivered, 200,000 rejected, 100,000 unknown and 100,000 blocked writes.
func BenchmarkPages_MillionWrites(b *testing.B) {
	e := &testEnv{TB: b, simulator: waqartest.Start(b)}
	path := filepath.Join(b.TempDir(), "waqar.db")
	var err error
	e.school, err = client.Open(e.simulator.URL, e.simulator.APIKey, path, client.WithLogger(discardLogger))
	requireNoError(b, err)
	rejected, unknown := e.createInvalidStudent("rejected"), e.createUnknownStudent("unknown")
	_, err = e.school.Students.EnqueueUpdate(b.Context(), client.Ref("rejected"), client.StudentPatch{FullName: new("x")}, client.Named("blocked"))
	requireNoError(b, err)
	e.createStudent("delivered", client.NewStudent{FullName: "x"}, waqartest.Fault{}, client.Delivered)
	requireNoError(b, e.school.Close())
	cloneWrites(b, path, append(slices.Repeat([]string{"delivered"}, 6), "unknown", "rejected", "rejected", "blocked"), 1_000_000)
	e.school, err = client.Open(e.simulator.URL, e.simulator.APIKey, path, client.WithLogger(discardLogger), client.WithoutDelivery())
	requireNoError(b, err)
	b.Cleanup(func() { _ = e.school.Close() })
	e.serve(ForClient(e.school), Config{})

	e.benchmarkPage(b, "school", "", "200,001", "600,001")
	e.benchmarkPage(b, "list", "writes")
	e.benchmarkPage(b, "list_pending", "writes?state=pending")
	e.benchmarkPage(b, "list_without_matches", "writes?code=absent")
	e.benchmarkPage(b, "write_rejected", formatWriteURL("write", e.getReceipt("copy:0500008"), ""), `id="dependents"`)
	e.benchmarkPage(b, "write_delivered", formatWriteURL("write", e.getReceipt("copy:0500000"), ""))
	e.benchmarkPage(b, "compare", formatWriteURL("data", unknown, ""))
	e.benchmarkPage(b, "correct", formatWriteURL("correct", rejected, ""))
	e.benchmarkPage(b, "confirm", formatWriteURL("confirm", rejected, "cancel"))
	e.benchmarkPage(b, "preview_100000", "bulk?state=unknown&action=resolve_not_applied", "95,001")
	e.benchmarkPage(b, "preview_retry", "bulk?state=rejected&action=retry&despite_422=yes", "195,001")
	e.benchmarkPage(b, "preview_cancel", "bulk?state=rejected&action=cancel&with_dependents=yes", "195,001")
	e.benchmarkPage(b, "preview_without_matches", "bulk?state=rejected&action=retry&code=absent")
}

func BenchmarkPages_ThousandSchools(b *testing.B) {
	e := &testEnv{TB: b}
	db, err := bolt.OpenDirectory(b.TempDir())
	requireNoError(b, err)
	e.manager, err = client.NewManager(db, nil, client.WithoutDelivery(), client.WithLogger(discardLogger))
	requireNoError(b, err)
	b.Cleanup(func() { _ = e.manager.Close() })
	for i := range 1000 {
		label := fmt.Sprint("school-", i)
		requireNoError(b, e.openSchool(label).Writes.Pause(b.Context(), client.Decision{}))
	}
	e.serve(ForManager(e.manager), Config{})
	e.benchmarkPage(b, "schools", "", "school-0")
	e.benchmarkPage(b, "school", "?school=school-500")
}
