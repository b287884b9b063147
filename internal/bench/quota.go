package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const (
	roundTrip   = 50 * time.Millisecond
	quotaRate   = 200
	bucketBurst = 20
	// callInterval spaces the send-and-wait calls. It does not divide a second, so calls sample every phase of a window.
	callInterval = 230 * time.Millisecond

	usedColumn      = "quota used, %"
	throttledColumn = "429 responses, %"
	waitColumn      = "send and wait, median ms"
	worstColumn     = "maximum ms"
)

// quotaCase is a server-side rate limiter, and whether the client is given WithQuota.
type quotaCase struct {
	name    string
	limiter waqartest.Option
	// burst is the number of requests that limiter allows in addition to its rate.
	burst      int
	configured bool
}

func benchmarkQuota(b *bench) error {
	bucket, window := waqartest.TokenBucket(quotaRate, bucketBurst), waqartest.FixedWindow(quotaRate)
	cases := slices.DeleteFunc([]quotaCase{
		{"token bucket, undeclared", bucket, bucketBurst, false},
		{"fixed window, undeclared", window, quotaRate, false},
		{"token bucket, `WithQuota`", bucket, bucketBurst, true},
		{"fixed window, `WithQuota`", window, quotaRate, true},
	}, func(q quotaCase) bool { return !b.rows.MatchString(cellName(q.name, usedColumn)) })

	backlog, results := b.scaleSize(8000), samples{}
	columns := []string{usedColumn, throttledColumn, waitColumn, worstColumn}
	for round := range b.longRounds {
		// The cases wait for their quotas nearly all the time, so they run concurrently.
		caseResults := make([]samples, len(cases))
		err := runConcurrently(b.ctx, len(cases), len(cases), func(i int) (err error) {
			caseResults[i], err = b.measureQuotaCase(cases[i], backlog)
			return err
		})
		if err != nil {
			return err
		}
		for i, q := range cases {
			for _, column := range columns {
				results.add(cellName(q.name, column), caseResults[i].median(column))
			}
			fmt.Fprintf(b.progress, "round %d: %s: %s\n", round+1, cellName(q.name, usedColumn), formatValue(caseResults[i].median(usedColumn)))
		}
	}

	var rows []string
	for _, q := range cases {
		rows = append(rows, q.name)
		medianOf := func(column string) float64 { return results.median(cellName(q.name, column)) }
		if !q.configured {
			b.recordTarget("Quota, "+q.name+": share used", medianOf(usedColumn), atLeast, 90, "%")
			b.recordTarget("Quota, "+q.name+": 429 responses", medianOf(throttledColumn), under, 2, "%")
			b.recordTarget("Quota, "+q.name+": median send and wait, in round trips", medianOf(waitColumn)/milliseconds(roundTrip), atMost, 2, "")
		}
	}
	b.printTable("A quota", b.describeLongRounds()+fmt.Sprintf("The four cases run concurrently. Each simulator responds after %v and allows %d "+
		"requests per second, by a token bucket of %d or a fixed one-second window. A backlog of %s writes drains while an unrelated "+
		"send-and-wait call is made every %v. The share used includes the time spent learning the quota.",
		roundTrip, quotaRate, bucketBurst, formatCount(backlog), callInterval), results.buildTable(rows, columns))
	return nil
}

func (b *bench) measureQuotaCase(q quotaCase, backlog int) (results samples, err error) {
	server, err := waqartest.Listen("127.0.0.1:0", q.limiter, waqartest.Latency(roundTrip), waqartest.APIKey(apiKey))
	if err != nil {
		return nil, err
	}
	defer server.Close()
	var options []client.Option
	if q.configured {
		options = append(options, client.WithQuota(quotaRate))
	}
	results = samples{}
	err = b.withFile(func(path string) error {
		return withClientOf(server.URL, b.boltStore(), path, func(c *client.Client) error {
			if err := b.enqueueStudents(c, 0, backlog); err != nil {
				return err
			}
			for i := backlog; i == backlog || server.Counts().Applied < i; i++ {
				start := time.Now()
				if err := b.createStudents(c, 1, i, i+1); err != nil {
					return err
				}
				results.add(waitColumn, milliseconds(time.Since(start)))
				b.sleep(callInterval)
			}
			return c.Flush(b.ctx)
		}, options...)
	})
	if err != nil {
		return nil, err
	}
	counts, effects := server.Counts(), server.Effects()
	if expected := backlog + len(results[waitColumn]); counts.Applied != expected {
		return nil, fmt.Errorf("%s: the simulator applied %d writes, not %d", q.name, counts.Applied, expected)
	}
	span := effects[len(effects)-1].Time.Sub(effects[0].Time)
	results.add(usedColumn, 100*float64(counts.Applied)/(quotaRate*span.Seconds()+float64(q.burst)))
	results.add(throttledColumn, 100*float64(counts.Throttled)/float64(counts.Requests))
	results.add(worstColumn, slices.Max(results[waitColumn]))
	return results, nil
}
