package console

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

const maxItemsShown = 10

type writeView struct {
	Write   admin.Write
	Summary writeRow
	// DoneMessage is the key of the message that confirms a decision.
	DoneMessage          string
	InvalidFields        []string
	Fixes                []link
	IsReadOnly           bool
	Blockers, Dependents writeList
	Timeline             []timelineEntry
}

type writeList struct {
	Rows    []writeRow
	HasMore bool
}

type timelineEntry struct {
	At                      time.Time
	Text, Class, Actor, Why string
	Status                  int
}

// buildWriteURL addresses a write by its number. The outcome parameter speeds up the lookup, and
// identifies the outcome that a decision is about.
func (q *request) buildWriteURL(name string, r client.Receipt, parameters ...string) string {
	return q.buildURL(name, append(parameters, "number", strconv.FormatUint(r.Number, 10), "outcome", strconv.FormatUint(r.Cursor, 10))...)
}

func (q *request) loadWrite(withBody bool) (admin.Detail, error) {
	number, err := strconv.ParseUint(q.r.FormValue("number"), 10, 64)
	if err != nil || number == 0 {
		return admin.Detail{}, errBadRequest
	}
	outcome, _ := strconv.ParseUint(q.r.FormValue("outcome"), 10, 64) // it is only a hint
	return admin.GetWriteByNumber.Call(q.ctx, q.target, admin.NumberLookup{Number: number, CursorHint: outcome, Body: withBody})
}

// loadWriteFor returns errStale unless the write still has the outcome that the user saw, and allows action.
func (q *request) loadWriteFor(action client.Action) (admin.Detail, error) {
	detail, err := q.loadWrite(action == outbox.ActionCorrect)
	if err == nil && (q.r.FormValue("outcome") != strconv.FormatUint(detail.Cursor, 10) || !slices.Contains(listActions(detail.Receipt), action)) {
		err = errStale
	}
	return detail, err
}

// listActions returns the suggested actions on a write, and then the others that its state allows.
func listActions(r client.Receipt) (actions []client.Action) {
	var candidates []client.Action
	for _, fix := range r.SuggestFixes() {
		candidates = append(candidates, fix.Action)
	}
	switch {
	case r.State == client.Queued:
		candidates = append(candidates, outbox.ActionCancel)
	case r.State == client.Sending:
		candidates = append(candidates, outbox.ActionStop)
	case r.State == client.Rejected && r.Problem != nil && r.Problem.Code == outbox.CodeAlreadyExists:
		candidates = append(candidates, outbox.ActionCorrect)
	case (r.State == client.Rejected || r.State == client.Cancelled) && !r.Erased:
		candidates = append(candidates, outbox.ActionRetry, outbox.ActionCorrect)
	}
	for _, action := range candidates {
		if (writeDecisions[action] != nil || action == outbox.ActionCorrect) && !slices.Contains(actions, action) {
			actions = append(actions, action)
		}
	}
	return actions
}

func (q *request) newActionLink(action client.Action, url string) link {
	return link{Label: q.locale.Text("action." + string(action)), Help: q.locale.Text("action." + string(action) + ".help"), URL: url}
}

func (q *request) listFixes(r client.Receipt) (fixes []link) {
	for _, action := range listActions(r) {
		switch {
		case action != outbox.ActionCorrect && q.can(Act):
			fixes = append(fixes, q.newActionLink(action, q.buildWriteURL("confirm", r, "action", string(action))))
		case q.can(Act, ViewBodies):
			fixes = append(fixes, q.newActionLink(action, q.buildWriteURL("correct", r)))
		}
	}
	return fixes
}

func (q *request) showWrite() error {
	detail, err := q.loadWrite(false)
	if err != nil {
		return err
	}
	w := detail.Write
	view := writeView{Write: w, Summary: q.newWriteRow(w), Fixes: q.listFixes(w.Receipt), Timeline: q.buildTimeline(w.Receipt),
		IsReadOnly:  !q.can(Act) && listActions(w.Receipt) != nil,
		DoneMessage: map[string]string{"yes": "confirm.done", "unchecked": "confirm.unchecked"}[q.r.FormValue("done")]}
	if w.State == client.Rejected && w.Problem != nil {
		for _, f := range w.Problem.Fields[:min(len(w.Problem.Fields), maxItemsShown)] {
			view.InvalidFields = append(view.InvalidFields, q.describePath(parseFieldPath(f.Field)))
		}
	}
	dataURL := q.buildWriteURL("data", w.Receipt)
	switch {
	case !q.can(ViewBodies) || w.Erased:
	case needsComparison(w.Receipt): // it comes before any decision
		view.Fixes = slices.Insert(view.Fixes, 0, link{q.locale.Text("data.compare"), q.locale.Text("data.compare_help"), dataURL, true})
	default:
		if w.State == client.Rejected && q.can(Act) {
			view.Fixes[0].IsPrimary = true
		}
		view.Fixes = append(view.Fixes, link{Label: q.locale.Text("data.show"), Help: q.locale.Text("data.hidden"), URL: dataURL})
	}
	hold := cmp.Or(w.Hold, &client.Hold{})
	for _, ref := range slices.Compact([]string{hold.Ref, hold.Cause}) {
		if ref == "" {
			continue
		}
		blocker, err := admin.GetWrite.Call(q.ctx, q.target, admin.Lookup{Ref: ref})
		if err != nil {
			return err
		}
		view.Blockers.Rows = append(view.Blockers.Rows, q.newWriteRow(blocker.Write))
	}
	blocked, err := admin.ListBlocked.Call(q.ctx, q.target, admin.BlockedRequest{Ref: w.Ref, Limit: maxItemsShown})
	if err != nil {
		return err
	}
	view.Dependents = writeList{q.newWriteRows(blocked.Writes), blocked.HasMore}
	return render(q, page[writeView]{template: "write", Title: view.Summary.Title, Tab: "list", RefreshURL: view.Summary.URL, Data: view})
}

var eventClasses = map[string]string{"applied": "good", "resolved_applied": "good", "reconciled_applied": "good", "refused": "bad", "in_doubt": "warn"}

func (q *request) buildTimeline(r client.Receipt) (entries []timelineEntry) {
	// A retry or a correction resets AcceptedAt, and is then in the history itself.
	if len(r.History) == 0 || !r.History[0].At.Before(r.AcceptedAt) {
		entries = append(entries, timelineEntry{At: r.AcceptedAt, Text: q.locale.Text("event.accepted")})
	}
	for _, event := range r.History {
		entry := timelineEntry{At: event.At, Class: eventClasses[event.What], Actor: event.Actor, Status: event.Status,
			Text: q.locale.TextOr("event."+event.What, q.locale.TextOr("cause."+event.What, event.What))}
		// Without an actor, Why is technical English, and may quote a reconciler's error.
		if event.Actor != "" {
			entry.Why = event.Why
		}
		entries = append(entries, entry)
	}
	return entries
}
