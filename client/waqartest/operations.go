package waqartest

import waqar "github.com/waqargo/waqar-go"

// operation handles a request, and returns the id of the resource that it changed, if any.
type operation func(s *School, in input) (resp response, changed waqar.ID)

type input struct {
	id       waqar.ID // from the path
	path     string
	query    string
	body     string
	details  []Detail // schema violations in the body
	pageSize int
}

var operations = map[string]operation{
	"createStudent":    (*School).createStudent,
	"updateStudent":    (*School).updateStudent,
	"createSession":    (*School).createSession,
	"updateSession":    requireOpenSession((*School).updateSession),
	"finalizeSession":  requireOpenSession((*School).finalizeSession),
	"putAttendance":    requireOpenSession((*School).putAttendance),
	"createRecitation": requireOpenSession((*School).createRecitation),

	"getStudent":        readOperation(func(s *School, in input) response { return rowResponse(&s.students, in) }),
	"getSession":        readOperation(func(s *School, in input) response { return rowResponse(&s.sessions, in) }),
	"getLearningPlan":   readOperation(func(s *School, in input) response { return rowResponse(&s.plans, in) }),
	"listSessions":      readOperation(func(s *School, in input) response { return pageResponse(s.sessions.rowsFrom, in) }),
	"listLearningPlans": readOperation(func(s *School, in input) response { return pageResponse(s.plans.rowsFrom, in) }),
	"listStudents":      readOperation((*School).listStudents),
	"listAttendance":    readOperation((*School).listAttendance),
	"listRecitations":   readOperation((*School).listRecitations),
}

func readOperation(query func(*School, input) response) operation {
	return func(s *School, in input) (response, waqar.ID) { return withoutEffect(query(s, in)) }
}

func withoutEffect(resp response) (response, waqar.ID) { return resp, waqar.ID{} }
