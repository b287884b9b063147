package client_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestManager_ResumesEverySchoolAtStart(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		labels := []string{"north", "south", "../escape", "مدرسة النور"}
		env.storeBacklogs(5, labels...)
		requireEqual(env.testEnv, "requests from a manager that does not deliver", env.server.Counts().Requests, 0)
		env.server.Inject(waqartest.LoseAnswer().Times(3))
		env.startManager()
		env.waitForStudents(5, labels...)
	})
}

func TestManager_DeliversWhatAnotherProcessEnqueues(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		m := env.startManager()
		held := env.getClient(m, "held")
		time.Sleep(4 * testIdleTimeout)
		env.storeBacklogs(2, "held", "new")
		env.waitForStudents(2, "held", "new")
		env.requireNoError(held.Flush(env.ctx))
	})
}

func TestManager_StatusesOpenNoSchool(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		m := env.startManager()
		for _, label := range []string{"a-idle", "z-rejected"} {
			_, _ = env.getClient(m, label).Students.Create(env.ctx, "sis:1", maryam)
			env.server.Inject(waqartest.Status(422))
		}
		env.requireNoError(m.Close())
		env.storeBacklogs(3, "m-pending")

		db, err := env.openDatabase()
		env.requireNoError(err)
		inspector, err := client.NewManager(db, nil, client.WithoutDelivery())
		env.requireNoError(err)
		defer func() { env.requireNoError(inspector.Close()) }()
		labels, statuses := env.readStatuses(inspector)
		requireEqual(env.testEnv, "order", strings.Join(labels, " "), "z-rejected m-pending a-idle")
		requireEqual(env.testEnv, "queued", statuses["m-pending"].Status.Queued, 3)
		requireEqual(env.testEnv, "needs an operator", statuses["z-rejected"].NeedsPerson(), true)
		env.requireAccepted(env.getClient(inspector, "z-rejected").Writes.Cancel(env.ctx, "sis:1", client.Decision{}))
		env.requireNoError(inspector.Close())

		callCount := env.configCallCount("a-idle")
		m = env.startManager()
		env.readStatuses(m)
		env.waitUntil("the backlog is settled", func() bool { return env.readStatus(m, "m-pending").Status.Delivered == 2 })
		requireEqual(env.testEnv, "opens of the idle school", env.configCallCount("a-idle"), callCount)
	})
}

func (env *managerEnv) waitUntilFreed(c weak.Pointer[client.Client]) {
	env.Helper()
	env.waitUntil("the idle client is freed", func() bool {
		time.Sleep(testIdleTimeout)
		runtime.GC()
		return c.Value() == nil
	})
}

func TestManager_FreesIdleSchoolsAndKeepsHeldClientsWorking(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		m := env.startManager()
		held := env.getClient(m, "held")
		env.requireNoError(held.Close())
		outcomes := make(chan string, 1)
		go func() {
			_ = env.getClient(m, "subscribed").Writes.Subscribe(env.ctx, "test", func(r client.Receipt) error {
				outcomes <- r.Ref
				return errors.New("enough")
			})
		}()
		// A create would retain the client until its cached listing expires.
		student := env.school("dropped").AddStudent(client.NewStudent{FullName: "dropped"})
		env.requireNoError(errorOf(env.getClient(m, "dropped").Students.Update(env.ctx, student.ID, client.StudentPatch{Notes: client.Set("new")})))
		env.waitUntilFreed(weak.Make(env.getClient(m, "dropped")))

		env.requireNoError(errorOf(held.Students.Create(env.ctx, "sis:1", client.NewStudent{FullName: "held"})))
		requireEqual(env.testEnv, "the held client", env.getClient(m, "held"), held)
		env.enqueueStudents(m, "subscribed", "first", 1)
		requireEqual(env.testEnv, "outcome", <-outcomes, "first/1")
		env.enqueueStudents(m, "dropped", "second", 1)
		env.waitForStudents(1, "held", "subscribed")
		env.waitForStudents(2, "dropped")
	})
}

func TestManager_IdleSchoolReleasesItsFile(t *testing.T) {
	runManagerWithFakeClock(t, func(env *managerEnv) {
		c := env.getClient(env.startManager(), "north")
		env.advanceTime(time.Minute)
		env.requireNoError(errorOf(c.Writes.Status(env.ctx)))
		env.advanceTime(time.Minute)
		other, err := bolt.Open(c.Path())
		env.requireNoError(err)
		env.requireErrorIs(errorOf(c.Students.EnqueueCreate(env.ctx, "sis:1", maryam)), client.ErrLocked)
		env.requireNoError(other.Close())
		env.requireNoError(errorOf(c.Students.Create(env.ctx, "sis:1", maryam)))
		requireEqual(env.testEnv, "students", len(env.school("north").Students()), 1)
	})
}

func TestManager_NeverSendsAnotherSchoolsFile(t *testing.T) {
	runManagerWithFakeClock(t, func(env *managerEnv) {
		m := env.startManager()
		north := env.getClient(m, "north")
		env.advanceTime(time.Minute)
		env.storeBacklogs(1, "south")
		env.requireNoError(os.Rename(filepath.Join(env.directory, "south.db"), north.Path()))
		env.advanceTime(time.Minute)
		env.requireErrorIs(env.readStatus(m, "north").Err, client.ErrPinned)
		requireEqual(env.testEnv, "requests", env.server.Counts().Requests, 0)
	})
}

// silentDatabase reports no change, so only the manager's timers can resume a school.
type silentDatabase struct{ outbox.Database }

func (silentDatabase) WaitForChanges(ctx context.Context) ([]string, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestManager_ResumesAtDeadlines(t *testing.T) {
	runManagerWithFakeClock(t, func(env *managerEnv) {
		startManager := func() *client.Manager {
			db, err := env.openDatabase()
			env.requireNoError(err)
			return env.startManagerOn(silentDatabase{db})
		}
		m := startManager()
		env.server.Inject(waqartest.Status(503).RetryAfter("3600"))
		env.enqueueStudents(m, "delayed", "first", 1)
		env.advanceTime(time.Minute)
		runtime.GC()
		requireEqual(env.testEnv, "students before Retry-After", len(env.school("delayed").Students()), 0)
		env.advanceTime(2 * time.Hour)
		env.waitForStudents(1, "delayed")

		env.server.Inject(waqartest.Status(503).AfterApplying().RetryAfter(fmt.Sprint(20 * 24 * 3600)))
		env.enqueueStudents(m, "in-doubt", "first", 1)
		env.advanceTime(time.Minute)
		env.requireNoError(m.Close())
		m = startManager()
		env.advanceTime(9 * day)
		requireEqual(env.testEnv, "sending after the replay window", env.readStatus(m, "in-doubt").Status.Sending, 0)
		env.waitForStudents(1, "in-doubt")
		env.requireNoError(m.Close())

		request, err := env.getClient(env.startManager(client.WithoutDelivery()), "delayed").Writes.Request(env.ctx, "first/1")
		env.requireNoError(err)
		requireEqual(env.testEnv, "body after pruning", request.Body, "")
	})
}

func TestManager_TakesOverAnExpiredLease(t *testing.T) {
	runManagerOnPostgres(t, func(env *managerEnv) {
		db, err := env.openDatabase()
		env.requireNoError(err)
		release := make(chan struct{})
		env.server.Inject(waqartest.StallUntil(release))
		env.enqueueStudents(env.startManagerOn(db, client.WithLease(time.Second)), "north", "first", 1)
		env.waitUntil("the write is in flight", func() bool { return len(env.writeRequests()) == 1 })
		env.requireNoError(db.Close()) // the first replica can no longer store a result
		close(release)
		m := env.startManager()
		env.waitUntil("the write is replayed", func() bool { return env.readStatus(m, "north").Status.Delivered == 1 })
		env.waitForStudents(1, "north")
	})
}

func TestManager_IsolatesFailingSchools(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		failing := []string{"blocks", "fails", "panics"}
		env.storeBacklogs(2, append(failing, "corrupt", "revoked", "healthy")...)
		unblock := make(chan struct{})
		defer close(unblock)
		env.setConfigHook("blocks", func(*client.SchoolConfig) error { <-unblock; return nil })
		env.setConfigHook("fails", func(c *client.SchoolConfig) error { return errors.New("cannot decrypt " + c.APIKey) })
		env.setConfigHook("panics", func(c *client.SchoolConfig) error { panic(c.APIKey) })
		env.server.RevokeKey(env.school("revoked").APIKey)
		env.corruptOutbox("corrupt")

		m := env.startManager(client.WithOpenTimeout(2 * time.Second))
		env.waitForStudents(2, "healthy")
		env.requireErrorIs(env.readStatus(m, "corrupt").Err, client.ErrDamaged)
		env.waitUntil("the revoked key is paused", func() bool { return len(env.readStatus(m, "revoked").Status.Pauses) > 0 })
		for _, label := range failing {
			env.waitUntil(label+" is logged", func() bool { return strings.Contains(env.logs.String(), "school="+label+" cause") })
			err := env.readStatus(m, label).Err
			if err == nil || strings.Contains(env.logs.String()+err.Error(), env.school(label).APIKey) {
				env.Errorf("%s has the error %v, with the logs:\n%s", label, err, env.logs.String())
			}
			env.setConfigHook(label, nil)
		}
		env.waitForStudents(2, failing...)
		env.requireNoError(env.readStatus(m, "fails").Err)
		requireEqual(env.testEnv, "the engine's log has the label", strings.Contains(env.logs.String(), "school=revoked scope"), true)
	})
}

func (env *managerEnv) corruptOutbox(label string) {
	if env.directory != "" {
		env.requireNoError(os.Truncate(filepath.Join(env.directory, label+".db"), 10_000))
		return
	}
	conn, err := pgx.Connect(env.ctx, env.databaseURL)
	env.requireNoError(err)
	_, err = conn.Exec(env.ctx, `UPDATE waqar.schools SET meta = set_byte(meta, 10, get_byte(meta, 10) # 1) WHERE label = $1`, label)
	env.requireNoError(errors.Join(err, conn.Close(env.ctx)))
}

func TestManager_RemovesAndAddsSchools(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		m := env.startManager()
		removed := env.getClient(m, "north")
		env.requireNoError(m.RemoveSchool(env.ctx, "north"))
		env.requireErrorIs(errorOf(removed.Students.EnqueueCreate(env.ctx, "sis:1", maryam)), client.ErrClosed)
		env.storeBacklogs(1, "north", "south")
		env.waitForStudents(1, "south")
		status := env.readStatus(m, "north")
		requireEqual(env.testEnv, "removed with a queued write", status.IsRemoved && status.Status.Queued == 1, true)
		env.getClient(m, "north")
		env.waitForStudents(1, "north")

		env.setConfigHook("unknown", func(*client.SchoolConfig) error { return client.ErrUnknownSchool })
		env.requireErrorIs(errorOf(m.Client(env.ctx, "unknown")), client.ErrUnknownSchool)
		env.setConfigHook("missing", func(c *client.SchoolConfig) error {
			c.Options = []client.Option{client.WithExistingOutbox()}
			return nil
		})
		env.requireErrorIs(errorOf(m.Client(env.ctx, "missing")), fs.ErrNotExist)
		env.requireErrorIs(errorOf(m.Client(env.ctx, "North")), client.ErrInvalid)
		labels, _ := env.readStatuses(m)
		requireEqual(env.testEnv, "outboxes", len(labels), 2)
		env.requireNoError(m.Close())
		env.requireErrorIs(errorOf(m.Client(env.ctx, "north")), client.ErrClosed)
	})
}

func TestManager_EnqueuesInATransactionThatExhaustsThePool(t *testing.T) {
	runManagerOnPostgres(t, func(env *managerEnv) {
		config, err := pgxpool.ParseConfig(env.databaseURL)
		env.requireNoError(err)
		config.MaxConns = 1
		pool, err := pgxpool.NewWithConfig(env.ctx, config)
		env.requireNoError(err)
		env.Cleanup(pool.Close)
		db, err := postgres.OpenDatabase(env.ctx, pool)
		env.requireNoError(err)
		m := env.startManagerOn(db)
		env.requireNoError(pgx.BeginFunc(env.ctx, pool, func(tx pgx.Tx) error {
			c := env.getClient(m, "north")
			_, err := c.Students.EnqueueCreate(env.ctx, "sis:1", client.NewStudent{FullName: "north"}, client.In(db.Tx("north", tx)))
			env.waitUntilFreed(weak.Make(c))
			return err
		}))
		env.waitForStudents(1, "north")
	})
}

func TestManager_SharesOneLimitFairly(t *testing.T) {
	const limit, latency = 16, time.Second
	runManagerWithFakeClock(t, func(env *managerEnv) {
		var labels []string
		for i := range 20 {
			labels = append(labels, fmt.Sprint("backlog-", i))
		}
		env.storeBacklogs(15, labels...)
		m := env.startManager(client.WithTotalConcurrency(limit))
		caller := env.getClient(m, "caller")
		env.requireNoError(errorOf(caller.Students.Create(env.ctx, "first", maryam))) // includes the first listing
		for i := range 8 {
			env.advanceTime(latency / 3)
			start := time.Now()
			env.requireNoError(errorOf(caller.Students.Create(env.ctx, fmt.Sprint("sis:", i), maryam)))
			requireEqual(env.testEnv, "duration of a call", time.Since(start), latency)
			claimedCount := 0
			_, statuses := env.readStatuses(m)
			for _, status := range statuses {
				claimedCount += status.Status.Sending
			}
			if claimedCount > 2*limit {
				env.Errorf("%d writes are claimed for %d slots", claimedCount, limit)
			}
		}
		for _, label := range labels {
			if count := len(env.school(label).Students()); count < 2 || count > 12 {
				env.Errorf("%s has delivered %d writes, expected an equal share", label, count)
			}
		}
		env.advanceTime(time.Minute)
		env.waitForStudents(15, labels...)
		requests := env.server.Requests()
		for i := limit; i < len(requests); i++ {
			if requests[i].Time.Sub(requests[i-limit].Time) < latency {
				env.Fatalf("request %d exceeded the limit of %d in flight", i, limit)
			}
		}
	}, waqartest.Latency(latency))
}

func TestManager_WaitingSchoolsHoldNoSlots(t *testing.T) {
	runManagerWithFakeClock(t, func(env *managerEnv) {
		env.storeBacklogs(50, "slow-source", "low-quota")
		env.setConfigHook("slow-source", func(c *client.SchoolConfig) error {
			key := c.APIKey
			c.Options = []client.Option{client.WithCredentials(func(context.Context, string) (string, error) {
				time.Sleep(20 * time.Second)
				return key, nil
			})}
			return nil
		})
		env.setConfigHook("low-quota", func(c *client.SchoolConfig) error {
			c.Options = []client.Option{client.WithQuota(0.05)}
			return nil
		})
		m := env.startManager(client.WithTotalConcurrency(1))
		for i := range 6 {
			env.advanceTime(11 * time.Second)
			env.enqueueStudents(m, "healthy", fmt.Sprint("round-", i), 5)
			env.advanceTime(time.Second)
			requireEqual(env.testEnv, "students of the healthy school", len(env.school("healthy").Students()), 5*(i+1))
		}
		env.advanceTime(20 * time.Minute)
		env.waitForStudents(50, "slow-source", "low-quota")
	})
}

func TestManager_SchoolsShareConnections(t *testing.T) {
	env := newManagerEnv(t, time.Minute)
	env.directory = t.TempDir()
	target, err := url.Parse(env.server.URL)
	env.requireNoError(err)
	var connectionCount atomic.Int32
	proxy := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	proxy.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connectionCount.Add(1)
		}
	}
	proxy.Start()
	defer proxy.Close()
	m := env.startManager(client.WithHTTPClient(nil))
	for i := range 10 {
		label := fmt.Sprint("school-", i)
		env.setConfigHook(label, func(c *client.SchoolConfig) error { c.BaseURL = proxy.URL; return nil })
		env.requireNoError(errorOf(env.getClient(m, label).Students.Create(env.ctx, "sis:1", client.NewStudent{FullName: label})))
		env.waitForStudents(1, label)
	}
	if count := connectionCount.Load(); count > 3 {
		env.Errorf("10 schools opened %d connections", count)
	}
}

func TestNewManager_InvalidOptions(t *testing.T) {
	for name, option := range map[string]client.ManagerOption{
		"WithTotalConcurrency": client.WithTotalConcurrency(0), "WithIdleTimeout": client.WithIdleTimeout(0),
		"WithOpenTimeout": client.WithOpenTimeout(-1), "WithSchool": client.WithSchool("north"),
		"WithConcurrency": client.WithConcurrency(-1), "getSchoolConfig": client.WithConcurrency(1),
	} {
		db, err := bolt.OpenDirectory(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.NewManager(db, nil, option)
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, expected an error that names %s", err, name)
		}
	}
}
