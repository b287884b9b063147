package admin

import (
	"context"

	"github.com/waqargo/waqar-go/client"
)

// PageRequest asks for at most Limit writes after Cursor; see [client.Writes.Search].
type PageRequest struct {
	Filter client.Filter
	Cursor string
	Limit  int
}

// Page is a [client.Page] without the server's messages.
type Page struct {
	Writes []Write
	Next   string
}

func newWrites(receipts []client.Receipt) (writes []Write) {
	for _, receipt := range receipts {
		writes = append(writes, newWrite(receipt))
	}
	return writes
}

func (s *session) search(ctx context.Context, r PageRequest) (Page, error) {
	page, err := s.Writes.Search(ctx, r.Filter, r.Cursor, r.Limit)
	return Page{newWrites(page.Writes), page.Next}, err
}

// SearchWrites returns one page of a filtered list, at a bounded cost.
var SearchWrites = newOperation("search-writes", func(ctx context.Context, s *session, r PageRequest) (Page, error) {
	return s.search(ctx, r)
})

// BlockedRequest asks for at most Limit writes that wait for Ref.
type BlockedRequest struct {
	Ref   string
	Limit int
}

// BlockedWrites are some of the writes that wait for one write.
type BlockedWrites struct {
	Writes  []Write
	HasMore bool
}

// ListBlocked returns the writes that one write blocks, directly or not.
var ListBlocked = newOperation("list-blocked", func(ctx context.Context, s *session, r BlockedRequest) (BlockedWrites, error) {
	receipts, hasMore, err := s.Writes.ListBlocked(ctx, r.Ref, r.Limit)
	return BlockedWrites{newWrites(receipts), hasMore}, err
})

// GetCauses groups the writes that need an operator.
var GetCauses = newOperation("get-causes", func(ctx context.Context, s *session, _ Empty) ([]client.Cause, error) {
	return s.Writes.Causes(ctx)
})

// GetHourlyOutcomes returns the counts of the last 24 hours.
var GetHourlyOutcomes = newOperation("get-hourly-outcomes", func(ctx context.Context, s *session, _ Empty) ([]client.HourCounts, error) {
	return s.Writes.HourlyOutcomes(ctx)
})

// GetCall returns the write named by a ref as a call. It contains children's data.
var GetCall = newOperation("get-call", func(ctx context.Context, s *session, ref string) (client.Call, error) {
	return s.Writes.Call(ctx, ref)
})
