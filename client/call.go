package client

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/waqargo/waqar-go/internal/domain"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/outbox"
)

// Call is any write of the document in use. It is validated and delivered like a typed call, and
// is the format of a line of "waqar send". In its JSON, {"@ref":"name"} can stand for an id.
type Call struct {
	// Op is the operationId.
	Op string `json:"op"`
	// Ref is required on a create.
	Ref   string          `json:"ref,omitempty"`
	Path  Params          `json:"path,omitempty"`
	Query Params          `json:"query,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
	// Header has request headers for this write; see [Header].
	Header map[string]string `json:"header,omitempty"`
	// Line is the ordering key of an operation that is not Waqar's own: calls with the same Line
	// are sent one at a time, in the order accepted. By default they all share one.
	Line string `json:"line,omitempty"`
	// IDAt is the path of the new id in the response, such as "payment.reference", if the
	// document declares neither data.id nor id.
	IDAt string `json:"id_at,omitempty"`
}

func toDomainCall(c Call) domain.Call {
	return domain.Call{Op: c.Op, Ref: c.Ref, Path: c.Path, Query: c.Query, Header: c.Header, Body: c.Body, OrderingKey: c.Line, IDPath: c.IDAt}
}

func toDomainCalls(calls []Call) []domain.Call {
	converted := make([]domain.Call, len(calls))
	for i, call := range calls {
		converted[i] = toDomainCall(call)
	}
	return converted
}

// Params are path or query parameters, as JSON values; see [Param].
type Params map[string]json.RawMessage

// Param encodes a parameter's value. Text that is not UTF-8 is refused when the call is submitted.
func Param[T string | int | int64 | bool | ID](value T) json.RawMessage {
	return domain.EncodeParam(value)
}

// Send stores call and waits for its outcome, as [Students.Create] does.
func (c *Client) Send(ctx context.Context, call Call) (Receipt, error) {
	return c.sendCall(ctx, toDomainCall(call))
}

// Enqueue stores call, and returns once it is durable. If it repeats a cancelled write, nothing is
// sent and the error matches [ErrCancelled].
func (c *Client) Enqueue(ctx context.Context, call Call, options ...WriteOption) (Receipt, error) {
	return c.enqueueCall(ctx, toDomainCall(call), options)
}

// EnqueueAll stores calls atomically, each under its own ref. Unlike a [Batch] the group has no
// ref, so any of the calls can be submitted again in a different group. If one repeats a cancelled
// write, the others are stored, and the receipts come with an error that matches [ErrCancelled].
func (c *Client) EnqueueAll(ctx context.Context, calls []Call) ([]Receipt, error) {
	if len(calls) == 0 {
		return nil, nil
	}
	return c.enqueueGroup(ctx, toDomainCalls(calls), writeSettings{})
}

// Result is the outcome of a method that sends and waits.
type Result[T any] struct {
	// ID is the server's id of the resource that was created or changed. For attendance it is the session's.
	ID ID
	// Resource is the server's response. It is nil once that has been erased, if the write was
	// resolved by a read or an operator, if it was split, or if the response does not fit T.
	Resource *T
	// Receipt is set whenever the write is stored, even if the method also returns an error.
	Receipt Receipt
}

func sendTyped[T any](ctx context.Context, c *Client, call domain.Call, options []WriteOption) (Result[T], error) {
	s, err := newWriteSettings(call.Ref, options)
	if err != nil {
		return Result[T]{}, err
	}
	if s.tx != nil {
		return Result[T]{}, outbox.Invalid("transaction", "cannot be used with a method that waits, because nothing is sent before it commits: enqueue instead")
	}
	var result Result[T]
	result.Receipt, err = c.sendCall(ctx, s.applyTo(call))
	if err != nil {
		return result, err
	}
	resource := new(T)
	if err := json.Unmarshal([]byte(result.Receipt.Resource()), resource); err == nil {
		result.Resource = resource
	}
	result.ID, err = c.domain.ResolveResultID(ctx, call, result.Receipt)
	return result, err
}

func (c *Client) sendCall(ctx context.Context, call domain.Call) (Receipt, error) {
	write, err := c.domain.BuildWrite(ctx, call)
	if err != nil {
		return Receipt{}, err
	}
	return c.engine.Send(ctx, write)
}

func (c *Client) enqueueCall(ctx context.Context, call domain.Call, options []WriteOption) (Receipt, error) {
	s, err := newWriteSettings(call.Ref, options)
	if err != nil {
		return Receipt{}, err
	}
	write, err := c.domain.BuildWrite(ctx, s.applyTo(call))
	if err != nil {
		return Receipt{}, err
	}
	return c.storeWrite(ctx, write, s.tx)
}

func (c *Client) enqueueGroup(ctx context.Context, calls []domain.Call, s writeSettings) ([]Receipt, error) {
	group, err := c.domain.BuildGroup(ctx, s.ref, calls)
	if err != nil {
		return nil, err
	}
	receipt, err := c.storeWrite(ctx, group, s.tx)
	return receipt.Parts, err
}

func (c *Client) storeWrite(ctx context.Context, write engine.Write, tx outbox.Transaction) (receipt Receipt, err error) {
	if tx != nil {
		receipt, err = c.engine.EnqueueIn(ctx, tx, write)
	} else {
		receipt, err = c.engine.Enqueue(ctx, write)
	}
	return receipt, cmp.Or(err, findCancelled(receipt))
}

// findCancelled returns the error of the first cancelled write in receipt, or nil.
func findCancelled(receipt Receipt) error {
	for _, part := range receipt.Parts {
		if err := findCancelled(part); err != nil {
			return err
		}
	}
	if receipt.State == Cancelled {
		return receipt.Err()
	}
	return nil
}
