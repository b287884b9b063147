package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/clock"
)

const progressInterval = 200 * time.Millisecond

// WaitForStore blocks until every write is settled or needs an operator, and emits the status
// periodically. It continues while the API key is refused, because the key can become valid again,
// until that pause needs an operator.
var WaitForStore = newStreamOperation("wait-for-store", func(ctx context.Context, s *session, _ Empty, emit func(client.Status) error) error {
	return s.emitProgress(ctx, emit, func(ctx context.Context) error {
		for {
			err := s.Flush(ctx)
			switch {
			case errors.Is(err, client.ErrAuth):
				status, err := s.Writes.Status(ctx)
				if err != nil {
					return err
				}
				if !slices.ContainsFunc(status.Pauses, isRecentDenial) && slices.ContainsFunc(status.Pauses, func(p client.Pause) bool { return p.Denied }) {
					return nil
				}
			case errors.Is(err, client.ErrNeedsPerson):
				return nil
			case errors.Is(err, client.ErrPending) && !s.Delivers():
				// The caller delivers once this owner has closed the file.
				if err := clock.Sleep(ctx, progressInterval); err != nil {
					return err
				}
			default:
				return err
			}
		}
	})
})

func isRecentDenial(p client.Pause) bool { return p.Denied && !p.NeedsPerson }

// waitForRefs is [WaitForStore] for the writes named by refs.
var waitForRefs = newStreamOperation("wait-for-refs", func(ctx context.Context, s *session, refs []string, emit func(client.Status) error) error {
	return s.emitProgress(ctx, emit, func(ctx context.Context) error {
		for len(refs) > 0 {
			receipts, err := s.Writes.WaitAll(ctx, refs)
			if err != nil {
				return err
			}
			refs = nil
			for _, receipt := range receipts {
				for _, leaf := range flattenReceipt(receipt) {
					if leaf.Hold != nil && !leaf.Hold.NeedsPerson {
						refs = append(refs, leaf.Ref)
					}
				}
			}
		}
		return nil
	})
})

// emitProgress runs wait, and emits the status every progressInterval until wait returns.
func (s *session) emitProgress(ctx context.Context, emit func(client.Status) error, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- wait(ctx) }()
	for ticks := time.Tick(progressInterval); ; {
		select {
		case err := <-done:
			return err
		case <-ticks:
		}
		status, err := s.Writes.Status(ctx)
		if err != nil {
			continue // wait returns a store error that is not transient
		}
		if err := emit(status); err != nil {
			cancel()
			return cmp.Or(err, <-done)
		}
	}
}
