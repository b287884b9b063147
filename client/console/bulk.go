package console

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

// A confirmation can reach another replica, so its form has the preview's time and a digest of each
// planned write. The POST previews again up to that time, and applies only the writes whose digests
// are in the form.

const maxSampleSize = 5

// maxBulkSize bounds the writes that one preview selects, and so its duration. Tests lower it.
var maxBulkSize = 5000

// bulkActions maps the actions that a page can offer for many writes to those of a plan.
var bulkActions = map[client.Action]client.Action{
	outbox.ActionRetry: outbox.ActionRetry, outbox.ActionForceRetry: outbox.ActionRetry, outbox.ActionCancel: outbox.ActionCancel,
	outbox.ActionResolveApplied: outbox.ActionResolveApplied, outbox.ActionResolveNotApplied: outbox.ActionResolveNotApplied,
}

// bulkActionsByState is keyed by the list's state parameter.
var bulkActionsByState = map[string][]client.Action{
	"rejected":   {outbox.ActionRetry, outbox.ActionCancel},
	"unknown":    {outbox.ActionResolveApplied, outbox.ActionResolveNotApplied},
	"cancelled":  {outbox.ActionRetry},
	pendingState: {outbox.ActionCancel},
}

func (q *request) listBulkLinks(f listFilter, actions ...client.Action) (links []link) {
	for _, action := range actions {
		if bulkActions[action] != "" && q.can(Act) {
			links = append(links, link{Label: q.locale.Text("action." + string(action) + ".bulk"), URL: q.buildURL("bulk", append(f.parameters(), "action", string(action))...)})
		}
	}
	return links
}

type bulkView struct {
	confirmation
	// FilterTerms describe the selection in words.
	FilterTerms []string
	Count       int
	Sample      []outbox.PlannedWrite
	Refusals    refusalList
	Remainder   *remainder
	Digests     string
	BeforeNano  int64
}

// remainder describes the matching writes beyond maxBulkSize.
type remainder struct {
	Limit, Count    int
	Cursor, NextURL string
}

// newRemainder returns nil if cursor is empty, which means that the preview has every match.
func (q *request) newRemainder(cursor string, count int) *remainder {
	if cursor == "" {
		return nil
	}
	return &remainder{maxBulkSize, count, cursor, q.buildBulkURL("cursor", cursor)}
}

// buildBulkURL returns the URL of the requested preview, with some parameters replaced.
func (q *request) buildBulkURL(replacements ...string) string {
	f, _, _ := q.parseFilter() // previewBulk has checked it
	parameters := f.parameters()
	for _, name := range []string{"action", "with_dependents", "despite_422", "cursor"} {
		parameters = append(parameters, name, q.r.FormValue(name))
	}
	return q.buildURL("bulk", append(parameters, replacements...)...)
}

type refusalList struct {
	Count   int
	Sample  []outbox.Refusal
	FindURL string
	// Widening previews again with the option that allows more of the refused writes.
	Widening *link
}

func (q *request) newRefusalList(refusals []outbox.Refusal) refusalList {
	return refusalList{Count: len(refusals), Sample: refusals[:min(len(refusals), pageSize)], FindURL: q.buildURL("find")}
}

// previewBulk plans the requested action on the writes that last changed before a time.
func (q *request) previewBulk(before time.Time) (client.BulkPlan, error) {
	_, filter, err := q.parseFilter()
	action := bulkActions[q.requestedAction()]
	if err != nil || action == "" {
		return client.BulkPlan{}, errBadRequest
	}
	if filter.Until.IsZero() || filter.Until.After(before) {
		filter.Until = before
	}
	filter.Limit, filter.Cursor = maxBulkSize, q.r.FormValue("cursor")
	return admin.PreviewBulk.Call(q.ctx, q.target, admin.BulkRequest{Action: action, Filter: filter, Decision: q.parseDecision()})
}

func digestWrite(plan client.BulkPlan, w outbox.PlannedWrite) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %t %q %q", plan.Action, plan.Decision.Force, w.Ref, w.Revision))
	return base64.RawURLEncoding.EncodeToString(digest[:9])
}

func digestPlan(plan client.BulkPlan) string {
	var digests []string
	for _, w := range slices.Concat(plan.Writes, plan.Dependents) {
		digests = append(digests, digestWrite(plan, w))
	}
	return strings.Join(digests, " ")
}

// keepConfirmed removes from plan the writes that digests lacks, and counts the digests that plan
// lacks. The engine refuses to cancel a write whose dependent has been removed.
func keepConfirmed(plan *client.BulkPlan, digests string) (changedCount int) {
	isConfirmed := map[string]bool{}
	for digest := range strings.FieldsSeq(digests) {
		isConfirmed[digest] = true
	}
	isUnconfirmed := func(w outbox.PlannedWrite) bool { return !isConfirmed[digestWrite(*plan, w)] }
	plan.Writes, plan.Dependents = slices.DeleteFunc(plan.Writes, isUnconfirmed), slices.DeleteFunc(plan.Dependents, isUnconfirmed)
	return len(isConfirmed) - len(plan.Writes) - len(plan.Dependents)
}

func (q *request) confirmBulk() error {
	before := q.status.At.Add(time.Nanosecond)
	plan, err := q.previewBulk(before)
	if err != nil {
		return err
	}
	f, _, _ := q.parseFilter() // previewBulk has checked it
	action := q.requestedAction()
	view := bulkView{confirmation: q.newConfirmation(q.buildBulkURL(), q.buildURL("writes", f.parameters()...)),
		FilterTerms: q.describeFilter(f), Count: len(plan.Writes) + len(plan.Dependents), Sample: plan.Writes[:min(len(plan.Writes), maxSampleSize)],
		Refusals: q.newRefusalList(plan.Refusals), Remainder: q.newRemainder(plan.Next, plan.RemainingCount), Digests: digestPlan(plan), BeforeNano: before.UnixNano()}
	switch {
	case len(plan.Refusals) == 0:
	case action == outbox.ActionCancel && !plan.Decision.WithDependents:
		view.Refusals.Widening = &link{Label: q.locale.Text("bulk.include"), Help: q.locale.Text("bulk.with_dependents"), URL: q.buildBulkURL("with_dependents", "yes")}
	case action == outbox.ActionRetry && !plan.Decision.Despite422:
		view.Refusals.Widening = &link{Label: q.locale.Text("bulk.include"), Help: q.locale.Text("bulk.despite_422"), URL: q.buildBulkURL("despite_422", "yes")}
	}
	return render(q, page[bulkView]{template: "bulk", Title: q.locale.Text("action." + string(action) + ".bulk"), Tab: "list", Data: view})
}

func (q *request) describeFilter(f listFilter) (terms []string) {
	if f.State != "" {
		terms = append(terms, q.locale.Text("state."+f.State))
	}
	if f.Operation != "" {
		terms = append(terms, q.describeOperation(f.Operation))
	}
	if f.Code != "" {
		terms = append(terms, f.Code)
	}
	if f.Since != "" {
		terms = append(terms, q.locale.Text("list.since")+" "+q.locale.isolate(f.Since))
	}
	if f.Until != "" {
		terms = append(terms, q.locale.Text("list.until")+" "+q.locale.isolate(f.Until))
	}
	return terms
}

type bulkResultView struct {
	// ChangedCount counts the confirmed writes that are no longer as they were previewed.
	AppliedCount, ChangedCount int
	Refusals                   refusalList
	Remainder                  *remainder
}

func (q *request) applyBulk() error {
	beforeNano, err := strconv.ParseInt(q.r.PostFormValue("before"), 10, 64)
	if err != nil {
		return errBadRequest
	}
	plan, err := q.previewBulk(time.Unix(0, beforeNano))
	if err != nil {
		return err
	}
	changedCount := keepConfirmed(&plan, q.r.PostFormValue("digest"))
	// A confirmed plan is completed even if the browser disconnects.
	result, err := admin.ApplyBulk.Call(context.WithoutCancel(q.ctx), q.target, plan)
	if err != nil {
		return err
	}
	// The remainder is the confirmed preview's: this one selects a later write for each that has changed.
	remainingCount, _ := strconv.Atoi(q.r.PostFormValue("remaining")) // it is only displayed
	view := bulkResultView{result.AppliedCount, changedCount, q.newRefusalList(slices.Concat(result.Refusals, plan.Refusals)),
		q.newRemainder(q.r.PostFormValue("next"), remainingCount)}
	return render(q, page[bulkResultView]{template: "result", Title: q.locale.Text("action." + string(q.requestedAction()) + ".bulk"), Tab: "list", Data: view})
}
