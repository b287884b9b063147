package outbox

import "context"

// Observer receives attempts, for telemetry. It never receives a key, ref, path or body.
type Observer interface {
	// Link returns text that identifies the caller's trace. It is stored with the write.
	Link(ctx context.Context) string
	// Attempt is called when an attempt starts, and the function that it returns when the attempt ends.
	Attempt(AttemptStart) func(AttemptEnd)
}

// AttemptStart describes an attempt that is starting.
type AttemptStart struct {
	Write             uint64 // see [Receipt.Number]
	Operation, Method string
	Attempt           int
	Link              string
	// School is the school's label, or empty.
	School string
	// ServerAddress and ServerPort are the base URL's host and port.
	ServerAddress string
	ServerPort    int
	// SetTraceparent sets the request's W3C traceparent header, if it is called before Attempt returns.
	SetTraceparent func(string)
}

// AttemptEnd describes how an attempt ended.
type AttemptEnd struct {
	Status int
	// Result is one of the values of [Event.What] for an attempt.
	Result string
}
