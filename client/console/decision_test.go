package console

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/internal/admin"
)

func TestDecision_RefusesStalePage(t *testing.T) {
	e := newTestEnv(t)
	rejected := e.getReceipt(e.createRejectedStudents("sis:", 1)[0])
	e.simulator.Inject(waqartest.Status(400))
	e.fetch("huda", formatWriteURL("decide", rejected, "retry"), url.Values{"why": {"<fixed>"}}).require(200, "&lt;fixed&gt;")
	e.waitForState(rejected.Ref, client.Rejected)
	e.fetch("huda", formatWriteURL("decide", rejected, "retry"), url.Values{}).require(409)
	requireEqual(t, "state", e.getReceipt(rejected.Ref).State, client.Rejected)
}

func TestDecision_CancelsDependentsOnlyOnRequest(t *testing.T) {
	e := newTestEnv(t)
	target := formatWriteURL("decide", e.createInvalidStudent("sis:1"), "cancel")
	update, err := e.school.Students.EnqueueUpdate(t.Context(), client.Ref("sis:1"), client.StudentPatch{FullName: new("x")}, client.Named("update"))
	requireNoError(t, err)
	e.fetch("huda", formatWriteURL("write", update, ""), nil).require(200, `id="blockers"`, "sis:1")
	e.fetch("huda", target, url.Values{}).require(422, "Nothing was changed")
	e.fetch("huda", target, url.Values{"with_dependents": {"on"}}).require(200)
	e.requireDecision("update", "cancelled", "huda")
}

func TestDecision_PausesAndResumes(t *testing.T) {
	e := newTestEnv(t)
	e.fetch("huda", "decide?action=pause&school="+ownSchool, url.Values{"why": {"new roster"}}).require(200, "Sending is paused", "new roster")
	e.createStudent("sis:1", client.NewStudent{FullName: childName}, waqartest.Fault{}, client.Queued)
	e.fetch("huda", "?school="+ownSchool, nil).require(200, "Resume sending")
	requireEqual(t, "applied count", e.simulator.Counts().Applied, 0)
	e.fetch("huda", "decide?action=unpause&school="+ownSchool, url.Values{}).require(200).requireAbsent("Sending is paused")
	e.waitForState("sis:1", client.Delivered)
}

func TestDecision_BindsExistingStudent(t *testing.T) {
	e := newTestEnv(t)
	existing := e.simulator.AddStudent(gen.NewStudent{FullName: "مريم محمد", ExternalID: new("7")})
	rejected := e.createStudent("sis:7", client.NewStudent{FullName: childName, ExternalID: new("7")}, waqartest.Fault{}, client.Rejected)
	e.fetch("huda", formatWriteURL("data", rejected, ""), nil).require(200, childName, "مريم محمد", "Some fields differ")
	target := formatWriteURL("decide", rejected, "bind")
	e.fetch("huda", target, url.Values{"id": {"3b241101-e2bb-4255-8caf-4136c566a962"}}).require(422, "Check the ID")
	e.fetch("huda", target, url.Values{"id": {existing.ID.String()}}).require(200)
	e.requireDecision("sis:7", "bound", "huda")
	requireEqual(t, "student count", len(e.simulator.Students()), 1)
}

func TestData_ShowsWhatWasSentWhenReadFails(t *testing.T) {
	e := newTestEnv(t)
	unknown := e.createUnknownStudent("sis:1")
	e.simulator.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Status(403) })
	e.fetch("huda", formatWriteURL("data", unknown, ""), nil).require(200, "could not read", "يوسف علي").requireAbsent("No matching record")
}

func TestBulk_AppliesOnlyWhatWasPreviewed(t *testing.T) {
	e := newTestEnv(t)
	refs := e.createRejectedStudents("sis:", 3)
	e.createInvalidStudent("invalid")
	target := "bulk?action=retry&state=rejected&school=" + ownSchool
	preview := e.fetch("huda", target, nil).require(200, "applies to 3 changes", "1 change is left")

	_, err := e.school.Writes.Cancel(t.Context(), refs[0], client.Decision{})
	requireNoError(t, err)
	later := e.createRejectedStudents("later:", 1)
	e.fetch("huda", target, preview.readBulkForm()).require(200, "Done for 2 changes", "1 change is left", "1 change was skipped")
	requireEqual(t, "state", e.getReceipt(refs[0]).State, client.Cancelled)
	e.waitForState(refs[1], client.Delivered)
	e.waitForState(refs[2], client.Delivered)
	requireEqual(t, "state", e.getReceipt(later[0]).State, client.Rejected)
	requireEqual(t, "applied count", e.simulator.Counts().Applied, 2)
}

func TestCorrection_EditsAndRemovesRows(t *testing.T) {
	e := newTestEnv(t)
	session := e.simulator.AddSession(gen.NewSession{Date: client.DateOf(e.simulator.Now())})
	student := e.simulator.AddStudent(gen.NewStudent{FullName: childName})
	receipt, _ := e.school.Attendance.Put(t.Context(), session.ID, []client.AttendanceRecord{
		{StudentID: student.ID, Status: client.Present}, {StudentID: client.IDOf("3b241101-e2bb-4255-8caf-4136c566a962"), Status: client.Absent},
	})
	ref := receipt.Receipt.Ref
	target := formatWriteURL("correct", e.waitForState(ref, client.Rejected), "")
	e.fetch("huda", target, nil).require(200, `name="body/records/1/student_id" aria-invalid="true"`, "Row 2 · Student")
	e.fetch("huda", target, url.Values{"body/records/0/status": {"present"}}).require(422, "Change at least one field")
	e.fetch("huda", target, url.Values{"body/records/0/status": {"asleep"}}).require(422, `name="body/records/0/status" aria-invalid="true"`)
	e.fetch("huda", target, url.Values{"body/records/0/status": {"late"}, "remove/body/records/1": {"on"}}).require(200)
	e.waitForState(ref, client.Delivered)
	rows := e.simulator.Attendance(session.ID)
	requireEqual(t, "attendance", fmt.Sprintf("%d %s", len(rows), rows[0].Status), "1 late")
}

func TestCorrection_AddsMissingNumber(t *testing.T) {
	e := newTestEnv(t)
	session := e.simulator.AddSession(gen.NewSession{Date: client.DateOf(e.simulator.Now())})
	student := e.simulator.AddStudent(gen.NewStudent{FullName: childName})
	e.simulator.Inject(waqartest.APIError(422, "validation_failed", waqartest.Detail{Field: "mistakes", Message: "is required"}))
	_, _ = e.school.Recitations.Create(t.Context(), "r", session.ID, client.NewRecitation{StudentID: student.ID, Type: client.Review,
		Range: client.QuranRange{From: client.Verse{Surah: 1, Ayah: 1}, To: client.Verse{Surah: 1, Ayah: 7}}})
	target := formatWriteURL("correct", e.waitForState("r", client.Rejected), "")
	e.fetch("huda", target, url.Values{"body/mistakes": {`2,"notes":"x"`}}).require(422, "Enter a number")
	e.fetch("huda", target, url.Values{"body/mistakes": {"2"}, "body/range/to/ayah": {"5"}}).require(200)
	e.waitForState("r", client.Delivered)
	expected := `{"range":{"from":{"ayah":1,"surah":1},"to":{"ayah":5,"surah":1}},"student_id":"` + student.ID.String() + `","type":"review","mistakes":2}`
	requireEqual(t, "body", e.simulator.Effects()[0].Body, expected)
}

func TestCorrect_NeverStoresNewWrite(t *testing.T) {
	e := newTestEnv(t)
	e.createInvalidStudent("rejected")
	e.createStudent("delivered", client.NewStudent{FullName: "x"}, waqartest.Fault{}, client.Delivered)
	call, err := e.school.Writes.Call(t.Context(), "rejected")
	requireNoError(t, err)
	for ref, expected := range map[string]error{"rejected": client.ErrWrongState, "delivered": client.ErrWrongState, "absent": client.ErrNoSuchRef} {
		call.Ref = ref
		if _, err := e.school.Writes.Correct(t.Context(), call, client.Decision{}); !errors.Is(err, expected) {
			t.Errorf("correcting %q: error = %v, expected %v", ref, err, expected)
		}
	}
}

func TestWrite_IsFoundWithoutOutcomeHint(t *testing.T) {
	e := newTestEnv(t)
	oldest := e.createStudent("oldest", client.NewStudent{FullName: "x"}, waqartest.Fault{}, client.Delivered)
	e.createRejectedStudents("sis:", 600) // more than one page of outcomes
	for _, hint := range []uint64{0, oldest.Cursor, 300, 1 << 63} {
		oldest.Cursor = hint
		e.fetch("huda", formatWriteURL("write", oldest, ""), nil).require(200, ">oldest<")
	}
}

func TestDecision_WorksThroughControlSocket(t *testing.T) {
	e := &testEnv{TB: t, simulator: waqartest.Start(t)}
	path := filepath.Join(t.TempDir(), "waqar.db")
	var err error
	e.school, err = client.Open(e.simulator.URL, e.simulator.APIKey, path, client.WithSchool(ownSchool), client.WithLogger(discardLogger), control.Socket())
	requireNoError(t, err)
	t.Cleanup(func() { _ = e.school.Close() })
	e.serve(Source{Open: func(ctx context.Context, _ string) (*admin.Target, func(), error) {
		target, err := admin.Dial(ctx, path)
		return target, func() { _ = target.Close() }, err
	}}, Config{})
	invalid, unknown, refs := e.createInvalidStudent("invalid"), e.createUnknownStudent("unknown"), e.createRejectedStudents("sis:", 2)

	e.fetch("huda", "", nil).require(200, "422:validation_failed")
	e.fetch("huda", formatWriteURL("data", unknown, ""), nil).require(200, "Every field matches")
	target := formatWriteURL("correct", invalid, "")
	e.fetch("huda", target, url.Values{"body/full_name": {""}}).require(422, `name="body/full_name" aria-invalid="true"`)
	e.fetch("huda", target, url.Values{"body/guardian_phone": {"+966550000000"}}).require(200)
	e.waitForState("invalid", client.Delivered)
	target = "bulk?action=retry&code=400"
	e.fetch("huda", target, e.fetch("huda", target, nil).readBulkForm()).require(200, "Done for 2 changes")
	e.waitForState(refs[0], client.Delivered)
	e.waitForState(refs[1], client.Delivered)
	requireEqual(t, "applied count", e.simulator.Counts().Applied, 4)
}

func TestFindMatches_ReadsEachKindOfResource(t *testing.T) {
	e := newTestEnv(t)
	student := e.simulator.AddStudent(gen.NewStudent{FullName: childName})
	today := client.DateOf(e.simulator.Now())
	session := e.simulator.AddSession(gen.NewSession{Date: today, Title: new("Dawn")})
	_, err := e.school.Attendance.Put(t.Context(), session.ID, []client.AttendanceRecord{{StudentID: student.ID, Status: client.Late}})
	requireNoError(t, err)
	requireNoError(t, e.school.Writes.Pause(t.Context(), client.Decision{}))
	sessionPath := client.Params{"session_id": client.Param(session.ID)}
	for expected, call := range map[string]client.Call{
		childName:         {Op: "updateStudent", Path: client.Params{"student_id": client.Param(student.ID)}, Body: []byte(`{"full_name":"x"}`)},
		`"title":"Dawn"`:  {Op: "createSession", Ref: "session", Body: fmt.Appendf(nil, `{"date":"%s"}`, today)},
		`"status":"open"`: {Op: "finalizeSession", Path: sessionPath},
		`{"records":[null,{"status":"late"`: {Op: "putAttendance", Path: sessionPath, Body: fmt.Appendf(nil,
			`{"records":[{"student_id":"00000000-0000-4000-8000-000000000000","status":"absent"},{"student_id":"%s","status":"present"}]}`, student.ID)},
	} {
		receipt, err := e.school.Enqueue(t.Context(), call)
		requireNoError(t, err)
		matches, err := admin.FindMatches.Call(t.Context(), admin.NewTarget(e.school), receipt.Ref)
		if len(matches) != 1 || !strings.Contains(strings.ReplaceAll(matches[0], `"note":null,`, ""), expected) {
			t.Errorf("%s: matches = %q, %v; expected one with %s", call.Op, matches, err, expected)
		}
	}
}

func TestDecision_LiftsPauseOfRefusedKey(t *testing.T) {
	e := newTestEnv(t)
	e.simulator.RevokeKey(e.simulator.APIKey)
	held := e.createStudent("sis:1", client.NewStudent{FullName: childName}, waqartest.Fault{}, client.Queued)
	e.fetch("huda", "?school="+ownSchool, nil).require(200, `id="pause-paused"`, "access key")
	e.fetch("huda", formatWriteURL("write", held, ""), nil).require(200, "action=lift_wait")
	e.simulator.AddKey(e.simulator.APIKey)
	e.fetch("huda", formatWriteURL("decide", held, "lift_wait"), url.Values{}).require(200)
	e.requireDecision("sis:1", "wait_lifted", "huda")
	e.waitForState("sis:1", client.Delivered)
}

func TestFind_ListsPartsOfGroup(t *testing.T) {
	e := newTestEnv(t)
	batch := e.school.Batch("class")
	batch.CreateStudent(client.NewStudent{FullName: "a"}, client.Named("sis:1"))
	batch.CreateStudent(client.NewStudent{FullName: "b"}, client.Named("sis:2"))
	_, err := batch.Enqueue(t.Context())
	requireNoError(t, err)
	e.fetch("huda", "find?school="+ownSchool, url.Values{"ref": {"class"}}).require(200, "Parts of this change", "sis:1", "sis:2")
}
