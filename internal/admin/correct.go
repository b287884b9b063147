package admin

import (
	"context"
	"errors"

	"github.com/waqargo/waqar-go/client"
)

// Correction is new content for the write named by Call.Ref. It contains children's data.
type Correction struct {
	Call     client.Call
	Decision client.Decision
}

// CorrectionResult has either the corrected write, or the invalid fields because of which nothing was
// stored. They are an output, since an error loses its fields on the socket.
type CorrectionResult struct {
	Write         Write
	InvalidFields []client.FieldError
}

// CorrectWrite replaces a rejected or cancelled write; see [client.Writes.Correct].
var CorrectWrite = newOperation("correct", func(ctx context.Context, s *session, c Correction) (CorrectionResult, error) {
	receipt, err := s.Writes.Correct(ctx, c.Call, c.Decision)
	if e, found := errors.AsType[*client.Error](err); found && errors.Is(err, client.ErrInvalid) && len(e.Fields) > 0 {
		return CorrectionResult{InvalidFields: e.Fields}, nil
	}
	if err != nil {
		return CorrectionResult{}, err
	}
	return CorrectionResult{Write: newWrite(receipt)}, nil
})
