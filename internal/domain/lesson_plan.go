package domain

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/outbox"
)

// lessonPlanner computes the edit of one lesson from one snapshot.
//
// A write is replaceable if a sync made it and it is queued or rejected. Every other write is fixed:
// it is delivered, in doubt, or not the sync's own. The edit takes the lesson from its fixed writes
// to the desired state, and replaces or withdraws the replaceable ones.
type lessonPlanner struct {
	domain   *Domain
	input    *lessonInput
	snapshot *engine.Snapshot
	subject  *engine.Subject

	// invalid are faults of the input, and impossible are changes that the API cannot make.
	invalid, impossible []outbox.FieldError
	// finalizes are the session's finalize writes. isFinalized means that one of them is fixed.
	finalizes   []*engine.Change
	isFinalized bool
	// hasAppended means that a write goes after the existing ones, so a queued finalize must move.
	hasAppended bool
	buildErr    error
}

func (p *lessonPlanner) planEdit(ctx context.Context) error {
	ref := p.subject.Ref
	if len(p.subject.History) > 0 && p.subject.History[0].ResourceKind != kindSession {
		return outbox.NewError("the ref names a batch or a write that is not a session: use a new ref", outbox.ErrRefConflict, outbox.ErrNotStored).WithRef(ref)
	}
	p.invalid = slices.Clone(p.input.problems)
	p.checkStudentRefs()
	p.finalizes = selectOperations(p.subject, finalizeSession)
	p.isFinalized = slices.ContainsFunc(p.finalizes, p.isFixed)
	if p.input.create.Ref != "" {
		p.planSession(ctx)
	}
	p.planAttendance(ctx)
	p.planRecitations()
	p.planFinalize(ctx)
	if len(p.invalid)+len(p.impossible) == 0 {
		return p.buildErr
	}
	err := outbox.InvalidFields(slices.Concat(p.invalid, p.impossible)).WithRef(ref)
	if len(p.impossible) > 0 {
		return err.WithCause("", outbox.ErrLifecycle)
	}
	return err
}

func (p *lessonPlanner) checkStudentRefs() {
	items := slices.Concat(p.input.rows, p.input.recitations)
	var refs []string
	for _, item := range items {
		refs = item.write.AppendDependencies(refs)
	}
	p.snapshot.Prefetch(refs)
	for _, item := range items {
		for _, placeholder := range item.write.Placeholders {
			placeholder.ResourceKind = kindStudent
			if cause := p.snapshot.DescribeBadRef(placeholder); placeholder.InBody && cause != "" {
				p.invalid = append(p.invalid, outbox.FieldError{Field: item.field + "." + studentIDMember, Message: fmt.Sprintf("%q %s", placeholder.Ref, cause)})
			}
		}
	}
}

func (p *lessonPlanner) isReplaceable(write *engine.Change) bool {
	if write.Ref == p.subject.Ref { // it cannot be withdrawn, and a caller's transaction cannot replace it while it is queued
		return write.IsCorrectable() || write.State == outbox.Queued && !p.snapshot.IsStaging()
	}
	return write.IsUnsent() && isSyncWrite(p.subject, write)
}

func (p *lessonPlanner) isFixed(write *engine.Change) bool {
	return !p.isReplaceable(write) && write.State != outbox.Rejected
}

// selectOwnOrFixed omits the rejected writes that no sync made.
func (p *lessonPlanner) selectOwnOrFixed(operations ...string) []*engine.Change {
	return selectWrites(selectOperations(p.subject, operations...), func(write *engine.Change) bool { return p.isReplaceable(write) || p.isFixed(write) })
}

// isUnchanged reports whether writes already state desired. A rejected write counts, since it must
// not be repeated unchanged, unless a later one of the sync's has been built on it.
func (p *lessonPlanner) isUnchanged(writes []*engine.Change, desired itemDigests) bool {
	own := selectWrites(writes, func(write *engine.Change) bool { return isSyncWrite(p.subject, write) })
	for i, write := range own {
		isBuiltOn := func(later *engine.Change) bool { return !isSameEdit(write, later) }
		if write.State == outbox.Rejected && slices.ContainsFunc(own[i+1:], isBuiltOn) {
			return false
		}
	}
	return diffItems(p.subject, desired, foldItems(writes)).isEmpty()
}

// isSameEdit reports whether two writes are parts of one attendance sheet that was split.
func isSameEdit(a, b *engine.Change) bool {
	end := strings.LastIndexByte(a.Ref, '#')
	return a.Operation == putAttendance && end > strings.LastIndexByte(a.Ref, '/') && strings.HasPrefix(b.Ref, a.Ref[:end+1])
}

func (p *lessonPlanner) noteInFlight(writes ...*engine.Change) {
	for _, write := range writes {
		if write.State == outbox.Sending && !write.Doubt.Confirmed && isSyncWrite(p.subject, write) {
			p.subject.InFlight = append(p.subject.InFlight, write.Ref)
		}
	}
}

func (p *lessonPlanner) refuse(field, message string, causes ...*engine.Change) {
	p.impossible = append(p.impossible, outbox.FieldError{Field: field, Message: message})
	p.noteInFlight(causes...)
}

// refuseRemoval is skipped while items are invalid, since those are missing from the desired state.
func (p *lessonPlanner) refuseRemoval(field, message string, cause *engine.Change) {
	if len(p.invalid) == 0 {
		p.refuse(field, fmt.Sprintf("%s: write %q is %s, and the API has no delete", message, cause.Ref, cause.State), cause)
	}
}

func (p *lessonPlanner) refuseIfFinalized(field string) {
	if p.isFinalized {
		p.refuse(field, "cannot be changed: the session is finalized, or its finalize may have been applied", p.finalizes...)
	}
}

func (p *lessonPlanner) withdraw(writes ...*engine.Change) {
	for _, write := range writes {
		p.subject.Withdrawn = append(p.subject.Withdrawn, write.Ref)
	}
}

// planItems returns the items that the next write must set, and the writes that it supersedes.
//
// A write whose outcome is open may or may not be applied first. The next write sets all of its
// items again, so the result is the same either way, and its rejection blocks nothing.
func (p *lessonPlanner) planItems(writes []*engine.Change, desired itemDigests) (diff itemDiff, repeated, superseded []string) {
	p.noteInFlight(writes...)
	diff = diffItems(p.subject, desired, foldItems(selectWrites(writes, p.isFixed)))
	mayBeSentMeanwhile := func(write *engine.Change) bool {
		return p.snapshot.IsStaging() && p.isReplaceable(write) && write.State == outbox.Queued
	}
	if diff.isEmpty() && !slices.ContainsFunc(writes, mayBeSentMeanwhile) {
		return diff, nil, nil
	}
	for _, write := range writes {
		isInDoubt := write.State == outbox.Sending || write.State == outbox.Unknown
		if !write.Creates && isSyncWrite(p.subject, write) && (isInDoubt || mayBeSentMeanwhile(write)) {
			repeated, superseded = slices.AppendSeq(repeated, maps.Keys(write.Fields)), append(superseded, write.Ref)
		}
	}
	return diff, repeated, superseded
}

// replaceWrites adds call in place of the replaceable ones among writes. If the last of writes is
// one of them, call takes its ref and position.
func (p *lessonPlanner) replaceWrites(ctx context.Context, writes []*engine.Change, call Call, label string, superseded []string) {
	call.Ref, call.hasDistinctStudents = formatSyncRef(p.subject, label), true
	built, err := p.domain.BuildWrite(ctx, call)
	if err != nil {
		p.buildErr = err
		return
	}
	built.Supersedes = superseded
	replaced := selectWrites(writes, p.isReplaceable)
	if built.Parts == nil && len(replaced) > 0 && replaced[len(replaced)-1] == writes[len(writes)-1] {
		p.withdraw(replaced[:len(replaced)-1]...)
		p.addWrite(built, label, replaced[len(replaced)-1])
		return
	}
	p.withdraw(replaced...)
	if built.Parts == nil {
		p.addWrite(built, label, nil)
	}
	for _, part := range built.Parts {
		part.Supersedes = superseded
		p.addWrite(part, label, nil)
	}
}

// addWrite adds write to the edit, in place of replaced unless that is nil.
func (p *lessonPlanner) addWrite(write engine.Write, itemKey string, replaced *engine.Change) {
	write.ItemKey = itemKey
	switch {
	case replaced == nil:
		p.hasAppended = true
	case p.snapshot.IsStaging():
		p.withdraw(replaced)
		write.Supersedes, p.hasAppended = append(slices.Clip(write.Supersedes), replaced.Ref), true
	default:
		write.Ref = replaced.Ref
	}
	p.subject.Writes = append(p.subject.Writes, write)
}

func (p *lessonPlanner) planSession(ctx context.Context) {
	create := p.input.create
	if len(p.subject.History) == 0 {
		p.subject.Writes = append(p.subject.Writes, create)
		return
	}
	writes, desired := p.selectOwnOrFixed(createSession, updateSession), p.snapshot.DigestItems(create.Request)
	first := p.subject.History[0]
	switch {
	case first.State == outbox.Cancelled && maps.Equal(first.Fields, desired):
		p.buildErr = p.snapshot.Receipt(first.Ref).Err()
		return
	case first.State != outbox.Cancelled && p.isUnchanged(writes, desired):
		return
	case p.isReplaceable(first):
		p.withdraw(selectWrites(writes[1:], p.isReplaceable)...)
		p.subject.Writes = append(p.subject.Writes, create)
		return
	}
	diff, repeated, superseded := p.planItems(writes, desired)
	for _, name := range slices.Concat(diff.changed, diff.removed) {
		p.refuseIfFinalized("session." + name)
	}
	names := slices.Concat(diff.changed, diff.removed, repeated)
	if len(names) == 0 {
		p.withdraw(selectWrites(writes, p.isReplaceable)...)
		return
	}
	p.replaceWrites(ctx, writes, Call{Op: updateSession, Body: buildPatch(create.Body, names), isTyped: true, subject: waqar.Ref(p.subject.Ref)}, "session", superseded)
}

func (p *lessonPlanner) planAttendance(ctx context.Context) {
	desired, rowByStudent := itemDigests{}, map[string]lessonItem{}
	var students []string
	for _, row := range p.input.rows {
		for student, digest := range p.snapshot.DigestItems(row.write.Request) {
			if earlier, isDuplicate := rowByStudent[student]; isDuplicate {
				p.invalid = append(p.invalid, outbox.FieldError{Field: row.field + "." + studentIDMember, Message: "is the same student as in " + earlier.field})
				continue
			}
			desired[student], rowByStudent[student], students = digest, row, append(students, student)
		}
	}
	writes := p.selectOwnOrFixed(putAttendance)
	if p.isUnchanged(writes, desired) {
		return
	}
	diff, repeated, superseded := p.planItems(writes, desired)
	fixed := foldItems(selectWrites(writes, p.isFixed))
	for _, student := range diff.removed {
		p.refuseRemoval(p.formatRemovedRow(student, fixed[student].write), "cannot be removed, but its status can be changed", fixed[student].write)
	}
	isSelected := map[string]bool{}
	for _, student := range slices.Concat(diff.changed, repeated) {
		isSelected[student] = true
	}
	var rows []string
	for _, student := range students {
		if row := rowByStudent[student]; isSelected[student] {
			p.refuseIfFinalized(row.field)
			rows = append(rows, gjson.Get(row.write.Body, recordsMember+".0").Raw)
		}
	}
	if len(rows) == 0 {
		p.withdraw(selectWrites(writes, p.isReplaceable)...)
		return
	}
	body := fmt.Appendf(nil, `{%q:[%s]}`, recordsMember, strings.Join(rows, ","))
	p.replaceWrites(ctx, writes, Call{Op: putAttendance, Body: body, isTyped: true, subject: waqar.Ref(p.subject.Ref)}, "attendance", superseded)
}

// formatRemovedRow names a stored row by its student, unless the write's body has been erased.
func (p *lessonPlanner) formatRemovedRow(student string, write *engine.Change) string {
	for _, row := range gjson.Get(write.Body, recordsMember).ForEach {
		if id := parseStudentID(row); p.domain.digestStudent(id) == student {
			return fmt.Sprintf("attendance[%q]", id.String())
		}
	}
	return "attendance[erased]"
}

// recitationLabelBytes is the length of the label that ends the ref of a sync's recitation.
const recitationLabelBytes = 24

// labelRecitation returns a keyed digest of key, which identifies the recitation after the key is erased.
func (p *lessonPlanner) labelRecitation(key string) string {
	return hex.EncodeToString([]byte(p.domain.engine.Digester().Sum([]byte(key), "", "recitation key")))[:recitationLabelBytes]
}

func (p *lessonPlanner) planRecitations() {
	var labels []string
	stored := map[string]*engine.Change{}
	for _, write := range selectOperations(p.subject, createRecitation) {
		label := write.Ref[max(len(write.Ref)-recitationLabelBytes, 0):]
		switch {
		case !isSyncWrite(p.subject, write):
		case stored[label] == nil:
			stored[label], labels = write, append(labels, label)
		case p.isReplaceable(write): // a replacement that was staged too late
			p.withdraw(write)
		}
	}
	for _, item := range p.input.recitations {
		label := p.labelRecitation(item.key)
		old := stored[label]
		delete(stored, label)
		switch {
		case old != nil && (old.Bound || isStudentErased(old) || p.isUnchanged([]*engine.Change{old}, p.snapshot.DigestItems(item.write.Request))):
		case old != nil && !p.isReplaceable(old):
			p.refuse(item.field, fmt.Sprintf("cannot be changed: write %q is %s, and the API cannot update a recitation", old.Ref, old.State), old)
		default:
			p.refuseIfFinalized(item.field)
			item.write.Ref = formatSyncRef(p.subject, label)
			p.addWrite(item.write, item.key, old)
		}
	}
	for _, label := range labels {
		switch old := stored[label]; {
		case old == nil, isStudentErased(old):
		case p.isReplaceable(old):
			p.withdraw(old)
		case old.Erased:
			p.refuseRemoval("recitations[erased]", "cannot be removed", old)
		default:
			p.refuseRemoval(formatRecitationField(old.ItemKey), "cannot be removed", old)
		}
	}
}

func (p *lessonPlanner) planFinalize(ctx context.Context) {
	replaceable := selectWrites(p.finalizes, p.isReplaceable)
	isQueued := func(write *engine.Change) bool { return write.State == outbox.Queued }
	isFixedOwn := func(write *engine.Change) bool { return p.isFixed(write) && isSyncWrite(p.subject, write) }
	hasEdits := len(p.subject.Writes)+len(p.subject.Withdrawn) > 0
	switch {
	case !p.input.Finalize && slices.ContainsFunc(p.finalizes, isFixedOwn):
		p.refuse("finalize", "cannot be undone: the session is finalized, or its finalize may have been applied", p.finalizes...)
	case !p.input.Finalize || p.isFinalized:
		p.withdraw(replaceable...)
	case len(replaceable) == 0 || p.hasAppended || hasEdits && !slices.ContainsFunc(replaceable, isQueued):
		p.withdraw(replaceable...)
		p.replaceWrites(ctx, nil, FinalizeSession(waqar.Ref(p.subject.Ref)), "finalize", nil)
	}
}

// listRejected returns the rejected writes that remain after the edit.
func (p *lessonPlanner) listRejected() (receipts []outbox.Receipt) {
	for _, write := range p.subject.History {
		isReplacement := func(w engine.Write) bool { return w.Ref == write.Ref }
		if write.State == outbox.Rejected && !slices.Contains(p.subject.Withdrawn, write.Ref) && !slices.ContainsFunc(p.subject.Writes, isReplacement) {
			receipts = append(receipts, p.snapshot.Receipt(write.Ref))
		}
	}
	return receipts
}
