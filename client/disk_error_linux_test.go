package client_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// injectDiskError puts a device behind the outbox's file descriptor. The kernel then fails its writes
// with ENOSPC (/dev/full), or takes them and fails the sync (/dev/null).
func (env *testEnv) injectDiskError(device string) error {
	broken, err := os.OpenFile(device, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = broken.Close() }()
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); target == env.path {
			fd, _ := strconv.Atoi(entry.Name())
			return syscall.Dup3(int(broken.Fd()), fd, syscall.O_CLOEXEC)
		}
	}
	return fmt.Errorf("the outbox is not open: %w", err)
}

func (env *testEnv) addFreePages() {
	env.requireNoError(env.client.Close())
	env.client = nil
	db, err := bbolt.Open(env.path, 0o600, nil)
	env.requireNoError(err)
	for _, size := range []int{64 << 10, 0} {
		env.requireNoError(db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("padding"), make([]byte, size)) }))
	}
	env.requireNoError(db.Close())
	env.reopenClient()
	env.advanceTime(0)
}

func TestEnqueue_DiskError(t *testing.T) {
	for device, cause := range map[string]syscall.Errno{"/dev/full": syscall.ENOSPC, "/dev/null": syscall.EINVAL} {
		for name, moment := range map[string]struct {
			arrange  func(*testEnv)
			requests int
		}{
			"at enqueue": {func(env *testEnv) { env.requireNoError(env.injectDiskError(device)) }, 0},
			"at the mark": {func(env *testEnv) {
				env.server.Inject(waqartest.Status(429).RetryAfter("10"))
				env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, "sis:1", maryam))
				env.advanceTime(0)
				env.requireNoError(env.injectDiskError(device))
			}, 1},
			"at the 201": {func(env *testEnv) {
				env.server.OnApply(func(waqartest.Effect) {
					if err := env.injectDiskError(device); err != nil {
						env.Error(err)
					}
				})
			}, 1},
		} {
			t.Run(cause.Error()+" "+name, func(t *testing.T) {
				runWithFakeClock(t, func(env *testEnv) {
					// A device has no size, so bbolt cannot grow it: the next commits need free pages.
					env.addFreePages()
					moment.arrange(env)
					_, err := env.client.Students.Create(env.ctx, "sis:1", maryam)
					if cause == syscall.ENOSPC { // reopening the file drops the device, as if space were freed
						env.requireNoError(err)
						env.requireNoError(env.client.Health(env.ctx))
						env.requireSingleEffect()
						return
					}
					if moment.requests == 0 {
						env.requireErrorIs(err, client.ErrMaybeStored)
					} else {
						env.requireErrorIs(err, client.ErrPending)
					}
					requireEqual(env, "the error names the cause: "+err.Error(), strings.Contains(err.Error(), cause.Error()), true)
					env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:2", maryam)), client.ErrNotStored)
					env.advanceTime(time.Hour)
					requireEqual(env, "requests", len(env.writeRequests()), moment.requests)
					requireEqual(env, "unhealthy", env.client.Health(env.ctx) != nil && env.client.Close() != nil, true)

					env.client = nil
					env.reopenClient()
					env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "sis:1", maryam)))
					env.requireSingleEffect()
				})
			})
		}
	}
}
