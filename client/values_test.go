package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
)

func (env *testEnv) requireInvalidField(err error, field, cause, value string) {
	env.Helper()
	env.requireErrorIs(err, client.ErrInvalid, client.ErrNotStored)
	inputErr, _ := errors.AsType[*client.Error](err)
	if len(inputErr.Fields) != 1 || inputErr.Fields[0].Field != field || !strings.Contains(err.Error(), cause) {
		env.Fatalf("the error is %q, expected one about %s that contains %q", err, field, cause)
	}
	if strings.TrimSpace(value) != "" && strings.Contains(err.Error(), value) {
		env.Fatalf("the error %q quotes the value", err)
	}
}

func (env *testEnv) requireNothingStored() {
	env.Helper()
	for receipt, err := range env.client.Writes.List(env.ctx) {
		env.Fatalf("%s was stored (error %v)", receipt.Ref, err)
	}
	requireEqual(env, "write requests", len(env.writeRequests()), 0)
}

// encodeBody returns fields as JSON, and also decodes it into each of targets.
func (env *testEnv) encodeBody(fields map[string]string, targets ...any) json.RawMessage {
	env.Helper()
	body, err := json.Marshal(fields)
	env.requireNoError(err)
	for _, target := range targets {
		env.requireNoError(json.Unmarshal(body, target))
	}
	return body
}

func TestStudents_ImplausibleValues(t *testing.T) {
	for _, test := range []struct{ field, value, cause string }{
		{"date_of_birth", "1435-07-12", "Hijri"},
		{"date_of_birth", "2090-01-01", "future"},
		{"full_name", " ", "blank"},
		{"full_name", "\u00a0\u200f", "blank"},
		{"full_name", "مريم\x00", "U+0000"},
		{"full_name", "مريم\nأحمد", "U+000A"},
		{"guardian_name", "  ", "blank"},
		{"guardian_name", "أحمد\u0085", "U+0085"},
		{"guardian_phone", "9.66551E+11", "exponent"},
		{"guardian_phone", "9,66551e+11", "exponent"},
	} {
		t.Run(fmt.Sprintf("%s=%+q", test.field, test.value), func(t *testing.T) {
			runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
				var student client.NewStudent
				var patch client.StudentPatch
				fields := map[string]string{"full_name": "مريم"}
				fields[test.field] = test.value
				body, id := env.encodeBody(fields, &student, &patch), env.addStudent()
				for _, err := range []error{
					errorOf(env.client.Students.Create(env.ctx, "a", student)),
					errorOf(env.client.Students.EnqueueUpdate(env.ctx, id, patch)),
					errorOf(env.client.Send(env.ctx, client.Call{Op: "createStudent", Ref: "a", Body: body})),
					errorOf(env.client.Enqueue(env.ctx, client.Call{Op: "updateStudent", Path: client.Params{"student_id": client.Param(id)}, Body: body})),
				} {
					env.requireInvalidField(err, test.field, test.cause, test.value)
				}
				env.requireNothingStored()
			})
		})
	}
}

func TestStudents_PlausibleValues(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		for i, fields := range []map[string]string{
			{"full_name": "مريم", "date_of_birth": "2014-05-11"}, // after the fake clock's year 2000
			{"full_name": "\u200fعلی\u200cرضا", "guardian_name": "", "notes": "two\nlines"},
			{"full_name": "مريم", "guardian_phone": "+966 55 123 4567 ext 12"},
		} {
			env.requireAccepted(env.client.Send(env.ctx, client.Call{Op: "createStudent", Ref: fmt.Sprint(i), Body: env.encodeBody(fields)}))
		}
		requireEqual(env, "students", len(env.server.Students()), 3)
	})
}

func TestStudents_BirthDateUsesWallClock(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		now := time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC)
		env.reopenClient(client.WithWallClock(func() time.Time { return now }))
		create := func(daysAhead int) error {
			student := client.NewStudent{FullName: "مريم", DateOfBirth: new(client.DateOf(now.AddDate(0, 0, daysAhead)))}
			return errorOf(env.client.Students.Create(env.ctx, "a", student))
		}
		env.requireInvalidField(create(2), "date_of_birth", "future", "2030")
		env.requireNoError(create(1))
		requireEqual(env, "applied", env.appliedOperations(), "createStudent")
	})
}

func TestSessions_HijriDate(t *testing.T) {
	runProfileWithFakeClock(t, client.ProfileWaqar, func(env *testEnv) {
		var session client.NewSession
		var patch client.SessionPatch
		body := env.encodeBody(map[string]string{"date": "1448-07-26"}, &session, &patch)
		id := env.server.AddSession(client.NewSession{Date: today}).ID
		for _, err := range []error{
			errorOf(env.client.Sessions.Create(env.ctx, "a", session)),
			errorOf(env.client.Sessions.Update(env.ctx, id, patch)),
			errorOf(env.client.Send(env.ctx, client.Call{Op: "createSession", Ref: "a", Body: body})),
			errorOf(env.client.Send(env.ctx, client.Call{Op: "updateSession", Path: client.Params{"session_id": client.Param(id)}, Body: body})),
		} {
			env.requireInvalidField(err, "date", "Hijri", "1448")
		}
		env.requireNothingStored()
	})
}
