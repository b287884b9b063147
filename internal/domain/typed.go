package domain

import (
	"io"
	"net/http"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/internal/openapi"
)

// Only the body and the query are taken from gen's request builders. The server and the path come
// from the document in use, so the builders get placeholders for them.
const placeholderServer = "/"

var placeholderID = waqar.IDOf("id")

// newTypedCall encodes body with a gen request builder. [Domain.BuildWrite] reports an encoding error.
func newTypedCall[Params, Body any](op string, body Body, newRequest func(string, *Params, Body) (*http.Request, error)) Call {
	if problems := openapi.CheckText(body); problems != nil {
		return Call{encodeErr: problems}
	}
	request, err := newRequest(placeholderServer, nil, body)
	if err != nil {
		return Call{encodeErr: newFieldError("body", "cannot be encoded as JSON")}
	}
	call := Call{Op: op, Body: make([]byte, request.ContentLength), isTyped: true}
	_, call.encodeErr = io.ReadFull(request.Body, call.Body)
	return call
}

// newSubjectCall is newTypedCall for an operation whose path has the id subject.
func newSubjectCall[Params, Body any](op string, subject ID, body Body, newRequest func(string, ID, *Params, Body) (*http.Request, error)) Call {
	call := newTypedCall(op, body, func(server string, params *Params, body Body) (*http.Request, error) {
		return newRequest(server, placeholderID, params, body)
	})
	call.subject = subject
	return call
}

// CreateStudent returns the call that creates student.
func CreateStudent(student gen.NewStudent) Call {
	return newTypedCall(createStudent, student, gen.NewCreateStudentRequest)
}

// UpdateStudent returns the call that patches a student.
func UpdateStudent(id ID, patch gen.StudentPatch) Call {
	return newSubjectCall(updateStudent, id, patch, gen.NewUpdateStudentRequest)
}

// CreateSession returns the call that creates session.
func CreateSession(session gen.NewSession) Call {
	return newTypedCall(createSession, session, gen.NewCreateSessionRequest)
}

// UpdateSession returns the call that patches a session.
func UpdateSession(id ID, patch gen.SessionPatch) Call {
	return newSubjectCall(updateSession, id, patch, gen.NewUpdateSessionRequest)
}

// FinalizeSession returns the call that finalizes a session.
func FinalizeSession(id ID) Call {
	return newSubjectCall(finalizeSession, id, gen.Finalization{}, gen.NewFinalizeSessionRequest)
}

// PutAttendance returns the call that sets records in session.
func PutAttendance(session ID, records []gen.AttendanceRecord) Call {
	return newSubjectCall(putAttendance, session, gen.AttendanceBatch{Records: records}, gen.NewPutAttendanceRequest)
}

// CreateRecitation returns the call that creates recitation in session.
func CreateRecitation(session ID, recitation gen.NewRecitation) Call {
	return newSubjectCall(createRecitation, session, recitation, gen.NewCreateRecitationRequest)
}
