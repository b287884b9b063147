package domain

import (
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Preflight implements [engine.Domain]. It runs the reads that must precede an attempt.
func (d *Domain) Preflight(ctx context.Context, attempt engine.Attempt) (engine.PreflightResult, error) {
	start := time.Now()
	result, err := reader{Domain: d, writeKey: attempt.APIKey}.runChecks(ctx, attempt)
	result.Duration = time.Since(start)
	return result, err
}

func (r reader) runChecks(ctx context.Context, attempt engine.Attempt) (engine.PreflightResult, error) {
	write := attempt.Write
	if err := r.lookup.discardIfRestored(ctx); err != nil {
		return engine.PreflightResult{}, err
	}
	if !attempt.IsSchoolKey {
		if err := r.school.check(ctx, r); err != nil {
			return engine.PreflightResult{}, err
		}
	}
	switch {
	case write.Doubt.EffectLookup != record.LookupNone:
		return r.checkEffect(ctx, &attempt)
	case write.Verify && !write.Doubt.Confirmed:
		return r.verifyIDs(ctx, &write.Request)
	case write.Doubt.Confirmed && write.Operation == createStudent && gjson.Get(write.Body, externalIDMember).Str != "":
		// The lost response may have been a 500 that the server did not store, and one read can prove it.
		effect, err := r.lookup.findCreateEffect(ctx, r, write, lastDoubtTime(&attempt))
		if effect.proven != nil {
			return deliverAsProven(effect.proven), nil
		}
		if err != nil && !isReadImpossible(err) {
			return engine.PreflightResult{}, err
		}
	}
	if write.Creates && !write.DuplicateChecked {
		return r.checkDuplicate(ctx, &attempt)
	}
	return engine.PreflightResult{}, nil
}

func deliverAsProven(proven *listingEntry) engine.PreflightResult {
	return engine.PreflightResult{State: outbox.Delivered, ID: proven.ID, Resource: proven.resource,
		Note: record.Event{What: "reconciled_applied", Why: provenByExternalID}}
}

// lastDoubtTime returns a time after the last attempt that may have been applied. Failed lookups
// must not move it, or a listing that they interrupt could never be resumed.
func lastDoubtTime(attempt *engine.Attempt) time.Time {
	latest := attempt.Write.LastAttemptAt()
	at := latest
	for _, event := range slices.Backward(attempt.Write.History) {
		if !event.Attempt {
			continue
		}
		at = event.At
		if event.What != engine.EventLookupFailed {
			break
		}
	}
	return attempt.LastAttemptAt.Add(at.Sub(latest))
}

// checkEffect precedes the replay of a create whose response the server may not have stored.
func (r reader) checkEffect(ctx context.Context, attempt *engine.Attempt) (engine.PreflightResult, error) {
	effect, err := r.lookup.findCreateEffect(ctx, r, attempt.Write, lastDoubtTime(attempt))
	switch {
	case isReadImpossible(err) && (attempt.Write.Doubt.EffectLookup == record.LookupIfPossible || r.config.ServerErrorsAreSafe):
		return engine.PreflightResult{}, nil
	case isReadImpossible(err):
		return engine.PreflightResult{State: outbox.Unknown, Problem: outbox.Problem{Code: outbox.CodeLookupImpossible,
			Message: "the server failed and may have applied it, and no read can look for its effect: " + err.Error()}}, nil
	case effect.proven != nil:
		return deliverAsProven(effect.proven), nil
	case effect.suggestedID != "":
		return engine.PreflightResult{State: outbox.Unknown, Problem: outbox.Problem{Code: outbox.CodeMatchFound, SuggestedID: effect.suggestedID,
			Message: "the server failed, and now has a matching resource that no other write owns"}}, nil
	}
	return engine.PreflightResult{}, err
}

func (r reader) verifyIDs(ctx context.Context, request *record.Request) (engine.PreflightResult, error) {
	missingFields, err := r.findMissingIDs(ctx, request)
	switch {
	case isReadImpossible(err): // the server checks the ids too, so the write is sent
		return engine.PreflightResult{Note: record.Event{What: "not_verified", Why: "the API key may not read what the write refers to"}}, nil
	case len(missingFields) == 0:
		return engine.PreflightResult{}, err
	}
	problem := outbox.Problem{Code: outbox.CodePrerequisiteNotFound, Message: "an id that it uses is not in this school"}
	for _, field := range missingFields {
		problem.Fields = append(problem.Fields, outbox.FieldError{Field: field, Message: "is not in this school"})
	}
	return engine.PreflightResult{State: outbox.Rejected, Problem: problem}, nil
}
