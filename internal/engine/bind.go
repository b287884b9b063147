package engine

import (
	"context"
	"fmt"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// bindOperation is the stored operation of a ref that was bound without ever naming a create.
const bindOperation = "bindStudent"

// Binding states that a ref names a resource that already exists.
type Binding struct {
	Ref, ResourceKind, ID string
	// Resource is the resource as it was just read, or "" if it could not be read.
	Resource string
	// ReplacesID is the id that the ref may have now. Force allows any, and an ID that another ref has.
	ReplacesID string
	outbox.Decision
}

// Bind gives a ref the id of an existing resource. If the ref names a create that was certainly not
// applied, that is withdrawn, and submitting it again is deduplicated.
func (e *Engine) Bind(ctx context.Context, b Binding) (outbox.Receipt, error) {
	if err := checkRef(b.Ref); err != nil {
		return outbox.Receipt{}, err
	}
	if !isUsableID(b.ID) {
		return outbox.Receipt{}, outbox.Invalid("id", "cannot be the id of a resource").WithRef(b.Ref)
	}
	if err := e.updateOwners(ctx, b.ID); err != nil {
		return outbox.Receipt{}, err
	}
	defer e.dispatcher.workers.preclaims.suspend()()
	var receipt outbox.Receipt
	err := e.commit(ctx, b.Ref, []string{b.Ref}, func(tx *transaction) error {
		r := tx.get(b.Ref)
		if r == nil {
			r = &record.Record{Ref: b.Ref, State: outbox.Queued, Digest: tx.env.digester.Sum([]byte(b.ID), bindOperation)}
			r.Operation, r.ResourceKind, r.Success.NeedsID = bindOperation, b.ResourceKind, true
		}
		isUnchanged := r.State == outbox.Delivered && r.ResourceKind == b.ResourceKind && record.NormalizeID(r.ID) == record.NormalizeID(b.ID)
		if !isUnchanged {
			if err := e.checkBindable(tx, r, &b); err != nil {
				return err
			}
			applyBinding(tx, r, &b)
		}
		receipt = newReceipt(tx.meta, r)
		return nil
	})
	if err != nil {
		return outbox.Receipt{}, err
	}
	return receipt, nil
}

func (e *Engine) checkBindable(tx *transaction, r *record.Record, b *Binding) error {
	bound := &record.Record{Ref: b.Ref, State: outbox.Delivered, ID: b.ID, ResourceKind: b.ResourceKind}
	if err := (tombstones{tx}).check(bound); err != nil {
		return err
	}
	switch {
	case r.Number == 0:
		if err := checkNewRef(r.Ref, ""); err != nil {
			return err
		}
	case r.IsGroup() || !r.Success.NeedsID || r.ResourceKind != b.ResourceKind:
		return refConflictError(r, "names a write that does not create this kind of resource")
	case r.State == outbox.Sending || r.State == outbox.Unknown || r.Check != record.CheckNone:
		return wrongStateError(r, "it may have been applied; wait for it, or stop and resolve it", outbox.ErrRefConflict, outbox.ErrNotStored)
	case r.State == outbox.Delivered && r.ID != b.ReplacesID && !b.Force:
		return refConflictError(r, "is bound to another id, which still exists; force the binding to replace it")
	case r.State == outbox.Delivered:
		key := record.OrderingKeyOf(r.ResourceKind, r.ID)
		for _, found := range tx.scan(record.Ordered(key, record.PositionActive).First(1), record.Ordered(key, record.PositionWaiting).First(1)) {
			if len(found) > 0 {
				return wrongStateError(r, fmt.Sprintf("%q is not settled, and would go to the old id; cancel or resolve it first", found[0].Ref))
			}
		}
	}
	if b.Force {
		return nil
	}
	return e.owners.checkUnowned(tx, b.ID, r)
}

func applyBinding(tx *transaction, r *record.Record, b *Binding) {
	if r.Number == 0 {
		inserter{tx}.insertRecord(r)
	} else {
		tx.addEvent(r, "bound", "")
	}
	r.ID, r.Bound, r.FieldDigests = b.ID, true, nil
	r.Body, r.KeepFields = b.Resource, true
	transitions{tx}.settle(r, outbox.Delivered)
	retention{tx}.erase(r)
	if len(r.History) > 0 {
		annotateLastEvent(r, b.Actor, b.Why)
	}
	tx.notifyWaiters()
}
