package postgres_test

import (
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/internal/storetest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// newSubjects are schools in one database, so each case also shows that it sees nothing of the others.
func newSubjects(url string, begin driver, options ...postgres.Option) func(*testing.T) storetest.Subject {
	return func(t *testing.T) storetest.Subject {
		return storetest.Subject{
			Open: func() (outbox.Store, error) {
				return postgres.Open(t.Context(), url, append([]postgres.Option{postgres.School(t.Name())}, options...)...)
			},
			Begin: func(store outbox.Store) (outbox.Transaction, func(bool) error) {
				tx := begin(t, url, store.(*postgres.Store))
				return tx.in, tx.end
			},
		}
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	storetest.Run(t, newSubjects(url, beginPgx))
	t.Run("pgx, listening", func(t *testing.T) {
		if pgtest.IsPooled() {
			t.Skip("a pooler in transaction mode does not carry notifications")
		}
		storetest.RunShared(t, newSubjects(url, beginPgx, postgres.PollEvery(time.Hour)))
	})
	t.Run("one database", func(t *testing.T) {
		db := openDatabase(t, newPool(t, url, 4))
		newSubject := func(t *testing.T) storetest.Subject {
			subject := newSubjects(url, beginPgx)(t)
			subject.Open = func() (outbox.Store, error) { return db.OpenSchool(t.Context(), t.Name()) }
			return subject
		}
		storetest.Run(t, newSubject)
		storetest.RunShared(t, newSubject)
	})
	t.Run("sql, polling", func(t *testing.T) {
		storetest.RunShared(t, newSubjects(url, beginSQL, postgres.WithoutListen(), postgres.PollEvery(20*time.Millisecond)))
	})
}
