package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func newSessionState() client.SessionState {
	state := client.SessionState{
		Session: client.NewSession{Date: client.DateOf(time.Now())}, Attendance: newAttendance(lessonStudents, studentByRef),
		Recitations: map[string]client.NewRecitation{}, Finalize: true,
	}
	for i := range lessonRecitations {
		state.Recitations[strconv.Itoa(i)] = newRecitation(i)
	}
	return state
}

func (b *bench) timeSessionSyncs(n int) (time.Duration, error) {
	state := newSessionState()
	return b.timeOnPopulatedStore(lessonStudents, n*lessonWrites, func(c *client.Client) error {
		return b.flush(c, runConcurrently(b.ctx, maxInFlight, n, func(i int) error {
			_, err := c.Sessions.Sync(b.ctx, "lesson:"+strconv.Itoa(i), state)
			return err
		}))
	})
}

func (b *bench) timeRosterImport(n int) (time.Duration, error) {
	entries := make([]client.RosterEntry, n)
	for i := range entries {
		entries[i] = client.RosterEntry{Ref: studentRef(i), Student: newStudent(i)}
	}
	return b.timeOnEmptyStore(b.boltStore(), n, func(c *client.Client) error {
		_, err := c.Roster.SyncEntries(b.ctx, entries, client.RosterOptions{})
		return b.flush(c, err)
	})
}

// timeOnExistingSchool times work on an empty store, against a simulator that has n students. It
// must make no write.
func (b *bench) timeOnExistingSchool(n int, work func(*client.Client) error) (elapsed time.Duration, err error) {
	server, err := waqartest.Listen("127.0.0.1:0", waqartest.APIKey(apiKey))
	if err != nil {
		return 0, err
	}
	defer server.Close()
	for i := range n {
		server.AddStudent(newStudent(i))
	}
	appliedBefore := server.Counts().Applied
	err = b.withFile(func(path string) error {
		return withClientOf(server.URL, b.boltStore(), path, func(c *client.Client) error {
			elapsed, err = b.timeProfiledWrites(0, func() error { return work(c) })
			return err
		})
	})
	if appliedCount := server.Counts().Applied - appliedBefore; appliedCount != 0 {
		return 0, fmt.Errorf("the simulator applied %d writes, expected none", appliedCount)
	}
	return elapsed, err
}

func (b *bench) timeDuplicateChecks(n int) (time.Duration, error) {
	return b.timeOnExistingSchool(n, func(c *client.Client) error {
		return errors.Join(b.flush(c, b.enqueueStudents(c, 0, n)), b.checkDeliveredCount(c, n))
	})
}

// timeBulkAction times the preview and the application of action to n rejected writes.
func (b *bench) timeBulkAction(action client.Action, n int) (elapsed time.Duration, err error) {
	reject := func(c *client.Client) error {
		err := b.flush(c, b.enqueueBatches(c, "import", 0, n, func(batch *client.Batch, i int) {
			batch.CreateStudent(newRejectedStudent(i), client.Named(studentRef(i)))
		}))
		if errors.Is(err, client.ErrNeedsPerson) {
			return nil
		}
		return err
	}
	apply := func(c *client.Client) error {
		decision := client.Decision{Why: "benchmark", Despite422: action == client.ActionRetry}
		plan, err := c.Writes.PreviewBulk(b.ctx, action, client.Filter{}, decision)
		if err != nil {
			return err
		}
		result, err := c.Writes.ApplyBulk(b.ctx, plan)
		if err == nil && result.AppliedCount != n {
			return fmt.Errorf("%d writes were changed, not %d", result.AppliedCount, n)
		}
		return err
	}
	err = b.withFile(func(path string) error {
		if err := b.withClient(b.boltStore(), path, reject); err != nil {
			return err
		}
		return b.withClient(b.boltStore(), path, func(c *client.Client) error {
			elapsed, err = b.timeProfiledWrites(0, func() error { return apply(c) })
			return err
		}, client.WithoutDelivery())
	})
	return elapsed, err
}
