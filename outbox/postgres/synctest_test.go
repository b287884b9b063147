package postgres_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func TestWithoutListen_FakeClock(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	for _, school := range []string{"first", "second"} {
		synctest.Test(t, func(t *testing.T) {
			env := newTestEnvAt(t, url, waqartest.InMemory())
			env.ctx = t.Context()
			open := func(option client.Option) replica {
				return env.openReplicaOn(env.openStore(postgres.School(school), postgres.WithoutListen(), postgres.PollEvery(time.Hour)), option)
			}
			open(client.WithHTTPClient(env.srv.HTTPClient()))
			synctest.Wait()
			env.enqueueStudent(open(client.WithoutDelivery()), "Maryam")
			synctest.Wait()
			requireEqual(t, "students before a poll", env.studentNames(), "")
			time.Sleep(3 * time.Hour)
			requireEqual(t, "students", env.studentNames(), "Maryam")
		})
	}
}
