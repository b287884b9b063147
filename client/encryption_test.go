package client_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func newKeyLine() string {
	key := make([]byte, 32)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key) + "\n"
}

var oldKey, newKey = newKeyLine(), newKeyLine()

func parseKeys(lines string) client.KeyWrapper {
	keys, err := client.ParseEncryptionKeys([]byte(lines))
	if err != nil {
		panic(err)
	}
	return keys
}

func withKeys(lines string) client.Option { return client.WithEncryption(parseKeys(lines)) }

// runInRealTime runs a test with no client open yet. The store is not wrapped, so it keeps all its capabilities.
func runInRealTime(t *testing.T, isPostgres bool, test func(*storeEnv)) {
	env := &storeEnv{}
	if isPostgres {
		env.databaseURL = pgtest.URL(t)
	}
	env.testEnv = newTestEnv(t, client.ProfileWaqar)
	var cancel context.CancelFunc
	env.ctx, cancel = context.WithTimeout(env.ctx, time.Minute)
	defer cancel()
	env.openStore = func() (outbox.Store, error) {
		if isPostgres {
			return postgres.Open(env.ctx, env.databaseURL)
		}
		return bolt.Open(env.path)
	}
	test(env)
}

func runOnBothStoresInRealTime(t *testing.T, test func(*storeEnv)) {
	t.Run("file", func(t *testing.T) { runInRealTime(t, false, test) })
	t.Run("postgres", func(t *testing.T) { runInRealTime(t, true, test) })
}

// readAtRest returns the file, or the output of pg_dump.
func (env *storeEnv) readAtRest() []byte {
	env.Helper()
	if env.databaseURL == "" {
		return env.readOutboxFile()
	}
	program, err := exec.LookPath("pg_dump")
	if err != nil {
		env.Skip("pg_dump is not installed")
	}
	dump, err := exec.CommandContext(env.ctx, program, "--data-only", env.databaseURL).Output()
	env.requireNoError(err)
	return dump
}

// requireMarkers checks that data has all of markers or none, as text or as the hex of a dump.
func (env *testEnv) requireMarkers(data []byte, isExpected bool, markers ...string) {
	env.Helper()
	for _, marker := range markers {
		isFound := bytes.Contains(data, []byte(marker)) || bytes.Contains(data, []byte(hex.EncodeToString([]byte(marker))))
		requireEqual(env, fmt.Sprintf("the stored bytes contain %q", marker), isFound, isExpected)
	}
}

// plantStudent stores a marker in every field of a student's writes, and returns the markers. The
// writes are delivered, except for one that is rejected and one that is cancelled.
func (env *testEnv) plantStudent(ref, name string, session client.ID) (markers []string) {
	env.Helper()
	mark := func(field string) *string {
		markers = append(markers, name+"-"+field)
		return new(name + "-" + field)
	}
	phone, birthDate := fmt.Sprintf("+9665512%05d", name[0]), time.Date(2015, 3, int(name[0])%28+1, 0, 0, 0, 0, time.UTC)
	markers = append(markers, phone, birthDate.Format(time.DateOnly))
	firstRequest, c, student := len(env.writeRequests()), env.client, client.Ref(ref)
	env.requireAccepted(c.Students.EnqueueCreate(env.ctx, ref, client.NewStudent{FullName: *mark("name"), ExternalID: mark("external"),
		GuardianName: mark("guardian"), GuardianPhone: &phone, DateOfBirth: new(client.DateOf(birthDate)), Notes: mark("notes")}, client.Header("X-Note", *mark("header"))))
	recitation := newRecitation(student, 3)
	recitation.Notes = mark("recitation")
	env.requireAccepted(c.Recitations.EnqueueCreate(env.ctx, ref+":recitation", session, recitation))
	env.requireNoError(errorOf(c.Attendance.Put(env.ctx, session, []client.AttendanceRecord{{StudentID: student, Status: client.Absent, Note: mark("row")}})))

	byID := client.IDOf(env.requireState(ref, client.Delivered).ID)
	for _, suffix := range []string{"rejected", "cancelled"} {
		env.server.Inject(waqartest.APIError(422, "validation_failed", waqartest.Detail{Field: "full_name", Message: *mark(suffix + "-message")}))
		env.requireErrorIs(errorOf(c.Students.Update(env.ctx, byID, client.StudentPatch{FullName: mark(suffix)}, client.Named(ref+":"+suffix))), client.ErrRejected)
	}
	env.requireAccepted(c.Writes.Cancel(env.ctx, ref+":cancelled", client.Decision{Why: *mark("reason")}))
	for _, request := range env.writeRequests()[firstRequest:] {
		markers = append(markers, request.Key)
	}
	return markers
}

// plantMarkers adds the outbox's own secrets to plantStudent's markers, and closes the client.
func (env *storeEnv) plantMarkers() []string {
	env.Helper()
	lesson := client.SessionState{Session: client.NewSession{Date: today, Title: new("lesson-title")}}
	env.requireNoError(errorOf(env.client.Sessions.Sync(env.ctx, "lesson", lesson)))
	markers := env.plantStudent("sis:1", "maryam", client.Ref("lesson"))
	env.requireNoError(env.client.Writes.Pause(env.ctx, client.Decision{Why: "pause-reason", Actor: "pause-actor"}))
	env.closeClient()
	return append(markers, "lesson-title", "pause-reason", "pause-actor")
}

// updateStore changes the store of a closed client, without a key.
func (env *storeEnv) updateStore(change func(outbox.Tx) error) {
	env.Helper()
	store, err := env.openStore()
	env.requireNoError(err)
	env.requireNoError(errors.Join(store.Update(env.ctx, change), store.Close()))
}

func (env *storeEnv) readStored(ref string) (meta, data []byte) {
	env.updateStore(func(tx outbox.Tx) error {
		stored, metaErr := tx.Meta()
		found, err := tx.Get([]string{ref})
		meta, data = bytes.Clone(stored), bytes.Clone(found[0])
		return errors.Join(metaErr, err)
	})
	return meta, data
}

func (env *testEnv) requireKeyError(options ...client.Option) {
	env.Helper()
	err := errorOf(env.openClient(options...))
	env.requireErrorIs(err, client.ErrEncryptionKey)
	env.requireErrorIsNot(err, client.ErrDamaged, client.ErrNewerFormat)
}

func TestEncryption_NoMarkerAtRest(t *testing.T) {
	runOnBothStoresInRealTime(t, func(env *storeEnv) {
		env.reopenClient(withKeys(oldKey))
		markers := env.plantMarkers()
		env.requireMarkers(env.readAtRest(), false, markers...)
		env.requireMarkers(env.readAtRest(), true, "sis:1")

		env.reopenClient(withKeys(oldKey))
		env.requireNoError(env.client.Verify(env.ctx))
		status := env.status()
		requireEqual(env.testEnv, "status", fmt.Sprint(status.Encrypted, status.Rekeying, status.PauseReason), "true falsepause-reason")
		requireEqual(env.testEnv, "name on the server", env.server.Students()[0].FullName, "maryam-name")
		if env.databaseURL != "" {
			return
		}
		env.requireNoError(env.client.Backup(env.path + ".backup"))
		backup, err := os.ReadFile(env.path + ".backup")
		env.requireNoError(err)
		env.requireMarkers(backup, false, markers...)

		env.closeClient()
		env.requireErrorIs(client.Restore(env.path, env.path+".copy"), client.ErrInvalid)
		env.requireNoError(client.Restore(env.path+".backup", env.path+".restored"))
		env.path += ".restored"
		env.requireKeyError()
		env.reopenClient(withKeys(oldKey))
		requireEqual(env.testEnv, "the restore is detected", env.status().RestoredTo.IsZero(), false)
		env.requireState("sis:1:rejected", client.Rejected)
	})
}

func TestEncryption_KeyErrorsChangeNothing(t *testing.T) {
	runOnBothStoresInRealTime(t, func(env *storeEnv) {
		env.reopenClient(client.WithoutDelivery())
		env.enqueueStudent("sis:1")
		env.closeClient()
		requireUnchanged := func(options ...client.Option) {
			meta, data := env.readStored("sis:1")
			env.requireKeyError(options...)
			metaAfter, dataAfter := env.readStored("sis:1")
			requireEqual(env.testEnv, "the store is unchanged", bytes.Equal(meta, metaAfter) && bytes.Equal(data, dataAfter), true)
		}
		requireUnchanged(withKeys(oldKey))

		env.reopenClient(client.WithoutDelivery(), withKeys(oldKey), client.WithEncryptExisting())
		env.closeClient()
		requireUnchanged()
		requireUnchanged(withKeys(newKey))
		requireUnchanged(withKeys(newKey), client.WithEncryptExisting())
		env.requireErrorIs(errorOf(env.openClient(client.WithEncryption(nil))), client.ErrInvalid)
		env.requireErrorIs(errorOf(env.openClient(client.WithEncryptExisting())), client.ErrInvalid)
		requireEqual(env.testEnv, "requests", len(env.server.Requests()), 0)

		// The rekey has not run, so this record is still plaintext.
		env.reopenClient(withKeys(oldKey))
		requireEqual(env.testEnv, "rekeying", env.status().Rekeying, true)
		env.flush()
		env.requireSingleEffect()
	})
}

func TestEncryption_ReplacedRecordsAreRefused(t *testing.T) {
	plaintext := (&record.Record{Ref: "sis:1", Number: 1, Version: 2, State: outbox.Queued}).AppendEncoded(nil)
	for _, name := range []string{"plaintext", "another write", "another outbox"} {
		t.Run(name, func(t *testing.T) {
			runInRealTime(t, false, func(env *storeEnv) {
				var replacement []byte
				for _, source := range []string{"another outbox", "another write"} {
					env.discardOutbox()
					env.reopenClient(client.WithoutDelivery(), withKeys(oldKey))
					env.enqueueStudent("sis:1")
					env.enqueueStudent("sis:2")
					env.closeClient()
					if source == name {
						_, replacement = env.readStored(map[string]string{"another outbox": "sis:1", "another write": "sis:2"}[source])
					}
				}
				if replacement == nil {
					replacement = plaintext
				}
				env.updateStore(func(tx outbox.Tx) error {
					return tx.Put([]outbox.Row{{Ref: "sis:1", Number: 1, Version: 2, Data: replacement}})
				})
				env.reopenClient(client.WithoutDelivery(), withKeys(oldKey))
				env.requireErrorIs(errorOf(env.client.Writes.Get(env.ctx, "sis:1")), client.ErrDamaged)
				env.requireErrorIs(env.client.Verify(env.ctx), client.ErrDamaged)
				env.reopenClient(withKeys(oldKey))
				env.requireErrorIs(env.client.Flush(env.ctx), client.ErrDamaged)
				requireEqual(env.testEnv, "requests", len(env.server.Requests()), 0)
			})
		})
	}
}

// testKMS counts its calls, and fails while isDown.
type testKMS struct {
	client.KeyWrapper
	isDown    atomic.Bool
	callCount atomic.Int32
}

func (k *testKMS) UnwrapKey(ctx context.Context, wrapped []byte) ([]byte, error) {
	k.callCount.Add(1)
	if k.isDown.Load() {
		return nil, errors.New("token kms-secret expired")
	}
	return k.KeyWrapper.UnwrapKey(ctx, wrapped)
}

func TestEncryption_KeyManagementService(t *testing.T) {
	runInRealTime(t, true, func(env *storeEnv) {
		kms := &testKMS{KeyWrapper: parseKeys(oldKey)}
		env.reopenClient(client.WithEncryption(kms))
		env.enqueueStudents("a", 20)
		env.flush()
		requireEqual(env.testEnv, "calls", kms.callCount.Load(), 1)

		kms.isDown.Store(true)
		err := errorOf(env.openClient(client.WithEncryption(kms)))
		env.requireErrorIs(err, client.ErrEncryptionKey, client.ErrUnavailable)
		requireEqual(env.testEnv, "the error quotes the service", strings.Contains(err.Error(), "kms-secret"), false)

		// The open client needs the service for the new data key, and recovers with it.
		other, err := env.openClient(withKeys(oldKey), client.WithoutDelivery())
		env.requireNoError(err)
		env.requireNoError(errors.Join(other.Rekey(env.ctx), other.Close()))
		env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, "sis:1", maryam)), client.ErrUnavailable)
		kms.isDown.Store(false)
		env.createStudent("sis:1", maryam, client.Delivered)
		env.requireStudentCount(21)
	})
}

func TestParseEncryptionKeys_InvalidInput(t *testing.T) {
	for text, expected := range map[string]string{"": "empty", "\r\n\r\n": "empty", oldKey + "secret!": "line 2 is not base64", "c2VjcmV0": "line 1 has 6 bytes"} {
		_, err := client.ParseEncryptionKeys([]byte(text))
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
	if printed := fmt.Sprintf("%v %#v", parseKeys(oldKey), parseKeys(oldKey)); strings.Contains(printed, "0x") || strings.Count(printed, "data key") != 2 {
		t.Errorf("printing keys gives %s", printed)
	}
}

func TestRekey_EncryptsAndRotates(t *testing.T) {
	runOnBothStoresInRealTime(t, func(env *storeEnv) {
		env.reopenClient()
		env.enqueueStudents("many", 600)
		env.flush()
		markers := env.plantMarkers()
		stored, _ := env.readStored("sis:1")
		meta, err := record.DecodeMetadata(stored)
		env.requireNoError(err)
		markers = append(markers, meta.Secret)
		env.requireMarkers(env.readAtRest(), true, markers...)

		env.reopenClient(withKeys(oldKey), client.WithEncryptExisting())
		env.requireNoError(env.client.Rekey(env.ctx))
		env.closeClient()
		env.requireMarkers(env.readAtRest(), false, markers...)
		_, oldCiphertext := env.readStored("sis:1")

		env.reopenClient(withKeys(newKey + oldKey))
		env.requireNoError(env.client.Rekey(env.ctx))
		env.closeClient()
		env.requireMarkers(env.readAtRest(), false, string(oldCiphertext[:64]))
		env.requireKeyError(withKeys(oldKey))

		env.reopenClient(withKeys(newKey))
		env.requireNoError(env.client.Verify(env.ctx))
		env.requireNoError(env.client.Writes.Unpause(env.ctx))
		env.enqueueStudents("many", 600)
		requireEqual(env.testEnv, "pending writes after a resubmission", env.status().Queued, 0)
		env.requireStudentCount(601)
	})
}

// A transaction that staged its write under the previous key must not commit after that key is discarded.
func TestRekey_OpenReplicaAndTransaction(t *testing.T) {
	runInRealTime(t, true, func(env *storeEnv) {
		env.reopenClient(withKeys(oldKey))
		store, err := postgres.Open(env.ctx, env.databaseURL)
		env.requireNoError(err)
		replica, err := client.OpenStore(env.server.URL, env.key, store, env.clientOptions(withKeys(newKey+oldKey))...)
		env.requireNoError(err)
		defer func() { env.requireNoError(replica.Close()) }()
		conn, err := pgx.Connect(env.ctx, env.databaseURL)
		env.requireNoError(err)
		defer func() { _ = conn.Close(env.ctx) }()
		tx, err := conn.Begin(env.ctx)
		env.requireNoError(err)
		lesson := client.SessionState{Session: client.NewSession{Date: today, Title: new("staged-title")}, Finalize: true}
		env.requireNoError(errorOf(replica.Sessions.Sync(env.ctx, "lesson", lesson, client.In(store.Tx(tx)))))

		operator, err := env.openClient(withKeys(newKey+oldKey), client.WithoutDelivery())
		env.requireNoError(err)
		defer func() { env.requireNoError(operator.Close()) }()
		shortContext, cancel := context.WithTimeout(env.ctx, time.Second)
		defer cancel()
		env.requireErrorIs(operator.Rekey(shortContext), context.DeadlineExceeded)

		err = errorOf(env.client.Students.EnqueueCreate(env.ctx, "sis:1", maryam))
		env.requireErrorIs(err, client.ErrEncryptionKey, client.ErrNotStored)
		env.requireErrorIs(env.client.Close(), client.ErrEncryptionKey)
		env.client = nil
		env.requireNoError(errorOf(replica.Students.Create(env.ctx, "sis:1", maryam)))

		env.requireNoError(tx.Commit(env.ctx))
		env.requireNoError(operator.Rekey(env.ctx))
		env.requireNoError(replica.Flush(env.ctx))
		env.requireNoError(replica.Verify(env.ctx))
		requireEqual(env.testEnv, "applied", env.appliedOperations(), "createStudent createSession finalizeSession")
		env.requireMarkers(env.readAtRest(), false, "staged-title")
	})
}

func TestManager_Encryption(t *testing.T) {
	runManagerOnBothStores(t, func(env *managerEnv) {
		env.setConfigHook("own-key", func(config *client.SchoolConfig) error {
			config.Options = append(config.Options, withKeys(newKey))
			return nil
		})
		m := env.startManager(client.WithoutDelivery(), withKeys(oldKey))
		env.enqueueStudents(m, "shared-key", "backlog", 3)
		env.enqueueStudents(m, "own-key", "backlog", 3)
		env.requireNoError(m.Close())

		m = env.startManager(client.WithoutDelivery())
		status := env.readStatus(m, "shared-key")
		requireEqual(env.testEnv, "status without a key", fmt.Sprint(status.Status.Queued, status.Status.Encrypted, status.Err), "3 true <nil>")
		env.requireErrorIs(errorOf(m.Client(env.ctx, "shared-key")), client.ErrEncryptionKey)
		env.requireNoError(m.Close())

		m = env.startManager(withKeys(oldKey))
		env.waitForStudents(3, "shared-key", "own-key")
		c := env.getClient(m, "own-key")
		time.Sleep(4 * testIdleTimeout) // the school is suspended
		env.requireNoError(c.Rekey(env.ctx))
		time.Sleep(4 * testIdleTimeout)
		env.enqueueStudents(m, "own-key", "later", 1)
		env.waitForStudents(4, "own-key")
	})
}
