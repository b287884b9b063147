package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// sinkVariable is the environment variable that makes this executable run as the sink.
const sinkVariable = "WAQAR_BENCH_SINK"

// delayHeader makes the sink wait for a duration before it responds.
const delayHeader = "Bench-Delay"

// rejectedName makes the sink respond with 422 to a write whose body contains it.
const rejectedName = "اسم مرفوض"

// serveIfSink runs the minimal server whose responses the client accepts. It prints its URL, then
// prints the write count for each line of standard input, and exits at EOF.
func serveIfSink() {
	if os.Getenv(sinkVariable) == "" {
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	var writes atomic.Int64
	go func() {
		log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handleRequest(w, r, &writes) })))
	}()
	fmt.Println("http://" + listener.Addr().String())
	stdin := bufio.NewScanner(os.Stdin)
	for stdin.Scan() {
		fmt.Println(writes.Load())
	}
	os.Exit(0)
}

// handleRequest responds to a list request with an empty page, to a create with a new id, and to
// an update with its request body. Only creates and updates increment writes.
func handleRequest(w http.ResponseWriter, r *http.Request, writes *atomic.Int64) {
	if text := r.Header.Get(delayHeader); text != "" {
		delay, _ := time.ParseDuration(text)
		time.Sleep(delay)
	}
	w.Header().Set("Content-Type", "application/json")
	if isListRequest(r) {
		fmt.Fprint(w, `{"data":[],"next_cursor":null}`)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || len(body) < len("{}") || r.Header.Get("Idempotency-Key") == "" {
		http.Error(w, "expected a list request, or a write with a body and an Idempotency-Key", http.StatusBadRequest)
		return
	}
	number := writes.Add(1)
	if bytes.Contains(body, []byte(rejectedName)) {
		w.WriteHeader(http.StatusUnprocessableEntity)
		fmt.Fprint(w, `{"error":{"code":"VALIDATION_FAILED","message":"the name is refused"}}`)
		return
	}
	if r.Method == http.MethodPost && !strings.HasSuffix(r.URL.Path, "/finalize") {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"data":{"id":%q}}`, makeUUID(int(number)))
		return
	}
	_, id, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), "/")
	id, _, _ = strings.Cut(id, "/")
	switch r.Method {
	case http.MethodPatch:
		fmt.Fprintf(w, `{"data":{"id":%q,%s}`, id, body[1:])
	case http.MethodPut:
		fmt.Fprintf(w, `{"data":{"session_id":%q,%s}`, id, body[1:])
	default:
		fmt.Fprintf(w, `{"data":{"id":%q,"status":"finalized"}}`, id)
	}
}

// isListRequest reports whether r is a GET of a collection. Paths alternate between collections
// and ids, as in /v1/sessions/{id}/attendance, so a collection's path has an even segment count.
func isListRequest(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Count(r.URL.Path, "/")%2 == 0
}

// makeUUID returns the UUID for n. Its prefix is hashed, so that index locality matches random ids.
func makeUUID(n int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(n)*2654435761, n) }

// sink is the handle on the sink's process.
type sink struct {
	url    string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Scanner
}

func startSink() (*sink, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), sinkVariable+"=1"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &sink{cmd: cmd, stdin: in, stdout: bufio.NewScanner(out)}
	if !s.stdout.Scan() {
		return nil, errors.Join(errors.New("the sink did not start"), s.close())
	}
	s.url = s.stdout.Text()
	return s, nil
}

func (s *sink) close() error { return errors.Join(s.stdin.Close(), s.cmd.Wait()) }

func (s *sink) writeCount() (int, error) {
	_, err := fmt.Fprintln(s.stdin)
	if err != nil || !s.stdout.Scan() {
		return 0, errors.New("the sink has stopped")
	}
	return strconv.Atoi(s.stdout.Text())
}

// checkWriteCount runs work, and fails unless the sink received as many writes as work returns.
func (s *sink) checkWriteCount(work func() (delivered int, err error)) error {
	before, err := s.writeCount()
	if err != nil {
		return err
	}
	delivered, err := work()
	if err != nil {
		return err
	}
	after, err := s.writeCount()
	if err == nil && after-before != delivered {
		return fmt.Errorf("the sink got %d writes, not %d", after-before, delivered)
	}
	return err
}
