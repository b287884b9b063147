package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	actionPause   client.Action = "pause"
	actionUnpause client.Action = "unpause"
)

// schoolDecisions are the actions on a whole outbox.
var schoolDecisions = map[client.Action]func(*request, client.Decision) (admin.Empty, error){
	actionPause: func(q *request, d client.Decision) (admin.Empty, error) {
		return admin.PauseDelivery.Call(q.ctx, q.target, d)
	},
	actionUnpause: func(q *request, _ client.Decision) (admin.Empty, error) {
		return admin.UnpauseDelivery.Call(q.ctx, q.target, admin.Empty{})
	},
	outbox.ActionAcknowledgeRestore: func(q *request, d client.Decision) (admin.Empty, error) {
		return admin.AcknowledgeRestore.Call(q.ctx, q.target, d)
	},
}

type writeDecision func(q *request, ref string, d client.Decision) (admin.Detail, error)

// writeDecisions are the actions on one write, except a correction.
var writeDecisions = map[client.Action]writeDecision{
	outbox.ActionRetry:             newWriteDecision(admin.RetryWrite),
	outbox.ActionForceRetry:        newWriteDecision(admin.RetryWrite),
	outbox.ActionCancel:            newWriteDecision(admin.CancelWrite),
	outbox.ActionStop:              newWriteDecision(admin.StopWrite),
	outbox.ActionLiftWait:          newWriteDecision(admin.LiftWait),
	outbox.ActionForceLiftWait:     newWriteDecision(admin.LiftWait),
	outbox.ActionResolveApplied:    newResolution(client.Delivered),
	outbox.ActionResolveNotApplied: newResolution(client.Rejected),
	outbox.ActionBind: func(q *request, ref string, d client.Decision) (admin.Detail, error) {
		return admin.BindWrite.Call(q.ctx, q.target, admin.DecisionRequest[admin.Binding]{Ref: ref, Decision: admin.Binding{ID: q.enteredID(), Decision: d}})
	},
}

func newWriteDecision(operation admin.Operation[admin.DecisionRequest[client.Decision], admin.Detail]) writeDecision {
	return func(q *request, ref string, d client.Decision) (admin.Detail, error) {
		return operation.Call(q.ctx, q.target, admin.DecisionRequest[client.Decision]{Ref: ref, Decision: d})
	}
}

func newResolution(state client.State) writeDecision {
	return func(q *request, ref string, d client.Decision) (admin.Detail, error) {
		finding := client.Finding{State: state, ID: q.enteredID(), Why: d.Why, Actor: d.Actor}
		return admin.ResolveWrite.Call(q.ctx, q.target, admin.DecisionRequest[client.Finding]{Ref: ref, Decision: finding})
	}
}

func (q *request) enteredID() string { return strings.TrimSpace(q.r.PostFormValue("id")) }

func (q *request) requestedAction() client.Action { return client.Action(q.r.FormValue("action")) }

func (q *request) parseDecision() client.Decision {
	action := q.requestedAction()
	return client.Decision{
		Actor: q.user.Name, Why: strings.TrimSpace(q.r.PostFormValue("why")),
		Force:          action == outbox.ActionForceRetry || action == outbox.ActionForceLiftWait,
		WithDependents: q.r.FormValue("with_dependents") != "", Despite422: q.r.FormValue("despite_422") != "",
	}
}

// confirmation is what the forms of single and bulk decisions share.
type confirmation struct {
	Action             client.Action
	Decision           client.Decision
	SubmitURL, BackURL string
	// IsDangerous means that a mistake loses or duplicates data.
	IsDangerous bool
	// Refusal is why the previous submission changed nothing.
	Refusal *refusal
}

// refusal has a message key, and the SDK's own explanation in English.
type refusal struct{ Key, Detail string }

func (q *request) newConfirmation(submitURL, backURL string) confirmation {
	dangerous := []client.Action{outbox.ActionCancel, outbox.ActionForceRetry, outbox.ActionForceLiftWait, outbox.ActionResolveNotApplied}
	action := q.requestedAction()
	return confirmation{Action: action, Decision: q.parseDecision(), SubmitURL: submitURL, BackURL: backURL, IsDangerous: slices.Contains(dangerous, action)}
}

type decisionView struct {
	confirmation
	Write            *writeRow
	NeedsID, Was422  bool
	ID               string
	HasWhy, IsCancel bool
}

func (q *request) confirmDecision() error { return q.showDecision(nil) }

func (q *request) showDecision(refused *refusal) error {
	action := q.requestedAction()
	p := page[decisionView]{template: "confirm", Title: q.locale.Text("action." + string(action)), Tab: "school"}
	view := decisionView{HasWhy: action != actionUnpause, IsCancel: action == outbox.ActionCancel}
	if schoolDecisions[action] != nil {
		view.confirmation = q.newConfirmation(q.buildURL("decide", "action", string(action)), q.buildURL(""))
	} else {
		detail, err := q.loadWriteFor(action)
		if err != nil {
			return err
		}
		p.Tab, view.Write = "list", new(q.newWriteRow(detail.Write))
		view.confirmation = q.newConfirmation(q.buildWriteURL("decide", detail.Receipt, "action", string(action)), view.Write.URL)
		view.Was422 = action == outbox.ActionRetry && detail.Problem != nil && detail.Problem.Status == http.StatusUnprocessableEntity
		for _, fix := range detail.SuggestFixes() {
			if fix.Action == action {
				view.NeedsID, view.ID = fix.NeedsID, fix.ID
			}
		}
		if q.r.PostForm.Has("id") {
			view.ID = q.enteredID()
		}
	}
	if refused != nil {
		p.status, view.Refusal = http.StatusUnprocessableEntity, refused
	}
	p.Data = view
	return render(q, p)
}

func (q *request) applyDecision() error {
	action := q.requestedAction()
	if decide := schoolDecisions[action]; decide != nil {
		if _, err := decide(q, q.parseDecision()); err != nil {
			return err
		}
		return q.redirect(q.buildURL(""))
	}
	decide := writeDecisions[action]
	if decide == nil {
		return errBadRequest
	}
	detail, err := q.loadWriteFor(action)
	if err != nil {
		return err
	}
	detail, err = decide(q, detail.Ref, q.parseDecision())
	switch {
	case err == nil && detail.IDUnchecked:
		return q.redirect(q.buildWriteURL("write", detail.Receipt, "done", "unchecked"))
	case err == nil:
		return q.redirect(q.buildWriteURL("write", detail.Receipt, "done", "yes"))
	case !isRefusal(err):
		return err
	case q.r.PostForm.Has("id"):
		return q.showDecision(&refusal{"refusal.id", err.Error()})
	}
	return q.showDecision(&refusal{"refusal.state", err.Error()})
}

// isRefusal reports whether err means that a decision was checked, and certainly not applied.
func isRefusal(err error) bool {
	refusals := []error{client.ErrWrongState, client.ErrInvalid, client.ErrNotFound, client.ErrRefConflict, client.ErrFull}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
