package domain

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/callback"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const provenByExternalID = "exactly one student has its external_id and fields"

// Reconciler is the user's callback for unknown writes; see client.Reconciler.
type Reconciler func(ctx context.Context, request StoredRequest) (outbox.Finding, error)

// Confirm implements [engine.Domain].
func (d *Domain) Confirm(ctx context.Context, write *record.Record) ([]string, error) {
	resource, err := d.readEffect(ctx, write.Operation, write.OrderingKey.ID, write.ID)
	switch {
	case errors.Is(err, outbox.ErrNotFound):
		return []string{idMember}, nil
	case err != nil:
		return nil, err
	}
	return diffFields(&write.Request, resource, true), nil
}

// readEffect reads what an operation set, in the form of that operation's own response.
func (d *Domain) readEffect(ctx context.Context, operation, subjectID, createdID string) (string, error) {
	rule, subject := writeRules[operation], waqar.IDOf(subjectID)
	switch {
	case rule.readOperation == listAttendance:
		var rows []string
		for row, err := range d.ListAttendance(ctx, subject) {
			if err != nil {
				return "", err
			}
			rows = append(rows, row)
		}
		return `{"` + recordsMember + `":[` + strings.Join(rows, ",") + "]}", nil
	case rule.readOperation == listRecitations:
		for recitation, err := range d.ListRecitations(ctx, subject) {
			if err != nil || record.NormalizeID(gjson.Get(recitation, idMember).String()) == record.NormalizeID(createdID) {
				return recitation, err
			}
		}
		return "", outbox.ErrNotFound
	case rule.subjectKind == "":
		subject = waqar.IDOf(createdID)
	}
	return reader{Domain: d}.getResource(ctx, rule.readOperation, subject)
}

// Reconcile implements [engine.Domain]. It looks for the effect of an unknown write, and calls the
// user's reconciler if it finds no proof.
func (d *Domain) Reconcile(ctx context.Context, write *record.Record) (engine.Reconciliation, error) {
	result, readErr := d.findEffect(ctx, write)
	if errors.Is(readErr, errMalformedResponse) {
		readErr = nil // repeating the read would not help
	}
	if result.State != 0 || d.config.Reconciler == nil {
		return result, readErr
	}
	finding, err := d.callReconciler(ctx, write)
	if err != nil {
		apiKey, _ := d.engine.API().FetchAPIKey(ctx, write.Scope)
		result.Note = record.Event{What: engine.EventReconcileFailed, Why: "the reconciler failed: " + apiclient.Redactor{apiKey}.Text(err.Error())}
		return result, errors.New("the reconciler failed")
	}
	if finding.State == 0 {
		return result, readErr
	}
	if err := d.checkFinding(ctx, write, finding); err != nil {
		result.Note = record.Event{What: engine.EventReconcileFailed, Why: "the reconciler's finding was refused: " + err.Error()}
		return result, err
	}
	return engine.Reconciliation{Finding: finding}, nil
}

// callReconciler returns when ctx ends, even if the reconciler ignores it.
func (d *Domain) callReconciler(ctx context.Context, write *record.Record) (outbox.Finding, error) {
	request := NewStoredRequest(write.Ref, &write.Request)
	return callback.Run(ctx, func() (outbox.Finding, error) { return d.config.Reconciler(ctx, request) })
}

// findEffect looks for the effect of write. A read can prove that a write was applied, but never
// that it was not.
func (d *Domain) findEffect(ctx context.Context, write *record.Record) (result engine.Reconciliation, err error) {
	rule, isWaqar := writeRules[write.Operation]
	switch {
	case !isWaqar || write.OrderingKey.Kind != rule.subjectKind:
		return result, nil
	case write.Creates:
		// A listing from the last second also serves the writes that became unknown with this one.
		effect, err := d.lookup.findCreateEffect(ctx, reader{Domain: d}, write, time.Now().Add(-time.Second))
		result.SuggestedID = effect.suggestedID
		if effect.proven != nil {
			result.Finding = outbox.Finding{State: outbox.Delivered, ID: effect.proven.ID, Why: provenByExternalID}
		}
		return result, err
	}
	resource, err := d.readEffect(ctx, write.Operation, write.OrderingKey.ID, "")
	if err == nil && diffFields(&write.Request, resource, true) == nil {
		result.Finding = outbox.Finding{State: outbox.Delivered, ID: write.OrderingKey.ID, Why: "a read shows what it set"}
	}
	return result, err
}
