package waqartest_test

import (
	"fmt"
	"testing"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/gen"
)

func TestAddSchool_IsolatesTenants(t *testing.T) {
	forEachProfile(t, func(t *testing.T, p profileCase) {
		runInBubble(t, func(t *testing.T, s testServer) {
			const schoolCount = 1000
			path := s.requireResponse(createStudentRequest("k"), "201").header.Get("Location")
			var schools []*waqartest.School
			for i := range schoolCount {
				school := s.AddSchool(fmt.Sprint("school-", i))
				s.requireResponse(createStudentRequest("k").withAPIKey(school.APIKey), "201")
				schools = append(schools, school)
			}
			effects, requests := s.Effects()[1:], s.Requests()[1:]
			for i, school := range schools {
				requireEqual(t, fmt.Sprint(len(school.Students()), len(school.Effects())), "1 1")
				requireEqual(t, school.Effects()[0], effects[i])
				requireEqual(t, effects[i].School, school.Name)
				requireEqual(t, requests[i].School, school.Name)
			}
			requireEqual(t, len(s.Students()), 1)
			requireEqual(t, s.Counts(), waqartest.Counts{Requests: schoolCount + 1, Applied: schoolCount + 1})

			schools[0].SetScopes("reader", "students:read")
			s.requireResponse(getRequest(path).withAPIKey("reader"), "404 not_found")
			s.requireResponse(getRequest("/v1/students/"+effects[0].ID.String()).withAPIKey("reader"), "200")
			requirePanic(t, `waqartest: school name "school-0" is already in use`, func() { s.AddSchool("school-0") })
		}, p.opts...)
	})
}

func TestEditStudent_VisibleThroughAPI(t *testing.T) {
	s := startServer(t)
	id := s.AddStudent(gen.NewStudent{FullName: "Yusuf", ExternalID: new("old"), Notes: new("shy")}).ID
	var patch gen.StudentPatch
	patch.ExternalID.Set("new")
	patch.Notes.SetNull()
	s.EditStudent(id, patch)

	requireEqual(t, len(s.listStudents("external_id=old").Data), 0)
	student := s.listStudents("external_id=new").Data[0]
	requireEqual(t, fmt.Sprintln(student.FullName, student.Notes.IsNull(), len(s.Effects())), "Yusuf true 0\n")
	requirePanic(t, "waqartest: no student has id "+unknownID, func() { s.EditStudent(waqar.IDOf(unknownID), patch) })
}

func TestRemoveStudent_KeepsCursorsValid(t *testing.T) {
	s := startServer(t, waqartest.PageSize(2))
	var ids []waqar.ID
	for i := range 4 {
		ids = append(ids, s.AddStudent(gen.NewStudent{FullName: "Yusuf", ExternalID: new(fmt.Sprint(i))}).ID)
	}
	cursor := s.listStudents("").NextCursor.MustGet()
	s.RemoveStudent(ids[0])
	s.RemoveStudent(ids[3])

	page := s.listStudents("cursor=" + cursor)
	requireEqual(t, fmt.Sprint(len(page.Data), page.NextCursor.IsNull(), len(s.Students())), "1 true 2")
	requireEqual(t, page.Data[0].ID, ids[2])
	requireEqual(t, len(s.listStudents("external_id=0").Data), 0)
	s.requireResponse(getRequest("/v1/students/"+ids[0].String()), "404 not_found")
	s.requireResponse(writeRequest("PATCH", "/v1/students/"+ids[0].String(), `{}`), "404 not_found")
}

func TestMergeStudent_MovesRecords(t *testing.T) {
	s := startServer(t)
	source, target := s.addStudent(), s.addStudent()
	sourceOnly, both := s.AddSession(gen.NewSession{Title: new("Juz Amma")}), s.AddSession(gen.NewSession{})
	requireEqual(t, fmt.Sprintln(s.Sessions()[0].Title.MustGet(), len(s.Effects())), "Juz Amma 0\n")
	for _, session := range []gen.Session{sourceOnly, both} {
		s.requireResponse(writeRequest("PUT", "/v1/sessions/"+session.ID.String()+"/attendance", attendanceBody("late", source)), "200")
	}
	path := "/v1/sessions/" + both.ID.String()
	s.requireResponse(writeRequest("PUT", path+"/attendance", attendanceBody("absent", target)), "200")
	s.requireResponse(writeRequest("POST", path+"/recitations", recitationBody(source, 1, 1, 1, 7)), "201")

	s.MergeStudent(waqar.IDOf(source), waqar.IDOf(target))
	for id, status := range map[waqar.ID]string{sourceOnly.ID: "late", both.ID: "absent"} {
		records := s.Attendance(id)
		requireEqual(t, fmt.Sprintln(len(records), records[0].StudentID.String(), records[0].Status), fmt.Sprintln(1, target, status))
	}
	requireEqual(t, s.Recitations(both.ID)[0].StudentID.String(), target)
	s.requireResponse(getRequest("/v1/students/"+source), "404 not_found")
	s.requireResponse(writeRequest("PUT", path+"/attendance", attendanceBody("late", source)), "422 validation_failed records[0].student_id")
}

func (s testServer) listStudents(query string) gen.StudentPage {
	s.t.Helper()
	return decodeBody[gen.StudentPage](s.t, s.requireResponse(getRequest("/v1/students?"+query), "200"))
}
