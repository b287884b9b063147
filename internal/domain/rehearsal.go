package domain

import (
	"context"
	"hash/maphash"
	"net/http"
	"strings"

	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Rehearsal is a dry run over one input.
type Rehearsal struct {
	domain  *Domain
	stored  *engine.Rehearsal
	repeats repeatDetector
}

// Rehearse starts a dry run.
func (d *Domain) Rehearse() *Rehearsal { return &Rehearsal{domain: d, stored: d.engine.Rehearse()} }

// Try previews the next calls of the input. An invalid call gets a preview with its error.
func (r *Rehearsal) Try(ctx context.Context, calls []Call) ([]outbox.Preview, error) {
	writes := make([]engine.Write, len(calls))
	buildErrs := make([]error, len(calls))
	for i, call := range calls {
		writes[i], buildErrs[i] = r.domain.BuildWrite(ctx, call)
		// A stub for an invalid create keeps the calls that depend on it from being reported too.
		if op := r.domain.catalog.operations[call.Op]; buildErrs[i] != nil && op != nil && op.isCreate() {
			writes[i] = engine.Write{Ref: call.Ref, ResourceKind: op.createdKind, Success: record.SuccessCriteria{NeedsID: true}}
		}
	}
	previews, err := r.stored.Try(ctx, writes)
	for i, callErr := range buildErrs {
		if callErr == nil && previews[i].Err == nil {
			callErr = r.repeats.add(&writes[i], calls[i].Ref != "")
		}
		if callErr != nil {
			previews[i] = outbox.Preview{Err: callErr}
		}
	}
	return previews, err
}

// repeatDetector finds a ref that one input repeats after another write has changed the same value,
// as in absent, present, absent. The repeat would be deduplicated, and the server would keep present.
type repeatDetector struct {
	seed     maphash.Seed
	seenRefs map[uint64]struct{}
	// lastWriters maps the hash of a value's location to the hash of the ref that last set it.
	lastWriters map[uint64]uint64
}

func (d *repeatDetector) add(w *engine.Write, mayRepeat bool) error {
	for i := range w.Parts {
		if err := d.add(&w.Parts[i], mayRepeat); err != nil {
			return err
		}
	}
	if w.Parts != nil || w.Creates {
		return nil
	}
	if d.seenRefs == nil {
		d.seed, d.seenRefs, d.lastWriters = maphash.MakeSeed(), map[uint64]struct{}{}, map[uint64]uint64{}
	}
	type location struct {
		resource record.OrderingKey
		path     string
		key      ID
	}
	ref, keys := maphash.String(d.seed, w.Ref), map[ID]bool{{}: true}
	path, _, _ := strings.Cut(w.Target, "?")
	if _, isWaqar := writeRules[w.Operation]; isWaqar || w.Method == http.MethodPatch {
		keys = collectModifiedKeys(&w.Request)
	}
	_, isRepeat := d.seenRefs[ref]
	for key := range keys {
		hash := maphash.Comparable(d.seed, location{w.OrderingKey, path, key})
		lastWriter, isTracked := d.lastWriters[hash]
		if isRepeat && lastWriter != ref {
			return outbox.NewError("the ref is used earlier in the same input, and a write between the two changes the same value, so this one would be ignored: give it a new ref",
				outbox.ErrRefConflict, outbox.ErrNotStored).WithRef(w.Ref)
		}
		if mayRepeat || isTracked {
			d.lastWriters[hash] = ref
		}
	}
	if mayRepeat {
		d.seenRefs[ref] = struct{}{}
	}
	return nil
}

// checkRepeats applies a repeatDetector to a group, if any of its refs is repeated.
func checkRepeats(writes []engine.Write) error {
	seenRefs, hasRepeat := map[string]bool{}, false
	for i := range writes {
		if w := &writes[i]; !w.Creates {
			hasRepeat, seenRefs[w.Ref] = hasRepeat || seenRefs[w.Ref], true
		}
	}
	if !hasRepeat {
		return nil
	}
	return new(repeatDetector).add(&engine.Write{Parts: writes}, true)
}
