package main

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/waqargo/waqar-go/client"
)

const (
	lessonStudents    = 20
	lessonRecitations = 5
	// lessonWrites adds the session, its attendance and its finalize.
	lessonWrites = lessonRecitations + 3
)

func benchmarkPaths(b *bench) error {
	all := []struct {
		name         string
		small, large int
		run          func(n int) (time.Duration, error)
	}{
		{"patches, ten to a student", 1000, 10_000, func(n int) (time.Duration, error) { return b.timePatches(n, max(n/10, 1)) }},
		{"patches, all to one student", 100, 1000, func(n int) (time.Duration, error) { return b.timePatches(n, 1) }},
		{"whole lessons with refs", 100, 1000, b.timeLessons},
		{"whole lessons by `Sessions.Sync`", 100, 1000, b.timeSessionSyncs},
		{"students imported by `Roster.SyncEntries`", 1000, 20_000, b.timeRosterImport},
		{"students imported in batches", 1000, 20_000, func(n int) (time.Duration, error) { return b.timeImport(n) }},
		{"students imported in batches, encrypted", 1000, 20_000, b.timeEncryptedImport},
		{"writes encrypted by `Rekey`, with the compaction", 1000, 20_000, b.timeRekey},
		{"creates matched by the duplicate check", 1000, 20_000, b.timeDuplicateChecks},
		{"rejected writes cancelled in bulk", 1000, 20_000, func(n int) (time.Duration, error) { return b.timeBulkAction(client.ActionCancel, n) }},
		{"rejected writes retried in bulk", 1000, 20_000, func(n int) (time.Duration, error) { return b.timeBulkAction(client.ActionRetry, n) }},
		{"students in a roster sync with no changes", 1000, 20_000, b.timeUnchangedRoster},
		{"students paged from the simulator", 1000, 20_000, b.timePaging},
		{"receipts listed", 1000, 20_000, b.timeListing},
		{"writes pruned, with the compaction", 1000, 20_000, b.timePruning},
	}
	results := samples{}
	var trials []trial
	for _, p := range all {
		measure := func(column string, n int) trial {
			return trial{cellName(p.name, column), func() (float64, error) {
				elapsed, err := p.run(n)
				return perSecond(n, elapsed), err
			}}
		}
		trials = append(trials, measure("small", b.scaleSize(p.small)), measure("large", b.scaleSize(p.large)))
	}
	if err := b.runTrials(b.longRounds, results, trials); err != nil {
		return err
	}
	rows := [][]string{{"", "small", "per second", "large", "per second", "large against small"}}
	for _, p := range all {
		small, large := results.median(cellName(p.name, "small")), results.median(cellName(p.name, "large"))
		if formatValue(small)+formatValue(large) != "" {
			rows = append(rows, []string{p.name, formatCount(b.scaleSize(p.small)), formatValue(small), formatCount(b.scaleSize(p.large)), formatValue(large), formatValue(large / small)})
		}
	}
	b.printTable("Other paths", b.describeLongRounds()+fmt.Sprintf("On bbolt. Patches, lessons and imports are timed until delivered. A lesson is %d "+
		"writes: a session, attendance for %d students, %d recitations and the finalize. A bulk action includes its preview. "+
		"A ratio near 1 means linear cost.", lessonWrites, lessonStudents, lessonRecitations), rows)
	return nil
}

// timeOnPopulatedStore times work, which makes the given number of writes, on a reopened store of delivered students.
func (b *bench) timeOnPopulatedStore(students, writes int, work func(*client.Client) error, options ...client.Option) (elapsed time.Duration, err error) {
	err = b.withFile(func(path string) error {
		err := b.withClient(b.boltStore(), path, func(c *client.Client) error { return b.flush(c, b.enqueueStudents(c, 0, students)) })
		if err != nil {
			return err
		}
		return b.withClient(b.boltStore(), path, func(c *client.Client) error {
			elapsed, err = b.timeProfiledWrites(writes, func() error { return work(c) })
			if err != nil {
				return err
			}
			return b.checkDeliveredCount(c, students+writes)
		}, options...)
	})
	return elapsed, err
}

func (b *bench) timePatches(n, students int) (time.Duration, error) {
	return b.timeOnPopulatedStore(students, n, func(c *client.Client) error {
		return b.flush(c, b.enqueueBatches(c, "edits", 0, n, func(batch *client.Batch, i int) {
			batch.UpdateStudent(studentByRef(i%students), client.StudentPatch{Notes: client.Set("ملاحظة " + strconv.Itoa(i))})
		}))
	})
}

func newRecitation(studentIndex int) client.NewRecitation {
	verseRange := client.QuranRange{From: client.Verse{Surah: 1, Ayah: 1}, To: client.Verse{Surah: 1, Ayah: 7}}
	return client.NewRecitation{StudentID: studentByRef(studentIndex), Type: client.Review, Range: verseRange}
}

func (b *bench) timeLessons(n int) (time.Duration, error) {
	records, today := newAttendance(lessonStudents, studentByRef), client.DateOf(time.Now())
	return b.timeOnPopulatedStore(lessonStudents, n*lessonWrites, func(c *client.Client) error {
		return b.flush(c, runConcurrently(b.ctx, maxInFlight, n, func(i int) error {
			batch := c.Batch("lesson:" + strconv.Itoa(i))
			session := batch.CreateSession(client.NewSession{Date: today})
			batch.PutAttendance(session, records)
			for studentIndex := range lessonRecitations {
				batch.CreateRecitation(session, newRecitation(studentIndex))
			}
			batch.FinalizeSession(session)
			_, err := batch.Enqueue(b.ctx)
			return err
		}))
	})
}

func (b *bench) timeUnchangedRoster(n int) (time.Duration, error) {
	return b.timeOnPopulatedStore(n, 0, func(c *client.Client) error {
		report, err := c.Roster.SyncAll(b.ctx, func(yield func(string, client.NewStudent) bool) {
			for i := range n {
				if !yield(studentRef(i), newStudent(i)) {
					return
				}
			}
		})
		if err == nil && report.Unchanged != n {
			return fmt.Errorf("%d students were unchanged, not %d", report.Unchanged, n)
		}
		return err
	})
}

// checkItemCount reads a sequence, which must have n items.
func checkItemCount[T any](n int, items iter.Seq2[T, error]) error {
	itemCount := 0
	for _, err := range items {
		itemCount++
		if err != nil {
			return err
		}
	}
	if itemCount != n {
		return fmt.Errorf("%d items were listed, not %d", itemCount, n)
	}
	return nil
}

func (b *bench) timePaging(n int) (time.Duration, error) {
	return b.timeOnExistingSchool(n, func(c *client.Client) error { return checkItemCount(n, c.Students.All(b.ctx, client.StudentFilter{})) })
}

func (b *bench) timeListing(n int) (time.Duration, error) {
	return b.timeOnPopulatedStore(n, 0, func(c *client.Client) error { return checkItemCount(n, c.Writes.List(b.ctx)) })
}

// timePruning uses a client that does not deliver, since one that does would start pruning by itself.
func (b *bench) timePruning(n int) (time.Duration, error) {
	return b.timeOnPopulatedStore(n, 0, func(c *client.Client) error {
		return errors.Join(c.Compact(b.ctx), b.checkPruned(c, n-1))
	}, client.WithoutDelivery(), withExpiredWindows())
}
