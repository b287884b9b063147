package domain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/outbox"
)

const statusMember = "status"

// The labels that end the ref of a roster's patch. They are stored.
const (
	labelPatch = "patch"
	// labelMissing marks the deactivation of a missing student, which their return undoes.
	labelMissing = "missing"
)

// rosterFields are the sorted names of the fields of a NewStudent, which a sync may clear.
var rosterFields = sync.OnceValue(func() []string {
	op, _ := openapi.Builtin().Operation(createStudent)
	schema, _ := op.RequestSchema()
	return slices.Sorted(maps.Keys(openapi.Outline(schema).Properties))
})

// studentPlanner computes the edit of one student from one snapshot.
type studentPlanner struct {
	*RosterSync
	entry    *rosterEntry
	snapshot *engine.Snapshot
	subject  *engine.Subject

	result RosterResult
	// unreadID is set if the plan depends on the server's values, and they have not been read.
	unreadID string
}

// planEdit sets the subject's writes and p.result. A write with the same content as a rejected one
// is not sent again; planEdit returns the earlier error.
func (p *studentPlanner) planEdit(ctx context.Context) error {
	history, entry := p.subject.History, p.entry
	p.result = RosterResult{Ref: entry.ref}
	switch {
	case len(history) > 0 && history[0].ResourceKind != kindStudent:
		return toInputError(entry.ref, newFieldError("ref", "names a write that is not a student"))
	case entry.isMissing:
		return p.planMissing(ctx)
	case len(history) == 0 && (entry.status == nil || *entry.status == gen.StudentStatusActive):
		p.planCreate()
		return nil
	}
	desired := p.snapshot.DigestItems(entry.create.Request)
	if len(history) > 0 && !history[0].IsCorrectable() {
		p.result.IsKnown = true
		return p.planPatch(ctx, desired, p.foldHistory(history[0]))
	}
	if len(history) > 0 && maps.Equal(history[0].Fields, desired) {
		return p.snapshot.Receipt(entry.ref).Err()
	}
	p.planCreate()
	create := &engine.Change{Fields: maps.Clone(desired)}
	create.Ref, create.State = entry.ref, outbox.Queued
	return p.planPatch(ctx, desired, p.foldHistory(create))
}

func (p *studentPlanner) planCreate() {
	p.result.IsCreate, p.result.WriteRef, p.subject.Writes = true, p.entry.ref, []engine.Write{p.entry.create}
}

func formatStatus(status gen.StudentStatus) string {
	return fmt.Sprintf(`{%q:%s}`, statusMember, EncodeParam(string(status)))
}

func (p *studentPlanner) digestStatus(status gen.StudentStatus) string {
	return p.domain.engine.Digester().Fields(formatStatus(status))[statusMember]
}

// foldHistory returns the items that create and the student's updates set.
func (p *studentPlanner) foldHistory(create *engine.Change) map[string]storedItem {
	history := []*engine.Change{create}
	for _, write := range p.subject.History[min(1, len(p.subject.History)):] {
		// A binding read the student, so its fields supersede the updates delivered before it.
		isSuperseded := create.Bound && len(create.Fields) > 0 && write.State == outbox.Delivered && write.Number < create.Number
		if write.State != outbox.Rejected && !isSuperseded {
			history = append(history, write)
		}
	}
	items := foldItems(history)
	if items[statusMember].write == nil { // a student is created active
		items[statusMember] = storedItem{p.digestStatus(gen.StudentStatusActive), create}
	}
	return items
}

func (p *studentPlanner) planMissing(ctx context.Context) error {
	history := p.subject.History
	if len(history) == 0 || p.foldHistory(history[0])[statusMember].digest != p.digestStatus(gen.StudentStatusActive) {
		return nil
	}
	p.result.IsKnown, p.result.IsMissing = true, true
	if !p.options.DeactivatesMissing {
		return nil
	}
	p.result.Deactivates = true
	return p.addPatch(ctx, formatStatus(gen.StudentStatusInactive), []string{statusMember}, labelMissing)
}

func (p *studentPlanner) planPatch(ctx context.Context, desired itemDigests, stored map[string]storedItem) error {
	object, status, storedStatus := p.entry.create.Body, p.entry.status, stored[statusMember]
	if status == nil && storedStatus.write.Ref != p.entry.ref && p.hasLabel(storedStatus.write, labelMissing) {
		status = new(gen.StudentStatusActive)
	}
	if status != nil {
		desired[statusMember] = p.digestStatus(*status)
		object = strings.TrimSuffix(formatStatus(*status), "}") + "," + strings.TrimPrefix(object, "{")
	}
	diff := diffItems(p.subject, desired, stored)
	names := diff.changed
	for _, name := range diff.removed {
		// A value that the school has replaced is not the sync's to clear.
		if item := stored[name]; slices.Contains(rosterFields(), name) && (item.write.State.Pending() || p.findRemote().getDigest(name) == item.digest) {
			names, p.result.Clears = append(names, name), p.result.IsKnown
		}
	}
	if p.options.FindsEdits && p.result.IsKnown {
		p.findEdits(desired, stored)
	}
	if p.options.RepairsEdits {
		names = append(names, p.result.EditedFields...)
	}
	active := p.digestStatus(gen.StudentStatusActive)
	p.result.Deactivates = p.result.IsKnown && slices.Contains(names, statusMember) && desired[statusMember] != active &&
		(storedStatus.digest == active || slices.Contains(p.result.EditedFields, statusMember))
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return p.addPatch(ctx, object, names, labelPatch)
}

// findRemote returns the student as the server has them, if that is known.
func (p *studentPlanner) findRemote() remoteStudent {
	if len(p.subject.History) == 0 || p.subject.History[0].State != outbox.Delivered {
		return ""
	}
	id := p.subject.History[0].ID
	remote, wasRead := p.reader.findStudent(id)
	if !wasRead {
		p.unreadID = id
	}
	return remote
}

// findEdits compares the fields that the roster leaves unchanged with the listing. It skips those
// that were not yet delivered when the listing began.
func (p *studentPlanner) findEdits(desired itemDigests, stored map[string]storedItem) {
	isListed := func(write *engine.Change) bool {
		return write.State == outbox.Delivered && write.Outcome <= p.reader.listedOutcome
	}
	remote := p.findRemote()
	if remote == "" {
		p.result.IsRemoved = isListed(p.subject.History[0])
		return
	}
	for _, name := range slices.Sorted(maps.Keys(desired)) {
		if item := stored[name]; item.digest == desired[name] && isListed(item.write) && remote.getDigest(name) != item.digest {
			p.result.EditedFields = append(p.result.EditedFields, name)
		}
	}
}

func (p *studentPlanner) hasLabel(write *engine.Change, label string) bool {
	return isSyncWrite(p.subject, write) && strings.HasSuffix(write.Ref, "-"+label)
}

// addPatch adds a patch that sets the named members of object, and clears those that it lacks.
func (p *studentPlanner) addPatch(ctx context.Context, object string, names []string, label string) error {
	body, ref := buildPatch(object, names), formatSyncRef(p.subject, label)
	updates := p.subject.History[min(1, len(p.subject.History)):]
	patches := selectWrites(updates, func(write *engine.Change) bool { return isSyncWrite(p.subject, write) })
	if len(patches) > 0 && patches[len(patches)-1].State == outbox.Rejected {
		previous := patches[len(patches)-1]
		if maps.Equal(previous.Fields, p.domain.engine.Digester().Fields(string(body))) {
			return p.snapshot.Receipt(previous.Ref).Err()
		}
		// A correction keeps its position in the order, so it is final only if no write follows it.
		if previous == updates[len(updates)-1] && p.hasLabel(previous, labelMissing) == (label == labelMissing) {
			ref = previous.Ref
		}
	}
	write, err := p.domain.BuildWrite(ctx, Call{Op: updateStudent, Ref: ref, Body: body, isTyped: true, subject: waqar.Ref(p.entry.ref)})
	if err != nil {
		return err
	}
	p.subject.Writes, p.result.PatchedFields = append(p.subject.Writes, write), names
	if !p.result.IsCreate {
		p.result.WriteRef = ref
	}
	return nil
}
