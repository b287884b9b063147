// Package callback runs functions that the user supplied, so that they cannot hang or crash a client.
package callback

import (
	"context"
	"errors"
)

// ErrPanicked means that the function panicked. The value is dropped, since it may quote a key or
// a child's data.
var ErrPanicked = errors.New("it panicked")

// CatchPanic runs fn, and reports whether it panicked.
func CatchPanic(fn func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	fn()
	return false
}

// Run returns the result of fn, or the error of ctx if that ends first. fn then keeps running.
func Run[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		err := ErrPanicked
		CatchPanic(func() { value, err = fn() })
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
