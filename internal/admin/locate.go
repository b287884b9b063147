package admin

import "context"

// NumberLookup identifies a write without its ref, which can name a child; see [client.Writes.GetByNumber].
type NumberLookup struct {
	Number, CursorHint uint64
	// Body requests [Detail.Bodies].
	Body bool
}

// GetWriteByNumber is [GetWrite] for a URL's parameters.
var GetWriteByNumber = newOperation("get-write-by-number", func(ctx context.Context, s *session, lookup NumberLookup) (Detail, error) {
	receipt, err := s.Writes.GetByNumber(ctx, lookup.Number, lookup.CursorHint)
	if err != nil {
		return Detail{}, err
	}
	return GetWrite.Call(ctx, &Target{local: s}, Lookup{Ref: receipt.Ref, Body: lookup.Body})
})
