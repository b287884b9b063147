package waqartest

import (
	"fmt"
	"net/http"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
)

func (s *School) createStudent(in input) (response, waqar.ID) {
	if in.details != nil {
		return withoutEffect(validationResponse(in.details))
	}
	student := s.insertStudent(in.body)
	return createdResponse(in, student.ID, student)
}

func (s *School) updateStudent(in input) (response, waqar.ID) {
	student, ok := s.students.get(in.id)
	switch {
	case !ok:
		return withoutEffect(notFoundResponse())
	case in.details != nil:
		return withoutEffect(validationResponse(in.details))
	}
	student = mergeJSON(student, in.body)
	s.saveStudent(student)
	return dataResponse(http.StatusOK, student), student.ID
}

func (s *School) createSession(in input) (response, waqar.ID) {
	if in.details != nil {
		return withoutEffect(validationResponse(in.details))
	}
	session := s.insertSession(in.body)
	return createdResponse(in, session.ID, session)
}

// requireOpenSession runs write only with a valid body and a session that is still open.
func requireOpenSession(write func(*School, gen.Session, input) (response, waqar.ID)) operation {
	return func(s *School, in input) (response, waqar.ID) {
		session, ok := s.sessions.get(in.id)
		switch {
		case !ok:
			return withoutEffect(notFoundResponse())
		case session.Status == gen.SessionStatusFinalized:
			return withoutEffect(errorResponse(http.StatusConflict, "session_finalized", "The session is finalised."))
		case in.details != nil:
			return withoutEffect(validationResponse(in.details))
		}
		return write(s, session, in)
	}
}

func (s *School) updateSession(session gen.Session, in input) (response, waqar.ID) {
	session = mergeJSON(session, in.body)
	s.sessions.set(session.ID, session)
	return dataResponse(http.StatusOK, session), session.ID
}

func (s *School) finalizeSession(session gen.Session, _ input) (response, waqar.ID) {
	session.Status = gen.SessionStatusFinalized
	s.sessions.set(session.ID, session)
	return dataResponse(http.StatusOK, session), session.ID
}

func (s *School) putAttendance(session gen.Session, in input) (response, waqar.ID) {
	records := mergeJSON(gen.AttendanceBatch{}, in.body).Records
	var details []Detail
	seen := make(map[waqar.ID]bool, len(records))
	for i := range records {
		id := canonicalID(records[i].StudentID)
		records[i].StudentID = id
		if _, ok := s.students.get(id); !ok {
			details = append(details, Detail{fmt.Sprintf("records[%d].student_id", i), "names no student"})
		} else if seen[id] {
			details = append(details, Detail{fmt.Sprintf("records[%d].student_id", i), "is in the batch twice"})
		}
		seen[id] = true
	}
	if details != nil {
		return withoutEffect(validationResponse(details))
	}
	for _, record := range records {
		s.attendance[session.ID].set(record.StudentID, record)
	}
	return dataResponse(http.StatusOK, gen.Attendance{SessionID: session.ID, Records: records}), session.ID
}

func (s *School) createRecitation(session gen.Session, in input) (response, waqar.ID) {
	recitation := mergeJSON(gen.Recitation{ID: newID(), SessionID: session.ID}, in.body)
	recitation.StudentID = canonicalID(recitation.StudentID)
	details := s.checkRange(recitation.Range)
	if _, ok := s.students.get(recitation.StudentID); !ok {
		details = append(details, Detail{"student_id", "names no student"})
	}
	if details != nil {
		return withoutEffect(validationResponse(details))
	}
	s.recitations[session.ID].set(recitation.ID, recitation)
	return createdResponse(in, recitation.ID, recitation)
}

// checkRange lets a range run backwards across surahs, as many students memorize from the last one.
func (s *School) checkRange(r gen.QuranRange) (details []Detail) {
	if r.From.Ayah > s.server.config.ayahCounts[r.From.Surah-1] {
		details = append(details, Detail{"range.from.ayah", "is past the end of the surah"})
	}
	if r.To.Ayah > s.server.config.ayahCounts[r.To.Surah-1] {
		details = append(details, Detail{"range.to.ayah", "is past the end of the surah"})
	}
	if r.From.Surah == r.To.Surah && r.From.Ayah > r.To.Ayah {
		details = append(details, Detail{"range", "runs backwards within a surah"})
	}
	return details
}

func createdResponse[T any](in input, id waqar.ID, resource T) (response, waqar.ID) {
	return dataResponse(http.StatusCreated, resource).withHeader("Location", in.path+"/"+id.String()), id
}
