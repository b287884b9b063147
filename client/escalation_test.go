package client_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func (env *testEnv) requireNeedsPerson(expected bool) {
	env.Helper()
	if status := env.status(); status.NeedsPerson() != expected {
		env.Fatalf("NeedsPerson is %v, expected %v; status %+v", !expected, expected, status)
	}
}

func (env *testEnv) countEscalationLogs() int {
	return strings.Count(env.logs.String(), "for 15 minutes")
}

func TestEscalation_FailingWrite(t *testing.T) {
	for name, fault := range map[string]waqartest.Fault{"500": waqartest.Status(500), "firewall": waqartest.ProxyPage(403), "409": waqartest.EmptyBody(409)} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				env.failWrites(fault)
				env.enqueueCreate("a", newStudentWithExternalID("1"))
				env.advanceTime(14 * time.Minute)
				env.requireNeedsPerson(false)
				env.advanceTime(time.Minute + time.Second)
				env.requireNeedsPerson(true)
				requireEqual(env.testEnv, "Status.Failing", env.status().Failing, 1)
				env.requireHold("a", client.Sending, string(client.HoldFailing))
				env.requireErrorIs(errorOf(env.client.Writes.Wait(env.ctx, "a")), client.ErrNeedsPerson, client.ErrPending)

				env.advanceTime(4 * time.Hour)
				env.reopenClient()
				sentCount := len(env.writeRequests())
				env.advanceTime(6 * time.Hour)
				if count := len(env.writeRequests()) - sentCount; count < 5 || count > 12 {
					env.Fatalf("%d attempts in 6 hours, expected a backoff of 30 to 60 minutes", count)
				}
				requireEqual(env.testEnv, "log lines", env.countEscalationLogs(), 1)

				env.server.ClearFaults()
				env.advanceTime(2 * time.Hour)
				env.requireNeedsPerson(false)
				env.requireSingleEffect()
			})
		})
	}
}

func TestEscalation_FailingLookup(t *testing.T) {
	for name, fault := range map[string]waqartest.Fault{"500": waqartest.Status(500), "firewall": waqartest.ProxyPage(403)} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				env.server.Inject(fault.On("listStudents").Times(1000))
				env.enqueueCreate("a", newStudentWithExternalID("1"))
				env.advanceTime(16 * time.Minute)
				env.requireNeedsPerson(true)
				requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 0)
			})
		})
	}
}

func TestEscalation_RefusedAPIKey(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	for name, refuseKey := range map[string]func(*storeEnv){
		"401": func(env *storeEnv) { env.server.RevokeKey(env.key) },
		"403": func(env *storeEnv) { env.server.SetScopes(env.key, "students:read") },
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				refuseKey(env)
				env.enqueueRoster(3)
				env.advanceTime(14 * time.Minute)
				env.requireNeedsPerson(false)
				env.advanceTime(time.Minute + time.Second)
				env.requireNeedsPerson(true)
				requireEqual(env.testEnv, "log lines after 15 minutes", env.countEscalationLogs(), 1)
				env.advanceTime(time.Hour)
				requireEqual(env.testEnv, "log lines", env.countEscalationLogs(), 1)
				env.server.AddKey(env.key)
				env.advanceTime(time.Hour)
				env.requireNeedsPerson(false)
				env.requireStudentCount(3)
			})
		})
	}
}

func TestEscalation_OutageNeedsNoOperator(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	for name, fault := range map[string]waqartest.Fault{"503": waqartest.Status(503), "proxy page": waqartest.ProxyPage(503), "dropped": waqartest.Drop(), "offline": {}} {
		t.Run(name, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				env.createStudent("first", maryam, client.Delivered)
				env.server.InjectFunc(func(waqartest.Request) waqartest.Fault { return fault })
				if name == "offline" {
					env.server.Offline()
				}
				env.enqueueStudents("s", 3)
				env.advanceTime(32 * time.Minute) // over twice the escalation delay
				env.requireNeedsPerson(false)
				requireEqual(env.testEnv, "log lines", env.countEscalationLogs(), 0)
				env.server.ClearFaults()
				if name == "offline" {
					env.requireNoError(env.server.Online())
				}
				env.flush()
				env.requireStudentCount(4)
			})
		})
	}
}
