package admin

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/jsonl"
)

// MaxInvalidLines is the number of invalid lines after which reading and validation stop.
const MaxInvalidLines = 50

// Submission is a parsed JSON Lines input. Call Validate, Enqueue, Wait and Summarize in that order.
// A step that fails can be repeated on another target, for example after [ErrOwnerGone].
type Submission struct {
	// LineCount counts the non-blank lines, and StoredCount those known to be committed.
	LineCount, StoredCount int
	// DuplicateCount and CorrectionCount count the lines that match, and that replace, an earlier write.
	DuplicateCount, CorrectionCount int
	// CancelledLines are the lines that repeat a cancelled write, and so are not sent.
	CancelledLines []CancelledLine
	// WaitForConfirmation makes Wait include the reads of [client.WithConfirmation], which follow delivery.
	WaitForConfirmation bool

	spool            spool
	parseErrors      map[int][]client.FieldError // by line number
	storedChunkCount int
}

// CancelledLine is a line that is deduplicated against a cancelled write.
type CancelledLine struct {
	Line int    `json:"line"`
	Ref  string `json:"ref"`
}

// LineError is a validation error in one field of a line, or in the whole line if Field is empty.
type LineError struct {
	Line int `json:"line"`
	client.FieldError
}

// ReadSubmission parses input until its end, or until [MaxInvalidLines] lines have failed to parse.
func ReadSubmission(input io.Reader) (_ *Submission, err error) {
	s := &Submission{parseErrors: map[int][]client.FieldError{}}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	var current chunk
	size := 0
	for line, err := range jsonl.ReadLines(input) {
		if err != nil {
			return nil, err
		}
		if line.Errors != nil {
			s.parseErrors[line.Number] = line.Errors
			// The line stays in the dry run with an invalid body, so that lines which use its ref are not reported too.
			line.Call.Body = []byte("!")
		}
		s.LineCount++
		size += line.Size + lineOverheadBytes
		current.Calls, current.LineNumbers = append(current.Calls, line.Call), append(current.LineNumbers, line.Number)
		if len(s.parseErrors) == MaxInvalidLines {
			break
		}
		if len(current.Calls) == maxChunkLines || size >= maxChunkBytes {
			if err := s.spool.appendChunk(current, size); err != nil {
				return nil, err
			}
			current, size = chunk{}, 0
		}
	}
	if size > 0 {
		err = s.spool.appendChunk(current, size)
	}
	return s, err
}

// Close releases the temporary file of a large input.
func (s *Submission) Close() { s.spool.close() }

// chunkPreview is the effect that enqueueing a chunk would have.
type chunkPreview struct {
	DuplicateCount, CorrectionCount int
	Errors                          map[int][]client.FieldError // by index in the chunk
	CancelledIndexes                []int
}

var previewChunk = newOperation("preview-chunk", func(ctx context.Context, s *session, calls []client.Call) (chunkPreview, error) {
	if s.dryRun == nil {
		s.dryRun = s.Rehearse()
	}
	previews, err := s.dryRun.Try(ctx, calls)
	result := chunkPreview{Errors: map[int][]client.FieldError{}}
	for i, preview := range previews {
		switch {
		case preview.Err != nil:
			result.Errors[i] = toFieldErrors(preview.Err)
		case preview.Joins:
			result.DuplicateCount++
			if preview.Cancelled {
				result.CancelledIndexes = append(result.CancelledIndexes, i)
			}
		case preview.Corrects:
			result.CorrectionCount++
		}
	}
	return result, err
})

func toFieldErrors(err error) []client.FieldError {
	if e, ok := errors.AsType[*client.Error](err); ok && len(e.Fields) > 0 {
		return e.Fields
	}
	return []client.FieldError{{Field: "ref", Message: err.Error()}}
}

// Validate checks each line against the OpenAPI document, the store and the preceding lines, and
// returns the errors of the first [MaxInvalidLines] invalid lines. It stores nothing. t must not have
// validated another submission, because its session accumulates the lines.
func (s *Submission) Validate(ctx context.Context, t *Target, onProgress func(lineCount int)) (lineErrors []LineError, err error) {
	s.DuplicateCount, s.CorrectionCount, s.CancelledLines = 0, 0, nil
	errorsByLine := maps.Clone(s.parseErrors)
	lineCount, invalidCount := 0, 0
	for i := 0; i < s.spool.len() && invalidCount < MaxInvalidLines; i++ {
		c, err := s.spool.readChunk(i)
		if err != nil {
			return nil, err
		}
		preview, err := previewChunk.Call(ctx, t, c.Calls)
		if err := errors.Join(ctx.Err(), err); err != nil {
			return nil, err
		}
		for index, fieldErrors := range preview.Errors {
			if errorsByLine[c.LineNumbers[index]] == nil {
				errorsByLine[c.LineNumbers[index]] = fieldErrors
			}
		}
		for _, index := range preview.CancelledIndexes {
			s.CancelledLines = append(s.CancelledLines, CancelledLine{c.LineNumbers[index], c.Calls[index].Ref})
		}
		s.DuplicateCount += preview.DuplicateCount
		s.CorrectionCount += preview.CorrectionCount
		lineCount, invalidCount = lineCount+len(c.Calls), invalidCount+len(preview.Errors)
		onProgress(lineCount)
	}
	lineNumbers := slices.Sorted(maps.Keys(errorsByLine))
	for _, number := range lineNumbers[:min(len(lineNumbers), MaxInvalidLines)] {
		for _, fieldError := range errorsByLine[number] {
			lineErrors = append(lineErrors, LineError{number, fieldError})
		}
	}
	return lineErrors, nil
}

var enqueueChunk = newOperation("enqueue-chunk", func(ctx context.Context, s *session, calls []client.Call) (Empty, error) {
	s.dryRun = nil
	_, err := s.EnqueueAll(ctx, calls)
	if errors.Is(err, client.ErrCancelled) && !errors.Is(err, client.ErrNotStored) {
		return Empty{}, nil // the other lines are stored, and Validate has named this one
	}
	return Empty{}, err
})

// Enqueue stores the remaining lines, one chunk per commit. Delivery starts after the first commit.
func (s *Submission) Enqueue(ctx context.Context, t *Target, onProgress func(lineCount int)) error {
	for ; s.storedChunkCount < s.spool.len(); s.storedChunkCount++ {
		c, err := s.spool.readChunk(s.storedChunkCount)
		if err != nil {
			return err
		}
		if _, err := enqueueChunk.Call(ctx, t, c.Calls); err != nil {
			return err
		}
		s.StoredCount += len(c.Calls)
		onProgress(s.StoredCount)
	}
	return nil
}

// Wait blocks until every line is settled or needs an operator.
func (s *Submission) Wait(ctx context.Context, t *Target, onProgress func(client.Status) error) error {
	// The last line usually settles last, so reverse order avoids most reads of the others.
	for i := s.spool.len() - 1; i >= 0; i-- {
		status, err := GetStatus.Call(ctx, t, Empty{})
		if err != nil || (isFullyDelivered(status) && !s.WaitForConfirmation) {
			return err
		}
		c, err := s.spool.readChunk(i)
		if err != nil {
			return err
		}
		refs := c.refs()
		for _, subset := range [][]string{refs[len(refs)-1:], refs} {
			if err := waitForRefs.Stream(ctx, t, subset, onProgress); err != nil {
				return err
			}
		}
	}
	return nil
}
