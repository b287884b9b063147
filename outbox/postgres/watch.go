package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/outbox"
)

const (
	// channelPrefix and a school's id form the channel that waqar.announce notifies.
	channelPrefix  = "waqar_"
	reconnectDelay = time.Second
)

// watcher detects commits by other processes and callers' transactions, for all schools at once.
//
// The listener gives low latency and the poller gives completeness. A poll follows every LISTEN,
// because notifications sent before it are lost. Polling also discovers new schools.
type watcher struct {
	pool     *pgxpool.Pool
	settings settings
	// senderPrefix starts the senderID of every store of this Database.
	senderPrefix string

	ctx        context.Context // ends when the watcher stops
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	pollRequests, changeSignals chan struct{}

	mu            sync.Mutex
	schools       map[int32]*watchedSchool
	changedLabels map[string]bool
	// interruptListener ends the listener's wait, so that it subscribes to a new school.
	interruptListener context.CancelFunc
}

type watchedSchool struct {
	label string
	// commits is the last commit count that was reported, or seen by one of stores.
	commits int64
	stores  []*Store
}

func newWatcher(pool *pgxpool.Pool, settings settings) *watcher {
	ctx, cancel := context.WithCancel(context.Background())
	return &watcher{
		pool: pool, settings: settings, senderPrefix: rand.Text(), ctx: ctx, cancel: cancel,
		pollRequests: make(chan struct{}, 1), changeSignals: make(chan struct{}, 1),
		schools: map[int32]*watchedSchool{}, changedLabels: map[string]bool{}, interruptListener: func() {},
	}
}

// start watches the schools with minID <= id <= maxID.
func (w *watcher) start(minID, maxID int32) {
	w.goroutines.Go(func() { w.runPoller(minID, maxID) })
	if w.settings.listen {
		w.goroutines.Go(w.runListener)
	}
}

func (w *watcher) stop() {
	w.cancel()
	w.goroutines.Wait()
}

func (w *watcher) isStopped() bool { return w.ctx.Err() != nil }

func sendSignal(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// ensureSchool returns the entry for id, and whether it is new. The caller holds mu.
func (w *watcher) ensureSchool(id int32, label string) (school *watchedSchool, isNew bool) {
	school = w.schools[id]
	if school != nil && school.label == label { // a restored database can reuse an id
		return school, false
	}
	school = &watchedSchool{label: label}
	w.schools[id] = school
	w.interruptListener()
	return school, true
}

func (w *watcher) addSchools(rows []schoolRow) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, row := range rows {
		school, _ := w.ensureSchool(row.ID, row.Label)
		school.commits = row.Commits
	}
}

func (w *watcher) addStore(s *Store) {
	w.mu.Lock()
	defer w.mu.Unlock()
	school, _ := w.ensureSchool(s.schoolID, s.label)
	school.stores = append(school.stores, s)
}

func (w *watcher) removeStore(s *Store) {
	w.mu.Lock()
	defer w.mu.Unlock()
	school := w.schools[s.schoolID]
	school.stores = slices.DeleteFunc(school.stores, func(other *Store) bool { return other == s })
}

// recordUpdate notes the commit count that an Update of s ended with.
func (w *watcher) recordUpdate(s *Store, commits int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.seenCommits.Store(commits)
	w.schools[s.schoolID].commits = commits
}

// reportChange queues the school's label for waitForChanges. The caller holds mu.
func (w *watcher) reportChange(school *watchedSchool) {
	w.changedLabels[school.label] = true
	sendSignal(w.changeSignals)
}

func (w *watcher) waitForChanges(ctx context.Context) ([]string, error) {
	for {
		select {
		case <-w.changeSignals:
		case <-w.ctx.Done():
			return nil, outbox.ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		w.mu.Lock()
		labels := slices.Sorted(maps.Keys(w.changedLabels))
		clear(w.changedLabels)
		w.mu.Unlock()
		if len(labels) > 0 {
			return labels, nil
		}
	}
}

type schoolRow struct {
	ID        int32
	Label     string
	Commits   int64
	HasStaged bool
}

// pollSchools only reads, so an idle database takes no lock and writes nothing.
func pollSchools(ctx context.Context, pool *pgxpool.Pool, minID, maxID int32) ([]schoolRow, error) {
	return queryRows(ctx, pool, pgx.RowToStructByPos[schoolRow],
		`SELECT id, label, commits, `+hasStagedSQL+` FROM waqar.schools s WHERE id BETWEEN $1 AND $2`, minID, maxID)
}

func (w *watcher) runPoller(minID, maxID int32) {
	// With a ticker, the default interval leaves a connection idle for just under the second after
	// which the pool would ping it, which is another transaction.
	ticker := time.NewTicker(w.settings.pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-w.pollRequests:
		case <-w.ctx.Done():
			return
		}
		ctx, cancel := context.WithTimeout(w.ctx, stallTimeout)
		rows, _ := pollSchools(ctx, w.pool, minID, maxID)
		cancel()
		w.applyPoll(rows)
	}
}

// applyPoll signals each store that is behind. A store whose row is missing, because the poll failed
// or the row was deleted, is signaled too: its next transaction reports the cause.
func (w *watcher) applyPoll(rows []schoolRow) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isCurrent := map[*Store]bool{}
	for _, row := range rows {
		school, isNew := w.ensureSchool(row.ID, row.Label)
		if isNew || row.HasStaged || row.Commits != school.commits {
			w.reportChange(school)
		}
		school.commits = row.Commits
		for _, s := range school.stores {
			isCurrent[s] = !row.HasStaged && row.Commits == s.seenCommits.Load()
		}
	}
	for _, school := range w.schools {
		for _, s := range school.stores {
			if !isCurrent[s] {
				sendSignal(s.changes)
			}
		}
	}
}

func (w *watcher) runListener() {
	for {
		_ = w.listen() // polling covers the gap until the next connection
		select {
		case <-time.After(reconnectDelay):
		case <-w.ctx.Done():
			return
		}
	}
}

// listen dispatches notifications until its connection fails.
func (w *watcher) listen() error {
	config := w.pool.Config()
	if config.BeforeConnect != nil { // it may supply short-lived credentials
		if err := config.BeforeConnect(w.ctx, config.ConnConfig); err != nil {
			return err
		}
	}
	config.ConnConfig.OnNotification = nil // a handler would bypass WaitForNotification
	conn, err := pgx.ConnectConfig(w.ctx, config.ConnConfig)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(w.ctx) }()
	subscribed := map[int32]bool{}
	for !w.isStopped() {
		if err := w.listenUntilInterrupted(conn, subscribed); err != nil {
			return err
		}
	}
	return nil
}

// listenUntilInterrupted subscribes to the schools that are not in subscribed, and adds them.
// It then dispatches notifications, and returns nil when there is another new school.
func (w *watcher) listenUntilInterrupted(conn *pgx.Conn, subscribed map[int32]bool) error {
	ctx, interrupt := context.WithCancel(w.ctx)
	defer interrupt()
	var statements strings.Builder
	w.mu.Lock()
	w.interruptListener = interrupt
	for id := range w.schools {
		if !subscribed[id] {
			subscribed[id] = true
			fmt.Fprintf(&statements, "LISTEN %s%d;", channelPrefix, id)
		}
	}
	w.mu.Unlock()
	if statements.Len() > 0 {
		if err := conn.PgConn().Exec(w.ctx, statements.String()).Close(); err != nil {
			return err
		}
		sendSignal(w.pollRequests)
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if notification != nil {
			w.dispatchNotification(notification.Channel, notification.Payload)
		}
		if ctx.Err() != nil && !conn.IsClosed() {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (w *watcher) dispatchNotification(channel, senderID string) {
	id, err := strconv.ParseInt(strings.TrimPrefix(channel, channelPrefix), 10, 32)
	w.mu.Lock()
	defer w.mu.Unlock()
	school := w.schools[int32(id)]
	if err != nil || school == nil { // a pooler can deliver another client's notifications
		return
	}
	if !strings.HasPrefix(senderID, w.senderPrefix) {
		w.reportChange(school)
	}
	for _, s := range school.stores {
		if s.senderID != senderID {
			sendSignal(s.changes)
		}
	}
}
