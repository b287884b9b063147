package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

const (
	// maxAddressBytes fits sun_path on Linux, macOS and the BSDs.
	maxAddressBytes = 103
	// maxStoreNameBytes reserves space for the socket's suffixes within the file name limit.
	maxStoreNameBytes = 200
)

// resolveSocketPath returns the same socket path for every relative path or symlink to the store.
func resolveSocketPath(storePath string) (string, error) {
	storePath, err := filepath.Abs(storePath)
	if err == nil {
		storePath, err = filepath.EvalSymlinks(storePath)
	}
	directory, name := filepath.Split(storePath)
	if len(name) > maxStoreNameBytes {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return directory + name + ".sock", err
}

// listenSocket binds in a directory with mode 0700, sets the socket's mode to 0600, and only then
// renames it beside the store. The caller holds the store's lock, so an existing socket is stale.
func listenSocket(storePath string) (_ *net.UnixListener, path string, err error) {
	if !supportsPrivateSockets {
		return nil, "", fmt.Errorf("this system cannot restrict a socket to one user: %w", errors.ErrUnsupported)
	}
	path, err = resolveSocketPath(storePath)
	if err != nil {
		return nil, "", err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, "", fmt.Errorf("%s exists and is not a socket", path)
	}
	privateDirectory := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	stagingPath := filepath.Join(privateDirectory, "s")
	removeStaging := func() { _, _ = os.Remove(stagingPath), os.Remove(privateDirectory) }
	if info, err := os.Lstat(privateDirectory); err == nil && info.IsDir() {
		removeStaging()
	}
	if err := os.Mkdir(privateDirectory, 0o700); err != nil {
		return nil, "", err
	}
	defer removeStaging()

	var listener *net.UnixListener
	err = withShortPath(privateDirectory, func(directory string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(directory, "s"), Net: "unix"})
		return err
	})
	if err != nil {
		return nil, "", err
	}
	listener.SetUnlinkOnClose(false)
	err = os.Chmod(stagingPath, 0o600)
	if err == nil {
		err = os.Rename(stagingPath, path)
	}
	if err != nil {
		return nil, "", errors.Join(err, listener.Close())
	}
	return listener, path, nil
}

func dialSocket(ctx context.Context, storePath string) (conn net.Conn, err error) {
	path, err := resolveSocketPath(storePath)
	if err != nil {
		return nil, err
	}
	const hint = "pass control.Socket() to client.Open in the service, or stop the service"
	socket, err := os.Lstat(path)
	if err != nil || socket.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("it serves no socket at %s; %s", path, hint)
	}
	file, err := os.Stat(storePath)
	if err != nil {
		return nil, err
	}
	if !isTrustedSocket(socket, file) {
		return nil, fmt.Errorf("%s and the outbox are owned by different users", path)
	}
	err = withShortPath(path, func(name string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", name)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s is accessible only to its owner; run the command as that user", path)
	case err != nil:
		return nil, fmt.Errorf("nothing listens at %s (%w); %s", path, err, hint)
	}
	return conn, nil
}

// withShortPath calls use with a path at least two bytes shorter than maxAddressBytes: path itself,
// or a symlink to it in a private temporary directory.
func withShortPath(path string, use func(name string) error) error {
	if len(path)+2 <= maxAddressBytes {
		return use(path)
	}
	directory, err := os.MkdirTemp("", "waqar")
	if err != nil {
		return fmt.Errorf("creating a temporary directory for a long socket path: %w", err)
	}
	defer func() { _ = os.RemoveAll(directory) }()
	link := filepath.Join(directory, "l")
	if len(link)+2 > maxAddressBytes {
		return errors.New("both the outbox's path and TMPDIR are too long for a socket address; shorten either")
	}
	if err := os.Symlink(path, link); err != nil {
		return err
	}
	return use(link)
}
