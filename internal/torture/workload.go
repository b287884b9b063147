//go:build unix

package main

import (
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	createStudent    = "createStudent"
	updateStudent    = "updateStudent"
	createSession    = "createSession"
	updateSession    = "updateSession"
	putAttendance    = "putAttendance"
	createRecitation = "createRecitation"
	finalizeSession  = "finalizeSession"
)

// write is one write of the workload. Its ref is also the marker in its body.
type write struct {
	Op, Ref string
	// OrderingKey is the ref of the student or session that the write creates or changes.
	OrderingKey string
	Students    []string
	// IsAnonymous omits a student's external_id or a session's title, so that the duplicate check cannot mask a faulty replay.
	IsAnonymous bool
}

func (w write) hasExternalID() bool { return w.Op == createStudent && !w.IsAnonymous }

// listSchoolLabels returns only the empty label, that of an unmanaged client, for fewer than two schools.
func listSchoolLabels(schoolCount int) []string {
	labels := make([]string, max(schoolCount, 1))
	for i := 0; schoolCount > 1 && i < schoolCount; i++ {
		labels[i] = "school" + strconv.Itoa(i)
	}
	return labels
}

// extractSchool returns the label of a write's school, which ends its ref.
func extractSchool(ref string) string {
	_, label, _ := strings.Cut(ref, "-")
	return label
}

func (w write) creates() bool { return w.Ref == w.OrderingKey || w.Op == createRecitation }

// submission is one call to the client: a single write, or a batch.
type submission struct {
	Batch  string
	Wait   bool // wait for delivery instead of only enqueueing
	Writes []write
}

// scenario holds one class's submissions. Each follows the acknowledgement of the previous one,
// so the order in which the writes were accepted is known.
type scenario []submission

// workload lists its writes in the order that each ordering key must preserve.
type workload struct {
	scenarios []scenario
	writes    []write
}

type generator struct {
	workload
	random *rand.Rand
	size   int
	// school is the label of the current class.
	school string
}

func newWorkload(seed uint64, size, schoolCount int) workload {
	g := generator{random: rand.New(rand.NewPCG(seed, 1)), size: size}
	labels := listSchoolLabels(schoolCount)
	for len(g.writes) < size {
		g.school = labels[len(g.scenarios)%len(labels)]
		g.addClass()
	}
	return g.workload
}

func (g *generator) addClass() {
	g.scenarios = append(g.scenarios, nil)
	var students []string
	g.addSubmissions(func() {
		for range 2 + g.random.IntN(4) {
			students = append(students, g.addWrite(createStudent, ""))
		}
	})
	for range 1 + g.random.IntN(2) {
		g.addSubmissions(func() {
			for range 2 + g.random.IntN(5) {
				g.addWrite(updateStudent, students[g.random.IntN(len(students))])
			}
		})
		g.addSubmissions(func() { g.addLesson(students) })
	}
}

func (g *generator) addLesson(students []string) {
	session := g.addWrite(createSession, "")
	g.addWrite(putAttendance, session, students...)
	for range 1 + g.random.IntN(5) {
		student := students[g.random.IntN(len(students))]
		switch g.random.IntN(4) {
		case 0:
			g.addWrite(updateSession, session)
		case 1:
			g.addWrite(putAttendance, session, student)
		default:
			g.addWrite(createRecitation, session, student)
		}
	}
	g.addWrite(finalizeSession, session)
}

// addWrite adds a write unless the workload is full. An empty orderingKey defaults to the write's ref.
func (g *generator) addWrite(op, orderingKey string, students ...string) (ref string) {
	ref = strings.TrimSuffix("w"+strconv.Itoa(len(g.writes))+"-"+g.school, "-")
	if orderingKey == "" {
		orderingKey = ref
	}
	if len(g.writes) < g.size {
		g.writes = append(g.writes, write{op, ref, orderingKey, students, orderingKey == ref && g.random.IntN(2) == 0})
	}
	return ref
}

// addSubmissions appends the writes that compose adds to the latest scenario, as one batch or individually.
func (g *generator) addSubmissions(compose func()) {
	first := len(g.writes)
	compose()
	added, latest := g.writes[first:], &g.scenarios[len(g.scenarios)-1]
	if len(added) > 0 && g.random.IntN(2) == 0 {
		*latest = append(*latest, submission{Batch: "batch-" + added[0].Ref, Writes: added})
		return
	}
	for _, w := range added {
		*latest = append(*latest, submission{Wait: g.random.IntN(5) == 0, Writes: []write{w}})
	}
}

func refsOf(writes []write) []string {
	refs := make([]string, len(writes))
	for i, w := range writes {
		refs[i] = w.Ref
	}
	return refs
}
