package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func withEachDriver(t *testing.T, test func(env *testEnv, r replica, begin func() transaction)) {
	t.Parallel()
	for name, driver := range drivers {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			r := env.openReplica()
			test(env, r, func() transaction { return driver(t, env.url, r.store) })
		})
	}
}

func (env *testEnv) enqueueAttendance(r replica, session, studentID client.ID, status client.AttendanceStatus, options ...client.WriteOption) {
	env.Helper()
	requireNoError(env, errorOf(r.Attendance.EnqueuePut(env.ctx, session, newAttendance(studentID, status), options...)))
}

func (env *testEnv) hasLockWaiter() bool {
	return env.queryInt(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
}

func TestTx_RollbackSendsNothing(t *testing.T) {
	withEachDriver(t, func(env *testEnv, r replica, begin func() transaction) {
		tx := begin()
		env.enqueueStudent(r, "Maryam", client.In(tx.in))
		requireNoError(env, r.Flush(env.ctx))
		requireNoError(env, tx.end(false))
		requireNoError(env, errorOf(r.Students.Create(env.ctx, "Zaid", newStudent("Zaid"))))
		requireNoError(env, r.Flush(env.ctx))
		env.requireIdenticalAttempts(1)
		requireErrorIs(env, errorOf(r.Writes.Get(env.ctx, "Maryam")), client.ErrNoSuchRef)
		requireErrorIs(env, errorOf(r.Students.EnqueueCreate(env.ctx, "Amr", newStudent("Amr"), client.In(tx.in))), client.ErrInvalid)
	})
}

func TestTx_DeliversInCommitOrder(t *testing.T) {
	withEachDriver(t, func(env *testEnv, r replica, begin func() transaction) {
		session, studentID := env.createSession(r)
		env.openReplica()
		early, late := begin(), begin()
		env.enqueueAttendance(r, session, studentID, client.Present, client.In(early.in), client.Named("present"))
		env.enqueueAttendance(r, session, studentID, client.Absent, client.In(late.in))

		waitForRequest, respond := env.blockFirstWrite(waqartest.Fault{})
		requireNoError(env, late.end(true))
		waitForRequest()
		requireNoError(env, early.end(true))
		env.waitUntil("the second is blocked by the first", func() bool { return env.isHeldBy(r, "present", outbox.HoldBehind) })
		requireEqual(env, "writes sent, with the session", len(env.sentWrites()), 2)
		respond()
		requireNoError(env, r.Flush(env.ctx))
		requireEqual(env, "applied", env.appliedOperations(), "createSession putAttendance putAttendance")
		requireEqual(env, "attendance", env.srv.Attendance(session)[0].Status, client.Present)
	})
}

// openPassiveReplica finds what callers have committed only when it next has something to store itself.
func (env *testEnv) openPassiveReplica() replica {
	return env.openReplicaOn(env.openPassiveStore())
}

func TestTx_CommitOrderWithinOnePoll(t *testing.T) {
	env := newTestEnv(t)
	r := env.openPassiveReplica()
	session, studentID := env.createSession(r)
	early, late := beginPgx(t, env.url, r.store), beginSQL(t, env.url, r.store)
	env.enqueueAttendance(r, session, studentID, client.Present, client.In(early.in))
	env.enqueueAttendance(r, session, studentID, client.Absent, client.In(late.in))
	requireNoError(t, late.end(true))
	requireNoError(t, early.end(true))
	requireNoError(t, errorOf(r.Sessions.Finalize(env.ctx, session)))
	requireEqual(t, "applied", env.appliedOperations(), "createSession putAttendance putAttendance finalizeSession")
	requireEqual(t, "attendance", env.srv.Attendance(session)[0].Status, client.Present)
}

func TestTx_BatchCommitsWithCallerRows(t *testing.T) {
	withEachDriver(t, func(env *testEnv, r replica, begin func() transaction) {
		env.exec(`CREATE TABLE lessons (name text)`)
		tx := begin()
		requireNoError(env, tx.exec(`SET LOCAL search_path = public; SET LOCAL session_replication_role = replica; INSERT INTO lessons VALUES ('evening')`))
		env.enqueueStudent(r, "Maryam", client.In(tx.in))
		requireErrorIs(env, errorOf(r.Students.EnqueueCreate(env.ctx, "Maryam", newStudent("Another"), client.In(tx.in))), client.ErrRefConflict)
		b := r.Batch("evening")
		lesson := b.CreateSession(client.NewSession{Date: today})
		b.PutAttendance(lesson, newAttendance(client.Ref("Maryam"), client.Present))
		b.FinalizeSession(lesson)
		requireNoError(env, errorOf(b.Enqueue(env.ctx, client.In(tx.in))))
		requireNoError(env, tx.end(true))

		env.waitForOutcome(r, "evening")
		requireEqual(env, "rows", env.queryInt(`SELECT count(*) FROM lessons`), 1)
		requireEqual(env, "last applied", strings.HasSuffix(env.appliedOperations(), " putAttendance finalizeSession"), true)
		requireEqual(env, "attended", env.srv.Attendance(env.srv.Sessions()[0].ID)[0].StudentID, env.srv.Students()[0].ID)
		status, err := r.Writes.Status(env.ctx)
		requireNoError(env, err)
		requireEqual(env, "delivered, queued and pending bytes", fmt.Sprint(status.Delivered, status.Queued, status.PendingBytes), "4 0 0")
		requireEqual(env, "rows left in waqar.stagings", env.queryInt(`SELECT count(*) FROM waqar.stagings`), 0)
	})
}

func TestTx_DeduplicatesConcurrentRefs(t *testing.T) {
	withEachDriver(t, func(env *testEnv, r replica, begin func() transaction) {
		for _, firstCommits := range []bool{true, false} {
			ref, first, second := fmt.Sprint(firstCommits), begin(), begin()
			env.enqueueStudent(r, ref, client.In(first.in))
			var receipt client.Receipt
			enqueued := runInBackground(func() (err error) {
				receipt, err = r.Students.EnqueueCreate(env.ctx, ref, newStudent(ref), client.In(second.in))
				return err
			})
			env.waitUntil("the second waits for the first", env.hasLockWaiter)
			requireNoError(env, first.end(firstCommits))
			requireNoError(env, enqueued())
			requireEqual(env, "deduplicated", receipt.Joined, firstCommits)
			requireNoError(env, second.end(true))
			env.waitForOutcome(r, ref)
		}
		requireEqual(env, "students", env.studentNames(), "true false")
	})
}

func TestTx_DoesNotBlockOtherRefs(t *testing.T) {
	env := newTestEnv(t)
	r := env.openReplica()
	tx := beginPgx(t, env.url, r.store)
	// So many calls wait for its refs that retrying them could take up all of the dispatcher's time.
	const contenders = 30
	var waiting []func() error
	for i := range contenders {
		ref := fmt.Sprint("sis:", i)
		env.enqueueStudent(r, ref, client.In(tx.in))
		waiting = append(waiting, runInBackground(func() error { return errorOf(r.Students.Create(env.ctx, ref, newStudent(ref))) }))
	}
	env.waitUntil("a commit blocks on the transaction", env.hasLockWaiter)
	for _, name := range []string{"Maryam", "Zaid"} {
		requireNoError(t, errorOf(r.Students.Create(env.ctx, name, newStudent(name))))
	}
	requireEqual(t, "students while it is open", env.studentNames(), "Maryam Zaid")
	requireNoError(t, tx.end(true))
	for _, result := range waiting {
		requireNoError(t, result())
	}
	requireEqual(t, "students", len(env.srv.Students()), 2+contenders)
}

// instrumentedStore lets a test hook into scans and offset the clock.
type instrumentedStore struct {
	*postgres.Store
	clockOffset atomic.Int64
	beforeScan  atomic.Pointer[func([]outbox.Range)]
}

type instrumentedTx struct {
	outbox.Tx
	m *instrumentedStore
}

func (m *instrumentedStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return m.Store.Update(ctx, func(tx outbox.Tx) error { return fn(instrumentedTx{tx, m}) })
}

func (t instrumentedTx) Now() time.Time { return t.Tx.Now().Add(time.Duration(t.m.clockOffset.Load())) }

func (t instrumentedTx) Scan(ranges []outbox.Range) ([][][]byte, error) {
	if hook := t.m.beforeScan.Load(); hook != nil {
		(*hook)(ranges)
	}
	return t.Tx.Scan(ranges)
}

func (env *testEnv) openInstrumentedReplica() (replica, *instrumentedStore) {
	m := &instrumentedStore{Store: env.openStore()}
	return replica{env.openClientOn(m), m.Store}, m
}

func TestTx_FinalizeWaitsForConcurrentCorrection(t *testing.T) {
	env := newTestEnv(t)
	r, store := env.openInstrumentedReplica()
	session, studentID := env.createSession(r)
	env.srv.Inject(waqartest.Status(422))
	requireErrorIs(t, errorOf(r.Attendance.Put(env.ctx, session, newAttendance(studentID, client.Absent), client.Named("register"))), client.ErrRejected)

	tx := beginPgx(t, env.url, r.store)
	env.enqueueAttendance(r, session, studentID, client.Present, client.Named("register"), client.In(tx.in))
	commit := sync.OnceValue(func() error { return tx.end(true) })
	store.beforeScan.Store(new(func(ranges []outbox.Range) {
		if ranges[0].Index == outbox.ByLine {
			_ = commit()
		}
	}))
	requireNoError(t, errorOf(r.Sessions.Finalize(env.ctx, session)))
	requireNoError(t, commit())
	requireEqual(t, "applied", env.appliedOperations(), "createSession putAttendance finalizeSession")
	status, err := r.Writes.Status(env.ctx)
	requireNoError(t, err)
	requireEqual(t, "delivered and rejected", fmt.Sprint(status.Delivered, status.Rejected), "3 0")
}

func TestTx_PruningSkipsUncommittedCorrection(t *testing.T) {
	env := newTestEnv(t)
	r, store := env.openInstrumentedReplica()
	env.srv.Inject(waqartest.Status(422))
	requireErrorIs(t, errorOf(r.Students.Create(env.ctx, "Maryam", newStudent("Mistyped"))), client.ErrRejected)
	requireNoError(t, errorOf(r.Writes.Cancel(env.ctx, "Maryam", client.Decision{})))
	tx := beginPgx(t, env.url, r.store)
	env.enqueueStudent(r, "Maryam", client.In(tx.in))

	store.clockOffset.Add(int64(8 * 24 * time.Hour))
	requireNoError(t, errorOf(r.Students.Create(env.ctx, "Zaid", newStudent("Zaid"))))
	requireNoError(t, tx.end(false))
	store.clockOffset.Add(int64(time.Hour))
	env.enqueueStudent(r, "Amr")
	requireEqual(t, "erased once it is free", env.getReceipt(r, "Maryam").Erased, true)
}

func TestTx_LargeTransactionIsPaged(t *testing.T) {
	env := newTestEnv(t)
	r := env.openReplicaOn(env.openPassiveStore(), client.WithoutDelivery())
	env.enqueueStudent(r, "Zaid")

	// The patch is on the first page, and the correction of the write that it needs on the last.
	const students = 2100
	tx := beginPgx(t, env.url, r.store)
	b := r.Batch("import")
	b.UpdateStudent(client.Ref("Zaid"), client.StudentPatch{FullName: new("Zaid Ali")})
	for range students {
		b.CreateStudent(newStudent("Pupil"))
	}
	requireNoError(t, errorOf(b.Enqueue(env.ctx, client.In(tx.in))))
	requireNoError(t, errorOf(r.Writes.Cancel(env.ctx, "Zaid", client.Decision{})))
	requireNoError(t, errorOf(r.Students.EnqueueCreate(env.ctx, "Zaid", newStudent("Zayd"), client.In(tx.in))))
	requireNoError(t, tx.end(true))

	after := env.enqueueStudent(r, "Amr")
	requireEqual(t, "a later write comes after all of it", after.Number > env.getReceipt(r, fmt.Sprint("import/", students+1)).Number, true)
	status, err := r.Writes.Status(env.ctx)
	requireNoError(t, err)
	requireEqual(t, "queued", status.Queued, students+3)
}

func TestTx_InvalidTransactionStaysUsable(t *testing.T) {
	env := newTestEnv(t)
	otherDatabase := newTestEnvAt(t, pgtest.URL(t))
	r := env.openReplica()
	requireRefused := func(tx outbox.Transaction, expected string) {
		t.Helper()
		_, err := r.Students.EnqueueCreate(env.ctx, "Maryam", newStudent("Maryam"), client.In(tx))
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), expected) {
			t.Fatalf("the error is %v, expected one about %q", err, expected)
		}
	}
	requireRefused(r.store.Tx(nil), "nil")
	requireRefused(r.store.SQLTx(nil), "nil")
	for range 2 { // with no outbox there, and then with another
		for _, begin := range drivers {
			tx := begin(t, otherDatabase.url, r.store)
			requireRefused(tx.in, "another database")
			requireNoError(t, tx.end(true))
		}
		otherDatabase.openReplica()
	}
}
