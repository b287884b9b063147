//go:build unix

package admin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
)

func dialNewOwner(t *testing.T) (*client.Client, *Target) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "waqar.db")
	return openOwner(t, path), dialOwner(t, path)
}

func TestProtocol_PreservesBytes(t *testing.T) {
	var received client.Call
	echo := newOperation("test-echo", func(_ context.Context, _ *session, call client.Call) (client.Call, error) {
		received = call
		return call, nil
	})
	_, target := dialNewOwner(t)
	for _, expected := range []client.Call{
		{},
		{Ref: "\xe3\xd1\xed\xe3", Line: "مريم \ufffd\u2028\n", Body: []byte("{ \"a\" : \"\\u0026<\xff\",\n\"n\": 2.0 }")},
		{Ref: `{"base64":"eA=="}`, Body: []byte("!"), Path: client.Params{"id": []byte(`{"base64": "eA=="}`), "n": []byte("null")}},
	} {
		actual, err := echo.Call(t.Context(), target, expected)
		requireNoError(t, err)
		if !reflect.DeepEqual(received, expected) || !reflect.DeepEqual(actual, expected) {
			t.Errorf("sent %#v; the owner received %#v and the caller %#v", expected, received, actual)
		}
	}
}

func TestProtocol_PreservesSentinels(t *testing.T) {
	fail := newStreamOperation("test-fail", func(_ context.Context, _ *session, name string, emit func(int) error) error {
		return errors.Join(emit(1), fmt.Errorf("\xff: %w", sentinels[name]))
	})
	_, target := dialNewOwner(t)
	for name, expected := range sentinels {
		output, err := fail.Call(t.Context(), target, name)
		if output != 1 || err == nil || err.Error() != "\xff: "+expected.Error() {
			t.Fatalf("%s: got %d, %v", name, output, err)
		}
		for otherName, other := range sentinels {
			if errors.Is(err, other) != errors.Is(expected, other) {
				t.Errorf("%s: errors.Is(err, %s) = %t", name, otherName, errors.Is(err, other))
			}
		}
	}
}

func TestProtocol_RejectsUnknownInputMembers(t *testing.T) {
	type laterLookup struct{ Ref, RefPrefix string }
	getWrite := Operation[laterLookup, Detail]{name: GetWrite.name}
	c, target := dialNewOwner(t)
	enqueueOne(t, c)
	_, err := getWrite.Call(t.Context(), target, laterLookup{Ref: "a", RefPrefix: "b"})
	if err == nil || !strings.Contains(err.Error(), "RefPrefix") {
		t.Fatalf("got %v, expected an error that names RefPrefix", err)
	}
	_, err = getWrite.Call(t.Context(), target, laterLookup{Ref: "a"})
	requireNoError(t, err)
}

func TestProtocol_ReportsPanic(t *testing.T) {
	crash := newOperation("test-panic", func(context.Context, *session, Empty) (Empty, error) { panic("test value") })
	_, target := dialNewOwner(t)
	_, err := crash.Call(t.Context(), target, Empty{})
	if err == nil || errors.Is(err, ErrOwnerGone) || !strings.Contains(err.Error(), "test value") {
		t.Fatalf("got %v", err)
	}
}

func TestProtocol_CancelReachesOwner(t *testing.T) {
	canceled := make(chan struct{})
	block := newStreamOperation("test-block", func(ctx context.Context, _ *session, _ Empty, emit func(Empty) error) error {
		err := emit(Empty{})
		<-ctx.Done()
		close(canceled)
		return err
	})
	_, target := dialNewOwner(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := block.Stream(ctx, target, Empty{}, func(Empty) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	<-canceled
}

func TestDial_DoesNotReconnectToNextOwner(t *testing.T) {
	c, target := dialNewOwner(t)
	requireNoError(t, c.Close())
	openOwner(t, c.Path())
	_, err := GetStatus.Call(t.Context(), target, Empty{})
	if !errors.Is(err, ErrOwnerGone) {
		t.Fatalf("got %v", err)
	}
}

func TestValidate_RemoteSessionSpansChunks(t *testing.T) {
	var text strings.Builder
	for i := range maxChunkLines + 1 {
		fmt.Fprintf(&text, `{"op":"createStudent","ref":"s%d","body":{"full_name":"Student %d"}}`+"\n", i%maxChunkLines, i)
	}
	input, err := ReadSubmission(strings.NewReader(text.String()))
	requireNoError(t, err)
	defer input.Close()
	_, target := dialNewOwner(t)
	lineErrors, err := input.Validate(t.Context(), target, func(int) {})
	if err != nil || len(lineErrors) != 1 || lineErrors[0].Line != maxChunkLines+1 {
		t.Fatalf("got %v, %v; expected a ref conflict on the last line", lineErrors, err)
	}
}
