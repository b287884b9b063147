package manager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// reopeningFile is a school's file that is closed while its engine is suspended, so that an idle
// school has no descriptor, lock or memory map. Any use opens it again.
type reopeningFile struct {
	database outbox.Database
	label    string
	// onReopen resumes the engine, whose next suspension closes the file again.
	onReopen func()

	// mu is held for reading during each use, and for writing to change the fields below.
	mu sync.RWMutex
	// file is nil while released, and identity is then what it must have when it is reopened.
	file     outbox.FileStore
	identity fileIdentity
	isClosed bool
}

// fileIdentity is what an engine reads only when it is opened. An encrypted file shows no secret;
// the engine itself detects that one was replaced.
type fileIdentity struct{ secret, url, profile, school string }

func readIdentity(ctx context.Context, store outbox.Store) (identity fileIdentity, err error) {
	err = store.View(ctx, func(tx outbox.Tx) error {
		data, err := tx.Meta()
		if err != nil {
			return err
		}
		m, err := record.DecodeSummary(data)
		if err == nil {
			identity = fileIdentity{m.Secret, m.URL, m.Profile, m.School}
		}
		return err
	})
	return identity, err
}

// release closes the file unless it is in use, and reports whether it is now closed.
func (f *reopeningFile) release() bool {
	if !f.mu.TryLock() {
		return false
	}
	defer f.mu.Unlock()
	if f.file == nil {
		return true
	}
	identity, err := readIdentity(context.Background(), f.file)
	if err != nil {
		return false // the engine's next commit reports the cause
	}
	_ = f.file.Close() // every commit has been synced
	f.file, f.identity = nil, identity
	return true
}

func (f *reopeningFile) reopen(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.isClosed:
		return outbox.ErrClosed
	case f.file != nil:
		return nil
	}
	file, err := f.openExisting(ctx)
	if err != nil {
		return err
	}
	identity, err := readIdentity(ctx, file)
	if err == nil && identity != f.identity {
		err = fmt.Errorf("%w: its file was replaced or moved while the school was idle", outbox.ErrPinned)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	f.file = file
	f.onReopen()
	return nil
}

// openExisting marks an error as transient, such as another process's lock, unless the data is gone.
func (f *reopeningFile) openExisting(ctx context.Context) (outbox.FileStore, error) {
	var store outbox.Store
	err := checkExists(ctx, f.database, f.label)
	if err == nil {
		store, err = f.database.OpenSchool(ctx, f.label)
	}
	switch {
	case err == nil:
		return store.(outbox.FileStore), nil
	case errors.Is(err, outbox.ErrDamaged), errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", outbox.ErrUnavailable, err)
}

func (f *reopeningFile) use(ctx context.Context, fn func(outbox.FileStore) error) error {
	f.mu.RLock()
	for f.file == nil {
		f.mu.RUnlock()
		if err := f.reopen(ctx); err != nil {
			return err
		}
		f.mu.RLock()
	}
	defer f.mu.RUnlock()
	return fn(f.file)
}

func (f *reopeningFile) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	return f.use(ctx, func(file outbox.FileStore) error { return file.Update(ctx, fn) })
}

func (f *reopeningFile) View(ctx context.Context, fn func(outbox.Tx) error) error {
	return f.use(ctx, func(file outbox.FileStore) error { return file.View(ctx, fn) })
}

func (f *reopeningFile) Compact() error { return f.use(context.Background(), outbox.FileStore.Compact) }

func (f *reopeningFile) Verify(ctx context.Context) error {
	return f.use(ctx, func(file outbox.FileStore) error { return file.Verify(ctx) })
}

func (f *reopeningFile) Backup(path string, stamp func(meta []byte) ([]byte, error)) error {
	return f.use(context.Background(), func(file outbox.FileStore) error { return file.Backup(path, stamp) })
}

func (f *reopeningFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.file
	f.file, f.isClosed = nil, true
	if file == nil {
		return nil
	}
	return file.Close()
}
