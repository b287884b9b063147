package console

import (
	"cmp"
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

// matchTimeout limits the reads from Waqar, so that an outage still lets the page show what was sent.
const matchTimeout = 15 * time.Second

type dataView struct {
	Write    writeRow
	IsErased bool
	Sent     []fieldValue
	Problem  *client.Problem
	Fixes    []link

	IsComparison, HasReadFailed bool
	Matches                     []match
}

type fieldValue struct {
	Label, Sent, Found string
	IsDifferent        bool
}

// match is a resource in Waqar, beside what was sent.
type match struct {
	ID          string
	Fields      []fieldValue
	IsDifferent bool
	// ChooseURL confirms that it is the write's resource. It is empty if the user cannot act.
	ChooseURL string
}

func needsComparison(r client.Receipt) bool {
	return r.State == client.Unknown || (r.State == client.Rejected && r.Problem != nil && r.Problem.SuggestedID != "")
}

func (q *request) showData() error {
	detail, err := q.loadWrite(true)
	if err != nil {
		return err
	}
	stored := detail.Bodies[0]
	sent := parseNode(nil, gjson.Parse(cmp.Or(stored.Body, "{}")))
	view := dataView{Write: q.newWriteRow(detail.Write), IsErased: detail.Erased, Problem: stored.Problem, Fixes: q.listFixes(detail.Receipt),
		Sent: q.compareFields(detail.Operation, sent, parseNode(nil, gjson.Parse("{}"))).Fields}
	title := "data.title"
	if needsComparison(detail.Receipt) {
		ctx, cancel := context.WithTimeout(q.ctx, matchTimeout)
		defer cancel()
		resources, err := admin.FindMatches.Call(ctx, q.target, detail.Ref)
		if err != nil {
			q.logFailure(err)
		}
		title, view.IsComparison, view.HasReadFailed = "data.compare", true, err != nil
		if detail.Operation == "finalizeSession" { // its effect is not in its body
			sent.addChild("status", gjson.Parse(encodeString(string(client.SessionFinalized))))
		}
		for _, resource := range resources {
			view.Matches = append(view.Matches, q.newMatch(detail.Receipt, sent, gjson.Parse(resource)))
		}
	}
	return render(q, page[dataView]{template: "data", Title: q.locale.Text(title), Tab: "list", Data: view})
}

func (q *request) newMatch(r client.Receipt, sent *node, resource gjson.Result) match {
	m := q.compareFields(r.Operation, sent, parseNode(nil, resource))
	m.ID = resource.Get("id").Str
	for _, fix := range r.SuggestFixes() {
		if fix.NeedsID && q.can(Act) && (fix.Action == outbox.ActionBind || fix.Action == outbox.ActionResolveApplied) {
			m.ChooseURL = q.buildWriteURL("confirm", r, "action", string(fix.Action))
		}
	}
	return m
}

// compareFields lists the fields that were sent, and then the others that found has.
func (q *request) compareFields(operation string, sent, found *node) (m match) {
	unmatched := map[string]*node{}
	for _, leaf := range found.listLeaves() {
		unmatched[leaf.path.inputName()] = leaf
	}
	for _, leaf := range sent.listLeaves() {
		counterpart := cmp.Or(unmatched[leaf.path.inputName()], &node{})
		delete(unmatched, leaf.path.inputName())
		field := fieldValue{q.describePath(leaf.path), q.describeValue(operation, leaf), q.describeValue(operation, counterpart), leaf.text() != counterpart.text()}
		m.Fields, m.IsDifferent = append(m.Fields, field), m.IsDifferent || field.IsDifferent
	}
	for _, leaf := range found.listLeaves() {
		if unmatched[leaf.path.inputName()] != nil && leaf.text() != "" && leaf.name() != "id" {
			m.Fields = append(m.Fields, fieldValue{Label: q.describePath(leaf.path), Found: q.describeValue(operation, leaf)})
		}
	}
	return m
}
