package engine

import (
	"sync"

	"github.com/waqargo/waqar-go/outbox"
)

// storeHandle is a store with its optional capabilities resolved. Each is nil if the store lacks it.
type storeHandle struct {
	outbox.Store
	shared     outbox.SharedStore
	file       outbox.FileStore
	prefetcher outbox.PrefetchStore
	labeled    outbox.SchoolStore
	verifier   outbox.VerifiableStore
	staging    outbox.StagingStore

	// mu keeps close from running during a use outside the dispatcher.
	mu       sync.RWMutex
	isClosed bool
}

func newStoreHandle(store outbox.Store) *storeHandle {
	h := &storeHandle{Store: store}
	h.shared, _ = store.(outbox.SharedStore)
	h.file, _ = store.(outbox.FileStore)
	h.prefetcher, _ = store.(outbox.PrefetchStore)
	h.labeled, _ = store.(outbox.SchoolStore)
	h.verifier, _ = store.(outbox.VerifiableStore)
	h.staging, _ = store.(outbox.StagingStore)
	return h
}

func (h *storeHandle) isShared() bool { return h.shared != nil }

// use runs fn unless the store is closed.
func (h *storeHandle) use(fn func() error) error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.isClosed {
		return outbox.ErrClosed
	}
	return fn()
}

func (h *storeHandle) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isClosed = true
	return h.Close()
}
