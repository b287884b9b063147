package domain

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// maxSingleReads is the number of students that one sync reads by id before it lists them all.
const maxSingleReads = 20

// remoteFields are the fields of a [remoteStudent], in order.
var remoteFields = sync.OnceValue(func() []string { return append(slices.Clone(rosterFields()), statusMember) })

// remoteStudent has the digests of a student's remoteFields, concatenated to keep a listing small.
// It is empty if the student could not be read.
//
// The duplicate check's listing cannot serve here: its digests ignore spacing and Unicode form, so
// they cannot be compared with those that an erased write keeps.
type remoteStudent string

var nullDigest = strings.Repeat("\x00", engine.FieldDigestBytes)

func (s remoteStudent) getDigest(name string) string {
	start := slices.Index(remoteFields(), name) * len(nullDigest)
	if s == "" || start < 0 {
		return ""
	}
	return strings.TrimPrefix(string(s[start:start+len(nullDigest)]), nullDigest)
}

// studentReader reads the server's field values for one sync. It keeps only their digests.
type studentReader struct {
	domain *Domain
	// students maps a normalized id to the result of its read.
	students map[string]remoteStudent
	// isDone stops further reads: after a listing, or after a failure so that an outage delays a sync only once.
	isDone bool
	// listedOutcome is the latest outcome when the listing began.
	listedOutcome uint64
}

func (r *studentReader) findStudent(id string) (student remoteStudent, wasRead bool) {
	student, wasRead = r.students[record.NormalizeID(id)]
	return student, wasRead || r.isDone
}

func (r *studentReader) addStudent(id, resource string) {
	digests := r.domain.engine.Digester().Fields(resource)
	var packed []byte
	for _, name := range remoteFields() {
		packed = append(packed, (digests[name] + nullDigest)[:len(nullDigest)]...)
	}
	r.students[strings.Clone(record.NormalizeID(id))] = remoteStudent(packed)
}

// readStudents reads the students with ids. Unless needsListing, a failed read is not an error: the
// clear that depends on it is left to a later sync.
func (r *studentReader) readStudents(ctx context.Context, ids []string, lastOutcome uint64, needsListing bool) error {
	if needsListing || len(r.students)+len(ids) > maxSingleReads {
		r.isDone, r.listedOutcome = true, lastOutcome
		for student, err := range r.domain.ListStudents(ctx, "") {
			if err != nil && needsListing {
				return fmt.Errorf("listing the students to find edits: %w", err)
			}
			if err == nil {
				r.addStudent(gjson.Get(student, idMember).String(), student)
			}
		}
		return nil
	}
	for _, id := range ids {
		student, err := r.domain.GetStudent(ctx, waqar.IDOf(id))
		switch {
		case err == nil:
			r.addStudent(id, student)
		case errors.Is(err, outbox.ErrNotFound):
			r.students[record.NormalizeID(id)] = ""
		default:
			r.isDone = true
			return nil
		}
	}
	return nil
}

// BindStudents is [Domain.BindStudent] for many refs, from one listing. It reports each failure,
// and returns an error only if the listing fails.
func (d *Domain) BindStudents(ctx context.Context, ids iter.Seq2[string, ID], report func(error)) error {
	resources := map[string]string{}
	var bindings []engine.Binding
	for ref, id := range ids {
		if id.IsRef() || id.IsZero() || d.checkIDForm(id.String()) != nil {
			report(outbox.Invalid("id", "must be the server's id of a student").WithRef(ref))
			continue
		}
		bindings = append(bindings, engine.Binding{Ref: ref, ResourceKind: kindStudent, ID: id.String()})
		resources[record.NormalizeID(id.String())] = ""
	}
	if len(bindings) == 0 {
		return nil
	}
	isListed := true
	for student, err := range d.ListStudents(ctx, "") {
		if err != nil && !isReadImpossible(err) {
			return err
		}
		isListed = err == nil
		id := record.NormalizeID(gjson.Get(student, idMember).String())
		if _, isRequested := resources[id]; isRequested {
			resources[id] = student
		}
	}
	for _, binding := range bindings {
		binding.Resource = resources[record.NormalizeID(binding.ID)]
		if binding.Resource == "" && isListed {
			report(outbox.Invalid("id", "names no student of this school").WithCause("", outbox.ErrNotFound).WithRef(binding.Ref))
		} else if _, err := d.engine.Bind(ctx, binding); err != nil {
			report(err)
		}
	}
	return nil
}
