package domain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// checkDuplicate precedes the first send of a create. The outbox may have been lost, or be new to a
// school that has records, and the API cannot delete a duplicate.
func (r reader) checkDuplicate(ctx context.Context, attempt *engine.Attempt) (result engine.PreflightResult, err error) {
	write := attempt.Write
	if write.Operation != createStudent && (write.Operation != createSession || gjson.Get(write.Body, titleMember).Str == "") {
		return result, nil // a duplicate cannot be distinguished from another resource with equal fields
	}
	c := r.lookup.collectionOf(&write.Request)
	err = r.lookup.findRecentRefusal(r, c)
	externalID := gjson.Get(write.Body, externalIDMember).String()
	switch {
	case externalID == "" && r.engine.BaselineVersion(c.kind) != 0:
		result, err = r.checkBaseline(ctx, c, write)
	case err != nil:
	case externalID != "":
		result, err = r.checkExternalID(ctx, attempt, externalID)
	case !write.Doubt.Restored: // a baseline listed now could include the restored write's own effect
		result, err = r.checkBaseline(ctx, c, write)
	}
	if isReadImpossible(err) {
		return engine.PreflightResult{Note: record.Event{What: "duplicate_check_skipped", Why: err.Error()}}, nil
	}
	return result, err
}

func rejectAsExisting(id, message string) engine.PreflightResult {
	return engine.PreflightResult{State: outbox.Rejected,
		Problem: outbox.Problem{Code: outbox.CodeAlreadyExists, SuggestedID: id, Message: message + "; bind the ref to it, or force the write"}}
}

func (r reader) checkBaseline(ctx context.Context, c *collection, write *record.Record) (engine.PreflightResult, error) {
	baseline, err := r.lookup.loadBaseline(ctx, r, c)
	if err != nil || len(baseline.entries) == 0 {
		return engine.PreflightResult{}, err
	}
	id, err := r.lookup.findUnowned(ctx, baseline.findIdentical(newFieldSet(r.engine.Digester(), write.Body)))
	if id == "" {
		return engine.PreflightResult{}, err
	}
	return rejectAsExisting(id, "an identical "+c.kind+" already exists, and this outbox did not create it"), nil
}

func (r reader) checkExternalID(ctx context.Context, attempt *engine.Attempt, externalID string) (result engine.PreflightResult, err error) {
	write := attempt.Write
	key := digestMember(r.engine.Digester(), externalIDMember, gjson.Get(write.Body, externalIDMember))
	wasUsed, err := r.externalIDs.reserve(ctx, r.engine, key, write.Ref)
	var matches []listingEntry
	switch {
	case err != nil:
	case wasUsed: // a shared listing may be older than that write's effect
		matches, err = r.lookup.readByExternalID(ctx, r, externalID, key, time.Now())
	default:
		matches, err = r.lookup.findByExternalID(ctx, r, attempt, externalID, key)
	}
	if err != nil || len(matches) == 0 {
		return result, err
	}
	match, fields := &matches[0], newFieldSet(r.engine.Digester(), write.Body)
	switch {
	case len(matches) > 1:
		return rejectAsExisting(match.ID, "several students with this external_id already exist"), nil
	case match.hasAll(fields):
		return engine.PreflightResult{State: outbox.Delivered, ID: match.ID, Resource: match.resource,
			Note: record.Event{What: "found_existing", Why: provenByExternalID}}, nil
	case write.BindsMatch && (match.has(fields[fullNameMember]) || match.has(fields[dateOfBirthMember])):
		id, err := r.lookup.findUnowned(ctx, matches)
		if err != nil {
			return result, err
		}
		if id != "" {
			return r.replaceWithPatch(ctx, write, match, fields), nil
		}
	}
	return rejectAsExisting(match.ID, "a student with this external_id already exists, with other values"), nil
}

// replaceWithPatch turns a create into a patch of the fields in which match differs.
func (r reader) replaceWithPatch(ctx context.Context, write *record.Record, match *listingEntry, fields fieldSet) engine.PreflightResult {
	differing := map[string]json.RawMessage{}
	for name, value := range gjson.Parse(write.Body).ForEach {
		if digest, hasValue := fields[name.Str]; hasValue && !match.has(digest) {
			differing[name.Str] = json.RawMessage(value.Raw)
		}
	}
	body, _ := json.Marshal(differing) // the values come from valid JSON
	patch, err := r.BuildWrite(ctx, Call{Op: updateStudent, Ref: write.Ref, Body: body, isTyped: true, subject: waqar.IDOf(match.ID)})
	if err != nil {
		return rejectAsExisting(match.ID, "a student with this external_id already exists, and the document allows no patch of it")
	}
	// The ref still stands for the student's id.
	patch.ResourceKind, patch.Success.NeedsID, patch.Headers = kindStudent, true, write.Headers
	return engine.PreflightResult{Replacement: &patch.Request,
		Note: record.Event{What: "bound", Why: "a student has its external_id, and its name or birth date"}}
}

const maxReservations = 200_000

// reservations keeps two refs with one external_id from both passing the duplicate check before
// either is applied.
type reservations struct {
	mu sync.Mutex
	// refs maps the digest of an external_id to the write that last passed the check with it.
	refs map[uint64]string
	// isSeeded is set once refs includes the writes that an earlier process left in doubt.
	isSeeded atomic.Bool
}

// swap gives key to ref if it is free or held by expectedRef, and returns the previous holder.
func (s *reservations) swap(key uint64, expectedRef, ref string) (holder string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	holder = s.refs[key]
	if s.refs == nil || len(s.refs) >= maxReservations {
		s.refs = map[uint64]string{}
	}
	if holder == "" || holder == expectedRef {
		s.refs[key] = strings.Clone(ref)
	}
	return holder
}

var errExternalIDInDoubt = errors.New("another write with the same external_id may have been applied, and is not settled")

// reserve gives key to ref, and reports whether a write has had it before.
func (s *reservations) reserve(ctx context.Context, e *engine.Engine, key uint64, ref string) (wasUsed bool, err error) {
	if !s.isSeeded.Load() {
		err := e.VisitInDoubt(ctx, func(write *record.Record) {
			if externalID := gjson.Get(write.Body, externalIDMember); write.Operation == createStudent && externalID.Str != "" {
				s.swap(digestMember(e.Digester(), externalIDMember, externalID), "", write.Ref)
			}
		})
		if err != nil {
			return false, err
		}
		s.isSeeded.Store(true)
	}
	holder := s.swap(key, ref, ref)
	if holder == "" || holder == ref {
		return false, nil
	}
	records, err := e.Records(ctx, []string{holder})
	if err != nil {
		return false, err
	}
	switch cmp.Or(records[0], &record.Record{}).State {
	case outbox.Sending, outbox.Unknown:
		return false, errExternalIDInDoubt
	case outbox.Delivered: // it keeps the reservation, so every later check reads again
		return true, nil
	}
	if current := s.swap(key, holder, ref); current != holder {
		return false, errExternalIDInDoubt
	}
	return true, nil
}
