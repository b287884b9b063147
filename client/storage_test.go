package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func (env *testEnv) readOutboxFile() []byte {
	env.Helper()
	data, err := os.ReadFile(env.path)
	env.requireNoError(err)
	return data
}

// failAfterCommitStore reports a failure for a commit that is on disk, as a failed sync can.
type failAfterCommitStore struct {
	outbox.Store
	shouldFail *atomic.Bool
}

func (s failAfterCommitStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	err := s.Store.Update(ctx, fn)
	if err != nil || !s.shouldFail.Load() {
		return err
	}
	return errors.New("sync failed")
}

func TestEnqueue_FailedCommitIsPersisted(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.closeClient()
		store, err := bolt.Open(env.path)
		env.requireNoError(err)
		var shouldFail atomic.Bool
		c, err := client.OpenStore(env.server.URL, env.key, failAfterCommitStore{store, &shouldFail}, env.clientOptions()...)
		env.requireNoError(err)
		env.advanceTime(0)
		shouldFail.Store(true)
		env.requireErrorIs(errorOf(c.Students.Create(env.ctx, "sis:1", maryam)), client.ErrMaybeStored)
		env.advanceTime(time.Hour)
		requireEqual(env, "requests", len(env.writeRequests()), 0)
		requireEqual(env, "Close reports it", c.Close() != nil, true)

		env.reopenClient()
		again, err := env.client.Students.Create(env.ctx, "sis:1", maryam)
		env.requireNoError(err)
		requireEqual(env, "Joined", again.Receipt.Joined, true)
		env.requireSingleEffect()
	})
}

func TestCorruption_FileIsRefusedUnmodified(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudents("class", 100)
		env.closeClient()
		original := env.readOutboxFile()
		for name, corrupt := range map[string][]byte{
			"empty":                  {},
			"truncated to 100 bytes": original[:100],
			"truncated to 2 pages":   original[:8192],
			"truncated to 5 pages":   original[:20480],
			"not a store":            bytes.Repeat([]byte("text\n"), 10_000),
			"zeroed":                 make([]byte, len(original)),
			"changed body":           bytes.ReplaceAll(original, []byte("class name 42"), []byte("class name 43")),
			"changed ref":            bytes.ReplaceAll(original, []byte("class/42"), []byte("class/4x")),
			"one meta page":          slices.Concat(original[:4096+64], []byte{^original[4096+64]}, original[4096+65:]),
		} {
			env.requireNoError(os.WriteFile(env.path, corrupt, 0o600))
			_, err := env.openClient()
			if !errors.Is(err, client.ErrDamaged) || !strings.Contains(err.Error(), env.path) {
				env.Fatalf("%s: %v", name, err)
			}
			requireEqual(env, name+" is unmodified", bytes.Equal(env.readOutboxFile(), corrupt), true)
		}
		requireEqual(env, "requests", len(env.server.Requests()), 0)
	})
}

// Whichever byte changes, the file is refused or holds exactly what was stored.
func TestCorruption_AnyChangedByte(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudents("class", 20)
		env.requireNoError(env.client.Compact(env.ctx))
		dumpWrites := func(c *client.Client) (text string) {
			for receipt, err := range c.Writes.List(env.ctx) {
				request, requestErr := c.Writes.Request(env.ctx, receipt.Ref)
				text += fmt.Sprintln(receipt.State, err, request, requestErr)
			}
			return text
		}
		expected := dumpWrites(env.client)
		env.closeClient()
		original, refusedCount := env.readOutboxFile(), 0
		for offset := range len(bytes.TrimRight(original, "\x00")) {
			// Test every byte of a page header, which holds the offsets, and a sample of the others.
			if offset%4096 >= 48 && (offset%23 != 0 || original[offset] == 0) {
				continue
			}
			corrupt := slices.Clone(original)
			corrupt[offset] ^= 1 << (offset % 8)
			env.requireNoError(os.WriteFile(env.path, corrupt, 0o600))
			c, err := env.openClient(client.WithoutDelivery())
			if err != nil {
				refusedCount++
				expectedErr := client.ErrDamaged
				if bytes.HasSuffix(original[:offset], []byte("layout")) && corrupt[offset] > '1' && corrupt[offset] <= '9' {
					expectedErr = client.ErrNewerFormat // the layout version has no checksum
				}
				env.requireErrorIs(err, expectedErr)
				requireEqual(env, "unmodified", bytes.Equal(env.readOutboxFile(), corrupt), true)
				continue
			}
			requireEqual(env, fmt.Sprint("contents after changing byte ", offset), dumpWrites(c), expected)
			env.requireNoError(c.Close())
		}
		requireEqual(env, "some were refused", refusedCount > 100, true)
	})
}

func TestCorruption_WhileOpenIsNeverSent(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Offline()
		env.enqueueStudent("sis:1")
		env.advanceTime(0)
		file, err := os.OpenFile(env.path, os.O_WRONLY, 0)
		env.requireNoError(err)
		env.requireNoError(errorOf(file.Write(bytes.ReplaceAll(env.readOutboxFile(), []byte("Student sis"), []byte("Stodent sis")))))
		env.requireNoError(file.Close())
		env.requireNoError(env.server.Online())
		env.advanceTime(time.Hour)
		requireEqual(env, "requests", len(env.writeRequests()), 0)
		env.requireErrorIs(env.client.Health(env.ctx), client.ErrDamaged)
	})
}

func TestRestore_Backup(t *testing.T) {
	for name, windowExpired := range map[string]bool{"within the window": false, "past the window": true} {
		t.Run(name, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				backup := filepath.Join(env.TempDir(), "backup.db")
				env.server.Offline()
				env.enqueueStudent("sis:1")
				env.advanceTime(0)
				env.requireNoError(env.client.Backup(backup))
				env.requireErrorIs(env.client.Backup(backup), fs.ErrExist)
				env.requireNoError(env.server.Online())
				env.flush()
				env.closeClient()
				env.advanceTime(time.Hour)
				if windowExpired {
					env.advanceTime(env.replayWindow)
				}

				env.requireErrorIs(client.Restore(backup, env.path), fs.ErrExist)
				env.requireErrorIs(client.Restore(env.path, env.path+".copy"), client.ErrInvalid)
				env.requireNoError(os.Remove(env.path))
				env.requireNoError(client.Restore(backup, env.path))
				env.reopenClient()
				_, err := env.client.Writes.Wait(env.ctx, "sis:1")
				if windowExpired || env.isAPI360() {
					env.requireErrorIs(err, client.ErrUnknown)
				} else {
					env.requireNoError(err)
				}
				env.requireSingleEffect()

				env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:2", maryam)), client.ErrPending, client.ErrNeedsPerson)
				env.reopenClient()
				env.advanceTime(time.Hour)
				env.requireHold("sis:2", client.Queued, "restore")
				env.requireNoError(errorOf(env.client.Students.Update(env.ctx, env.addStudent(), client.StudentPatch{Notes: client.Set("x")})))
				env.requireNoError(env.client.Writes.AcknowledgeRestore(env.ctx, client.Decision{}))
				env.requireAccepted(env.client.Writes.Wait(env.ctx, "sis:2"))
				requireEqual(env, "applied", env.appliedOperations(), "createStudent updateStudent createStudent")
			})
		})
	}
}

// Replaying a backup's batch must not repeat or undo any write delivered after the backup.
func TestRestore_SessionBatch(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		backup := filepath.Join(env.TempDir(), "backup.db")
		env.reopenClient(client.WithoutDelivery())
		env.enqueueSessionBatch("lesson")
		env.requireNoError(env.client.Backup(backup))
		env.reopenClient()
		env.flush()
		env.closeClient()
		env.requireNoError(os.Rename(backup, env.path))
		env.reopenClient()
		err := env.client.Flush(env.ctx)
		if env.isAPI360() {
			env.requireErrorIs(err, client.ErrNeedsPerson)
		} else {
			env.requireNoError(err)
		}
		requireEqual(env, "applied", env.appliedOperations(), sessionBatchOperations)
	})
}

// Under api360 a 403 changes the idempotency key, and the backup has only the old one.
func TestRestore_DeniedSinceBackup(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		backup := filepath.Join(env.TempDir(), "backup.db")
		env.reopenClient(client.WithoutDelivery())
		env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, "sis:1", client.NewStudent{FullName: "مريم", ExternalID: new("1")}))
		env.requireNoError(env.client.Backup(backup))
		env.server.Inject(waqartest.Status(403))
		env.reopenClient()
		env.advanceTime(time.Minute)
		env.closeClient()
		env.requireNoError(os.Rename(backup, env.path))
		env.reopenClient()
		env.flush()
		requireEqual(env, "applied", env.appliedOperations(), "createStudent")
		requireEqual(env, "id", env.requireState("sis:1", client.Delivered).ID, env.server.Students()[0].ID.String())
	})
}

func TestCompact_RemovesInterruptedRestore(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		tempPath := filepath.Join(filepath.Dir(env.path), "."+filepath.Base(env.path)+".new-123")
		env.requireNoError(os.WriteFile(tempPath, []byte("bodies"), 0o600))
		env.requireNoError(env.client.Compact(env.ctx))
		env.requireErrorIs(errorOf(os.Stat(tempPath)), fs.ErrNotExist)
	})
}

func TestCompact_FileSizeTracksRetainedData(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	runWithFakeClock(t, func(env *testEnv) {
		const rounds, perRound, retainedBytesPerWrite = 20, 50, 600
		notes := strings.Repeat("private ", 200)
		student := client.NewStudent{FullName: "M", Notes: &notes}
		for round := range rounds {
			b := env.client.Batch(fmt.Sprint("round-", round))
			for range perRound {
				b.CreateStudent(student)
			}
			env.requireNoError(errorOf(b.Enqueue(env.ctx)))
			env.flush()
			env.advanceTime(env.replayWindow - time.Minute)
			key := []byte(env.writeRequests()[round*perRound].Key)
			requireEqual(env, "the key is kept for the window", bytes.Contains(env.readOutboxFile(), key), true)

			env.advanceTime(day + 2*time.Hour)
			file := env.readOutboxFile()
			requireEqual(env, "a key or body remains", bytes.Contains(file, key) || bytes.Contains(file, []byte("private")), false)
			if limit := 256<<10 + (round+1)*perRound*retainedBytesPerWrite; len(file) > limit {
				env.Fatalf("round %d: the file has %d bytes, expected at most %d", round, len(file), limit)
			}
		}
		env.reopenClient()
		again, err := env.client.Students.Create(env.ctx, "round-0/1", student)
		env.requireNoError(err)
		requireEqual(env, "deduplicated against an erased write", again.Receipt.Joined && again.Receipt.Erased && !again.ID.IsZero(), true)
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "round-0/1", maryam)), client.ErrRefConflict)
		requireEqual(env, "students", len(env.server.Students()), rounds*perRound)
	})
}

func TestCompact_ProcessKilled(t *testing.T) {
	for _, step := range []string{"compact:written", "compact:renamed"} {
		t.Run(step, func(t *testing.T) {
			runOverTCP(t, func(env *testEnv) {
				env.clockOffset.Store(int64(-30 * day))
				env.reopenClient()
				env.enqueueStudents("old", 20)
				env.flush()
				env.reopenClient(client.WithoutDelivery())
				env.enqueueStudents("new", 20)
				env.closeClient()
				env.clockOffset.Store(0)

				env.startSubprocess(step).kill()
				env.reopenClient()
				env.flush()
				env.requireNoError(env.client.Verify(env.ctx))
				env.enqueueStudents("old", 20)
				env.closeClient()
				requireEqual(env, "students", len(env.server.Students()), 40)
				requireEqual(env, "an erased body remains", bytes.Contains(env.readOutboxFile(), []byte("old name")), false)
				files, err := os.ReadDir(filepath.Dir(env.path))
				env.requireNoError(err)
				requireEqual(env, "files", len(files), 1)
			})
		})
	}
}
