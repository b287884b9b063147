//go:build unix

package admin

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
)

func openOwner(t *testing.T, path string) *client.Client {
	t.Helper()
	c, err := client.Open("", "", path, client.WithoutDelivery(), client.WithExtension(client.Extension{Start: Serve}))
	requireNoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func dialOwner(t *testing.T, path string) *Target {
	t.Helper()
	target, err := Dial(t.Context(), path)
	requireNoError(t, err)
	t.Cleanup(func() { _ = target.Close() })
	return target
}

func enqueueOne(t *testing.T, c *client.Client) {
	t.Helper()
	_, err := c.Enqueue(t.Context(), client.Call{Op: "createStudent", Ref: "a", Body: []byte(`{"full_name":"x"}`)})
	requireNoError(t, err)
}

func TestServe_PrivateSocketForEveryStorePath(t *testing.T) {
	for name, relativePath := range map[string]string{
		"short":          "waqar.db",
		"long directory": filepath.Join(strings.Repeat("d", 200), strings.Repeat("e", 200), "waqar.db"),
		"long name":      strings.Repeat("n", 220),
	} {
		t.Run(name, func(t *testing.T) {
			path, link := filepath.Join(t.TempDir(), relativePath), filepath.Join(t.TempDir(), "link.db")
			requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			c := openOwner(t, path)
			enqueueOne(t, c)
			requireNoError(t, os.Symlink(path, link))
			for _, name := range []string{path, link} {
				if status, err := GetStatus.Call(t.Context(), dialOwner(t, name), Empty{}); err != nil || status.Queued != 1 {
					t.Fatalf("got %+v, %v", status, err)
				}
			}
			socket, err := resolveSocketPath(path)
			requireNoError(t, err)
			if info, err := os.Lstat(socket); err != nil || info.Mode() != fs.ModeSocket|0o600 {
				t.Fatalf("the socket is %v, %v", info, err)
			}
			requireNoError(t, c.Close())
			if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
				t.Fatalf("Close did not remove all of %v", entries)
			}
		})
	}
}

func TestServe_ReplacesStaleSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, openOwner(t, "waqar.db").Close())
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: "waqar.db.sock", Net: "unix"})
	requireNoError(t, err)
	stale.SetUnlinkOnClose(false)
	requireNoError(t, stale.Close())
	requireNoError(t, os.Mkdir(".waqar.db.sock.new", 0o700))
	if _, err := Dial(t.Context(), "waqar.db"); err == nil || !strings.Contains(err.Error(), "nothing listens") {
		t.Fatalf("got %v", err)
	}
	openOwner(t, "waqar.db")
	if got := dialOwner(t, "waqar.db").OwnerPID(); got != os.Getpid() {
		t.Fatalf("the owner is %d", got)
	}
}

func TestServe_SurvivesInvalidRequests(t *testing.T) {
	path := filepath.Join(t.TempDir(), "waqar.db")
	openOwner(t, path)
	conn, err := dialSocket(t.Context(), path)
	requireNoError(t, err)
	_, err = conn.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
	requireNoError(t, errors.Join(err, conn.Close()))

	target := dialOwner(t, path)
	if _, err := (Operation[Lookup, Empty]{name: "of-a-later-release"}).Call(t.Context(), target, Lookup{Ref: "a"}); err == nil || !strings.Contains(err.Error(), "older release") {
		t.Fatalf("got %v", err)
	}
	if _, err := GetWrite.Call(t.Context(), target, Lookup{Ref: "a"}); !errors.Is(err, client.ErrNoSuchRef) {
		t.Fatalf("got %v", err)
	}
}

func TestWaitForStore_EndsOnCancelOrOwnerClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "waqar.db")
	c := openOwner(t, path)
	enqueueOne(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	err := WaitForStore.Stream(ctx, dialOwner(t, path), Empty{}, func(client.Status) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	err = WaitForStore.Stream(t.Context(), dialOwner(t, path), Empty{}, func(client.Status) error { return c.Close() })
	if !errors.Is(err, ErrOwnerGone) {
		t.Fatalf("got %v", err)
	}
}
