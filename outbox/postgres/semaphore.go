package postgres

import "context"

// semaphore has as many slots as its capacity, and serves waiters in arrival order.
type semaphore chan struct{}

// acquireSlots takes one slot of each semaphore, in order, or none if ctx ends.
func acquireSlots(ctx context.Context, semaphores []semaphore) error {
	for i, slots := range semaphores {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			releaseSlots(semaphores[:i])
			return ctx.Err()
		}
	}
	return nil
}

func releaseSlots(semaphores []semaphore) {
	for _, slots := range semaphores {
		<-slots
	}
}
