package client_test

import (
	"context"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func (env *testEnv) requireFoundRefs(filter client.WriteFilter, expected string) {
	env.Helper()
	var refs []string
	for receipt, err := range env.client.Writes.Find(env.ctx, filter) {
		env.requireNoError(err)
		refs = append(refs, receipt.Ref)
	}
	requireEqual(env, "refs", strings.Join(refs, " "), expected)
}

func TestWritesFind_Format1(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("a bbolt file has the byte order of the machine that wrote it")
	}
	for _, isPruned := range []bool{false, true} {
		runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
			env.loadFormat1()
			if isPruned {
				// The simulator lacks the ids in the file, which a key that may read would take for another school.
				env.server.SetScopes(env.key, "students:write", "sessions:write", "attendance:write", "recitations:write")
				env.deliverFormat1()
				env.advanceTime(10 * day)
				requireEqual(env, "erased", env.requireState("lesson/2", client.Delivered).Erased, true)
				env.requireFoundRefs(client.WriteFilter{Student: client.IDOf(env.requireState("in-doubt", client.Delivered).ID)}, "in-doubt lesson/2")
			} else {
				env.reopenClient(client.WithoutDelivery())
			}
			env.requireFoundRefs(client.WriteFilter{Student: client.Ref("queued")}, "queued lesson/2 lesson/3")
			env.requireFoundRefs(client.WriteFilter{Session: client.Ref("lesson/1")}, "lesson/1 lesson/2 lesson/3 lesson/4")
		}, waqartest.APIKey(format1APIKey))
	}
}

// plainTxStore hides the optional interfaces of a store's read transactions.
type plainTxStore struct{ outbox.Store }

func (s plainTxStore) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return s.Store.View(ctx, func(tx outbox.Tx) error { return fn(struct{ outbox.Tx }{tx}) })
}

func TestWritesFind_StoreWithoutRefScanner(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.enqueueStudent("sis:delivered")
		env.enqueueStudent("other")
		env.flush()
		env.openStore = func() (outbox.Store, error) {
			store, err := bolt.Open(env.path)
			return plainTxStore{store}, err
		}
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudent("sis:queued")
		env.requireFoundRefs(client.WriteFilter{RefPrefix: "sis:"}, "sis:queued sis:delivered")
	})
}
