package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// SyncRequest asks for writes that depend on what the store holds.
//
// Plan runs first on a snapshot. If it changes nothing, that is the result, and nothing is committed.
// Otherwise it runs again inside the transaction that stores its edits, so no claim and no other
// sync comes between the decision and the commit.
//
// A caller's transaction does not exclude the dispatcher, and must not lock a pending write, which
// would stall every commit cycle. There, syncs of one subject are serialized by the version of its
// head record, and a withdrawal is staged: it takes effect on adoption, if the write is still unsent.
type SyncRequest struct {
	// Refs name the subjects: each is, or will be, the ref of a create.
	Refs []string
	// Plan sets the Edit of each subject. It may run several times, also on the dispatcher's
	// goroutine, so it must not block or call the engine.
	Plan func(*Snapshot, []*Subject) error
	// ReplacesUnsent lets an edit reuse the ref of a queued write, outside a caller's transaction.
	ReplacesUnsent bool
	DryRun         bool
	// CallerTx may be nil.
	CallerTx outbox.Transaction
}

// Edit is a change to the writes of one subject. It is stored all or nothing.
type Edit struct {
	Writes []Write
	// Withdrawn are the refs of queued or rejected writes to cancel.
	Withdrawn []string
	// InFlight are the refs of first attempts that the edit would replace if they were queued. If one
	// can be interrupted before it sends anything, the subject is planned again.
	InFlight []string
	// Err is why the edit is not stored. The engine sets it if it refuses a write.
	Err error
}

func (e *Edit) hasChanges() bool { return e.Err == nil && len(e.Writes)+len(e.Withdrawn) > 0 }

// Sync plans and stores edits, and returns the subjects as they were last planned.
func (e *Engine) Sync(ctx context.Context, request SyncRequest) ([]*Subject, error) {
	s := &syncRun{SyncRequest: request, traceLink: e.captureTraceLink(ctx)}
	var err error
	if request.CallerTx != nil {
		err = e.stage(ctx, request.CallerTx, "", s.run)
	} else {
		err = e.syncInStore(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	return s.subjects, nil
}

func (e *Engine) syncInStore(ctx context.Context, s *syncRun) error {
	if err := e.viewAdopted(ctx, s.run); err != nil {
		return notStoredUnlessMarked("", err)
	}
	if s.DryRun || !s.hasChanges() && !s.hasErrors() {
		return nil
	}
	for isFirst := true; ; isFirst = false {
		// An attempt that is still connecting has sent nothing, so its write can be replaced.
		wasInterrupted := e.dispatcher.workers.interruptUnsent(s.listInFlight())
		if !wasInterrupted && (!isFirst || !s.hasChanges()) {
			return nil
		}
		if err := e.commit(ctx, "", s.Refs, s.run); err != nil || !s.hasErrors() {
			return err
		}
	}
}

var errHasStaged = errors.New("staged writes have not been adopted")

// viewAdopted is view, once the writes that callers' transactions have committed are in the indexes.
func (e *Engine) viewAdopted(ctx context.Context, fn func(*transaction) error) error {
	err := e.view(ctx, func(tx *transaction) error {
		if tx.env.store.isShared() && len(tx.scanOne(record.Staged().First(1))) > 0 {
			return errHasStaged
		}
		return fn(tx)
	})
	if !errors.Is(err, errHasStaged) {
		return err
	}
	if err := e.commit(ctx, "", nil, func(*transaction) error { return nil }); err != nil {
		return err
	}
	return e.view(ctx, fn)
}

// syncRun is the state of one [Engine.Sync].
type syncRun struct {
	SyncRequest
	traceLink string
	subjects  []*Subject
}

func (s *syncRun) hasChanges() bool {
	return slices.ContainsFunc(s.subjects, (*Subject).hasChanges)
}

func (s *syncRun) hasErrors() bool {
	return slices.ContainsFunc(s.subjects, func(subject *Subject) bool { return subject.Err != nil })
}

func (s *syncRun) listInFlight() (refs []string) {
	for _, subject := range s.subjects {
		refs = append(refs, subject.InFlight...)
	}
	return refs
}

// run plans and checks every edit, and then stores those that were not refused.
func (s *syncRun) run(tx *transaction) error {
	snapshot := &Snapshot{tx}
	s.subjects = snapshot.loadSubjects(s.Refs)
	if err := s.Plan(snapshot, s.subjects); err != nil {
		return err
	}
	var refs []string
	for _, subject := range s.subjects {
		for i := range subject.Writes {
			refs = subject.Writes[i].AppendDependencies(append(refs, subject.Writes[i].Ref))
		}
	}
	tx.prefetch(refs)
	plans, addedBytes := make([]insertPlan, len(s.subjects)), 0
	for i, subject := range s.subjects {
		if !subject.hasChanges() {
			continue
		}
		plans[i] = insertPlan{transaction: tx, replacesQueued: s.ReplacesUnsent && tx.mode != modeStage}
		subject.Err = s.checkEdit(&plans[i], &subject.Edit)
		if subject.Err == nil {
			addedBytes += plans[i].addedBytes
		}
	}
	if err := (inserter{tx}).checkCapacity(addedBytes); err != nil || tx.mode == modeView || s.DryRun {
		return err
	}
	var heads []*record.Record
	for i, subject := range s.subjects {
		if subject.hasChanges() {
			heads = append(heads, storeEdit(&plans[i], subject)...)
		}
	}
	putHeads(tx, heads)
	return nil
}

func (s *syncRun) checkEdit(plan *insertPlan, edit *Edit) error {
	for i := range edit.Writes {
		validated, err := validateWrite(plan.env, &edit.Writes[i], s.traceLink)
		if err != nil {
			return err
		}
		if err := plan.add(validated); err != nil {
			return err
		}
	}
	return nil
}

// storeEdit applies a checked edit, and returns the subject's next head record, if it needs one.
func storeEdit(plan *insertPlan, subject *Subject) []*record.Record {
	tx, stagedRefs := plan.transaction, subject.stagedRefs
	if tx.mode == modeStage && len(subject.Withdrawn) > 0 {
		withdrawal := &record.Record{Ref: record.BlobRef("withdrawal/" + newIdempotencyKey()), Supersedes: subject.Withdrawn}
		inserter{tx}.insertRecord(withdrawal)
		stagedRefs = append(stagedRefs, withdrawal.Ref)
	} else {
		for _, ref := range subject.Withdrawn {
			withdrawIfUnsent(tx, tx.get(ref))
		}
	}
	inserter{tx}.applyPlan(plan, false)
	if len(subject.History) == 0 && len(subject.Writes) == 1 {
		return nil // the uniqueness of its ref serializes a lone create
	}
	head := &record.Record{Ref: headRef(subject.Ref)}
	if subject.head != nil {
		head = subject.head
	}
	tx.verifyUnchanged(head)
	head.Parts = nil
	if tx.mode == modeStage {
		for _, step := range plan.steps {
			stagedRefs = append(stagedRefs, step.Ref)
		}
		head.Parts = stagedRefs
	}
	return []*record.Record{head}
}

// putHeads stores head records directly. They are never staged, so adoption never waits for their locks.
func putHeads(tx *transaction, heads []*record.Record) {
	if len(heads) == 0 {
		return
	}
	rows := make([]outbox.Row, len(heads))
	for i, head := range heads {
		inserter{tx}.assignNumber(head)
		rows[i] = head.NextRow(tx.meta, false)
		rows[i].Data = tx.buffers.encode(head)
		tx.records[head.Ref], tx.hasPutRows = head, true
		tx.takeSnapshot(head)
	}
	abortIf(tx.store.Put(rows))
}

func withdrawIfUnsent(tx *transaction, r *record.Record) {
	if r.IsUnsent() {
		transitions{tx}.settle(r, outbox.Cancelled)
		tx.addEvent(r, "cancelled", "a sync withdrew it")
	}
}

// adoptSupersession withdraws the writes that a staged record supersedes. If one was sent while the
// caller's transaction was open, a create that was to replace it is rejected, since it would be a duplicate.
func adoptSupersession(tx *transaction, r *record.Record) {
	tx.prefetch(r.Supersedes)
	for _, ref := range r.Supersedes {
		old := tx.get(ref)
		withdrawIfUnsent(tx, old)
		if r.Creates && r.State == outbox.Queued && old.State != outbox.Cancelled {
			transitions{tx}.refuse(r, outbox.Problem{Code: outbox.CodeOvertaken, Message: "the write that it replaces was sent before the transaction committed"})
		}
	}
}

// withdrawSuperseded cancels a write that has turned out not to be applied, if a later one supersedes it.
func withdrawSuperseded(tx *transaction, r *record.Record) {
	if r.ItemKey == "" || r.Creates || !r.IsUnsent() {
		return
	}
	for later := range tx.all(record.WaitingAfter(r.OrderingKey, r.Number)) {
		if slices.Contains(later.Supersedes, r.Ref) {
			withdrawIfUnsent(tx, r)
			return
		}
	}
}
