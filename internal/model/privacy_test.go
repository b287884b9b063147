package model

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/waqargo/waqar-go/client"
)

func newEncryptionKeys() (lines []string) {
	for range 3 {
		key := make([]byte, 32)
		rand.Read(key)
		lines = append(lines, base64.StdEncoding.EncodeToString(key))
	}
	return lines
}

// rotateEncryptionKeys makes another key the one that wraps, and returns the client's options for it.
func (r *scenario) rotateEncryptionKeys() []client.Option {
	if r.encryptionKeys == nil {
		return nil
	}
	r.encryptionKeys = append(r.encryptionKeys[1:], r.encryptionKeys[0])
	keys, err := client.ParseEncryptionKeys([]byte(strings.Join(r.encryptionKeys, "\n")))
	r.requireNoError(err)
	return []client.Option{client.WithEncryption(keys)}
}

// onFailpoint replaces failpoint.Hook, which cannot be changed while a client is running.
var onFailpoint atomic.Pointer[func(step string)]

func reachFailpoint(step string) {
	if hook := onFailpoint.Load(); hook != nil {
		(*hook)(step)
	}
}

// runUntilFailpoint runs operation with a context that ends at step.
func (r *scenario) runUntilFailpoint(step string, operation func(context.Context) error) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	onFailpoint.Store(new(func(reached string) {
		if reached == step {
			cancel()
		}
	}))
	defer onFailpoint.Store(nil)
	if err := operation(ctx); !errors.Is(err, context.Canceled) {
		r.Fatalf("got %v, expected an interruption at %s", err, step)
	}
}

// interruptRekey precedes a crash. It completes a rekey, or leaves the records under two data keys.
func (r *scenario) interruptRekey() {
	switch {
	case r.encryptionKeys == nil:
	case len(r.writes)%2 == 0:
		r.requireNoError(r.client.Rekey(r.ctx))
	default:
		r.runUntilFailpoint("rekey:started", r.client.Rekey)
	}
}

// checkErasure erases a student from the drained outbox, with an interruption and a restart.
func (r *scenario) checkErasure() {
	for _, w := range r.storedWrites() {
		if !w.isStudent || !w.creates {
			continue
		}
		student, effectCount := client.Ref(w.ref), len(r.srv.Effects())
		r.runUntilFailpoint("erase:tombstone", func(ctx context.Context) error {
			_, err := r.client.EraseStudent(ctx, student)
			return err
		})
		r.requireNoError(r.client.Close())
		r.openClient()
		erasure, err := r.client.EraseStudent(r.ctx, student)
		r.requireNoError(errors.Join(err, r.client.Flush(r.ctx), r.client.Verify(r.ctx)))
		_, err = w.enqueue()
		if len(erasure.Erased) == 0 || len(erasure.Cancelled) > 0 || !errors.Is(err, client.ErrErased) || len(r.srv.Effects()) != effectCount {
			r.Fatalf("erasing %s gave %+v, and its resubmission %v", w.ref, erasure, err)
		}
		r.checkStates()
		return
	}
}
