package engine

import (
	"testing"
	"time"

	"github.com/waqargo/waqar-go/internal/record"
)

func TestTransaction_ChangeWithoutEditFails(t *testing.T) {
	e := newTestEnv(t, false)
	e.insert("a", record.Request{})
	for name, change := range map[string]func(*transaction, *record.Record){
		"no edit":     func(_ *transaction, r *record.Record) { r.Urgent = true },
		"a late edit": func(tx *transaction, r *record.Record) { r.Urgent = true; tx.edit(r) },
		"after a scan": func(tx *transaction, r *record.Record) {
			tx.edit(r)
			tx.scan(record.Pending())
			r.Urgent = true
		},
	} {
		if _, err := e.tryUpdate(func(tx *transaction) { change(tx, tx.get("a")) }); err == nil {
			t.Errorf("%s: the transaction committed", name)
		}
	}
}

func TestTransaction_CommitsMetadataOnlyIfChanged(t *testing.T) {
	e := newTestEnv(t, false)
	committedAt := e.update(func(tx *transaction) { tx.meta.Cursors["a"] = 1 }).meta.CommittedAt
	e.now = e.now.Add(time.Hour)
	stored := e.update(func(*transaction) {}).meta
	requireEqual(e, "cursor", stored.Cursors["a"], 1)
	requireEqual(e, "time of the last commit", stored.CommittedAt, committedAt)
}
