package record

import (
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/outbox"
)

// This file lists the stored fields of a record in their stored order. See [FormatVersion] before changing it.

// AppendEncoded appends the record's encoding to buffer.
func (r *Record) AppendEncoded(buffer []byte) []byte { return encode(buffer, r.fields) }

// Decode decodes a record. The result shares no memory with data.
func Decode(data []byte) (*Record, error) {
	r := new(Record)
	if err := decode(data, r.fields); err != nil {
		return nil, err
	}
	if r.State > outbox.Cancelled || r.storedCounts.state > outbox.Cancelled || !r.HasValidPlaceholders() {
		return nil, Corrupt("a record has an invalid state or placeholder")
	}
	return r, nil
}

func (r *Record) fields(c *codec) {
	// These are stored in other forms than they have in memory.
	blocker, fingerprint, orderingKey := r.storedBlocker(), r.SendPartition().storedFingerprint(), r.OrderingKey.Kind
	if !r.OrderingKey.IsZero() && r.OrderingKey.Ref == "" {
		orderingKey += ":" + r.OrderingKey.ID
	}
	var unusedFlag bool

	if c.version > 1 {
		isPacked := r.Erased
		c.flags(&isPacked)
		c.isPacked = isPacked
	}
	c.texts(&r.Ref, &r.Digest, &r.IdempotencyKey, &r.TraceLink, &blocker, &r.LeaseID, &r.ID, &r.Location, &r.Resource)
	numbers(c, &r.Number, &r.Version, &r.FencingToken, &r.CountedInGeneration, &r.Outcome)
	number(c, &r.AcceptedAt)
	c.timeNear(&r.SettledAt, r.AcceptedAt)
	numbers(c, &r.NotBefore, &r.Doubt.Since)
	numbers(c, &r.AttemptCount, &r.FailureCount, &r.Problem.Status)
	number(c, &r.State)
	number(c, &r.Check)
	number(c, &r.Confirmation)
	c.flags(&r.Creates, &r.Finalizes, &r.Repeatable, &r.KeepFields, &r.Verify, &r.Confirm, &r.Urgent, &r.HasRetryAfter,
		&r.HasLongWait, &r.Started, &r.Doubt.Confirmed, &r.Success.NeedsID, &unusedFlag, &r.Erased, &r.Bound, &r.Staged)
	list(c, &r.Parts, (*codec).text)

	c.texts(&r.Operation, &r.Method, &r.Target, &r.Body, &r.Scope, &r.AuthHeader, &r.AuthPrefix, &orderingKey, &r.OrderingKey.Ref, &r.ResourceKind)
	list(c, &r.Placeholders, func(c *codec, p *Placeholder) {
		c.texts(&p.Ref, &p.ResourceKind)
		c.flags(&p.InBody, &p.Integer)
		numbers(c, &p.Start, &p.End)
	})
	c.texts(&r.Success.ResourcePath, &r.Success.IDPath, &r.Success.SubjectPath)
	list(c, &r.Success.Statuses, number[int])
	for range c.length(0) { // an unused list
		c.text(new(string))
	}

	number(c, &r.Doubt.ServerTime)
	c.texts(&r.Doubt.EstimatedBy, &fingerprint, &r.Problem.Code, &r.Problem.Message, &r.Problem.RequestID)
	list(c, &r.Problem.Fields, func(c *codec, f *outbox.FieldError) { c.texts(&f.Field, &f.Message) })
	list(c, &r.Differences, (*codec).text)
	list(c, &r.History, func(c *codec, e *Event) {
		c.timeNear(&e.At, r.SettledAt)
		number(c, &e.Status)
		c.flags(&e.Attempt)
		c.texts(&e.What, &e.Why)
	})
	list(c, &r.FieldDigests, func(c *codec, f *FieldDigest) { c.texts(&f.Name, &f.Digest) })
	if r.Staged {
		number(c, &r.storedCounts.state)
		number(c, &r.storedCounts.pendingBytes)
		c.flags(&r.storedCounts.hasUnresolvedRefs)
	}

	c.isPacked = false
	c.tagged(required(1), len(r.Headers) > 0, func() { list(c, &r.Headers, func(c *codec, h *Header) { c.texts(&h.Name, &h.Value) }) })
	c.taggedFlag(optional(2), &r.BindsMatch)
	c.taggedFlag(optional(3), &r.DuplicateChecked)
	c.taggedFlag(optional(4), &r.Doubt.Restored)
	c.tagged(required(5), r.Doubt.EffectLookup != LookupNone, func() { number(c, &r.Doubt.EffectLookup) })
	c.tagged(optional(6), r.FailingSince != 0, func() { number(c, &r.FailingSince) })
	c.taggedFlag(required(7), &r.Escalated)
	c.tagged(optional(8), r.Problem.SuggestedID != "", func() { c.text(&r.Problem.SuggestedID) })
	c.tagged(optional(9), r.ItemKey != "", func() { c.text(&r.ItemKey) })
	c.tagged(required(10), len(r.Supersedes) > 0, func() { list(c, &r.Supersedes, (*codec).text) })
	c.tagged(optional(11), slices.ContainsFunc(r.History, func(e Event) bool { return e.Actor != "" }), func() {
		for i := range r.History {
			c.text(&r.History[i].Actor)
		}
	})
	c.tagged(optional(12), r.Staged && r.storedCounts.outcome.outcome != 0, func() { r.storedCounts.outcome.fields(c) })
	c.endTagged(12, &r.unknownFields)

	if !c.isReading {
		return
	}
	r.OrderingKey.Kind, r.OrderingKey.ID, _ = strings.Cut(orderingKey, ":")
	r.BlockedOnRestore, r.Doubt.AnyKey = blocker == storedBlockedOnRestore, fingerprint == storedAnyKey
	if !r.BlockedOnRestore {
		r.BlockedOn = blocker
	}
	if !r.Doubt.AnyKey {
		r.Doubt.KeyFingerprint = fingerprint
	}
	if c.version == 1 {
		r.DuplicateChecked = r.State == outbox.Sending // a duplicate check would find the write's own effect
		// Format 1 kept the digests of students only.
		r.KeepFields = r.KeepFields || !r.Erased && (r.ResourceKind == "session" || r.OrderingKey.Kind == "session")
	}
}
