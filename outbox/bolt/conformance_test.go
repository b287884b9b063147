package bolt_test

import (
	"path/filepath"
	"testing"

	"github.com/waqargo/waqar-go/internal/storetest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Subject {
		path := filepath.Join(t.TempDir(), "waqar.db")
		return storetest.Subject{Open: func() (outbox.Store, error) { return bolt.Open(path) }}
	})
}
