package admin

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/waqargo/waqar-go/client"
)

// shutdownTimeout limits how long a closing owner waits for callers to read their responses.
const shutdownTimeout = time.Second

// handlers maps an operation's name to a function that decodes body and runs the operation.
var handlers = map[string]func(ctx context.Context, s *session, body []byte, stream *responseStream) error{}

// sessionKey is the context key of a request's *session.
type sessionKey struct{}

// Serve serves every operation on a Unix socket beside the file of c, until stop is called. It does
// nothing for other stores, which several processes can open at once.
func Serve(c *client.Client) (stop func() error, err error) {
	if c.Path() == "" {
		return func() error { return nil }, nil
	}
	listener, path, err := listenSocket(c.Path())
	if err != nil {
		return nil, fmt.Errorf("serving the control socket: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+pathPrefix+"{operation}", serveOperation)
	ctx, cancel := context.WithCancel(context.Background())
	// active counts the accept loop and the connections: Server.Close does not wait for handlers,
	// and none may use c after stop returns.
	var active sync.WaitGroup
	server := &http.Server{
		Handler: mux,
		ConnContext: func(context.Context, net.Conn) context.Context {
			return context.WithValue(ctx, sessionKey{}, &session{Client: c})
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				active.Add(1)
			case http.StateClosed:
				active.Done()
			}
		},
	}
	active.Go(func() { _ = server.Serve(listener) })
	return func() error {
		_ = os.Remove(path) // the next owner replaces a stale socket
		cancel()
		shutdownCtx, cancelShutdown := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancelShutdown()
		_ = server.Shutdown(shutdownCtx) // Close handles the connections that exceed the timeout
		err := server.Close()
		active.Wait()
		return err
	}, nil
}

// serveOperation runs the operation named in the path. A disconnect cancels it.
func serveOperation(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/jsonl")
	stream := &responseStream{writer: w}
	err := runHandler(r, stream)
	if err == nil {
		return
	}
	if r.Context().Err() != nil {
		// The error describes the shutdown and not the operation, so the caller gets ErrOwnerGone.
		panic(http.ErrAbortHandler)
	}
	if !stream.started {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	_ = stream.writeFrame(frame[Empty]{Error: newRemoteError(err)}) // fails only after a disconnect
}

func runHandler(r *http.Request, stream *responseStream) (err error) {
	name := r.PathValue("operation")
	defer func() {
		// net/http would close the connection, and the caller would retry the operation forever.
		value := recover()
		if value != nil {
			err = fmt.Errorf("operation %q panicked: %v", name, value)
		}
	}()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if handlers[name] == nil {
		return fmt.Errorf("the process that has the outbox open is an older release, without operation %q", name)
	}
	return handlers[name](r.Context(), r.Context().Value(sessionKey{}).(*session), body, stream)
}

// responseStream writes the frames of one response.
type responseStream struct {
	writer  http.ResponseWriter
	started bool
}

// writeFrame writes f as one line and flushes it, so that progress arrives without delay.
func (s *responseStream) writeFrame[Out any](f frame[Out]) error {
	line, err := json.Marshal(f, wireOptions)
	if err != nil {
		return err
	}
	s.started = true
	if _, err := s.writer.Write(append(line, '\n')); err != nil {
		return err
	}
	return http.NewResponseController(s.writer).Flush()
}
