package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestCrash_ResponseLost(t *testing.T) {
	runOverTCP(t, func(env *testEnv) {
		env.server.Inject(waqartest.LoseAnswer())
		env.killAtFirstEffect("create")
		env.reopenClient()
		receipt, err := env.client.Writes.Wait(env.ctx, "sis:1")
		env.requireNoError(err)
		env.requireSingleEffect()
		requireEqual(env, "attempts", len(env.writeRequests()), 2)
		requireEqual(env, "id", receipt.ID, env.server.Students()[0].ID.String())
		requireEqual(env, "location", receipt.Location, "/v1/students/"+receipt.ID)
	})
}

func TestCrash_CallerResubmits(t *testing.T) {
	runOverTCP(t, func(env *testEnv) {
		env.startSubprocess("store").kill()
		env.reopenClient()
		student, err := env.client.Students.Create(env.ctx, "sis:1", maryam)
		env.requireNoError(err)
		requireEqual(env, "Joined", student.Receipt.Joined, true)

		reformatted, err := env.client.Send(env.ctx, client.Call{Op: "createStudent", Ref: "sis:1", Body: []byte(` { "full_name" : "\u0645ريم أحمد" } `)})
		env.requireNoError(err)
		requireEqual(env, "id", reformatted.ID, student.ID.String())
		env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:1", client.NewStudent{FullName: "Another"})), client.ErrRefConflict, client.ErrNotStored)
		env.requireSingleEffect()
	})
}

func TestReplay_AttemptsAreIdentical(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		const text = "عائشة & <b>\u2028\"x\""
		env.server.Inject(waqartest.Status(408), waqartest.LoseAnswer(), waqartest.Drop())
		notes := text
		env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, "sis:1", client.NewStudent{FullName: text, Notes: &notes}))
		notes = "changed"
		env.advanceTime(0)
		env.reopenClient()
		env.flush()
		env.requireSingleEffect()
		requireEqual(env, "attempts", len(env.writeRequests()), 4)
		requireEqual(env, "name", env.server.Students()[0].FullName, text)
		requireEqual(env, "notes", env.server.Students()[0].Notes.MustGet(), text)
	})
}

func TestReplay_InProgressAfterTimeout(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		code := "idempotency_request_in_progress"
		if env.isAPI360() {
			code = "idempotency_key_conflict"
		}
		env.server.Inject(waqartest.Stall(40*time.Second), waqartest.APIError(409, code).RetryAfter("3").Times(10))
		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "sis:1", maryam)))
		env.requireSingleEffect()
		requests := env.writeRequests()
		requireEqual(env, "attempts", len(requests), 12)
		for i := 2; i < len(requests); i++ {
			if interval := requests[i].Time.Sub(requests[i-1].Time); interval < 3*time.Second {
				env.Errorf("attempt %d came after %v", i+1, interval)
			}
		}
		requireEqual(env, "warnings", strings.Count(env.logs.String(), "level=WARN"), 0)
	})
}

func TestReplay_ConcurrentWithFirstAttempt(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.Stall(2 * time.Minute))
		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "sis:1", maryam)))
		env.requireSingleEffect()
		requireEqual(env, "second response status", env.writeRequests()[1].Status, 409)
	})
}

func TestRetryAfter_PersistsAcrossRestart(t *testing.T) {
	for _, status := range []int{429, 503} {
		for _, form := range []string{"seconds", "date"} {
			t.Run(fmt.Sprint(status, " ", form), func(t *testing.T) {
				runWithFakeClock(t, func(env *testEnv) {
					header := "600"
					if form == "date" {
						header = env.server.Now().Add(10 * time.Minute).UTC().Format(http.TimeFormat)
					}
					env.server.Inject(waqartest.Status(status).RetryAfter(header))
					env.enqueueStudent("sis:1")
					env.advanceTime(time.Minute)
					env.reopenClient()
					env.flush()
					requests := env.writeRequests()
					if interval := requests[1].Time.Sub(requests[0].Time); interval < 10*time.Minute || interval > 11*time.Minute {
						env.Errorf("waited %v, expected 10m", interval)
					}
					env.requireSingleEffect()
				}, waqartest.ClockSkew(-3*time.Hour))
			})
		}
	}
}

func TestRetryAfter_InvalidValueUsesBackoff(t *testing.T) {
	for _, status := range []int{429, 503} {
		for _, header := range []string{"0", "soon", "-5", "1.5e3", "Mon, 01 Jan 1990 00:00:00 GMT"} {
			t.Run(fmt.Sprint(status, " ", header), func(t *testing.T) {
				runWithFakeClock(t, func(env *testEnv) {
					env.server.Inject(waqartest.Status(status).RetryAfter(header).Times(1000))
					env.enqueueStudent("sis:1")
					env.advanceTime(time.Minute)
					if n := len(env.writeRequests()); n < 3 || n > 15 {
						env.Errorf("%d attempts in a minute", n)
					}
					env.server.ClearFaults()
					env.flush()
					env.requireSingleEffect()
				})
			})
		}
	}
}

func TestRetryAfter_ExcessiveDelayNeedsOperator(t *testing.T) {
	for _, status := range []int{429, 503} {
		for _, header := range []string{"9223372037", "99999999999999999999999"} {
			t.Run(fmt.Sprint(status, " ", header), func(t *testing.T) {
				runWithFakeClock(t, func(env *testEnv) {
					env.server.Inject(waqartest.Status(status).RetryAfter(header))
					env.requireErrorIs(errorOf(env.client.Students.Create(env.ctx, "sis:1", maryam)), client.ErrPending, client.ErrNeedsPerson)
					env.reopenClient()
					env.advanceTime(20 * time.Hour)
					requireEqual(env, "attempts", len(env.writeRequests()), 1)
					requireEqual(env, "NeedsPerson", env.status().NeedsPerson(), true)
					requireEqual(env, "logged", strings.Contains(env.logs.String(), "over a day"), true)
					env.requireErrorIs(env.client.Flush(env.ctx), client.ErrPending, client.ErrNeedsPerson)

					env.requireAccepted(env.client.Writes.LiftWait(env.ctx, "sis:1", client.Decision{}))
					env.flush()
					env.requireSingleEffect()
				})
			})
		}
	}
}

func TestResponse_NotFromAPI(t *testing.T) {
	html := http.Header{"Content-Type": {"text/html"}}
	for name, fault := range map[string]waqartest.Fault{
		"portal":           waqartest.Portal(),
		"portal, applied":  waqartest.Portal().AfterApplying(),
		"redirect":         waqartest.Redirect(),
		"307":              waqartest.Answer(307, http.Header{"Location": {"/portal"}}, ""),
		"truncated body":   waqartest.CutOff(),
		"proxy's 403":      waqartest.Answer(403, html, "<h1>Forbidden</h1>"),
		"proxy's 404":      waqartest.Answer(404, nil, "no route"),
		"empty 201":        waqartest.Answer(201, nil, ""),
		"201 without id":   waqartest.Answer(201, nil, `{"data":{}}`),
		"200 without data": waqartest.Answer(200, nil, `{"ok":true}`),
	} {
		t.Run(name, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				env.server.Inject(fault)
				env.enqueueStudent("sis:1")
				env.advanceTime(0)
				env.requireState("sis:1", client.Sending)
				env.flush()
				env.requireSingleEffect()
				requireEqual(env, "id", env.requireState("sis:1", client.Delivered).ID, env.server.Students()[0].ID.String())
				for _, r := range env.server.Requests() {
					requireEqual(env, "followed the redirect", r.Path == "/portal", false)
				}
			})
		})
	}
}

func TestResponse_MismatchedIDIsNotSuccess(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		id := env.addStudent()
		env.server.Inject(waqartest.Answer(200, nil, fmt.Sprintf(`{"data":{"id":%q}}`, env.addStudent())))
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, id, client.StudentPatch{Notes: client.Set("x")})))
		env.requireSingleEffect()
	})
}

func TestRejection_Correction(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.APIError(422, "validation_failed", waqartest.Detail{Field: "full_name", Message: "is too short"}).FromProvider())
		for range 2 {
			_, err := env.client.Students.Create(env.ctx, "sis:1", client.NewStudent{FullName: "M"})
			env.requireErrorIs(err, client.ErrRejected, client.ErrUnprocessable)
			env.requireErrorIsNot(err, client.ErrInvalid, client.ErrLifecycle, client.ErrPending, client.ErrUnknown)
			var clientErr *client.Error
			errors.As(err, &clientErr)
			requireEqual(env, "fields", fmt.Sprint(clientErr.Fields), "[{full_name is too short}]")
		}
		env.requireErrorIs(errorOf(env.client.Writes.Retry(env.ctx, "sis:1", client.Decision{})), client.ErrWrongState)
		requireEqual(env, "requests", len(env.writeRequests()), 1)

		env.requireNoError(errorOf(env.client.Students.Create(env.ctx, "sis:1", maryam)))
		requireEqual(env, "key reused", env.writeRequests()[0].Key == env.writeRequests()[1].Key, false)
		requireEqual(env, "applied", env.appliedOperations(), "createStudent")
	}, waqartest.SaveFailures())
}

func TestRejection_MatchesSentinelErrors(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		session, student := env.createSession("lesson"), env.addStudent()
		env.requireNoError(errorOf(env.client.Sessions.Finalize(env.ctx, session)))
		_, err := env.client.Attendance.Put(env.ctx, session, newAttendance(student, client.Late))
		env.requireErrorIs(err, client.ErrRejected, client.ErrLifecycle)
		env.requireErrorIsNot(err, client.ErrKeyConflict)
		env.requireErrorIs(errorOf(env.client.Sessions.Finalize(env.ctx, student)), client.ErrRejected, client.ErrNotFound)

		reused := waqartest.APIError(409, "idempotency_key_conflict")
		if env.isAPI360() {
			reused = waqartest.APIError(422, "idempotency_key_mismatch")
		}
		env.server.Inject(reused)
		_, err = env.client.Students.Create(env.ctx, "sis:1", maryam)
		env.requireErrorIs(err, client.ErrUnknown, client.ErrKeyConflict)
		env.requireErrorIsNot(err, client.ErrLifecycle, client.ErrUnprocessable, client.ErrRejected)
		env.advanceTime(time.Hour)
		requireEqual(env, "requests", len(env.writeRequests()), 5)
	})
}

func TestPatch_SendsOnlySetFields(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		id := env.server.AddStudent(client.NewStudent{FullName: "M", Notes: new("old"), GuardianName: new("G")}).ID
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, id, client.StudentPatch{GuardianPhone: client.Set("123")})))
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, id, client.StudentPatch{Notes: client.Null[string]()})))
		requireEqual(env, "first body", env.writeRequests()[0].Body, `{"guardian_phone":"123"}`)
		requireEqual(env, "second body", env.writeRequests()[1].Body, `{"notes":null}`)
		student := env.server.Students()[0]
		requireEqual(env, "notes cleared", student.Notes.IsNull(), true)
		requireEqual(env, "guardian", student.GuardianName.MustGet(), "G")
	})
}

func TestEnqueue_InvalidInputIsNotStored(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		const secret = "SECRET"
		id, c := env.addStudent(), env.client
		enqueueRaw := func(op, body string) error {
			return errorOf(c.Enqueue(env.ctx, client.Call{Op: op, Ref: "r", Body: []byte(body)}))
		}
		student := func(s client.NewStudent) error { return errorOf(c.Students.EnqueueCreate(env.ctx, "r", s)) }
		enqueueAttendance := func(records ...client.AttendanceRecord) error {
			return errorOf(c.Attendance.EnqueuePut(env.ctx, id, records))
		}
		present := newAttendance(id, client.Present)[0]
		for i, test := range []struct {
			field string
			err   error
		}{
			{"nickname", enqueueRaw("createStudent", `{"full_name":"M","nickname":"SECRET"}`)},
			{"gender", student(client.NewStudent{FullName: "M", Gender: new(client.Gender(secret))})},
			{"records[1].status", enqueueAttendance(present, newAttendance(env.addStudent(), secret)[0])},
			{"records[0].student_id", enqueueAttendance(newAttendance(client.ID{}, client.Late)...)},
			{"records[0].student_id", enqueueAttendance(newAttendance(client.IDOf("00000000-0000-0000-0000-000000000000"), client.Late)...)},
			{"path.session_id", errorOf(c.Sessions.EnqueueFinalize(env.ctx, client.IDOf("../"+secret)))},
			{"date", errorOf(c.Sessions.EnqueueCreate(env.ctx, "r", client.NewSession{}))},
			{"date", enqueueRaw("createSession", `{"date":"2027-02-30"}`)},
			{"range.to.ayah", errorOf(c.Recitations.EnqueueCreate(env.ctx, "r", id, newRecitation(id, 8)))},
			{"records[1].student_id", enqueueAttendance(present, present)},
			{"records", enqueueAttendance()},
			{"body", student(client.NewStudent{FullName: "M", Notes: new(strings.Repeat(secret, 200_000))})},
			{"full_name", student(client.NewStudent{FullName: secret + "\xe3\xd1\xed\xe3"})},
			{"ref", errorOf(c.Students.EnqueueCreate(env.ctx, "", maryam))},
			{"@ref", errorOf(c.Sessions.EnqueueFinalize(env.ctx, client.Ref("nothing")))},
		} {
			env.requireErrorIs(test.err, client.ErrInvalid, client.ErrNotStored)
			var clientErr *client.Error
			errors.As(test.err, &clientErr)
			if text := fmt.Sprintf("%v %+v", clientErr, clientErr.Fields); clientErr.Fields[0].Field != test.field || strings.Contains(text, secret) || strings.Contains(text, "02-30") {
				env.Errorf("case %d: expected %s named without its value, got %.200s", i, test.field, text)
			}
		}
		for receipt, err := range c.Writes.List(env.ctx) {
			env.Errorf("stored %v, %v", receipt, err)
		}
		requireEqual(env, "requests", len(env.server.Requests()), 0)
	})
}

func TestRedaction_KeysAndNames(t *testing.T) {
	const apiKey, name = "sk_live/MARKER+key", "NAMEMARKER"
	runWithFakeClock(t, func(env *testEnv) {
		var output strings.Builder
		printValues := func(values ...any) {
			for _, v := range values {
				encoded, _ := json.Marshal(v)
				fmt.Fprintf(&output, "%v %+v %#v %s\n", v, v, v, encoded)
			}
		}
		var errorMessages strings.Builder // what a caller would log
		traced := httptrace.WithClientTrace(env.ctx, &httptrace.ClientTrace{WroteHeaderField: func(_ string, values []string) { printValues(values) }})
		for _, status := range []int{400, 401, 403, 409, 422, 429, 500} {
			env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return waqartest.Echo(status) })
			ctx, cancel := context.WithTimeout(traced, time.Minute)
			result, err := env.client.Students.Create(ctx, fmt.Sprint("sis:", status), client.NewStudent{FullName: name})
			cancel()
			_, readErr := env.client.Students.Get(traced, env.addStudent())
			if err == nil || readErr == nil {
				env.Fatalf("status %d returned no error", status)
			}
			printValues(result, err, readErr, env.status())
			fmt.Fprintln(&errorMessages, err, readErr)
			slog.New(slog.NewJSONHandler(&env.logs, nil)).Info("a caller's log", "error", err, "receipt", result.Receipt)
			env.server.ClearFaults()
			env.advanceTime(time.Hour)
		}
		env.server.InjectFunc(func(r waqartest.Request) waqartest.Fault {
			return waqartest.Answer(201, http.Header{"Location": {"/x?" + r.Key}}, fmt.Sprintf(`{"data":{"id":%q,"notes":%q}}`, env.addStudent(), r.Key+r.APIKey))
		})
		echoed, err := env.client.Students.Create(traced, "echoed", maryam)
		env.requireNoError(err)
		printValues(echoed, echoed.Resource, echoed.Receipt.Resource(), env.client, env.client.Students, env.client.Writes, env.client.Batch("b"))
		for receipt, err := range env.client.Writes.List(env.ctx) {
			request, requestErr := env.client.Writes.Request(env.ctx, receipt.Ref)
			printValues(receipt, err, receipt.Err(), request, requestErr)
		}

		logs := env.logs.String()
		requireEqual(env, "something was logged", strings.Contains(logs, "waqar: "), true)
		secrets := []string{"MARKER+key", "MARKER%2Bkey"}
		for _, r := range env.writeRequests() {
			secrets = append(secrets, r.Key)
		}
		for _, secret := range secrets {
			if strings.Contains(output.String()+logs, secret) {
				env.Errorf("%q leaked", secret)
			}
		}
		requireEqual(env, "a name is in a log or an error's text", strings.Contains(logs+errorMessages.String(), name), false)
		requireEqual(env, "a ref is in a log", strings.Contains(logs, "sis:"), false)
		file, err := os.ReadFile(env.path)
		env.requireNoError(err)
		requireEqual(env, "the API key is in the file", strings.Contains(string(file), "MARKER+key"), false)
	}, waqartest.APIKey(apiKey))
}

// synctest also fails this test if it leaks a goroutine.
func TestWrite_ContextCancellationAndClose(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		before, cancel := context.WithCancel(env.ctx)
		cancel()
		_, err := env.client.Students.Create(before, "before", maryam)
		env.requireErrorIs(err, client.ErrNotStored, context.Canceled)
		env.requireErrorIsNot(err, client.ErrPending)
		env.requireErrorIs(errorOf(env.client.Writes.Get(env.ctx, "before")), client.ErrNoSuchRef)

		env.server.Inject(waqartest.Stall(10 * time.Second))
		during, cancel := context.WithTimeout(env.ctx, time.Second)
		defer cancel()
		result, err := env.client.Students.Create(during, "during", maryam)
		env.requireErrorIs(err, client.ErrPending, context.DeadlineExceeded)
		env.requireErrorIsNot(err, client.ErrNotStored)
		requireEqual(env, "state", result.Receipt.State, client.Sending)
		env.flush()
		requireEqual(env, "attempts", len(env.writeRequests()), 1)

		after, cancel := context.WithCancel(env.ctx)
		defer cancel()
		env.server.OnApply(func(waqartest.Effect) { cancel() })
		_, err = env.client.Students.Create(after, "after", maryam)
		if err != nil {
			env.requireErrorIs(err, client.ErrPending)
		}
		env.flush()

		env.server.Inject(waqartest.Stall(2*time.Second), waqartest.Stall(20*time.Second))
		env.enqueueStudent("quick")
		env.advanceTime(0)
		closed, c := make(chan error), env.client
		go func() { closed <- errorOf(c.Students.Create(env.ctx, "slow", maryam)) }()
		env.advanceTime(0)
		env.closeClient()
		env.requireErrorIs(<-closed, client.ErrPending, client.ErrClosed)
		env.requireErrorIs(errorOf(c.Students.Create(env.ctx, "late", maryam)), client.ErrNotStored, client.ErrClosed)

		env.reopenClient()
		env.requireState("quick", client.Delivered)
		env.flush()
		requireEqual(env, "students", len(env.server.Students()), 4)
	})
}

func TestOpen_SecondProcessIsRefused(t *testing.T) {
	runOverTCP(t, func(env *testEnv) {
		owner := env.startSubprocess("resume")
		_, err := env.openClient()
		env.requireErrorIs(err, client.ErrLocked)
		requireEqual(env, "names the file", strings.Contains(err.Error(), env.path), true)
		owner.kill()
		env.reopenClient()
	})
}
