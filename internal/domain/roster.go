package domain

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// rosterChunkSize is the number of students that are planned and committed together.
const rosterChunkSize = 1000

// RosterInput converts to client.RosterEntry, which documents the fields.
type RosterInput struct {
	Ref     string
	Student gen.NewStudent
	Status  *gen.StudentStatus
}

// RosterOptions configures a [RosterSync].
type RosterOptions struct {
	// FindsMissing also reports the active students under RefPrefix who are not in the input.
	FindsMissing, DeactivatesMissing bool
	RefPrefix                        string
	// FindsEdits compares the students with one listing.
	FindsEdits, RepairsEdits bool
	// CallerTx may be nil.
	CallerTx outbox.Transaction
}

// RosterResult is the outcome of a sync for one student. It is unchanged if WriteRef is empty and Err is nil.
type RosterResult struct {
	Ref string
	// WriteRef is the ref of the create if IsCreate, and otherwise of the patch.
	WriteRef      string
	IsCreate      bool
	PatchedFields []string
	// IsKnown means that the store had the student before. IsMissing means that the input does not.
	IsKnown, IsMissing bool
	// Clears and Deactivates describe the patch of a known student.
	Clears, Deactivates bool
	// EditedFields have other values in Waqar than this outbox delivered. IsRemoved means that Waqar lacks the student.
	EditedFields []string
	IsRemoved    bool
	// Err overrides the fields that describe the writes.
	Err error
}

// rosterEntry is the input of the plan for one student. The plan does not change it.
type rosterEntry struct {
	ref string
	// create is the write that would create the student. It is zero if isMissing.
	create    engine.Write
	status    *gen.StudentStatus
	isMissing bool
	inputErr  error
}

// RosterSync syncs rosters. Its runs share their reads from the server.
type RosterSync struct {
	domain  *Domain
	options RosterOptions
	reader  studentReader
}

// NewRosterSync returns a sync, which is not safe for concurrent use.
func (d *Domain) NewRosterSync(options RosterOptions) *RosterSync {
	return &RosterSync{domain: d, options: options, reader: studentReader{domain: d, students: map[string]remoteStudent{}}}
}

// Run enqueues the writes that bring each student to the given state, or only previews them if
// dryRun. It calls report once for each student, in order, and then for each missing student. Its
// error means that the run stopped.
func (s *RosterSync) Run(ctx context.Context, students iter.Seq[RosterInput], dryRun bool, report func(RosterResult)) error {
	seenRefs := map[string]bool{}
	var chunk []rosterEntry
	add := func(entry rosterEntry) error {
		chunk = append(chunk, entry)
		if len(chunk) < rosterChunkSize {
			return nil
		}
		full := chunk
		chunk = nil
		return s.syncChunk(ctx, full, dryRun, report)
	}
	for student := range students {
		entry := s.encodeEntry(ctx, student)
		if entry.inputErr == nil && seenRefs[student.Ref] {
			entry.inputErr = toInputError(student.Ref, newFieldError("ref", "is in the roster twice"))
		}
		seenRefs[student.Ref] = true
		if err := add(entry); err != nil {
			return err
		}
	}
	if s.options.FindsMissing {
		isMissing := func(r *record.Record) bool {
			return r.ResourceKind == kindStudent && !r.IsCorrectable() && !seenRefs[r.Ref]
		}
		for refs, err := range s.domain.engine.FindRefs(ctx, engine.Filter{RefPrefix: s.options.RefPrefix}, isMissing) {
			for i := 0; err == nil && i < len(refs); i++ {
				err = add(rosterEntry{ref: refs[i], isMissing: true})
			}
			if err != nil {
				return err
			}
		}
	}
	return s.syncChunk(ctx, chunk, dryRun, report)
}

func (s *RosterSync) encodeEntry(ctx context.Context, input RosterInput) rosterEntry {
	entry := rosterEntry{ref: input.Ref, status: omitBlank(input.Status)}
	entry.create, entry.inputErr = s.domain.BuildWrite(ctx, CreateStudent(omitBlankFields(input.Student)).WithRef(input.Ref))
	entry.create.BindsMatch = true
	return entry
}

// omitBlankFields makes blank optional strings absent, because exports write a missing value as "".
func omitBlankFields(student gen.NewStudent) gen.NewStudent {
	student.ExternalID = omitBlank(student.ExternalID)
	student.Gender = omitBlank(student.Gender)
	student.GuardianName = omitBlank(student.GuardianName)
	student.GuardianPhone = omitBlank(student.GuardianPhone)
	student.Notes = omitBlank(student.Notes)
	return student
}

func omitBlank[T ~string](value *T) *T {
	if value == nil || isBlank(string(*value)) {
		return nil
	}
	return value
}

func (s *RosterSync) syncChunk(ctx context.Context, chunk []rosterEntry, dryRun bool, report func(RosterResult)) error {
	results, err := s.syncEntries(ctx, slices.DeleteFunc(slices.Clone(chunk), func(e rosterEntry) bool { return e.inputErr != nil }), dryRun)
	if err != nil {
		return err
	}
	for _, entry := range chunk {
		if entry.inputErr != nil {
			report(RosterResult{Ref: entry.ref, Err: entry.inputErr})
			continue
		}
		if !entry.isMissing || results[0].IsMissing {
			report(results[0])
		}
		results = results[1:]
	}
	return ctx.Err()
}

// errNeedsReads ends a plan that depends on students who have not been read. No transaction waits for the network.
var errNeedsReads = errors.New("students must be read first")

// syncEntries stores the writes of entries in one commit.
func (s *RosterSync) syncEntries(ctx context.Context, entries []rosterEntry, dryRun bool) ([]RosterResult, error) {
	refs, results := make([]string, len(entries)), make([]RosterResult, len(entries))
	for i, entry := range entries {
		refs[i] = entry.ref
	}
	var unreadIDs []string
	var lastOutcome uint64
	request := engine.SyncRequest{Refs: refs, DryRun: dryRun, CallerTx: s.options.CallerTx}
	request.Plan = func(snapshot *engine.Snapshot, subjects []*engine.Subject) error {
		unreadIDs, lastOutcome = nil, snapshot.LastOutcome()
		for i, subject := range subjects {
			planner := studentPlanner{RosterSync: s, entry: &entries[i], snapshot: snapshot, subject: subject}
			subject.Err = planner.planEdit(ctx)
			results[i] = planner.result
			if planner.unreadID != "" {
				unreadIDs = append(unreadIDs, planner.unreadID)
			}
		}
		if len(unreadIDs) > 0 {
			return errNeedsReads
		}
		return nil
	}
	for {
		subjects, err := s.domain.engine.Sync(ctx, request)
		if err == nil {
			for i, subject := range subjects {
				results[i].Err = subject.Err
			}
			return results, nil
		}
		if !errors.Is(err, errNeedsReads) {
			return nil, err
		}
		if err := s.reader.readStudents(ctx, unreadIDs, lastOutcome, s.options.FindsEdits); err != nil {
			return nil, err
		}
	}
}
