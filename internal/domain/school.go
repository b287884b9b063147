package domain

import (
	"context"
	"errors"
	"slices"
	"time"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	maxCheckedKeys = 64
	// wrongSchoolLifetime lets the writes that were claimed together share one failed check.
	wrongSchoolLifetime = 500 * time.Millisecond
)

// schoolCheck keeps an outbox from writing under another school's API key. Before the first write
// under a new key it reads a few resources that the outbox has delivered.
type schoolCheck struct {
	// lock is held while reading, and guards results.
	lock    contextLock
	results map[string]schoolResult
}

type schoolResult struct {
	err error
	at  time.Time
}

// check returns [engine.ErrWrongSchool] if r.writeKey cannot see what this outbox has delivered.
func (s *schoolCheck) check(ctx context.Context, r reader) error {
	fingerprint, start := r.engine.Digester().Fingerprint(r.writeKey), time.Now()
	if err := s.lock.acquire(ctx); err != nil {
		return err
	}
	defer s.lock.release()
	last, found := s.results[fingerprint]
	if found && (last.err == nil || last.at.After(start) || (errors.Is(last.err, engine.ErrWrongSchool) && time.Since(last.at) < wrongSchoolLifetime)) {
		return last.err
	}
	r.useWriteKeyOnly = true
	err := r.readDeliveredSample(ctx)
	if s.results == nil || len(s.results) >= maxCheckedKeys {
		s.results = map[string]schoolResult{}
	}
	if ctx.Err() == nil {
		s.results[fingerprint] = schoolResult{err, time.Now()}
	}
	return err
}

// readDeliveredSample reads the first, middle and last of a sample of students and of sessions,
// since any one of them may have been merged or removed in Waqar.
func (r reader) readDeliveredSample(ctx context.Context) (result error) {
	sample, err := r.engine.SampleDelivered(ctx)
	if err != nil {
		return err
	}
	for _, kind := range []string{kindStudent, kindSession} {
		var ids []string
		for _, write := range sample {
			if write.ResourceKind == kind {
				ids = append(ids, write.ID)
			} else if write.OrderingKey.Kind == kind {
				ids = append(ids, write.OrderingKey.ID)
			}
		}
		ids = slices.Compact(ids)
		if len(ids) > 3 {
			ids = []string{ids[len(ids)-1], ids[len(ids)/2], ids[0]}
		}
		for _, id := range ids {
			_, err := r.getResource(ctx, writeRules[createOperations[kind]].readOperation, waqar.IDOf(id))
			if errors.Is(err, outbox.ErrNotFound) {
				result = engine.ErrWrongSchool
				continue
			}
			if isReadImpossible(err) { // a key that may not read proceeds
				break
			}
			return err
		}
	}
	return result
}
