package admin

import (
	"context"

	"github.com/waqargo/waqar-go/client"
)

// Summarize returns the store's overview, with the counts and Stuck restricted to the submission's
// lines. Held counts the pending lines that wait for an operator, because of their own hold or of
// another write.
func (s *Submission) Summarize(ctx context.Context, t *Target) (Overview, error) {
	status, err := GetStatus.Call(ctx, t, Empty{})
	if err != nil {
		return Overview{}, err
	}
	summary := Overview{Status: status}
	for _, counter := range summary.countersByState() {
		*counter = 0
	}
	summary.Held = 0
	if isFullyDelivered(status) {
		summary.Delivered = s.LineCount
		return summary, nil
	}
	for i := range s.spool.len() {
		c, err := s.spool.readChunk(i)
		if err != nil {
			return Overview{}, err
		}
		summary, err = countRefs.Call(ctx, t, countRequest{c.refs(), summary})
		if err != nil {
			return Overview{}, err
		}
	}
	return summary, nil
}

func isFullyDelivered(s client.Status) bool {
	return s.Queued+s.Sending+s.Rejected+s.Unknown+s.Cancelled == 0
}

func (o *Overview) countersByState() map[client.State]*int {
	return map[client.State]*int{client.Queued: &o.Queued, client.Sending: &o.Sending, client.Delivered: &o.Delivered,
		client.Rejected: &o.Rejected, client.Unknown: &o.Unknown, client.Cancelled: &o.Cancelled}
}

type countRequest struct {
	Refs     []string
	Subtotal Overview
}

// countRefs returns Subtotal plus the writes named by Refs, without waiting for them.
var countRefs = newOperation("count-refs", func(ctx context.Context, s *session, request countRequest) (Overview, error) {
	// With a canceled context, WaitAll returns the current receipts from one snapshot.
	canceledCtx, cancel := context.WithCancel(ctx)
	cancel()
	receipts, err := s.Writes.WaitAll(canceledCtx, request.Refs)
	if len(receipts) != len(request.Refs) {
		return Overview{}, err
	}
	total := request.Subtotal
	counters, causeCache := total.countersByState(), map[string]client.Receipt{}
	for _, receipt := range receipts {
		*counters[receipt.State]++
		if receipt.State == client.Delivered {
			continue
		}
		isHeld := false
		for _, leaf := range flattenReceipt(receipt) {
			cause, err := s.findRootCause(ctx, leaf, causeCache)
			if err != nil {
				return Overview{}, err
			}
			isHeld = isHeld || needsDecision(cause)
			total.Stuck.add(newWrite(cause))
		}
		if isHeld && receipt.State.Pending() {
			total.Held++
		}
	}
	return total, ctx.Err()
})

// findRootCause returns the stuck write that blocks r, or r if there is none.
func (s *session) findRootCause(ctx context.Context, r client.Receipt, cache map[string]client.Receipt) (_ client.Receipt, err error) {
	if r.Hold == nil || r.Hold.Cause == "" {
		return r, nil
	}
	if _, found := cache[r.Hold.Cause]; !found {
		cache[r.Hold.Cause], err = s.Writes.Get(ctx, r.Hold.Cause)
	}
	return cache[r.Hold.Cause], err
}
