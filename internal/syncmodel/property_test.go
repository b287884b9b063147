package syncmodel

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

var seedCount = flag.Uint64("seeds", 3, "the number of seeds for each store and profile")

const studentCount, stepCount = 5, 60

// model holds the last state that each sync accepted.
type model struct {
	*testEnv
	random *rand.Rand
	lesson client.SessionState
	roster []client.RosterEntry
	// statuses has each student's expected status.
	statuses map[string]client.StudentStatus
	// wasMissing marks the students whom a sync has deactivated as missing.
	wasMissing map[string]bool
	isOffline  bool
}

func TestSync_ConvergesToLastAcceptedState(t *testing.T) {
	forEachStore(t, func(t *testing.T, url string) {
		for _, profile := range []string{client.ProfileWaqar, client.ProfileAPI360} {
			for seed := range *seedCount {
				t.Run(fmt.Sprintf("%s/seed=%d", profile, seed), func(t *testing.T) {
					runScenario(t, url, profile, func(env *testEnv) {
						m := &model{testEnv: env, random: rand.New(rand.NewPCG(seed, 0)), statuses: map[string]client.StudentStatus{}, wasMissing: map[string]bool{}}
						m.playSteps()
					}, waqartest.SeededFaults(seed, 0.3), waqartest.Latency(200*time.Millisecond))
				})
			}
		}
	})
}

func (m *model) playSteps() {
	m.submitRoster(newRoster(studentCount))
	m.submitLesson(newLesson())
	for step := range stepCount {
		switch choice := m.random.IntN(22); {
		case choice >= 20:
			m.server.Inject(waqartest.Status(422).On(pickOne(m.random, "putAttendance", "updateSession")))
		case choice < 3 && m.url != "":
			m.submitLessonInTransaction(m.editLesson(step))
		case choice < 9:
			m.submitLesson(m.editLesson(step))
		case choice < 12:
			m.submitRoster(m.editRoster())
		case choice < 15:
			synctest.Sleep(time.Duration(m.random.IntN(3000)) * time.Millisecond)
		case choice < 17:
			m.setOffline(!m.isOffline)
		case choice < 19:
			m.probe.crash.Store(crashBeforeCommit + m.random.Int32N(2))
			synctest.Sleep(time.Duration(m.random.IntN(2)) * time.Second)
			m.submitLesson(m.editLesson(step))
			m.restartClient()
		default:
			m.requireConvergence()
			m.prune()
		}
	}
	m.requireConvergence()
	m.requireIdle(func() {
		slices.Reverse(m.lesson.Attendance)
		m.syncLesson(m.lesson)
		m.syncRoster(m.roster, client.RosterOptions{DeactivateMissing: true})
	})
}

func (m *model) setOffline(isOffline bool) {
	m.isOffline = isOffline
	if isOffline {
		m.server.Offline()
	} else {
		m.requireNoError(m.server.Online())
	}
}

func (m *model) restartClient() {
	_ = m.client.Close() // it reports the crash
	m.probe.crash.Store(noCrash)
	m.client = m.openClient()
}

func pickOne[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func (m *model) editLesson(step int) client.SessionState {
	state := m.lesson
	state.Attendance, state.Recitations = slices.Clone(state.Attendance), maps.Clone(state.Recitations)
	for range 1 + m.random.IntN(2) {
		index, key := m.random.IntN(studentCount), fmt.Sprint("key-", m.random.IntN(8))
		student := client.Ref(formatStudentRef(index))
		isStudent := func(row client.AttendanceRecord) bool { return row.StudentID == student }
		switch choice := m.random.IntN(12); {
		case choice < 5:
			state.Attendance = append(slices.DeleteFunc(state.Attendance, isStudent), client.AttendanceRecord{
				StudentID: student, Status: pickOne(m.random, client.Present, client.Absent), Note: pickOne(m.random, nil, nil, new("note"))})
		case choice < 6:
			state.Attendance = slices.DeleteFunc(state.Attendance, isStudent)
		case choice < 8:
			state.Recitations[key] = newRecitation(index, 1+m.random.IntN(3))
		case choice < 9:
			delete(state.Recitations, key)
		case choice < 11:
			state.Session.Title = pickOne(m.random, nil, new("first"), new("second"))
		default:
			state.Finalize = !state.Finalize && step > stepCount/2
		}
	}
	return state
}

// submitLesson syncs state. After a crash it syncs again, as a caller must if the outcome is not known.
func (m *model) submitLesson(state client.SessionState) {
	_, err := m.client.Sessions.Sync(m.ctx, lessonRef, state)
	if errors.Is(err, errCrashed) {
		m.restartClient()
		if errors.Is(err, client.ErrNotStored) {
			return
		}
		_, err = m.client.Sessions.Sync(m.ctx, lessonRef, state)
	}
	if !errors.Is(err, client.ErrLifecycle) {
		m.requireNoError(err)
		m.lesson = state
	}
}

func (m *model) submitLessonInTransaction(state client.SessionState) {
	synctest.Wait() // the fake clock stands still during the transaction, so no write is claimed in it
	commits := m.random.IntN(4) > 0
	m.runInTransaction(commits, func(in client.WriteOption) {
		_, err := m.client.Sessions.Sync(m.ctx, lessonRef, state, in)
		if !errors.Is(err, client.ErrLifecycle) {
			m.requireNoError(err)
		}
		if err == nil && commits {
			m.lesson = state
		}
	})
	_, err := m.client.Sessions.GetLocal(m.ctx, lessonRef) // it adopts the writes without waiting for a poll
	m.requireNoError(err)
}

func (m *model) editRoster() []client.RosterEntry {
	entry := newRoster(studentCount)[m.random.IntN(studentCount)]
	entries := slices.DeleteFunc(slices.Clone(m.roster), func(other client.RosterEntry) bool { return other.Ref == entry.Ref })
	if m.random.IntN(4) == 0 {
		return entries
	}
	entry.Student.FullName = pickOne(m.random, "First", "Second")
	entry.Status = pickOne(m.random, nil, nil, new(client.Active), new(client.Graduated))
	return append(entries, entry)
}

func (m *model) submitRoster(entries []client.RosterEntry) {
	m.syncRoster(entries, client.RosterOptions{DeactivateMissing: true, Confirmed: true})
	m.roster = entries
	for i := range studentCount {
		ref := formatStudentRef(i)
		index := slices.IndexFunc(entries, func(entry client.RosterEntry) bool { return entry.Ref == ref })
		switch {
		case index < 0 && m.statuses[ref] == client.Active:
			m.statuses[ref], m.wasMissing[ref] = client.Inactive, true
		case index < 0:
		case entries[index].Status != nil:
			m.statuses[ref], m.wasMissing[ref] = *entries[index].Status, false
		case m.statuses[ref] == "" || m.wasMissing[ref]:
			m.statuses[ref], m.wasMissing[ref] = client.Active, false
		}
	}
}

// settleAll delivers everything. As an operator, it retries each write that got an injected 422 or is
// unknown. Those are never creates, so applying one again is harmless.
func (m *model) settleAll() {
	m.setOffline(false)
	for range stepCount {
		if err := m.client.Flush(m.ctx); !errors.Is(err, client.ErrNeedsPerson) {
			m.requireNoError(err)
			return
		}
		synctest.Sleep(5 * time.Minute)
		for receipt, err := range m.client.Writes.List(m.ctx, client.Unknown, client.Rejected) {
			m.requireNoError(err)
			if strings.HasPrefix(receipt.Operation, "create") || receipt.State == client.Rejected && receipt.Problem.Status != 422 {
				m.Fatalf("%s: %v", receipt.Operation, receipt.Err())
			}
			if receipt.State == client.Unknown {
				receipt, err = m.client.Writes.Resolve(m.ctx, receipt.Ref, client.NotApplied("it is repeatable"))
				m.requireNoError(err)
			}
			if receipt, err = m.client.Writes.Get(m.ctx, receipt.Ref); err == nil && receipt.State == client.Rejected { // or it was superseded
				_, err = m.client.Writes.Retry(m.ctx, receipt.Ref, client.Decision{Despite422: true})
			}
			m.requireNoError(err)
		}
	}
	m.Fatal("the outbox does not drain")
}

func (m *model) requireConvergence() {
	m.settleAll()
	m.requireLesson(m.lesson)
	requestByKey := map[string]string{}
	for _, request := range m.server.Requests() {
		if earlier, isReplay := requestByKey[request.Key]; isReplay && request.IsWrite() {
			requireEqual(m.testEnv, "replayed request", request.Path+request.Body, earlier)
		}
		requestByKey[request.Key] = request.Path + request.Body
	}
	requireEqual(m.testEnv, "students", len(m.server.Students()), studentCount)
	for i := range studentCount {
		student, ref := m.findStudent(i), formatStudentRef(i)
		requireEqual(m.testEnv, ref+" status", student.Status, m.statuses[ref])
		if index := slices.IndexFunc(m.roster, func(entry client.RosterEntry) bool { return entry.Ref == ref }); index >= 0 {
			requireEqual(m.testEnv, ref+" name", student.FullName, m.roster[index].Student.FullName)
		}
	}
}
