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
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestReplica_NoSendAfterReplayWindow(t *testing.T) {
	env := newTestEnv(t)
	const window = 300 * time.Millisecond
	var callCount atomic.Int32
	r := env.openReplica(client.WithReplayWindow(window), client.WithLease(time.Hour),
		client.WithCredentials(func(_ context.Context, scope string) (string, error) {
			// The source is called before the claim, and again just before each attempt.
			if scope == "students:write" && len(env.sentWrites()) == 1 && callCount.Add(1) == 1 {
				time.Sleep(window)
			}
			return env.srv.APIKey, nil
		}), client.WithAttemptTimeout(time.Second))
	env.srv.Inject(waqartest.LoseAnswer())
	requireErrorIs(t, errorOf(r.Students.Create(env.ctx, "Maryam", newStudent("Maryam"))), client.ErrUnknown)
	env.requireIdenticalAttempts(1)
}

func TestReplica_WaiterSeesRemoteOutcome(t *testing.T) {
	polling := []postgres.Option{postgres.WithoutListen(), postgres.PollEvery(20 * time.Millisecond)}
	for name, options := range map[string][]postgres.Option{"listening": nil, "polling": polling} {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			submitter := env.openReplicaOn(env.openStore(options...), client.WithoutDelivery())
			env.enqueueStudent(submitter, "Zaid")
			requireEqual(t, "state with nobody to deliver", env.getReceipt(submitter, "Zaid").State, client.Queued)
			requireEqual(t, "requests", len(env.srv.Requests()), 0)

			env.openReplicaOn(env.openStore(options...))
			requireNoError(t, submitter.Flush(env.ctx))
			created, err := submitter.Students.Create(env.ctx, "Maryam", newStudent("Maryam"))
			requireNoError(t, err)
			requireEqual(t, "id", created.ID, env.srv.Students()[1].ID)

			env.srv.Inject(waqartest.Status(422))
			requireErrorIs(t, errorOf(submitter.Students.Create(env.ctx, "Amr", newStudent("Amr"))), client.ErrRejected)
			requireNoError(t, env.ctx.Err())
			requireEqual(t, "students", env.studentNames(), "Zaid Maryam")
		})
	}
}

func TestReplica_DeduplicatesRefs(t *testing.T) {
	env := newTestEnv(t, waqartest.SeededFaults(1, 0.1))
	const students = 30
	replicas := []replica{env.openReplica(), env.openReplica(), env.openReplica()}
	var group sync.WaitGroup
	var stored atomic.Int32
	for _, r := range replicas {
		for i := range students {
			group.Go(func() {
				ref := fmt.Sprint("sis:", i)
				if receipt, err := r.Students.EnqueueCreate(env.ctx, ref, newStudent(ref)); err != nil {
					t.Error(err)
				} else if !receipt.Joined {
					stored.Add(1)
				}
			})
		}
	}
	group.Wait()
	requireNoError(t, replicas[0].Flush(env.ctx))
	requireEqual(t, "stored", stored.Load(), students)
	requireEqual(t, "students", len(env.srv.Students()), students)
	requireErrorIs(t, errorOf(replicas[1].Students.Create(env.ctx, "sis:0", newStudent("Another"))), client.ErrRefConflict)
}

func TestReplica_PreservesOrder(t *testing.T) {
	env := newTestEnv(t)
	replicas := []replica{env.openReplica(), env.openReplica(), env.openReplica()}
	waitForRequest, respond := env.blockFirstWrite(waqartest.LoseAnswer())
	env.enqueueStudent(replicas[0], "Maryam")
	waitForRequest()
	const patches = 20
	for i := range patches {
		id := client.Ref("Maryam")
		if i >= patches/2 { // the later half names her by id
			respond()
			id = client.IDOf(env.waitForOutcome(replicas[1], "Maryam").ID)
		}
		patch := client.StudentPatch{FullName: new(fmt.Sprint("name ", i))}
		requireNoError(t, errorOf(replicas[i%3].Students.EnqueueUpdate(env.ctx, id, patch)))
	}
	requireNoError(t, replicas[2].Flush(env.ctx))
	effects := env.srv.Effects()
	requireEqual(t, "effects", len(effects), 1+patches)
	for i, e := range effects[1:] {
		requireEqual(t, "patch", e.Body, fmt.Sprintf(`{"full_name":"name %d"}`, i))
	}
}

func TestReplica_SharesRateLimit(t *testing.T) {
	env := newTestEnv(t)
	first := env.openReplica()
	env.srv.Inject(waqartest.Status(429).RetryAfter("3600"))
	env.enqueueStudent(first, "Maryam")
	env.waitUntil("the quota is exceeded", func() bool { return env.isHeldBy(first, "Maryam", outbox.HoldQuota) })
	requireNoError(t, first.Close())

	second := env.openReplica()
	env.enqueueStudent(second, "Zaid")
	requireEqual(t, "held", env.isHeldBy(second, "Zaid", outbox.HoldQuota), true)
	requireEqual(t, "attempts while held", len(env.sentWrites()), 1)
	requireNoError(t, errorOf(env.openReplica(client.WithoutDelivery()).Writes.LiftWait(env.ctx, "Zaid", client.Decision{})))
	requireNoError(t, second.Flush(env.ctx))
	requireEqual(t, "students", len(env.srv.Students()), 2)
}

func (env *testEnv) isHeldBy(r replica, ref string, reason outbox.Reason) bool {
	env.Helper()
	hold := env.getReceipt(r, ref).Hold
	return hold != nil && hold.Reason == reason
}

func TestReplica_SharesAuthPause(t *testing.T) {
	env := newTestEnv(t)
	first, second := env.openReplica(), env.openReplica()
	env.srv.Inject(waqartest.Status(403).RetryAfter("3600"))
	requireErrorIs(t, errorOf(first.Students.Create(env.ctx, "Maryam", newStudent("Maryam"))), client.ErrAuth)

	env.enqueueStudent(second, "Zaid")
	requireNoError(t, errorOf(second.Sessions.Create(env.ctx, "lesson", client.NewSession{Date: today})))
	requireEqual(t, "held", env.isHeldBy(second, "Zaid", outbox.HoldPaused), true)
	requireEqual(t, "applied while one scope is paused", env.appliedOperations(), "createSession")

	requireNoError(t, errorOf(second.Writes.LiftWait(env.ctx, "Maryam", client.Decision{})))
	requireNoError(t, first.Flush(env.ctx))
	requireEqual(t, "students", len(env.srv.Students()), 2)
}

func TestLease_RenewedDuringSlowRequest(t *testing.T) {
	env := newTestEnv(t)
	const lease = 3 * time.Second // long enough that a loaded machine does not pass for a dead one
	first, second := env.openReplica(client.WithLease(lease)), env.openReplica(client.WithLease(lease))
	env.srv.Inject(waqartest.Stall(lease * 3 / 2))
	env.enqueueStudent(first, "Maryam")
	requireEqual(t, "attempts", env.waitForOutcome(second, "Maryam").Attempts, 1)
	env.requireIdenticalAttempts(1)
}

func TestReplica_IdleCommitsNothing(t *testing.T) {
	env := newTestEnv(t)
	fastPoll := postgres.PollEvery(5 * time.Millisecond)
	first, second := env.openReplicaOn(env.openStore(fastPoll)), env.openReplicaOn(env.openStore(fastPoll))
	requireNoError(t, errorOf(first.Students.Create(env.ctx, "Maryam", newStudent("Maryam"))))
	requireNoError(t, second.Flush(env.ctx))
	// xmax changes whenever the row is locked, even by a transaction that commits nothing.
	const lastLock = `SELECT xmax::text::bigint + xmin::text::bigint FROM waqar.schools`
	env.waitUntil("twenty polls go by with no lock taken", func() bool {
		before := env.queryInt(lastLock)
		time.Sleep(100 * time.Millisecond)
		return env.queryInt(lastLock) == before
	})
}

func TestSchool_Isolation(t *testing.T) {
	env := newTestEnv(t)
	other := newTestEnvAt(t, env.url)
	noor, huda := env.openReplicaOn(env.openStore(postgres.School("noor"))), other.openReplicaOn(env.openStore(postgres.School("الهدى'")))
	requireNoError(t, errorOf(noor.Students.Create(env.ctx, "sis:1", newStudent("Maryam"))))
	requireErrorIs(t, errorOf(huda.Writes.Get(env.ctx, "sis:1")), client.ErrNoSuchRef)
	requireNoError(t, errorOf(huda.Students.Create(env.ctx, "sis:1", newStudent("Zaid"))))
	requireEqual(t, "one school", env.studentNames(), "Maryam")
	requireEqual(t, "the other", other.studentNames(), "Zaid")

	status, err := noor.Writes.Status(env.ctx)
	requireNoError(t, err)
	requireEqual(t, "status", fmt.Sprint(status.School, status.Delivered), "noor1")

	tx := beginPgx(t, env.url, huda.store)
	requireErrorIs(t, errorOf(noor.Students.EnqueueCreate(env.ctx, "sis:2", newStudent("Amr"), client.In(tx.in))), client.ErrInvalid)
}

func TestSchool_ClientLabelMustMatch(t *testing.T) {
	env := newTestEnv(t)
	for _, label := range []string{"", "huda"} {
		_, err := client.OpenStore(env.srv.URL, env.srv.APIKey, env.openStore(postgres.School(label)), client.WithSchool("noor"))
		if !errors.Is(err, client.ErrPinned) || !strings.Contains(err.Error(), "postgres.School") {
			t.Errorf("with a store for %q: %v", label, err)
		}
	}
	env.openReplicaOn(env.openStore(postgres.School("noor")), client.WithSchool("noor"))
	env.openReplicaOn(env.openStore(postgres.School("noor")))
}
