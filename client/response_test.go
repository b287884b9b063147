package client_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func newJSONResponse(status int, body string) waqartest.Fault {
	return waqartest.Answer(status, http.Header{"Content-Type": {"application/json"}}, body)
}

func TestResponse_422InAnyEnvelopeIsRejected(t *testing.T) {
	for _, envelope := range waqartest.Envelopes() {
		t.Run(string(envelope), func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				env.server.Inject(waqartest.APIError(422, "validation_failed", waqartest.Detail{Field: "full_name", Message: "is reserved"}))
				receipt := env.createStudent("a", maryam, client.Rejected)
				env.requireErrorIs(receipt.Err(), client.ErrUnprocessable)
				if envelope != waqartest.EnvelopeProblem && envelope != waqartest.EnvelopeEmpty {
					requireEqual(env, "fields", fmt.Sprint(receipt.Problem.Fields), fmt.Sprint([]client.FieldError{{Field: "full_name", Message: "is reserved"}}))
				}
				env.advanceTime(day)
				requireEqual(env, "write requests", len(env.writeRequests()), 1)
			}, waqartest.ErrorEnvelope(envelope))
		})
	}
}

func TestResponse_ClientErrorIsRejected(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		faults := []waqartest.Fault{waqartest.ProxyPage(422), waqartest.EmptyBody(422), waqartest.APIError(409, "duplicate_name")}
		for _, status := range []int{400, 402, 404, 405, 410, 415, 423} {
			faults = append(faults, newJSONResponse(status, `{"message":"refused"}`))
		}
		for i, fault := range faults {
			env.server.Inject(fault)
			env.createStudent(strconv.Itoa(i), maryam, client.Rejected)
		}
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), len(faults))
	})
}

func TestResponse_InProgressAfterUpstreamRetry(t *testing.T) {
	options := map[string]waqartest.Option{"other code": waqartest.InProgressCode("REQUEST_IN_PROGRESS")}
	for _, envelope := range waqartest.Envelopes() {
		options[string(envelope)] = waqartest.ErrorEnvelope(envelope)
	}
	for name, option := range options {
		t.Run(name, func(t *testing.T) {
			runWithFakeClock(t, func(env *testEnv) {
				env.server.Inject(waqartest.Stall(5 * time.Second).RetriedUpstream())
				env.createStudent("a", maryam, client.Delivered)
				env.requireSingleEffect()
			}, option)
		})
	}
}

func TestResponse_TransientStatusIsRetried(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		faults := []waqartest.Fault{
			waqartest.Status(408), waqartest.Status(421), waqartest.Status(425), waqartest.EmptyBody(421), waqartest.ProxyPage(425),
			waqartest.EmptyBody(409), newJSONResponse(409, `{"message":"conflict"}`), waqartest.APIError(409, "locked").RetryAfter("1"),
			newJSONResponse(409, `{"code":"conflict","meta":{"reason":"idempotency_request_in_progress"}}`),
		}
		for i, fault := range faults {
			env.server.Inject(fault)
			requireEqual(env.testEnv, "attempts", env.createStudent(strconv.Itoa(i), maryam, client.Delivered).Attempts, 2)
		}
		env.requireStudentCount(len(faults))
	})
}

func TestResponse_Proxy413IsTooLarge(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		for i, fault := range []waqartest.Fault{waqartest.ProxyPage(413), waqartest.EmptyBody(413)} {
			env.server.Inject(fault)
			requireEqual(env.testEnv, "code", env.createStudent(strconv.Itoa(i), maryam, client.Rejected).Problem.Code, "too_large")
		}
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 2)
	})
}

func TestResponse_NonJSON401And429AddNoDoubt(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		for status, reason := range map[int]string{401: "paused", 429: "quota"} {
			for i, fault := range []waqartest.Fault{waqartest.ProxyPage(status), waqartest.EmptyBody(status)} {
				ref := fmt.Sprint(status, "-", i)
				env.server.Inject(fault.RetryAfter("30"), waqartest.Status(422))
				env.enqueueCreate(ref, maryam)
				env.advanceTime(500 * time.Millisecond)
				env.requireHold(ref, client.Queued, reason)
				env.advanceTime(5 * time.Minute)
				env.requireState(ref, client.Rejected)
			}
		}
	})
}

func TestResponse_Firewall403DoesNotOpenCircuitBreaker(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.InjectFunc(func(r waqartest.Request) waqartest.Fault {
			if strings.Contains(r.Body, "Student") {
				return waqartest.ProxyPage(403)
			}
			return waqartest.Fault{}
		})
		env.enqueueRoster(100)
		start := time.Now()
		env.createStudent("valid", maryam, client.Delivered)
		if elapsed := time.Since(start); elapsed > 5*time.Second {
			env.Fatalf("the valid write took %v, expected at most 5s", elapsed)
		}
		env.requireState("sis:0", client.Sending)
		env.requireStudentCount(1)
	}, withLatency)
}

func TestResponse_UnprovenSuccessIsNotDelivered(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		body := `{"data":{"id":"` + nonexistentID + `"}`
		for i, fault := range []waqartest.Fault{
			newJSONResponse(202, body+`}`), newJSONResponse(200, body+`,"error":{"code":"failed"}}`), newJSONResponse(201, body+`,"error":"failed"}`),
		} {
			env.server.Inject(fault)
			receipt := env.createStudent(strconv.Itoa(i), maryam, client.Delivered)
			env.requireStudentCount(i + 1)
			requireEqual(env.testEnv, "id", receipt.ID, env.server.Students()[i].ID.String())
		}
	})
}

func TestResponse_204IsDelivered(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		student, session := env.addStudent(), env.createSession("session")
		env.failWrites(waqartest.EmptyBody(204).AfterApplying())
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, student, client.StudentPatch{Notes: client.Set("x")})))
		env.requireNoError(errorOf(env.client.Sessions.Update(env.ctx, session, client.SessionPatch{Notes: client.Set("x")})))
		env.requireNoError(errorOf(env.client.Attendance.Put(env.ctx, session, newAttendance(student, client.Present))))
		env.requireNoError(errorOf(env.client.Sessions.Finalize(env.ctx, session)))
		requireEqual(env.testEnv, "applied", env.appliedOperations(), "createSession updateStudent updateSession putAttendance finalizeSession")
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 5)
	})
}

func TestResponse_503RetryAfterDelaysWholeOutbox(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.server.Inject(waqartest.Status(503).RetryAfter("600"))
		env.enqueueCreate("first", maryam)
		env.advanceTime(time.Second)
		requestCount := env.server.Counts().Requests
		env.enqueueRoster(10)
		env.advanceTime(5 * time.Minute)
		env.reopenClient()
		env.advanceTime(298 * time.Second)
		requireEqual(env.testEnv, "requests", env.server.Counts().Requests, requestCount)
		env.advanceTime(10 * time.Second)
		env.requireStudentCount(11)
	})
}

func TestTransport_FrozenHTTP2ConnectionIsReplaced(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("first", maryam, client.Delivered)
		env.server.FreezeConnections()
		env.enqueueStudent("second")
		env.advanceTime(30 * time.Second) // the attempt timeout
		env.requireState("second", client.Delivered)
		env.requireStudentCount(2)
	}, waqartest.HTTP2())
}

func TestTransport_GoAwayAddsNoDoubt(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("first", maryam, client.Delivered)
		env.failWrites(waqartest.Status(422))
		for round := range 3 {
			env.server.GoAway()
			env.enqueueStudents(fmt.Sprint(round, "-"), 10)
			env.advanceTime(time.Minute)
		}
		requireEqual(env.testEnv, "GOAWAY frames", env.server.Counts().GoAways, 3)
		requireEqual(env.testEnv, "rejected", env.status().Rejected, 30)
	}, waqartest.HTTP2(), withLatency)
}

func TestResponse_GzipExpansionIsBounded(t *testing.T) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	fmt.Fprintf(writer, `{"data":{"id":%q,"notes":"%s"}}`, nonexistentID, strings.Repeat("a", 15<<20))
	requireNoError(t, writer.Close())
	runOnBothStores(t, func(env *storeEnv) {
		env.failWrites(waqartest.Answer(201, http.Header{"Content-Encoding": {"gzip"}}, compressed.String()))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		env.enqueueRoster(8)
		env.flush()
		runtime.ReadMemStats(&after)
		if size := after.TotalAlloc - before.TotalAlloc; size > 8*15<<20 {
			env.Fatalf("%d bytes were allocated, expected fewer than the expanded responses have", size)
		}
		env.closeClient()
		if size := len(env.dumpStore()); size > 8<<20 {
			env.Fatalf("the store has %d bytes, expected at most 8 MiB", size)
		}
	})
}
