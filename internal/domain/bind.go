package domain

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// checkIDForm refuses a malformed id. Under a loaded document ids need not be UUIDs.
func (d *Domain) checkIDForm(id string) error {
	parsed, err := uuid.Parse(id)
	if d.catalog.isBuiltin && (err != nil || len(id) != len(parsed.String()) || parsed == uuid.Nil) {
		return outbox.Invalid("id", "must be a UUID")
	}
	return nil
}

// readCreated reads the resource with this id, of the kind that write creates. It returns "" if
// that is impossible, and an error that matches [outbox.ErrNotFound] if the resource does not exist.
func (d *Domain) readCreated(ctx context.Context, write *record.Record, id string) (string, error) {
	operation, isWaqar := createOperations[write.ResourceKind]
	if !isWaqar {
		return "", nil
	}
	resource, err := d.readEffect(ctx, operation, write.OrderingKey.ID, id)
	switch {
	case errors.Is(err, outbox.ErrNotFound):
		return "", outbox.Invalid("id", "names no "+write.ResourceKind+" of this school").WithCause("", err).WithRef(write.Ref)
	case isReadImpossible(err):
		return "", nil
	}
	return resource, err
}

// checkFinding checks that the id of an applied create exists and that no other write owns it.
func (d *Domain) checkFinding(ctx context.Context, write *record.Record, finding outbox.Finding) error {
	if finding.ID == "" {
		return nil
	}
	if err := d.checkIDForm(finding.ID); err != nil {
		return err
	}
	if write.State != outbox.Unknown || finding.State != outbox.Delivered || !write.Success.NeedsID {
		return nil
	}
	if finding.ID != write.Problem.SuggestedID {
		if _, err := d.readCreated(ctx, write, finding.ID); err != nil {
			return err
		}
	}
	return d.engine.CheckUnowned(ctx, finding.ID, write)
}

// Resolve settles an unknown write, once the finding has been checked.
func (d *Domain) Resolve(ctx context.Context, ref string, finding outbox.Finding) (outbox.Receipt, error) {
	write, err := d.engine.Record(ctx, ref)
	if err == nil {
		err = d.checkFinding(ctx, write, finding)
	}
	if err != nil {
		return outbox.Receipt{}, err
	}
	return d.engine.Resolve(ctx, ref, finding)
}

// BindStudent is [Domain.Bind] for a student's ref, which may be new.
func (d *Domain) BindStudent(ctx context.Context, ref string, id ID) error {
	records, err := d.engine.Records(ctx, []string{ref})
	if err != nil {
		return err
	}
	write := cmp.Or(records[0], &record.Record{Ref: ref})
	write.ResourceKind = kindStudent // the engine refuses a ref of another kind
	_, err = d.bind(ctx, write, id, outbox.Decision{})
	return err
}

// Bind gives the stored create named ref the id of an existing resource.
func (d *Domain) Bind(ctx context.Context, ref string, id ID, decision outbox.Decision) (outbox.Receipt, error) {
	write, err := d.engine.Record(ctx, ref)
	if err != nil {
		return outbox.Receipt{}, err
	}
	return d.bind(ctx, write, id, decision)
}

func (d *Domain) bind(ctx context.Context, write *record.Record, id ID, decision outbox.Decision) (receipt outbox.Receipt, err error) {
	if id.IsRef() || id.IsZero() {
		return receipt, outbox.Invalid("id", "must be the server's id of a resource")
	}
	if err := d.checkIDForm(id.String()); err != nil {
		return receipt, err
	}
	binding := engine.Binding{Ref: write.Ref, ResourceKind: write.ResourceKind, ID: id.String(), Decision: decision}
	isDelivered := write.State == outbox.Delivered
	if isDelivered && record.NormalizeID(write.ID) == record.NormalizeID(binding.ID) {
		return d.engine.Bind(ctx, binding)
	}
	if binding.Resource, err = d.readCreated(ctx, write, binding.ID); err != nil {
		return receipt, err
	}
	if isDelivered {
		if _, err := d.readCreated(ctx, write, write.ID); errors.Is(err, outbox.ErrNotFound) {
			binding.ReplacesID = write.ID // it was merged or removed in Waqar
		}
	}
	return d.engine.Bind(ctx, binding)
}
