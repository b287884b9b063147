package waqartest_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/gen"
)

func TestServer_SessionLifecycle(t *testing.T) {
	forEachNetwork(t, func(t *testing.T, s testServer) {
		created := s.requireResponse(createStudentRequest("k"), "201")
		first, second := decodeBody[gen.StudentAnswer](t, created).Data.ID.String(), s.addStudent()
		requireEqual(t, s.requireResponse(getRequest(created.header.Get("Location")), "200").body, created.body)

		session := s.openSession()
		writes := []request{
			writeRequest("PUT", session+"/attendance", attendanceBody("absent", first, second)),
			writeRequest("PUT", session+"/attendance", attendanceBody("late", second)),
			writeRequest("POST", session+"/recitations", recitationBody(first, 114, 1, 112, 4)),
			writeRequest("PATCH", session, `{"title":"Juz Amma"}`),
			writeRequest("POST", session+"/finalize", `{}`),
		}
		for i, expected := range []string{"200", "200", "201", "200", "200"} {
			s.requireResponse(writes[i], expected)
		}
		for _, w := range writes {
			s.requireResponse(writeRequest(w.method, w.path, w.body), "409 session_finalized")
			requireEqual(t, s.sendRequest(w).status/100, 2)
		}

		stored := s.Sessions()[0]
		requireEqual(t, stored.Status, gen.SessionStatusFinalized)
		requireEqual(t, stored.Title.MustGet(), "Juz Amma")
		records := s.Attendance(stored.ID)
		requireEqual(t, fmt.Sprintln(len(records), records[0].Status, records[1].Status), "2 absent late\n")
		requireEqual(t, s.Recitations(stored.ID)[0].Range.To, gen.Verse{Surah: 112, Ayah: 4})
		requireEqual(t, len(decodeBody[gen.AttendancePage](t, s.requireResponse(getRequest(session+"/attendance"), "200")).Data), 2)
		requireEqual(t, len(decodeBody[gen.RecitationPage](t, s.requireResponse(getRequest(session+"/recitations"), "200")).Data), 1)
		requireEqual(t, len(decodeBody[gen.SessionPage](t, s.requireResponse(getRequest("/v1/sessions"), "200")).Data), 1)
		requireEqual(t, s.Counts(), waqartest.Counts{Requests: 21, Applied: 7, Replayed: 5})
	})
}

func TestServer_InvalidRequests(t *testing.T) {
	s := startServer(t)
	id, session := s.addStudent(), s.openSession()
	student := func(body string) request { return writeRequest("POST", "/v1/students", body) }
	attend := func(body string) request { return writeRequest("PUT", session+"/attendance", body) }
	recite := func(body string) request { return writeRequest("POST", session+"/recitations", body) }
	const invalid = "422 validation_failed "

	for _, tc := range []struct {
		request  request
		expected string
	}{
		{createStudentRequest("k").withAPIKey("unknown"), "401 unauthorized"},
		{getRequest("/v1/teachers"), "404 not_found"},
		{getRequest("/v1/students/" + unknownID), "404 not_found"},
		{getRequest("/v1/sessions/" + unknownID + "/attendance"), "404 not_found"},
		{getRequest("/v1/sessions/" + unknownID + "/recitations"), "404 not_found"},
		{writeRequest("PATCH", "/v1/students/7", `{}`), "404 not_found"},
		{writeRequest("POST", "/v1/sessions/"+unknownID+"/finalize", `{}`), "404 not_found"},
		{writeRequest("POST", "/v1/learning-plans", `{}`), "405 method_not_allowed"},
		{getRequest("/v1/students?limit=0&cursor=x"), "400 bad_request limit cursor"},
		{request{method: "POST", path: "/v1/students", key: "k", body: studentBody, contentType: "text/plain"}, "415 unsupported_media_type"},
		{student(studentBodyOfSize(1<<20 + 1)), "413 request_entity_too_large"},
		{createStudentRequest(""), "400 bad_request"},
		{createStudentRequest("a b"), "400 bad_request"},
		{createStudentRequest("مفتاح"), "400 bad_request"},
		{createStudentRequest(strings.Repeat("k", 256)), "400 bad_request"},
		{request{method: "PUT", path: session + "/attendance", body: attendanceBody("late", id)}, "400 bad_request"},
		{student(``), "400 malformed_json"},
		{student(studentBody + `}`), "400 malformed_json"},
		{student("{\"full_name\":\"\xe3\xd1\"}"), "400 malformed_json"},
		{student(`[]`), invalid},
		{student(`{"Full_Name":"a"}`), invalid + "full_name Full_Name"},
		{student(`{"full_name":"","gender":"x","notes":null}`), invalid + "full_name gender notes"},
		{student(`{"full_name":1,"date_of_birth":"2020-02-30"}`), invalid + "date_of_birth full_name"},
		{writeRequest("PATCH", "/v1/students/"+id, `{"full_name":null,"gender":"x"}`), invalid + "full_name gender"},
		{writeRequest("POST", session+"/finalize", `{"now":true}`), invalid + "now"},
		{attend(attendanceBody("late")), invalid + "records"},
		{attend(attendanceBody("late", slices.Repeat([]string{id}, 1001)...)), invalid + "records"},
		{attend(attendanceBody("asleep", id)), invalid + "records[0].status"},
		{attend(attendanceBody("late", strings.ReplaceAll(id, "-", ""))), invalid + "records[0].student_id"},
		{attend(attendanceBody("late", id, strings.ToUpper(id))), invalid + "records[1].student_id"},
		{attend(attendanceBody("late", id, unknownID)), invalid + "records[1].student_id"},
		{recite(recitationBody(unknownID, 1, 1, 1, 7)), invalid + "student_id"},
		{recite(recitationBody(id, 1, 8, 2, 287)), invalid + "range.from.ayah range.to.ayah"},
		{recite(recitationBody(id, 0, 1, 115, 0)), invalid + "range.from.surah range.to.ayah range.to.surah"},
		{recite(recitationBody(id, 1, 5, 1, 4)), invalid + "range"},
		{recite(`{"mistakes":1.5,` + recitationBody(id, 1, 1, 1, 7)[1:]), invalid + "mistakes"},
	} {
		s.requireResponse(tc.request, tc.expected)
	}
	requireEqual(t, s.Counts().Applied, 1)
	requireEqual(t, len(s.Attendance(s.Sessions()[0].ID)), 0)
}

func TestServer_BoundaryValues(t *testing.T) {
	s := startServer(t)
	s.requireResponse(createStudentRequest(strings.Repeat("~", 255)), "201")
	s.requireResponse(createStudentRequest("!").withBody(studentBodyOfSize(1<<20)), "201")
	s.requireResponse(createStudentRequest("twice").withBody(`{"full_name":1,"full_name":"a"}`), "201")
	s.requireResponse(request{method: "POST", path: s.openSession() + "/finalize", body: `{}`, contentType: "application/json; charset=utf-8"}, "200")
}

func TestAyahCounts_ReplacesHafs(t *testing.T) {
	s := startServer(t, waqartest.AyahCounts([114]int{8}))
	s.requireResponse(writeRequest("POST", s.openSession()+"/recitations", recitationBody(s.addStudent(), 1, 1, 1, 8)), "201")
}

func TestUpdateStudent_AbsentAndNullFields(t *testing.T) {
	s := startServer(t)
	before := s.AddStudent(gen.NewStudent{FullName: "Yusuf", Notes: new("shy"), GuardianName: new("Yaqub")})
	s.requireResponse(writeRequest("PATCH", "/v1/students/"+before.ID.String(), `{"notes":null,"status":"graduated"}`), "200")

	s.Students()[0].GuardianName[true] = "changed in a snapshot"
	after := s.Students()[0]
	requireEqual(t, after.Notes.IsNull(), true)
	requireEqual(t, after.GuardianName.MustGet(), "Yaqub")
	requireEqual(t, after.Status, gen.StudentStatusGraduated)
}

func TestSetScopes_WhileRunning(t *testing.T) {
	s := startServer(t, waqartest.APIKey("first"))
	s.SetScopes("reader", "students:read")
	s.requireResponse(getRequest("/v1/students").withAPIKey("reader"), "200")
	s.requireResponse(getRequest("/v1/sessions").withAPIKey("reader"), "403 forbidden")
	s.requireResponse(createStudentRequest("k").withAPIKey("reader"), "403 forbidden")
	s.AddKey("reader")
	s.requireResponse(createStudentRequest("k").withAPIKey("reader"), "201")
	s.RevokeKey("first")
	s.requireResponse(createStudentRequest("k"), "401 unauthorized")
}

func TestListStudents_Pagination(t *testing.T) {
	s := startServer(t, waqartest.PageSize(3))
	var ids []string
	for i := range 7 {
		student := gen.NewStudent{FullName: fmt.Sprint(i), ExternalID: new(fmt.Sprint("sis:", i%2))}
		ids = append(ids, s.AddStudent(student).ID.String())
	}
	pages := func(query string) (names string) {
		for cursor := ""; ; {
			page := decodeBody[gen.StudentPage](t, s.requireResponse(getRequest("/v1/students?"+query+cursor), "200"))
			for _, student := range page.Data {
				names += student.FullName
			}
			if page.NextCursor.IsNull() {
				return names
			}
			names, cursor = names+"|", "&cursor="+url.QueryEscape(page.NextCursor.MustGet())
		}
	}
	requireEqual(t, pages(""), "012|345|6")
	requireEqual(t, pages("limit=2"), "01|23|45|6")
	requireEqual(t, pages("limit=99"), "012|345|6")
	requireEqual(t, pages("external_id=sis:0"), "024|6")
	requireEqual(t, pages("external_id=other"), "")

	s.requireResponse(writeRequest("PATCH", "/v1/students/"+ids[2], `{"external_id":"sis:1"}`), "200")
	s.requireResponse(writeRequest("PATCH", "/v1/students/"+ids[4], `{"external_id":null}`), "200")
	requireEqual(t, pages("external_id=sis:0"), "06")
	requireEqual(t, pages("external_id=sis:1&limit=2"), "12|35")
}

func TestAddLearningPlan_Readable(t *testing.T) {
	s := startServer(t)
	requireEqual(t, s.requireResponse(getRequest("/v1/learning-plans"), "200").body, `{"data":[],"next_cursor":null}`)
	plan := s.AddLearningPlan(gen.LearningPlan{Title: "Juz Amma"})
	requireEqual(t, decodeBody[gen.LearningPlanAnswer](t, s.requireResponse(getRequest("/v1/learning-plans/"+plan.ID.String()), "200")).Data, plan)
	requireEqual(t, decodeBody[gen.LearningPlanPage](t, s.requireResponse(getRequest("/v1/learning-plans"), "200")).Data[0], plan)
}
