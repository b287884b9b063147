package client_test

import (
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

func TestBind_IDMustExistAndBeUnowned(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("owner", maryam, client.Delivered)
		ownedID, sessionID := env.server.Students()[0].ID, env.createSession("session")
		env.server.Inject(waqartest.Status(422))
		env.createStudent("rejected", maryam, client.Rejected)
		env.makeUnknown("unknown", waqartest.LoseAnswer())
		appliedID, otherSchoolID := env.server.Students()[1].ID, env.server.AddSchool("other").AddStudent(maryam).ID
		for _, id := range []client.ID{ownedID, sessionID, otherSchoolID} {
			env.requireErrorIs(env.client.Roster.Bind(env.ctx, "new", id), client.ErrInvalid)
			env.requireErrorIs(errorOf(env.client.Writes.Bind(env.ctx, "rejected", id, client.Decision{})), client.ErrInvalid)
			env.requireErrorIs(errorOf(env.client.Writes.Resolve(env.ctx, "unknown", client.Applied(id.String(), ""))), client.ErrInvalid)
		}
		env.requireErrorIs(errorOf(env.client.Writes.Get(env.ctx, "new")), client.ErrNoSuchRef)
		env.requireState("rejected", client.Rejected)
		env.requireAccepted(env.client.Writes.Resolve(env.ctx, "unknown", client.Applied(appliedID.String(), "")))
		env.requireErrorIs(env.client.Roster.Bind(env.ctx, "new", appliedID), client.ErrInvalid)
	})
}

func TestBind_AfterMerge(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		env.createStudent("a", maryam, client.Delivered)
		source, target := env.server.Students()[0].ID, env.addStudent()
		env.requireErrorIs(env.client.Roster.Bind(env.ctx, "a", target), client.ErrRefConflict)
		env.server.MergeStudent(source, target)
		env.requireNoError(env.client.Roster.Bind(env.ctx, "a", target))
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, client.Ref("a"), client.StudentPatch{Notes: client.Set("x")})))
		requireEqual(env.testEnv, "notes", env.server.Students()[0].Notes.MustGet(), "x")
		requireEqual(env.testEnv, "id of a resubmission", env.createStudent("a", maryam, client.Delivered).ID, target.String())
		env.requireStudentCount(1)
	})
}

func TestBind_ForceReplacesWrongID(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		wrongID, rightID := env.addStudent(), env.addStudent()
		env.requireNoError(env.client.Roster.Bind(env.ctx, "a", wrongID))
		env.requireAccepted(env.client.Writes.Bind(env.ctx, "a", rightID, client.Decision{Force: true}))
		env.requireNoError(errorOf(env.client.Students.Update(env.ctx, client.Ref("a"), client.StudentPatch{Notes: client.Set("x")})))
		requireEqual(env.testEnv, "updated id", env.server.Effects()[0].ID, rightID)
		env.requireNoError(env.client.Roster.Bind(env.ctx, "b", wrongID))
	})
}

// A forced binding shares an id. It must stay owned when one of the two refs is bound elsewhere.
func TestBind_SharedIDStaysOwned(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		sharedID, otherID := env.addStudent(), env.addStudent()
		env.requireNoError(env.client.Roster.Bind(env.ctx, "a", sharedID))
		env.requireNoError(env.client.Roster.Bind(env.ctx, "b", otherID))
		env.requireAccepted(env.client.Writes.Bind(env.ctx, "b", sharedID, client.Decision{Force: true}))
		env.requireAccepted(env.client.Writes.Bind(env.ctx, "b", otherID, client.Decision{Force: true}))
		env.requireErrorIs(env.client.Roster.Bind(env.ctx, "c", sharedID), client.ErrInvalid)
	})
}
