package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/client"
)

const (
	// MaxStuck is the maximum length of [StuckWrites].
	MaxStuck = 10
	// maxPendingScanned limits how many pending writes, oldest first, GetOverview reads.
	maxPendingScanned = 500
	listPageSize      = 500
)

// Write is a receipt with the reason why it is not delivered. It omits the server's messages,
// which can quote a request body.
type Write struct {
	client.Receipt
	Why string `json:"why,omitempty"`
}

func newWrite(r client.Receipt) Write {
	w := Write{Receipt: r}
	if p := r.Problem; p != nil && p.Status != 0 {
		w.Problem = &client.Problem{Status: p.Status, Code: sanitizeToken(p.Code), RequestID: sanitizeToken(p.RequestID), SuggestedID: p.SuggestedID}
		for _, f := range p.Fields {
			if sanitizeToken(f.Field) != "" {
				w.Problem.Fields = append(w.Problem.Fields, client.FieldError{Field: f.Field})
			}
		}
	}
	if e, ok := errors.AsType[*client.Error](r.Err()); ok {
		e.Ref = ""
		w.Why = strings.TrimPrefix(e.Error(), client.ErrPending.Error()+": ")
	}
	if r.State == client.Unknown && r.Hold != nil {
		w.Why += "; " + r.Hold.String()
	}
	return w
}

var tokenPattern = regexp.MustCompile(`^[\w.:/\[\]-]{1,100}$`)

// sanitizeToken returns text if it has the form of a code, an ID or a field path, and "" otherwise.
func sanitizeToken(text string) string {
	if tokenPattern.MatchString(text) {
		return text
	}
	return ""
}

// flattenReceipt returns the receipts of the individual writes in r: r itself, or its nested parts.
func flattenReceipt(r client.Receipt) []client.Receipt {
	if r.Parts == nil {
		return []client.Receipt{r}
	}
	var leaves []client.Receipt
	for _, part := range r.Parts {
		leaves = append(leaves, flattenReceipt(part)...)
	}
	return leaves
}

// needsDecision reports whether a write is rejected or unknown, or has a hold that [NeedsOperator].
func needsDecision(r client.Receipt) bool {
	return r.State == client.Rejected || r.State == client.Unknown || (r.Hold != nil && NeedsOperator(*r.Hold))
}

// NeedsOperator reports whether a hold makes the command exit with 4. Writes that wait for a long
// Retry-After or for an unacknowledged restore count as pending instead.
func NeedsOperator(h client.Hold) bool {
	faults := []client.Reason{client.HoldCredential, client.HoldFailing, client.HoldWrongSchool, client.HoldPaused, client.HoldNoKey, client.HoldOperatorPause}
	return h.NeedsPerson && slices.Contains(faults, h.Reason)
}

// StuckWrites is a sample of the writes that make no progress. Those that need a decision come first.
type StuckWrites []Write

// add inserts w if it has a cause of its own, or if it is the first write with its hold reason.
func (s *StuckWrites) add(w Write) {
	if !needsDecision(w.Receipt) && (w.Hold == nil || w.Hold.Reason == client.HoldInFlight || w.Hold.Reason == client.HoldBehind) {
		return
	}
	hasOwnCause := !w.State.Pending() || w.Hold.Reason == client.HoldCredential || w.Hold.Reason == client.HoldFailing
	for _, existing := range *s {
		isSameCause := !hasOwnCause && existing.State == w.State && existing.Hold.Reason == w.Hold.Reason && existing.Hold.NeedsPerson == w.Hold.NeedsPerson
		if isSameCause || existing.Ref == w.Ref {
			return
		}
	}
	index := len(*s)
	for needsDecision(w.Receipt) && index > 0 && !needsDecision((*s)[index-1].Receipt) {
		index--
	}
	*s = slices.Insert(*s, index, w)
	*s = (*s)[:min(len(*s), MaxStuck)]
}

// Overview is the status of a store with a sample of its stuck writes.
type Overview struct {
	client.Status
	Stuck  StuckWrites
	Causes []client.Cause
}

// GetStatus returns the counts, pauses and pinned settings of the store.
var GetStatus = newOperation("get-status", func(ctx context.Context, s *session, _ Empty) (client.Status, error) {
	return s.Writes.Status(ctx)
})

// GetOverview is [GetStatus] with the stuck writes. Its cost is independent of the store's size.
var GetOverview = newOperation("get-overview", func(ctx context.Context, s *session, _ Empty) (o Overview, err error) {
	o.Status, err = s.Writes.Status(ctx)
	if err != nil {
		return o, err
	}
	for _, request := range []PageRequest{
		{Filter: client.Filter{States: []client.State{client.Unknown, client.Rejected}}, Limit: MaxStuck},
		{Filter: client.Filter{States: []client.State{client.Queued, client.Sending}}, Limit: maxPendingScanned},
	} {
		page, err := s.search(ctx, request)
		if err != nil {
			return o, err
		}
		for _, w := range page.Writes {
			o.Stuck.add(w)
		}
	}
	o.Causes, err = s.Writes.Causes(ctx)
	return o, err
})

// ListRequest asks for the writes that match Filter: at most Limit, or all if that is 0.
type ListRequest struct {
	Filter client.Filter
	Limit  int
}

// ListWrites emits pages of writes, starting with those that need an operator.
var ListWrites = newStreamOperation("list-writes", func(ctx context.Context, s *session, r ListRequest, emit func([]Write) error) error {
	request := PageRequest{Filter: r.Filter}
	for remainingCount := cmp.Or(r.Limit, math.MaxInt); remainingCount > 0; {
		request.Limit = min(remainingCount, listPageSize)
		page, err := s.search(ctx, request)
		if err == nil && len(page.Writes) > 0 {
			err = emit(page.Writes)
		}
		if err != nil || page.Next == "" {
			return err
		}
		request.Cursor, remainingCount = page.Next, remainingCount-len(page.Writes)
	}
	return nil
})

// Lookup identifies a write by Ref, or by the Number that logs use. Body requests [Detail.Bodies].
type Lookup struct {
	Ref    string
	Number uint64
	Body   bool
}

// Detail describes one write or group.
type Detail struct {
	Write
	// Members are the writes of a group.
	Members      []Write
	StuckMembers StuckWrites
	// Bodies is set only if [Lookup.Body] is true.
	Bodies []Bodies
	Store  client.Status
	// IDUnchecked means that a decision stored an id which could not be read from the server.
	IDUnchecked bool
}

// Bodies holds a write's request, and the resource or problem in its response. It contains children's data.
type Bodies struct {
	client.StoredRequest
	Response string          `json:"answer,omitempty"`
	Problem  *client.Problem `json:"problem,omitempty"`
}

// GetWrite returns the detail of one write or group.
var GetWrite = newOperation("get-write", func(ctx context.Context, s *session, lookup Lookup) (Detail, error) {
	receipt, err := s.findReceipt(ctx, lookup)
	if err != nil {
		return Detail{}, err
	}
	d, err := s.loadDetail(ctx, receipt)
	if err != nil || !lookup.Body {
		return d, err
	}
	for _, leaf := range flattenReceipt(receipt) {
		request, err := s.Writes.Request(ctx, leaf.Ref)
		if err != nil {
			return Detail{}, err
		}
		d.Bodies = append(d.Bodies, Bodies{request, leaf.Resource(), leaf.Problem})
	}
	return d, nil
})

func (s *session) loadDetail(ctx context.Context, r client.Receipt) (d Detail, err error) {
	d.Write = newWrite(r)
	if r.Parts != nil {
		for _, leaf := range flattenReceipt(r) {
			member := newWrite(leaf)
			d.Members = append(d.Members, member)
			d.StuckMembers.add(member)
		}
	}
	d.Store, err = s.Writes.Status(ctx)
	return d, err
}

func (s *session) findReceipt(ctx context.Context, lookup Lookup) (client.Receipt, error) {
	if lookup.Number == 0 {
		return s.Writes.Get(ctx, lookup.Ref)
	}
	for receipt, err := range s.Writes.List(ctx) {
		if err != nil || receipt.Number == lookup.Number {
			return receipt, err
		}
	}
	return client.Receipt{}, fmt.Errorf("%w: no write has the number %d", client.ErrInvalid, lookup.Number)
}
