package client

import "context"

// Correct replaces the rejected or cancelled write named by call.Ref, as [Client.Enqueue] does, and
// records d's Actor and Why in its history. It never stores a new write: for a write in another
// state, or an unchanged call, the error matches [ErrWrongState].
func (w Writes) Correct(ctx context.Context, call Call, d Decision) (Receipt, error) {
	write, err := w.client.domain.BuildWrite(ctx, toDomainCall(call))
	if err != nil {
		return Receipt{}, err
	}
	return w.client.engine.Correct(ctx, write, d)
}

// GetByNumber is [Writes.Get] by a receipt's Number. It takes constant time, except for a delivered or
// cancelled write whose Cursor is not cursorHint: then it reads every later outcome.
func (w Writes) GetByNumber(ctx context.Context, number, cursorHint uint64) (Receipt, error) {
	ref, err := w.client.engine.FindRef(ctx, number, cursorHint)
	if err != nil {
		return Receipt{}, err
	}
	return w.Get(ctx, ref)
}
