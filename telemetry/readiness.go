package telemetry

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/waqargo/waqar-go/client"
)

// Readiness responds with 200 while a write submitted now would be stored, and 503 otherwise; see
// [client.Client.Health]. It needs no [Instrument].
func Readiness(c *client.Client) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := c.Health(r.Context()); err != nil {
			http.Error(w, "not ready: "+redactCause(err), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
}

// redactCause returns a constant string: probes are unauthenticated, and a store's error can name a path or a host.
func redactCause(err error) string {
	for _, cause := range []error{client.ErrFull, client.ErrDamaged, client.ErrClosed} {
		if errors.Is(err, cause) {
			return cause.Error()
		}
	}
	return "the outbox's store is failing"
}
