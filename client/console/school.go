package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

type schoolView struct {
	Status   client.Status
	Health   health
	Counters []counter
	Pauses   []pauseNotice
	Causes   []causeRow
	Chart    chart
	// PauseURL is empty if the user cannot act, or delivery is already paused.
	PauseURL string
}

type counter struct {
	Label, Class, URL string
	Count             int
}

type pauseNotice struct {
	Reason             client.Reason
	Title, Help, Class string
	Actor, Why         string
	Since, Until       time.Time
	Action             *link
}

type causeRow struct {
	client.Cause
	ID, Title, OperationName, Class string
	Links                           []link
}

func (q *request) showSchool() error {
	causes, err := admin.GetCauses.Call(q.ctx, q.target, admin.Empty{})
	if err != nil {
		return err
	}
	hours, err := admin.GetHourlyOutcomes.Call(q.ctx, q.target, admin.Empty{})
	if err != nil {
		return err
	}
	s := q.status
	view := schoolView{Status: s, Health: classifyHealth(client.SchoolStatus{Status: s}), Pauses: q.describePauses(), Chart: newChart(hours)}
	view.Counters = []counter{q.newCounter("rejected", s.Rejected), q.newCounter("unknown", s.Unknown),
		q.newCounter(pendingState, s.Queued+s.Sending), q.newCounter("delivered", s.Delivered)}
	for _, cause := range causes {
		row, err := q.describeCause(cause)
		if err != nil {
			return err
		}
		view.Causes = append(view.Causes, row)
	}
	if q.can(Act) && s.PausedAt.IsZero() {
		view.PauseURL = q.buildURL("confirm", "action", string(actionPause))
	}
	return render(q, page[schoolView]{template: "school", Title: cmp.Or(q.school, q.locale.Text("school.title")), Tab: "school",
		RefreshURL: q.buildURL(""), Data: view})
}

func (q *request) newCounter(state string, count int) counter {
	c := counter{Label: q.locale.Text("state." + state), URL: q.buildURL("writes", "state", state), Count: count}
	if count > 0 {
		c.Class = state
	}
	return c
}

// describePauses returns one notice for each reason, since staff do not know scopes.
func (q *request) describePauses() (notices []pauseNotice) {
	add := func(notice pauseNotice, action client.Action) {
		if slices.ContainsFunc(notices, func(n pauseNotice) bool { return n.Reason == notice.Reason }) {
			return
		}
		if action != "" && q.can(Act) {
			notice.Action = new(q.newActionLink(action, q.buildURL("confirm", "action", string(action))))
		}
		notice.Title = q.locale.Text("hold." + string(notice.Reason))
		notices = append(notices, notice)
	}
	s := q.status
	if !s.PausedAt.IsZero() {
		add(pauseNotice{Reason: client.HoldOperatorPause, Help: "hold.operator_pause.help", Class: "warn", Since: s.PausedAt, Actor: s.PausedBy, Why: s.PauseReason}, actionUnpause)
	}
	if !s.RestoredTo.IsZero() {
		add(pauseNotice{Reason: client.HoldRestore, Help: "hold.restore.help", Class: "warn", Since: s.RestoredTo}, outbox.ActionAcknowledgeRestore)
	}
	for _, pause := range s.Pauses {
		notice := pauseNotice{Reason: pause.Reason, Help: "hold.transient.help", Class: "info", Until: pause.Until}
		if pause.NeedsPerson {
			notice.Help, notice.Class = "hold.needs_person.help", "bad"
		}
		add(notice, "")
	}
	return notices
}

func (q *request) describeCause(cause client.Cause) (causeRow, error) {
	review := link{Label: q.locale.Text("school.review")}
	if cause.Hold != nil {
		review.URL = q.buildURL("writes", "state", pendingState)
		// A hold is lifted from the page of any of its writes.
		if cause.Ref != "" {
			sample, err := admin.GetWrite.Call(q.ctx, q.target, admin.Lookup{Ref: cause.Ref})
			if err != nil {
				return causeRow{}, err
			}
			review.URL = q.buildWriteURL("write", sample.Receipt)
		}
		reason := string(cause.Hold.Reason)
		return causeRow{Cause: cause, ID: "cause-" + reason, Title: q.locale.Text("hold." + reason), Class: "warn", Links: []link{review}}, nil
	}
	filter := listFilter{State: cause.State.String(), Operation: cause.Operation, Code: cause.Code}
	review.URL = q.buildURL("writes", filter.parameters()...)
	row := causeRow{Cause: cause, ID: fmt.Sprintf("cause-%s-%x", cause.State, cause.Operation+" "+cause.Code), Class: cause.State.String(),
		Title: q.describeCode(cause.State, cause.Code, cause.Status), Links: []link{review}}
	if cause.Operation != "" {
		row.OperationName = q.describeOperation(cause.Operation)
	}
	for _, fix := range cause.SuggestFixes() {
		row.Links = append(row.Links, q.listBulkLinks(filter, fix.Action)...)
	}
	return row, nil
}

// describeCode explains a cause code in plain words, by the most specific message that exists.
func (q *request) describeCode(state client.State, causeCode string, status int) string {
	text := q.locale.Text("cause." + state.String())
	if state == client.Rejected {
		text = q.locale.TextOr("cause."+strconv.Itoa(status), text)
	}
	return q.locale.TextOr("cause."+causeCode, text)
}

func (q *request) describeOperation(operation string) string {
	return q.locale.TextOr("operation."+operation, operation)
}
