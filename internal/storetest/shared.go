package storetest

import (
	"strings"
	"time"

	"github.com/waqargo/waqar-go/outbox"
)

var sharedCases = []testCase{
	{"RunsUpdatesOneAtATimeAcrossStores", func(s *suite) { incrementConcurrently(s, s.store, s.openStore(), s.openStore()) }},
	{"HasOneClock", testSharedClock},
	{"RefusesAWrongVersion", testVersionConflict},
	{"SignalsChanges", testChangeSignals},
	{"OrdersStagedRowsByCommit", testStagingOrder},
	{"UndoesFailedStaging", testStagingRollback},
	{"StagesAnyBytes", testStagingArbitraryBytes},
	{"WorksAroundAnOpenTransaction", testOpenCallerTransaction},
}

var stagedRange = prefixRange(outbox.ByQueue, outbox.StagedPrefix[0])

func asStaged(row outbox.Row) outbox.Row {
	if row.Staged, row.Keys = true, (outbox.Keys{}); row.Version == 1 {
		row.Number = 0
	}
	return row
}

func (s *suite) stageRefs(tx outbox.Transaction, refs ...string) {
	s.Helper()
	var rows []outbox.Row
	for _, ref := range refs {
		rows = append(rows, asStaged(s.newRow(ref, outbox.Keys{})))
	}
	s.requireNoError(tx(s.Context(), putRows(rows...)))
}

func testSharedClock(s *suite) {
	var times []time.Time
	read := func(tx outbox.Tx) error {
		times = append(times, tx.Now())
		return nil
	}
	caller, end := s.Begin(s.store)
	for _, begin := range []outbox.Transaction{s.store.Update, s.openStore().View, caller, s.store.View} {
		s.requireNoError(begin(s.Context(), read))
	}
	s.requireNoError(end(false))
	for i, before := range times[:len(times)-1] {
		if before.IsZero() || !times[i+1].After(before) {
			s.Fatalf("the clock does not advance: %v", times)
		}
	}
}

func testVersionConflict(s *suite) {
	first := s.newRow("a", queueKeys("d1"))
	second := nextVersion(first, queueKeys("d2"))
	s.put(first)
	s.put(second)
	skipping, absent := nextVersion(nextVersion(second, outbox.Keys{}), outbox.Keys{}), nextVersion(s.newRow("absent", outbox.Keys{}), outbox.Keys{})
	for _, wrong := range []outbox.Row{first, second, skipping, absent} {
		s.requireErrorIs(s.store.Update(s.Context(), putRows(s.newRow("beside", queueKeys("d3")), wrong)), outbox.ErrContended)
	}
	s.view(func(tx outbox.Tx) { s.requireRecords(tx, "a@2 - -", "a", "beside", "absent") })
}

func testChangeSignals(s *suite) {
	other := s.openStore().(outbox.SharedStore)
	// The watcher looks only when it is signalled, as a dispatcher does.
	waitForRef := func(ref string) {
		for found := false; !found; {
			select {
			case <-other.Changes():
			case <-time.After(time.Minute):
				s.Fatalf("no signal led to %s", ref)
			}
			s.requireNoError(other.Update(s.Context(), func(tx outbox.Tx) error {
				records, err := tx.Get([]string{ref})
				found = err == nil && records[0] != nil
				return err
			}))
		}
	}
	for _, ref := range []string{"a", "b", "c"} {
		s.put(s.newRow(ref, outbox.Keys{}))
		waitForRef(ref)
	}
	caller, end := s.Begin(other)
	s.stageRefs(caller, "staged")
	s.requireNoError(end(true))
	waitForRef("staged")
}

func testStagingOrder(s *suite) {
	early, endEarly := s.Begin(s.store)
	late, endLate := s.Begin(s.store)
	s.stageRefs(early, "z", "m")
	s.stageRefs(late, "y", "x")
	s.stageRefs(early, "a")
	s.requireNoError(early(s.Context(), func(tx outbox.Tx) error { s.requireRecords(tx, "z@1 -", "z", "y"); return nil }))
	s.update(func(tx outbox.Tx) { s.requireScan(tx, "", stagedRange) })
	s.requireNoError(endLate(true))
	s.requireNoError(endEarly(true))
	s.update(func(tx outbox.Tx) {
		s.requireScan(tx, "y@1 x@1 z@1 m@1 a@1", stagedRange)
		s.requireNoError(tx.Put([]outbox.Row{nextVersion(s.newRow("x", outbox.Keys{}), queueKeys("d1"))}))
		s.requireScan(tx, "y@1 z@1 m@1 a@1 | x@2", stagedRange, prefixRange(outbox.ByQueue, 'd'))
	})
}

func testStagingRollback(s *suite) {
	s.put(s.newRow("taken", outbox.Keys{}))
	caller, end := s.Begin(s.store)
	s.stageRefs(caller, "before")
	s.requireErrorIs(caller(s.Context(), func(tx outbox.Tx) error {
		s.requireNoError(tx.Put([]outbox.Row{asStaged(s.newRow("undone", outbox.Keys{}))}))
		return errAborted
	}), errAborted)
	s.requireErrorIs(caller(s.Context(), putRows(asStaged(s.newRow("taken", outbox.Keys{})))), outbox.ErrContended)
	s.stageRefs(caller, "after")
	s.requireNoError(end(true))

	caller, end = s.Begin(s.store)
	s.stageRefs(caller, "rolled back")
	s.requireNoError(end(false))
	s.view(func(tx outbox.Tx) {
		s.requireScan(tx, "before@1 after@1", stagedRange)
		s.requireRecords(tx, "- -", "undone", "rolled back")
	})
}

func testStagingArbitraryBytes(s *suite) {
	s.update(func(tx outbox.Tx) { s.requireNoError(tx.SetMeta(encodeRecord("\x00\xff"))) })
	expected := strings.Join(unusualRefs, "@1 ") + "@1"
	caller, end := s.Begin(s.store)
	s.stageRefs(caller, unusualRefs...)
	s.requireNoError(caller(s.Context(), func(tx outbox.Tx) error {
		s.requireMeta(tx, "\x00\xff")
		s.requireRecords(tx, expected, unusualRefs...)
		return nil
	}))
	s.requireNoError(end(true))
	s.view(func(tx outbox.Tx) { s.requireScan(tx, expected, stagedRange) })
}

func testOpenCallerTransaction(s *suite) {
	held := s.newRow("held", queueKeys("d1"))
	s.put(held, s.newRow("free", queueKeys("d2")))
	caller, end := s.Begin(s.store)
	s.update(func(outbox.Tx) { s.stageRefs(caller, "new") }) // staging does not wait for an Update either
	s.requireNoError(caller(s.Context(), putRows(asStaged(nextVersion(held, outbox.Keys{})))))

	due := prefixRange(outbox.ByQueue, 'd')
	claim := due
	claim.Claim = true
	s.update(func(tx outbox.Tx) { s.requireScan(tx, "held@1 free@1 | free@1", due, claim) })
	s.requireErrorIs(s.store.Update(s.Context(), putRows(nextVersion(held, queueKeys("f1")))), outbox.ErrContended)
	s.requireErrorIs(s.store.Update(s.Context(), putRows(s.newRow("new", queueKeys("d3")))), outbox.ErrContended)
	s.put(s.newRow("unrelated", queueKeys("d4")))
	s.requireNoError(end(true))
	s.view(func(tx outbox.Tx) { s.requireScan(tx, "free@1 unrelated@1 | new@1 held@2", due, stagedRange) })
}
