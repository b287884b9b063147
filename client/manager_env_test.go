package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// managerEnv holds a simulator with a school for each label, and a database of outboxes.
type managerEnv struct {
	*testEnv
	// Either directory or databaseURL is empty.
	directory, databaseURL string

	mu      sync.Mutex
	schools map[string]*waqartest.School
	// configHooks may change a school's configuration, fail or block.
	configHooks map[string]func(*client.SchoolConfig) error
	configCalls map[string]int
}

func newManagerEnv(t *testing.T, timeout time.Duration, options ...waqartest.Option) *managerEnv {
	env := &managerEnv{testEnv: newTestEnv(t, client.ProfileWaqar, options...), schools: map[string]*waqartest.School{},
		configHooks: map[string]func(*client.SchoolConfig) error{}, configCalls: map[string]int{}}
	var cancel context.CancelFunc
	env.ctx, cancel = context.WithTimeout(env.ctx, timeout)
	t.Cleanup(cancel)
	return env
}

// runManagerWithFakeClock runs a test on a directory of files. Sleeping takes no time.
func runManagerWithFakeClock(t *testing.T, test func(*managerEnv), options ...waqartest.Option) {
	synctest.Test(t, func(t *testing.T) {
		env := newManagerEnv(t, 30*day, append(options, waqartest.InMemory())...)
		env.directory = t.TempDir()
		test(env)
	})
}

// runManagerOnPostgres runs a test in real time, since the database's clock cannot be faked.
func runManagerOnPostgres(t *testing.T, test func(*managerEnv), options ...waqartest.Option) {
	url := pgtest.URL(t)
	env := newManagerEnv(t, 40*time.Second, options...)
	env.databaseURL = url
	test(env)
}

func runManagerOnBothStores(t *testing.T, test func(*managerEnv), options ...waqartest.Option) {
	t.Run("files", func(t *testing.T) { runManagerWithFakeClock(t, test, options...) })
	t.Run("postgres", func(t *testing.T) { runManagerOnPostgres(t, test, options...) })
}

func (env *managerEnv) school(label string) *waqartest.School {
	env.mu.Lock()
	defer env.mu.Unlock()
	if env.schools[label] == nil {
		env.schools[label] = env.server.AddSchool(label)
	}
	return env.schools[label]
}

func (env *managerEnv) setConfigHook(label string, hook func(*client.SchoolConfig) error) {
	env.mu.Lock()
	defer env.mu.Unlock()
	env.configHooks[label] = hook
}

func (env *managerEnv) configCallCount(label string) int {
	env.mu.Lock()
	defer env.mu.Unlock()
	return env.configCalls[label]
}

func (env *managerEnv) getSchoolConfig(_ context.Context, label string) (config client.SchoolConfig, err error) {
	config = client.SchoolConfig{BaseURL: env.server.URL, APIKey: env.school(label).APIKey}
	env.mu.Lock()
	env.configCalls[label]++
	hook := env.configHooks[label]
	env.mu.Unlock()
	if hook != nil {
		err = hook(&config)
	}
	return config, err
}

func (env *managerEnv) openDatabase() (outbox.Database, error) {
	if env.directory != "" {
		return bolt.OpenDirectory(env.directory)
	}
	return postgres.OpenDatabaseURL(env.ctx, env.databaseURL, postgres.PollEvery(100*time.Millisecond))
}

func (env *managerEnv) startManager(options ...client.ManagerOption) *client.Manager {
	env.Helper()
	db, err := env.openDatabase()
	env.requireNoError(err)
	return env.startManagerOn(db, options...)
}

const testIdleTimeout = 50 * time.Millisecond

func (env *managerEnv) startManagerOn(db outbox.Database, options ...client.ManagerOption) *client.Manager {
	env.Helper()
	m, err := client.NewManager(db, env.getSchoolConfig, slices.Concat([]client.ManagerOption{client.WithIdleTimeout(testIdleTimeout),
		client.WithHTTPClient(env.server.HTTPClient()), client.WithLogger(slog.New(slog.NewTextHandler(&env.logs, nil)))}, options)...)
	env.requireNoError(err)
	env.Cleanup(func() { _ = m.Close() })
	return m
}

func (env *managerEnv) getClient(m *client.Manager, label string) *client.Client {
	env.Helper()
	c, err := m.Client(env.ctx, label)
	env.requireNoError(err)
	return c
}

// enqueueStudents stores count creates, each with the school's label as its name.
func (env *managerEnv) enqueueStudents(m *client.Manager, label, refPrefix string, count int) {
	env.Helper()
	batch := env.getClient(m, label).Batch(refPrefix)
	for i := range count {
		batch.CreateStudent(client.NewStudent{FullName: label, Notes: new(fmt.Sprint(refPrefix, i))})
	}
	env.requireNoError(errorOf(batch.Enqueue(env.ctx)))
}

// storeBacklogs is enqueueStudents for each label, through a manager that does not deliver.
func (env *managerEnv) storeBacklogs(count int, labels ...string) {
	env.Helper()
	m := env.startManager(client.WithoutDelivery())
	for _, label := range labels {
		env.enqueueStudents(m, label, "backlog", count)
	}
	env.requireNoError(m.Close())
}

func (env *managerEnv) waitUntil(description string, condition func() bool) {
	env.Helper()
	for deadline := time.Now().Add(10 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			env.Fatalf("timeout waiting until %s; logs:\n%s", description, env.logs.String())
		}
	}
}

// waitForStudents waits until each school has exactly count students, all of them its own.
func (env *managerEnv) waitForStudents(count int, labels ...string) {
	env.Helper()
	for _, label := range labels {
		env.waitUntil(fmt.Sprint(label, " has ", count, " students"), func() bool { return len(env.school(label).Students()) >= count })
		students := env.school(label).Students()
		requireEqual(env.testEnv, "students of "+label, len(students), count)
		for _, student := range students {
			requireEqual(env.testEnv, "school of a student", student.FullName, label)
		}
	}
}

func (env *managerEnv) readStatuses(m *client.Manager) (labels []string, statuses map[string]client.SchoolStatus) {
	env.Helper()
	statuses = map[string]client.SchoolStatus{}
	for status, err := range m.Statuses(env.ctx) {
		env.requireNoError(err)
		labels, statuses[status.Label] = append(labels, status.Label), status
	}
	return labels, statuses
}

func (env *managerEnv) readStatus(m *client.Manager, label string) client.SchoolStatus {
	env.Helper()
	_, statuses := env.readStatuses(m)
	return statuses[label]
}
