package engine

import (
	"testing"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

var (
	createSessionRequest = record.Request{Creates: true, ResourceKind: "session", Success: record.SuccessCriteria{NeedsID: true}}
	sessionKey           = record.OrderingKeyOf("session", "s/1")
)

func newRequestByRef(ref string) record.Request {
	return record.Request{Target: "/sessions/{id}", Body: `{"of":ref}`, OrderingKey: record.OrderingKey{Kind: "session", Ref: ref},
		Placeholders: []record.Placeholder{{Ref: ref, Start: 10, End: 14}, {Ref: ref, InBody: true, Start: 6, End: 9}}}
}

func (e *testEnv) findBlocker(ref string) (blockerRef string) {
	e.update(func(tx *transaction) {
		if blocker := newHoldResolver(tx, nil).findBlocker(tx.get(ref)); blocker != nil {
			blockerRef = blocker.Ref
		}
	})
	return blockerRef
}

func TestOrdering_BlockerByPredecessorState(t *testing.T) {
	for state, expected := range map[outbox.State][2]string{
		outbox.Queued:    {"first", "first"},
		outbox.Unknown:   {"first", "first"},
		outbox.Rejected:  {"", "first"},
		outbox.Delivered: {"", ""},
		outbox.Cancelled: {"", ""},
	} {
		for i, finalizes := range []bool{false, true} {
			e := newTestEnv(t, false)
			e.insert("first", record.Request{OrderingKey: sessionKey})
			e.insert("unrelated", record.Request{OrderingKey: record.OrderingKeyOf("session", "s/10")})
			e.insert("second", record.Request{OrderingKey: sessionKey, Finalizes: finalizes})
			if state != outbox.Queued {
				e.settle("first", state, "")
			}
			requireEqual(e, "blocker after a write that is "+state.String(), e.findBlocker("second"), expected[i])
			requireEqual(e, "blocker of another session's write", e.findBlocker("unrelated"), "")
		}
	}
}

func TestOrdering_RefAndIDShareOneOrder(t *testing.T) {
	e := newTestEnv(t, false)
	e.insert("create", createSessionRequest)
	e.insert("by ref", newRequestByRef("create"))
	requireEqual(e, "blocker", e.findBlocker("by ref"), "create")
	e.update(func(tx *transaction) { ordering{tx}.blockOn(tx.get("by ref"), tx.get("create")) })

	e.settle("create", outbox.Delivered, "s/1")
	r := e.get("by ref")
	requireEqual(e, "request", r.Target+" "+r.Body, `/sessions/s%2F1 {"of":"s/1"}`)
	requireEqual(e, "blocked", r.IsBlocked(), false)
	e.insert("by id", record.Request{OrderingKey: sessionKey})
	requireEqual(e, "blocker", e.findBlocker("by id"), "by ref")
}

func TestOrdering_FindOverlapIgnoresEarlierAndUnsentWrites(t *testing.T) {
	e := newTestEnv(t, false)
	request := record.Request{OrderingKey: sessionKey, Body: "notes"}
	for _, ref := range []string{"earlier", "corrected", "later"} {
		e.insert(ref, request)
	}
	hasOverlap := func() (found bool) {
		e.update(func(tx *transaction) {
			found = ordering{tx}.findOverlap(&request, sentAfter(sessionKey, tx.get("corrected").Number)) != nil
		})
		return found
	}
	e.settle("earlier", outbox.Delivered, "")
	requireEqual(e, "overlap while the later write is queued", hasOverlap(), false)
	e.settle("later", outbox.Delivered, "")
	requireEqual(e, "overlap once it is delivered", hasOverlap(), true)
}
