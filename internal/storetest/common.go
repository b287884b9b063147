package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/waqargo/waqar-go/outbox"
)

var commonCases = []testCase{
	{"StartsEmpty", testStartsEmpty},
	{"KeepsCommitsAcrossOpenings", testKeepsCommits},
	{"SeesItsOwnPuts", testSeesOwnPuts},
	{"CommitsNothingOnFailure", testRollback},
	{"ReturnsPanicsAsErrors", testPanicInTransaction},
	{"ScansInByteOrderWithinBounds", testScanOrder},
	{"KeepsAnyBytes", testArbitraryBytes},
	{"ViewsOneSnapshot", testSnapshotIsolation},
	{"RunsUpdatesOneAtATime", func(s *suite) { incrementConcurrently(s, s.store, s.store, s.store) }},
	{"AgreesWithAMap", testAgainstMapModel},
}

func testStartsEmpty(s *suite) {
	check := func(tx outbox.Tx) {
		s.requireMeta(tx, "-")
		s.requireRecords(tx, "- -", "a", "b")
		s.requireRecords(tx, "")
		s.requireScan(tx, " | ", prefixRange(outbox.ByQueue, 'd'), prefixRange(outbox.ByLine, 'l'))
		s.requireScan(tx, "")
	}
	s.view(check)
	s.update(check)
}

func testKeepsCommits(s *suite) {
	s.update(func(tx outbox.Tx) { s.requireNoError(tx.SetMeta(encodeRecord("meta"))) })
	s.put(s.newRow("a", outbox.Keys{"d1", "l1", "p1", "s1"}), s.newRow("group", outbox.Keys{}))
	s.requireNoError(s.store.Close())
	s.store = s.openStore()
	s.view(func(tx outbox.Tx) {
		s.requireMeta(tx, "meta")
		s.requireRecords(tx, "group@1 - a@1 a@1", "group", "b", "a", "a")
		s.requireScan(tx, "a@1 | a@1 | a@1 | a@1",
			prefixRange(outbox.ByQueue, 'd'), prefixRange(outbox.ByLine, 'l'), prefixRange(outbox.ByOrder, 'p'), prefixRange(outbox.ByAttention, 's'))
	})
}

func testSeesOwnPuts(s *suite) {
	s.update(func(tx outbox.Tx) {
		first := s.newRow("a", queueKeys("d1"))
		s.requireNoError(tx.Put([]outbox.Row{first}))
		s.requireNoError(tx.SetMeta(encodeRecord("meta")))
		s.requireMeta(tx, "meta")
		s.requireRecords(tx, "a@1", "a")
		second := nextVersion(first, queueKeys("w1"))
		s.requireNoError(tx.Put([]outbox.Row{second}))
		s.requireNoError(tx.Put([]outbox.Row{nextVersion(second, queueKeys("f1"))}))
		s.requireScan(tx, " |  | a@3", prefixRange(outbox.ByQueue, 'd'), prefixRange(outbox.ByQueue, 'w'), prefixRange(outbox.ByQueue, 'f'))
	})
}

func testRollback(s *suite) {
	kept := s.newRow("kept", queueKeys("d1"))
	s.put(kept)
	s.update(func(tx outbox.Tx) { s.requireNoError(tx.SetMeta(encodeRecord("old"))) })
	s.requireErrorIs(s.store.Update(s.Context(), func(tx outbox.Tx) error {
		s.requireNoError(tx.Put([]outbox.Row{nextVersion(kept, outbox.Keys{}), s.newRow("lost", queueKeys("d2"))}))
		s.requireNoError(tx.SetMeta(encodeRecord("new")))
		s.requireRecords(tx, "kept@2 lost@1", "kept", "lost")
		return errAborted
	}), errAborted)
	s.requireErrorIs(s.store.View(s.Context(), func(outbox.Tx) error { return errAborted }), errAborted)
	s.update(func(tx outbox.Tx) {
		s.requireMeta(tx, "old")
		s.requireRecords(tx, "kept@1 -", "kept", "lost")
		s.requireScan(tx, "kept@1", prefixRange(outbox.ByQueue, 'd'))
	})
}

func testPanicInTransaction(s *suite) {
	const secret = "Maryam"
	var noRows []outbox.Row
	for expected, raise := range map[string]func(){
		"type string":        func() { panic(secret) },
		"type *errors":       func() { panic(errors.New(secret)) },
		"index out of range": func() { _ = noRows[0] },
	} {
		updateErr := s.store.Update(s.Context(), func(tx outbox.Tx) error {
			s.requireNoError(tx.SetMeta(encodeRecord("rolled back")))
			raise()
			return nil
		})
		viewErr := s.store.View(s.Context(), func(outbox.Tx) error { raise(); return nil })
		for _, err := range []error{updateErr, viewErr} {
			if err == nil || errors.Is(err, outbox.ErrDamaged) || strings.Contains(err.Error(), secret) || !strings.Contains(err.Error(), expected) {
				s.Fatalf("got error %v, expected one that contains %q and not the panic value", err, expected)
			}
		}
	}
	s.update(func(tx outbox.Tx) { s.requireMeta(tx, "-") })
}

func testScanOrder(s *suite) {
	keys := []string{"d", "d\x00", "d\x00\xff", "dB", "da", "d\x80", "d\xff\xff", "f"}
	for _, i := range []int{4, 7, 0, 6, 2, 5, 1, 3} {
		s.put(s.newRow(strconv.Itoa(i), queueKeys(keys[i])))
	}
	s.update(func(tx outbox.Tx) {
		s.requireScan(tx, "0@1 1@1 2@1 3@1 4@1 5@1 6@1 | 1@1 2@1 3@1 | 3@1 4@1 |  | 7@1",
			prefixRange(outbox.ByQueue, 'd'),
			outbox.Range{From: keys[1], To: keys[4], Limit: 9},
			outbox.Range{From: keys[2] + "\x00", To: "e", Limit: 2, Claim: true},
			outbox.Range{From: keys[3], To: keys[3], Limit: 9},
			prefixRange(outbox.ByQueue, 'f'))
	})
}

var unusualRefs = []string{"a", "A", "a ", "NULL", `'); --`, `\x00`, `\`, `"{,}"`, "%_", "$1", "مريم", "\u00e9", "e\u0301", "📖", strings.Repeat("r", 255)}

func testArbitraryBytes(s *suite) {
	var rows []outbox.Row
	for _, ref := range unusualRefs {
		rows = append(rows, s.newRow(ref, queueKeys("w"+ref+"\x00")))
	}
	large := s.newRow("large", outbox.Keys{})
	large.Data = make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large.Data)
	s.put(append(rows, large)...)
	s.view(func(tx outbox.Tx) {
		s.requireRecords(tx, strings.Join(unusualRefs, "@1 ")+"@1", unusualRefs...)
		found, err := tx.Get([]string{"large"})
		s.requireNoError(err)
		s.requireRecords(tx, "a@1", "a") // what was returned outlasts later reads
		if !bytes.Equal(found[0], large.Data) {
			s.Fatal("a large record came back changed")
		}
	})
}

func testSnapshotIsolation(s *suite) {
	first := s.newRow("a", queueKeys("d1"))
	s.put(first)
	s.view(func(tx outbox.Tx) {
		done := make(chan error)
		go func() {
			done <- s.store.Update(s.Context(), putRows(nextVersion(first, queueKeys("f1")), s.newRow("b", queueKeys("d2"))))
		}()
		s.requireNoError(<-done)
		s.requireRecords(tx, "a@1 -", "a", "b")
		s.requireScan(tx, "a@1 | ", prefixRange(outbox.ByQueue, 'd'), prefixRange(outbox.ByQueue, 'f'))
	})
}

// incrementConcurrently has each store add to one counter at once. Any overlap would lose a count.
func incrementConcurrently(s *suite, stores ...outbox.Store) {
	const rounds = 15
	var group sync.WaitGroup
	for _, store := range stores {
		group.Go(func() {
			for range rounds {
				err := store.Update(s.Context(), func(tx outbox.Tx) error {
					meta, err := tx.Meta()
					if err != nil {
						return err
					}
					return tx.SetMeta(encodeRecord(formatRecords([][]byte{meta}) + "+"))
				})
				if err != nil {
					s.Error(err)
				}
			}
		})
	}
	group.Wait()
	s.view(func(tx outbox.Tx) { s.requireMeta(tx, "-"+strings.Repeat("+", rounds*len(stores))) })
}

func testAgainstMapModel(s *suite) {
	random := rand.New(rand.NewPCG(1, 2))
	prefixes := [outbox.NumIndexes]string{"dfw", "l", "op", "nrsu"}
	randomKey := func(index int) string {
		return string([]byte{prefixes[index][random.IntN(len(prefixes[index]))], byte(random.IntN(256))})
	}
	model := map[string]outbox.Row{}
	for range 40 {
		s.update(func(tx outbox.Tx) {
			var rows []outbox.Row
			for _, n := range random.Perm(80)[:1+random.IntN(20)] {
				ref := fmt.Sprint("ref", n)
				var keys outbox.Keys
				for index := range keys {
					if choice := random.IntN(4); choice == 0 {
						keys[index] = model[ref].Keys[index]
					} else if choice > 1 {
						keys[index] = randomKey(index) + ref
					}
				}
				if old, known := model[ref]; known {
					model[ref] = nextVersion(old, keys)
				} else {
					model[ref] = s.newRow(ref, keys)
				}
				rows = append(rows, model[ref])
			}
			s.requireNoError(tx.Put(rows))

			var ranges []outbox.Range
			var expected []string
			for range 10 {
				index := random.IntN(len(prefixes))
				r := outbox.Range{Index: outbox.Index(index), From: randomKey(index), Limit: 1 + random.IntN(12), Claim: random.IntN(2) == 0}
				r.To = string(r.From[0] + 1)
				ranges, expected = append(ranges, r), append(expected, formatRecords(inRange(model, r)))
			}
			s.requireScan(tx, strings.Join(expected, " | "), ranges...)
		})
	}
}

func inRange(model map[string]outbox.Row, r outbox.Range) (records [][]byte) {
	byKey := func(a, b outbox.Row) int { return strings.Compare(a.Keys[r.Index], b.Keys[r.Index]) }
	for _, row := range slices.SortedFunc(maps.Values(model), byKey) {
		if key := row.Keys[r.Index]; r.From <= key && key < r.To && len(records) < r.Limit {
			records = append(records, row.Data)
		}
	}
	return records
}
