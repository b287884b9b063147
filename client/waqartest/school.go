package waqartest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
)

// School is one tenant of a [Server], with its own API keys, records, idempotency keys and effects.
// Another school's ids give 404 in a path and 422 in a body. Its methods are safe for concurrent use.
//
// The methods that edit records act as school staff do in Waqar's own interface: they bypass
// validation, and are neither a [Request] nor an [Effect]. Ids must be the server's, not refs.
type School struct {
	// Name is the name given to [Server.AddSchool], or empty for the default school.
	Name string
	// APIKey starts with every scope.
	APIKey string

	server *Server

	mu           sync.Mutex // callers of unexported methods hold it
	students     table[gen.Student]
	byExternalID map[string][]int // indexes in students, ascending
	sessions     table[gen.Session]
	attendance   map[waqar.ID]*table[gen.AttendanceRecord] // by session
	recitations  map[waqar.ID]*table[gen.Recitation]       // by session
	plans        table[gen.LearningPlan]
	effects      []Effect
}

// AddSchool adds an empty school with a new API key. It panics if name is empty or already in use.
func (s *Server) AddSchool(name string) *School {
	return s.newSchool(name, "simulator-key-"+uuid.NewString())
}

func (s *Server) newSchool(name, apiKey string) *School {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.schoolNames[name] {
		panic(fmt.Sprintf("waqartest: school name %q is already in use", name))
	}
	setEntry(&s.schoolNames, name, true)
	school := &School{Name: name, APIKey: apiKey, server: s}
	school.AddKey(apiKey)
	return school
}

// AddStudent adds a student.
func (s *School) AddStudent(student gen.NewStudent) gen.Student {
	s.mu.Lock()
	defer s.mu.Unlock()
	return deepCopy(s.insertStudent(string(encode(student))))
}

// EditStudent applies patch to a student and returns the result. It panics on an unknown id.
func (s *School) EditStudent(id waqar.ID, patch gen.StudentPatch) gen.Student {
	s.mu.Lock()
	defer s.mu.Unlock()
	student := mergeJSON(s.mustGetStudent(id), string(encode(patch)))
	s.saveStudent(student)
	return deepCopy(student)
}

// RemoveStudent removes a student from every list of students, and makes its id give 404. Its
// attendance and recitations stay. It panics on an unknown id.
func (s *School) RemoveStudent(id waqar.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleteStudent(s.mustGetStudent(id))
}

// MergeStudent moves the attendance and recitations of source to target, then removes source.
// Where both have attendance in a session, target's stays. It panics on an unknown id or equal ids.
func (s *School) MergeStudent(source, target waqar.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, to := s.mustGetStudent(source), s.mustGetStudent(target)
	if from.ID == to.ID {
		panic("waqartest: source and target are both " + source.String())
	}
	for _, records := range s.attendance {
		record, hasSource := records.get(from.ID)
		if _, hasTarget := records.get(to.ID); hasSource && !hasTarget {
			record.StudentID = to.ID
			records.set(to.ID, record)
		}
		records.remove(from.ID)
	}
	for _, recitations := range s.recitations {
		for index, recitation := range recitations.rowsFrom(0) {
			if recitation.StudentID == from.ID {
				recitations.rows[index].StudentID = to.ID
			}
		}
	}
	s.deleteStudent(from)
}

// AddSession adds an open session.
func (s *School) AddSession(session gen.NewSession) gen.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return deepCopy(s.insertSession(string(encode(session))))
}

// AddLearningPlan adds a plan, which the API can only read. A plan without an id is given one.
func (s *School) AddLearningPlan(plan gen.LearningPlan) gen.LearningPlan {
	if plan.ID.IsZero() {
		plan.ID = newID()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plans.set(canonicalID(plan.ID), deepCopy(plan))
	return plan
}

// Students returns a copy of the students, oldest first.
func (s *School) Students() []gen.Student {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.students.snapshot()
}

// Sessions returns a copy of the sessions, oldest first.
func (s *School) Sessions() []gen.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions.snapshot()
}

// Attendance returns a copy of a session's attendance, in the order its students were first sent.
func (s *School) Attendance(session waqar.ID) []gen.AttendanceRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attendance[canonicalID(session)].snapshot()
}

// Recitations returns a copy of a session's recitations, oldest first.
func (s *School) Recitations(session waqar.ID) []gen.Recitation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recitations[canonicalID(session)].snapshot()
}

// Effects returns the writes applied in this school, in order. [Server.Effects] covers all schools.
func (s *School) Effects() []Effect {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.effects)
}

func (s *School) mustGetStudent(id waqar.ID) gen.Student {
	student, ok := s.students.get(canonicalID(id))
	if !ok {
		panic("waqartest: no student has id " + id.String())
	}
	return student
}

func (s *School) deleteStudent(student gen.Student) {
	student.ExternalID = nil
	s.saveStudent(student) // removes it from byExternalID
	s.students.remove(student.ID)
}

func (s *School) insertSession(body string) gen.Session {
	session := gen.Session{ID: newID(), Status: gen.SessionStatusOpen}
	session.Title.SetNull()
	session.Notes.SetNull()
	session = mergeJSON(session, body)
	s.sessions.set(session.ID, session)
	setEntry(&s.attendance, session.ID, new(table[gen.AttendanceRecord]))
	setEntry(&s.recitations, session.ID, new(table[gen.Recitation]))
	return session
}

func (s *School) insertStudent(body string) gen.Student {
	student := gen.Student{ID: newID(), Status: gen.StudentStatusActive}
	student.DateOfBirth.SetNull()
	student.ExternalID.SetNull()
	student.Gender.SetNull()
	student.GuardianName.SetNull()
	student.GuardianPhone.SetNull()
	student.Notes.SetNull()
	student = mergeJSON(student, body)
	s.saveStudent(student)
	return student
}

func (s *School) saveStudent(student gen.Student) {
	before, _ := s.students.get(student.ID)
	index := s.students.set(student.ID, student)
	if externalID, err := before.ExternalID.Get(); err == nil {
		indexes := s.byExternalID[externalID]
		i, _ := slices.BinarySearch(indexes, index)
		s.byExternalID[externalID] = slices.Delete(indexes, i, i+1)
	}
	if externalID, err := student.ExternalID.Get(); err == nil {
		indexes := s.byExternalID[externalID]
		i, _ := slices.BinarySearch(indexes, index)
		setEntry(&s.byExternalID, externalID, slices.Insert(indexes, i, index))
	}
}

func newID() waqar.ID { return waqar.IDOf(uuid.NewString()) }

// canonicalID lowercases id, since UUIDs are case-insensitive.
func canonicalID(id waqar.ID) waqar.ID { return waqar.IDOf(strings.ToLower(id.String())) }

// mergeJSON sets the members that a valid body has, null included, and leaves the rest alone.
// A Nullable is replaced rather than changed, so the original is safe.
func mergeJSON[T any](record T, body string) T {
	panicOnError(json.Unmarshal([]byte(body), &record))
	return record
}

func deepCopy[T any](value T) (duplicate T) {
	panicOnError(json.Unmarshal(encode(value), &duplicate))
	return duplicate
}
