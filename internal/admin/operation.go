// Package admin implements the operator's operations. Each is written once, against an open client,
// and runs either in this process or, over HTTP on a Unix socket, in the process that has the store
// open (the owner).
//
// To add an operation, declare it with newOperation or newStreamOperation. That also serves it on
// the socket, so its input and output types must survive a JSON round trip.
package admin

import (
	"context"
	"encoding/json/v2"
	"fmt"

	"github.com/waqargo/waqar-go/client"
)

// Target is the store that operations run on. It is not safe for concurrent use.
type Target struct {
	// Exactly one field is non-nil.
	local  *session
	remote *remote
}

// session is the state of one caller: a local target, or one connection to the socket.
type session struct {
	*client.Client
	// dryRun accumulates the chunks of a submission that is being validated.
	dryRun *client.Rehearsal
}

// NewTarget returns a target that runs operations on c. Closing the target closes c.
func NewTarget(c *client.Client) *Target { return &Target{local: &session{Client: c}} }

// OwnerPID returns the ID of the process that has the store open, or 0 for a local target.
func (t *Target) OwnerPID() int {
	if t.remote == nil {
		return 0
	}
	return t.remote.owner.PID
}

// Delivers reports whether the process that has the store open sends its writes.
func (t *Target) Delivers() bool {
	if t.remote == nil {
		return t.local.Delivers()
	}
	return t.remote.owner.Delivers
}

// Close closes the client of a local target, or the connection of a remote one.
func (t *Target) Close() error {
	if t.remote != nil {
		return t.remote.conn.Close()
	}
	return t.local.Close()
}

// Operation takes one In and produces any number of Outs.
type Operation[In, Out any] struct {
	name string
	run  func(ctx context.Context, s *session, input In, emit func(Out) error) error
}

// Empty is the input or output type of an operation that has none.
type Empty struct{}

// newStreamOperation declares an operation that calls emit for each output, and registers its handler.
func newStreamOperation[In, Out any](name string, run func(context.Context, *session, In, func(Out) error) error) Operation[In, Out] {
	handlers[name] = func(ctx context.Context, s *session, body []byte, stream *responseStream) error {
		var input In
		// Ignoring a member from a later release, such as a filter, could widen the operation.
		if err := json.Unmarshal(body, &input, wireOptions, json.RejectUnknownMembers(true)); err != nil {
			return fmt.Errorf("the process that has the outbox open cannot decode the input of %q, and may be an older release: %w", name, err)
		}
		return run(ctx, s, input, func(output Out) error { return stream.writeFrame(frame[Out]{Output: output}) })
	}
	return Operation[In, Out]{name, run}
}

// newOperation declares an operation with exactly one output.
func newOperation[In, Out any](name string, run func(context.Context, *session, In) (Out, error)) Operation[In, Out] {
	return newStreamOperation(name, func(ctx context.Context, s *session, input In, emit func(Out) error) error {
		output, err := run(ctx, s, input)
		if err != nil {
			return err
		}
		return emit(output)
	})
}

// Stream runs the operation on t and calls emit for each output. After ctx ends or emit fails, the
// only valid use of a remote target is Close.
func (op Operation[In, Out]) Stream(ctx context.Context, t *Target, input In, emit func(Out) error) error {
	if t.remote != nil {
		return op.streamRemote(ctx, t.remote, input, emit)
	}
	return op.run(ctx, t.local, input, emit)
}

// Call runs the operation on t and returns its last output.
func (op Operation[In, Out]) Call(ctx context.Context, t *Target, input In) (last Out, err error) {
	err = op.Stream(ctx, t, input, func(output Out) error {
		last = output
		return nil
	})
	return last, err
}
