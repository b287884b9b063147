package console

import (
	"net/url"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

func setMaxBulkSize(t *testing.T, size int) {
	original := maxBulkSize
	maxBulkSize = size
	t.Cleanup(func() { maxBulkSize = original })
}

// submitBulk confirms a preview.
func (e *testEnv) submitBulk(preview response) response {
	return e.fetch("huda", "bulk?"+preview.url.RawQuery, preview.readBulkForm())
}

func (e *testEnv) fetchNextPreview(page response) response {
	return e.fetch("huda", page.findAll(`id="next" class=".*?" href="(.*?)"`)[0], nil)
}

func TestBulk_ActsOnBoundedNumber(t *testing.T) {
	setMaxBulkSize(t, 2)
	e := newTestEnv(t)
	e.createInvalidStudent("invalid:0")
	e.createInvalidStudent("invalid:1")
	refs := e.createRejectedStudents("sis:", 5)
	target := "bulk?action=retry&state=rejected&school=" + ownSchool
	e.fetch("huda", target+"&code=400:enrollment_closed&lang=ar", nil).require(200, arabic.Plural("bulk.limit", 2), arabic.Plural("bulk.remaining", 3))
	e.fetch("huda", target+"&cursor=x", nil).requireAbsent(`id="count"`)

	// Refused writes must not hide the later ones.
	preview := e.fetch("huda", target, nil).require(200, "oldest 2 changes", "At most 5 other changes").requireAbsent(`id="submit"`)
	preview = e.fetchNextPreview(preview).require(200, "applies to 2 changes")
	_, err := e.school.Writes.Cancel(t.Context(), refs[0], client.Decision{})
	requireNoError(t, err)
	result := e.submitBulk(preview).require(200, "Done for 1 change", "1 change was skipped")
	requireEqual(t, "state of a write that was not previewed", e.getReceipt(refs[2]).State, client.Rejected)

	result = e.submitBulk(e.fetchNextPreview(result)).require(200, "Done for 2 changes")
	e.submitBulk(e.fetchNextPreview(result)).require(200, "Done for 1 change").requireAbsent(`id="next"`)
	for _, ref := range refs[1:] {
		e.waitForState(ref, client.Delivered)
	}
	requireEqual(t, "applied count", e.simulator.Counts().Applied, 4)
}

func TestBulk_KeepsWriteWhoseDependentWasNotPreviewed(t *testing.T) {
	e := newTestEnv(t)
	refs := e.createRejectedStudents("sis:", 2)
	preview := e.fetch("huda", "bulk?action=cancel&state=rejected&with_dependents=yes&school="+ownSchool, nil)
	_, err := e.school.Students.EnqueueUpdate(t.Context(), client.Ref(refs[0]), client.StudentPatch{FullName: new("x")}, client.Named("update"))
	requireNoError(t, err)
	e.submitBulk(preview).require(200, "Done for 1 change", "1 change is left")
	for ref, expected := range map[string]client.State{refs[0]: client.Rejected, refs[1]: client.Cancelled, "update": client.Queued} {
		requireEqual(t, "state of "+ref, e.getReceipt(ref).State, expected)
	}
}

func TestConsole_OnPostgres(t *testing.T) {
	setMaxBulkSize(t, 2)
	db, err := postgres.OpenDatabaseURL(t.Context(), pgtest.URL(t))
	requireNoError(t, err)
	e := newTestEnvOn(t, db)
	invalid, unknown, refs := e.createInvalidStudent("invalid"), e.createUnknownStudent("unknown"), e.createRejectedStudents("sis:", 3)

	e.fetch("admin", "", nil).require(200, ownSchool, "secret/school")
	e.fetch("huda", "?school="+ownSchool, nil).require(200, "422:validation_failed", "400:enrollment_closed")
	e.fetch("huda", "writes?school="+ownSchool, nil).require(200, refs...)
	e.fetch("huda", formatWriteURL("data", unknown, ""), nil).require(200, "Every field matches")
	e.fetch("huda", formatWriteURL("decide", unknown, "resolve_applied"), url.Values{"id": {e.simulator.Students()[0].ID.String()}}).require(200)
	e.waitForState("unknown", client.Delivered)
	e.fetch("huda", formatWriteURL("correct", invalid, ""), url.Values{"body/guardian_phone": {"+966550000000"}}).require(200)
	e.fetch("huda", formatWriteURL("write", e.waitForState("invalid", client.Delivered), ""), nil).require(200, "huda")

	result := e.submitBulk(e.fetch("huda", "bulk?action=retry&code=400&school="+ownSchool, nil)).require(200, "Done for 2 changes", "At most 1 other")
	e.submitBulk(e.fetchNextPreview(result)).require(200, "Done for 1 change")
	for _, ref := range refs {
		e.waitForState(ref, client.Delivered)
	}
	requireEqual(t, "applied count", e.simulator.Counts().Applied, 5)
}
