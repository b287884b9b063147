package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// handshakeTimeout detects a stopped or hung owner. A busy one responds, since getOwner takes no lock.
const handshakeTimeout = 5 * time.Second

// ErrOwnerGone means that the connection to the owner closed before the response was complete. The
// operation may or may not have taken effect.
var ErrOwnerGone = errors.New("the process that had the outbox open closed it before responding")

// remote uses one connection and never redials, so that all its requests reach the same owner and
// the same session.
type remote struct {
	conn  *http.ClientConn
	owner ownerInfo
}

type ownerInfo struct {
	PID      int  `json:"pid"`
	Delivers bool `json:"delivers"`
}

var getOwner = newOperation("get-owner", func(_ context.Context, s *session, _ Empty) (ownerInfo, error) {
	return ownerInfo{os.Getpid(), s.Delivers()}, nil
})

// Dial returns a target for the store at storePath, which another process has open.
func Dial(ctx context.Context, storePath string) (*Target, error) {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialSocket(ctx, storePath)
	}}
	conn, err := transport.NewClientConn(ctx, "http", "localhost:80") // DialContext ignores the address
	if err != nil {
		return nil, err
	}
	target := &Target{remote: &remote{conn: conn}}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	target.remote.owner, err = getOwner.Call(ctx, target, Empty{})
	if err != nil {
		_ = conn.Close()
		return nil, errors.New("no valid response on its control socket: it is stopped or hung, or needs the waqar command of its own release")
	}
	return target, nil
}

func (op Operation[In, Out]) streamRemote(ctx context.Context, r *remote, input In, emit func(Out) error) error {
	body, err := json.Marshal(input, wireOptions)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+pathPrefix+op.name, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := r.conn.RoundTrip(request)
	if err != nil {
		return cmp.Or(ctx.Err(), ErrOwnerGone)
	}
	defer func() { _ = response.Body.Close() }()
	var operationErr error
	// Reading to EOF, also after an error frame, keeps the connection usable.
	for reader := bufio.NewReader(response.Body); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return operationErr
		}
		if err != nil {
			return cmp.Or(operationErr, ctx.Err(), ErrOwnerGone)
		}
		var f frame[Out]
		if err := json.Unmarshal(line, &f, wireOptions); err != nil {
			return fmt.Errorf("decoding the response to %q: %w", op.name, err)
		}
		if f.Error != nil {
			operationErr = f.Error
		} else if err := emit(f.Output); err != nil {
			return err
		}
	}
}
