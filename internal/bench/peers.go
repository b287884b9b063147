package main

import (
	"fmt"
	"slices"
	"time"
)

// load is one column of the peer table. With no callers it is bulk.
type load struct {
	name            string
	callers, writes int
}

const (
	oneCaller   = "1 caller"
	manyCallers = "64 callers"
	bulk        = "bulk"

	plainRow         = "net/http with no durability (upper bound)"
	updateRow        = "hand-written bbolt outbox, `Update`"
	batchRow         = "hand-written bbolt outbox, `Batch`"
	fullBatchRow     = "limit: `Batch` sized to exactly the 64 callers"
	groupRow         = "limit: a bare group commit on bbolt"
	goqiteRow        = "goqite on SQLite"
	riverSQLiteRow   = "River on SQLite"
	riverPostgresRow = "River on PostgreSQL"

	waiting    = ", send and wait"
	enqueueing = ", enqueue"
	byCommand  = ", `waqar send`"
)

// candidate is one row of the peer table.
type candidate struct {
	name  string
	loads []load
	run   func(load) (time.Duration, error)
}

func benchmarkPeers(b *bench) error {
	one, many, all := load{oneCaller, 1, b.scaleSize(1000)}, load{manyCallers, maxInFlight, b.scaleSize(4000)}, load{bulk, 0, b.scaleSize(20_000)}
	// With one caller, each call to Batch waits its full 10 ms delay, so a few writes suffice.
	few := load{oneCaller, 1, b.scaleSize(50)}
	// The rows that commit each write separately reach their rate after a few writes.
	some, smallBulk := load{manyCallers, maxInFlight, b.scaleSize(1000)}, load{bulk, 0, b.scaleSize(4000)}
	candidates := []candidate{
		{plainRow, []load{one, many}, b.timePlainHTTP},
		{updateRow, []load{one, some}, b.timeMinimalOutbox(byUpdate)},
		{batchRow, []load{few, many}, b.timeMinimalOutbox(byBatch)},
		{goqiteRow, []load{one, some}, b.timeGoqite},
		{riverSQLiteRow, []load{one, some, smallBulk}, b.timeRiverOnSQLite},
		{riverPostgresRow, []load{one, many, all}, b.timeRiverOnPostgres},
		{fullBatchRow, []load{many}, b.timeMinimalOutbox(byFullBatch)},
		{groupRow, []load{one, many}, b.timeMinimalOutbox(byGroupCommit)},
	}
	for _, s := range b.stores() {
		candidates = append(candidates,
			candidate{s.name + waiting, []load{one, many}, b.timeSendAndWait(s)},
			candidate{s.name + enqueueing, []load{one, many, all}, b.timeEnqueue(s)},
			candidate{s.name + byCommand, []load{all}, b.sendCommand(s)},
		)
	}

	results, rows, err := b.runCandidates(candidates)
	if err != nil {
		return err
	}
	b.printTable("Against the peers", fmt.Sprintf(`Writes per second. Each write syncs a student create with its key, POSTs it to a sink in another process, and syncs the
outcome. Timing ends at the last outcome.

- Each cell starts with an empty store and has at most %d requests in flight: %s writes by 1 caller, %s by 64, or %s in
  bulk, %s per commit. The slowest cells have fewer writes.
- Callers of goqite, River and "enqueue" continue once their write is stored. The others wait for its outcome.
- SQLite uses WAL and full syncs. River uses a 1 ms fetch cooldown, and its fast insert in bulk. The command's rows include
  process startup.
- The "limit" rows are not peers: they are the hand-written outbox with group commit, and no validation, refs, ordering or
  indexes.`, maxInFlight, formatCount(one.writes), formatCount(many.writes), formatCount(all.writes), formatCount(chunkSize)),
		results.buildTable(rows, []string{oneCaller, manyCallers, bulk}))
	b.recordPeerTargets(results)
	return nil
}

// runCandidates measures the rate of each candidate under each of its loads, and returns the row names.
func (b *bench) runCandidates(candidates []candidate) (results samples, rows []string, err error) {
	var trials []trial
	for _, c := range candidates {
		rows = append(rows, c.name)
		for _, l := range c.loads {
			trials = append(trials, trial{cellName(c.name, l.name), func() (float64, error) {
				elapsed, err := c.run(l)
				return perSecond(l.writes, elapsed), err
			}})
		}
	}
	results = samples{}
	return results, rows, b.runTrials(b.rounds, results, trials)
}

// recordBoltTargets records the targets that apply on both disks. waitingRatio is the target against the best peer.
func (b *bench) recordBoltTargets(prefix string, results samples, waitingRatio float64) {
	medianOf := func(row, column string) float64 { return results.median(cellName(row, column)) }
	var durable []float64
	for _, row := range []string{updateRow, batchRow, goqiteRow, riverSQLiteRow, riverPostgresRow} {
		durable = append(durable, medianOf(row, manyCallers))
	}
	best, riverBulk := slices.Max(durable), medianOf(riverPostgresRow, bulk) // best is NaN unless all of them ran
	b.recordTarget(prefix+", 64 waiting callers, against the best peer", medianOf(onBolt+waiting, manyCallers)/best, atLeast, waitingRatio, "×")
	b.recordTarget(prefix+", bulk by batches, against River on PostgreSQL", medianOf(onBolt+enqueueing, bulk)/riverBulk, atLeast, 2, "×")
	b.recordTarget(prefix+", bulk by `waqar send`, against River on PostgreSQL", medianOf(onBolt+byCommand, bulk)/riverBulk, atLeast, 2, "×")
}

func (b *bench) recordPeerTargets(results samples) {
	medianOf := func(row, column string) float64 { return results.median(cellName(row, column)) }
	riverMany, riverBulk := medianOf(riverPostgresRow, manyCallers), medianOf(riverPostgresRow, bulk)
	b.recordBoltTargets("bbolt", results, 4)
	b.recordTarget("bbolt, 1 waiting caller, against the hand-written outbox", medianOf(onBolt+waiting, oneCaller)/medianOf(updateRow, oneCaller), atLeast, 0.9, "×")
	b.recordTarget("PostgreSQL, 64 waiting callers, against River", medianOf(onPostgres+waiting, manyCallers)/riverMany, atLeast, 2, "×")
	b.recordTarget("PostgreSQL, 64 enqueueing callers, against River", medianOf(onPostgres+enqueueing, manyCallers)/riverMany, atLeast, 2, "×")
	b.recordTarget("PostgreSQL, bulk by batches, against River", medianOf(onPostgres+enqueueing, bulk)/riverBulk, atLeast, 1, "×")
}
