package pgtest

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
)

// serverScript runs the server for as long as its input is open, so that however the test ends, the
// server and its files go too. A line of input crashes the server and starts it again.
const serverScript = `
dir=$1 bin=$2; shift 2
trap '' PIPE
exec 2>>"$dir/log"
echo "$PGTEST_PASSWORD" >"$dir/password"
if "$bin/initdb" -D "$dir/data" -U postgres -A md5 --pwfile "$dir/password" -E UTF8 --locale C --no-sync >&2; then
	more=yes
	while [ "$more" ]; do
		"$bin/postgres" -D "$dir/data" "$@" >&2 &
		server=$!
		echo started
		read -r more
		while kill -QUIT $server; do sleep 0.02; done
		wait $server
	done
else
	echo failed
	read -r more
fi
rm -rf "$dir"
`

type process struct {
	dir    string
	stdin  io.Writer
	stdout *bufio.Reader
	stop   func() error
}

func findBinaries() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(debian) == 0 {
		return "", ErrNoServer
	}
	return filepath.Dir(debian[len(debian)-1]), nil
}

func findFreeAddress() (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return listener.Addr().(*net.TCPAddr), listener.Close()
}

func startInstalled(settings []string) (*Server, error) {
	bin, err := findBinaries()
	if err != nil {
		return nil, err
	}
	address, err := findFreeAddress()
	if err != nil {
		return nil, err
	}
	args := []string{"-h", address.IP.String(), "-p", strconv.Itoa(address.Port), "-k", "", "-c", "max_connections=200"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	password := rand.Text()
	p, err := startSupervisor(serverScript, append([]string{bin}, args...), "PGTEST_PASSWORD="+password)
	if err != nil {
		return nil, err
	}
	s := &Server{process: p, admin: url.URL{Scheme: "postgres", User: url.UserPassword("postgres", password),
		Host: address.String(), Path: "/postgres", RawQuery: "sslmode=disable"}}
	err = p.awaitStart()
	if err == nil {
		err = p.awaitReady(s.admin)
	}
	if err == nil {
		err = s.startPooler()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// startSupervisor runs a shell script, with a new temporary directory and args as its arguments.
func startSupervisor(script string, args []string, env ...string) (_ *process, err error) {
	dir, err := os.MkdirTemp("", "waqar-pgtest-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "pgtest", dir}, args...)...)
	cmd.Dir, cmd.Env = "/", append([]string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "LC_ALL=C"}, env...)
	if err := detach(cmd, dir); err != nil {
		return nil, err
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	stop := sync.OnceValue(func() error { return errors.Join(stdin.Close(), cmd.Wait()) })
	return &process{dir: dir, stdin: stdin, stdout: bufio.NewReader(stdout), stop: stop}, cmd.Start()
}

func (p *process) restart() error {
	if _, err := fmt.Fprintln(p.stdin, "again"); err != nil {
		return err
	}
	return p.awaitStart()
}

func (p *process) awaitStart() error {
	line, _ := p.stdout.ReadString('\n')
	if line != "started\n" {
		return p.errorWithLog(errors.New("it did not start"))
	}
	return nil
}

func (p *process) errorWithLog(cause error) error {
	log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return fmt.Errorf("running PostgreSQL: %w\n%s", cause, log[max(len(log)-2000, 0):])
}
