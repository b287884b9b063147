package engine

import (
	"slices"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// buildReceipt describes a record and its parts. annotate adds what the caller needs to each.
func buildReceipt(tx *transaction, r *record.Record, annotate func(*record.Record, *outbox.Receipt)) outbox.Receipt {
	receipt := newReceipt(tx.meta, r)
	annotate(r, &receipt)
	if r.State == outbox.Sending {
		receipt.WindowEnds = replayWindow{tx}.endTime(r.Doubt)
	}
	if !r.IsGroup() {
		return receipt
	}
	parts := make([]outbox.Receipt, len(r.Parts))
	for i, part := range tx.parts(r) {
		parts[i] = buildReceipt(tx, part, annotate)
	}
	return withParts(receipt, parts)
}

// newReceipt describes one record without reading the store.
func newReceipt(m *record.Metadata, r *record.Record) outbox.Receipt {
	receipt := outbox.Receipt{
		Ref: r.Ref, Number: r.Number, Operation: r.Operation, State: r.State,
		ID: r.ID, Location: r.Location, Differences: slices.Clone(r.Differences), Confirmation: r.Confirmation,
		Attempts: r.AttemptCount, AcceptedAt: m.WallTime(r.AcceptedAt), SettledAt: m.WallTime(r.SettledAt),
		Cursor: r.Outcome, Erased: r.Erased,
	}
	if r.Resource != "" {
		receipt = receipt.WithResource(r.Resource)
	}
	if r.Problem.Status != 0 || r.Problem.Message != "" {
		receipt.Problem = new(r.Problem)
		receipt.Problem.Fields = slices.Clone(r.Problem.Fields)
	}
	if r.Check == record.CheckFirst {
		receipt.Hold = &outbox.Hold{Reason: outbox.HoldChecking, Until: m.WallTime(r.NotBefore)}
	}
	for _, e := range r.History {
		receipt.History = append(receipt.History, outbox.Event{At: m.WallTime(e.At), What: e.What, Attempt: e.Attempt, Status: e.Status, Why: e.Why, Actor: e.Actor})
	}
	return receipt
}

// groupRank orders the states by how far they keep a group from being delivered.
var groupRank = [...]int{outbox.Delivered: 1, outbox.Cancelled: 2, outbox.Queued: 3, outbox.Sending: 4, outbox.Rejected: 5, outbox.Unknown: 6}

func withParts(group outbox.Receipt, parts []outbox.Receipt) outbox.Receipt {
	group.Parts, group.State = parts, outbox.Delivered
	for i := range parts {
		if groupRank[parts[i].State] > groupRank[group.State] {
			group.State = parts[i].State
		}
	}
	return group
}
