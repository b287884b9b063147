package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// Applied is the finding that an unknown write was applied. id is that of the created resource, if any.
func Applied(id, why string) Finding { return Finding{State: Delivered, ID: id, Why: why} }

// NotApplied is the finding that an unknown write certainly was not applied. If that is untrue,
// retrying the write applies it twice.
func NotApplied(why string) Finding { return Finding{State: Rejected, Why: why} }

// Reconciler reports what you know about an unknown write: [Applied], [NotApplied], or the zero
// Finding to leave it to an operator. After an error it is called again later.
type Reconciler func(ctx context.Context, write StoredRequest) (Finding, error)

// Writes inspects stored writes by ref, and applies an operator's decisions. Each decision is kept in
// the write's history. To correct a rejected or cancelled write, submit the new content under the
// same ref: it keeps its position in the order, and gets a new idempotency key.
type Writes struct{ client *Client }

// Get returns the current receipt of a write or a batch.
func (w Writes) Get(ctx context.Context, ref string) (Receipt, error) {
	return w.client.engine.Receipt(ctx, ref)
}

// Wait waits for a write or a batch, also after a restart. It returns when that is settled or
// needs an operator, when the server refuses the API key, or when ctx ends. The error is nil only if
// it is delivered.
func (w Writes) Wait(ctx context.Context, ref string) (Receipt, error) {
	return w.client.engine.Wait(ctx, ref)
}

// WaitAll waits as [Writes.Wait] does for each ref. Its error is only about the wait itself: see
// each receipt's State or Err. If ctx ends, the receipts are the latest known.
func (w Writes) WaitAll(ctx context.Context, refs []string) ([]Receipt, error) {
	return w.client.engine.WaitAll(ctx, refs)
}

// List yields the writes in these states, or in all, those that need an operator first. It is not
// a snapshot: a write that changes state meanwhile may be missed or yielded twice.
func (w Writes) List(ctx context.Context, states ...State) iter.Seq2[Receipt, error] {
	return w.client.engine.List(ctx, states...)
}

// StoredRequest is a write as it is sent, without its keys. It holds children's data.
// Target and Body are empty once erased. Both show {"@ref":"name"} for an id that is not known yet.
type StoredRequest struct {
	Ref       string `json:"ref"`
	Operation string `json:"operation"`
	Method    string `json:"method"`
	Target    string `json:"target"`
	Body      string `json:"body"`
}

// Request returns a write's request.
func (w Writes) Request(ctx context.Context, ref string) (StoredRequest, error) {
	write, err := w.client.engine.Record(ctx, ref)
	if err != nil {
		return StoredRequest{}, err
	}
	return StoredRequest(domain.NewStoredRequest(ref, &write.Request)), nil
}

// Status returns counts by state, pauses and the nearest window's end, in constant time.
func (w Writes) Status(ctx context.Context) (Status, error) { return w.client.engine.Status(ctx) }

// Subscribe calls handle with each outcome, in order, until ctx ends or handle fails. Its cursor is
// stored under name: a new name starts at the store's first outcome, and after a restart a known
// one starts with those that it missed. Outcomes handled just before a crash are handled again.
func (w Writes) Subscribe(ctx context.Context, name string, handle func(Receipt) error) error {
	return w.client.engine.Subscribe(ctx, name, handle)
}

// Outcomes yields the settled writes whose Cursor is above after, for callers who store their own cursor.
func (w Writes) Outcomes(ctx context.Context, after uint64) iter.Seq2[Receipt, error] {
	return w.client.engine.Outcomes(ctx, after)
}

// Cancel withdraws a queued or rejected write, or the undelivered writes of a batch. It is refused
// if others need its id, unless d.WithDependents cancels them too.
func (w Writes) Cancel(ctx context.Context, ref string, d Decision) (Receipt, error) {
	return w.client.engine.Cancel(ctx, ref, d)
}

// Retry queues a rejected or cancelled write again, unchanged, with a new key. It is refused if it
// would overwrite a later write that was sent, and after a 422 unless d.Despite422. d.Force skips the
// duplicate check of a create.
func (w Writes) Retry(ctx context.Context, ref string, d Decision) (Receipt, error) {
	return w.client.engine.Retry(ctx, ref, d)
}

// Stop ends the replays of a sending write, between attempts. It becomes unknown.
func (w Writes) Stop(ctx context.Context, ref string, d Decision) (Receipt, error) {
	return w.client.engine.Stop(ctx, ref, d)
}

// Resolve settles an unknown write as [Applied] or [NotApplied]. The id of an applied create must not
// belong to another write, and is read to check that it exists, unless the client cannot read it.
func (w Writes) Resolve(ctx context.Context, ref string, found Finding) (Receipt, error) {
	return w.client.domain.Resolve(ctx, ref, found)
}

// Bind gives a stored create the id of an existing resource, which it checks as [Writes.Resolve]
// does. A queued, rejected or cancelled create is then delivered without being sent. A delivered
// one is bound again only if its old id no longer exists. d.Force allows that in any case, and
// allows an id that another ref has, as after a merge in Waqar.
func (w Writes) Bind(ctx context.Context, ref string, id ID, d Decision) (Receipt, error) {
	return w.client.domain.Bind(ctx, ref, id, d)
}

// CheckID reads the resource that id names, of the kind that the create named ref makes. It returns
// false and no error if the client cannot read it: without a URL or the read scope, or for another
// document's operation. [Writes.Bind] and [Writes.Resolve] then accept the id unchecked.
func (w Writes) CheckID(ctx context.Context, ref string, id ID) (isChecked bool, err error) {
	return w.client.domain.CheckID(ctx, ref, id.String())
}

// LiftWait makes a pending write due now, clearing its Retry-After or backoff and any hold or pause
// on its API key. For an unknown write it repeats the reads that may settle it. d.Force accepts an
// API key that appears to belong to another school.
func (w Writes) LiftWait(ctx context.Context, ref string, d Decision) (Receipt, error) {
	return w.client.engine.LiftWait(ctx, ref, d)
}

// AcknowledgeRestore unblocks new creates after a restore. The refs accepted after the backup are
// lost, so submitting those creates again would duplicate them: bind them first with [Roster.Bind].
func (w Writes) AcknowledgeRestore(ctx context.Context, d Decision) error {
	return w.client.engine.AcknowledgeRestore(ctx, d)
}
