package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// pendingState is the value of the state parameter that selects queued and sending writes.
const pendingState = "pending"

var (
	filterStates     = []string{"rejected", "unknown", pendingState, "delivered", "cancelled"}
	filterOperations = []string{"createStudent", "updateStudent", "createSession", "updateSession", "finalizeSession", "putAttendance", "createRecitation"}
)

// listFilter is a filter as it appears in a URL. It has no ref prefix, since a ref can name a child.
type listFilter struct{ State, Operation, Code, Since, Until string }

func (f listFilter) parameters() []string {
	return []string{"state", f.State, "operation", f.Operation, "code", f.Code, "since", f.Since, "until", f.Until}
}

// parseFilter reads dates in the console's time zone. The until date is inclusive.
func (q *request) parseFilter() (f listFilter, parsed client.Filter, err error) {
	value := q.r.URL.Query().Get
	f = listFilter{value("state"), value("operation"), value("code"), value("since"), value("until")}
	parsed = client.Filter{Operation: f.Operation, Code: f.Code}
	var stateErr, sinceErr, untilErr error
	if f.State == pendingState {
		parsed.States = []client.State{client.Queued, client.Sending}
	} else if f.State != "" {
		parsed.States = make([]client.State, 1)
		stateErr = parsed.States[0].UnmarshalText([]byte(f.State))
	}
	if f.Since != "" {
		parsed.Since, sinceErr = time.ParseInLocation(time.DateOnly, f.Since, q.handler.Location)
	}
	if f.Until != "" {
		parsed.Until, untilErr = time.ParseInLocation(time.DateOnly, f.Until, q.handler.Location)
		parsed.Until = parsed.Until.AddDate(0, 0, 1)
	}
	if cmp.Or(stateErr, sinceErr, untilErr) != nil {
		return f, parsed, errBadRequest
	}
	return f, parsed, nil
}

type listView struct {
	Filter             listFilter
	IsFiltered         bool
	States, Operations []option
	FindURL            string
	BulkLinks          []link
	Rows               []writeRow
	Pager              pager
}

type option struct {
	Value, Label string
	IsSelected   bool
}

// listOptions labels values by the messages under keyPrefix. It adds selected if values lacks it.
func (q *request) listOptions(keyPrefix string, values []string, selected string) (options []option) {
	if selected != "" && !slices.Contains(values, selected) {
		values = append(slices.Clip(values), selected)
	}
	for _, value := range values {
		options = append(options, option{value, q.locale.TextOr(keyPrefix+value, value), value == selected})
	}
	return options
}

// writeRow summarizes a write.
type writeRow struct {
	URL, Title, Ref, Reason string
	Number                  uint64
	State                   client.State
	ChangedAt               time.Time
}

func (q *request) newWriteRow(w admin.Write) writeRow {
	row := writeRow{URL: q.buildWriteURL("write", w.Receipt), Title: q.describeOperation(w.Operation), Ref: w.Ref,
		Number: w.Number, State: w.State, ChangedAt: cmp.Or(w.SettledAt, w.AcceptedAt)}
	switch {
	case w.State == client.Rejected || w.State == client.Unknown:
		problem := cmp.Or(w.Problem, &client.Problem{})
		row.Reason = q.describeCode(w.State, problem.CauseCode(), problem.Status)
	case w.Hold != nil:
		row.Reason = q.locale.Text("hold." + string(w.Hold.Reason))
	}
	return row
}

func (q *request) newWriteRows(writes []admin.Write) (rows []writeRow) {
	for _, w := range writes {
		rows = append(rows, q.newWriteRow(w))
	}
	return rows
}

func (q *request) showList() error {
	f, filter, err := q.parseFilter()
	if err != nil {
		return err
	}
	cursor := q.r.FormValue("cursor")
	result, err := admin.SearchWrites.Call(q.ctx, q.target, admin.PageRequest{Filter: filter, Cursor: cursor, Limit: pageSize})
	if err != nil {
		return err
	}
	view := listView{Filter: f, IsFiltered: f != listFilter{}, FindURL: q.buildURL("find"), Rows: q.newWriteRows(result.Writes),
		States: q.listOptions("state.", filterStates, f.State), Operations: q.listOptions("operation.", filterOperations, f.Operation)}
	if view.Rows != nil {
		view.BulkLinks = q.listBulkLinks(f, bulkActionsByState[f.State]...)
	}
	buildPageURL := func(cursor string) string { return q.buildURL("writes", append(f.parameters(), "cursor", cursor)...) }
	if cursor != "" {
		view.Pager.FirstURL = buildPageURL("")
	}
	if result.Next != "" {
		view.Pager.NextURL = buildPageURL(result.Next)
	}
	return render(q, page[listView]{template: "list", Title: q.locale.Text("list.title"), Tab: "list", RefreshURL: buildPageURL(cursor), Data: view})
}

// findWrite takes a ref by POST, which keeps it out of the URL.
func (q *request) findWrite() error {
	detail, err := admin.GetWrite.Call(q.ctx, q.target, admin.Lookup{Ref: q.r.PostFormValue("ref")})
	if err != nil {
		return err
	}
	if detail.Members == nil {
		return q.redirect(q.buildWriteURL("write", detail.Receipt))
	}
	// A group has no page of its own, so its parts are listed, the undelivered ones first.
	isDelivered := func(w admin.Write) bool { return w.State == client.Delivered }
	delivered := slices.DeleteFunc(slices.Clone(detail.Members), func(w admin.Write) bool { return !isDelivered(w) })
	parts := slices.Concat(slices.DeleteFunc(detail.Members, isDelivered), delivered)
	view := writeList{Rows: q.newWriteRows(parts[:min(len(parts), pageSize)]), HasMore: len(parts) > pageSize}
	return render(q, page[writeList]{template: "group", Title: q.locale.Text("write.parts"), Tab: "list", Data: view})
}
