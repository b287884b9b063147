// Crashresume enrols students in a child process that is killed partway, resumes from the outbox
// file alone, and verifies the server's student list.
//
// It talks to the simulator, which drops responses, unless it is given -url and WAQAR_API_KEY.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const (
	studentCount = 200
	refPrefix    = "crashresume:"
)

func studentRef(n int) string { return fmt.Sprint(refPrefix, n) }

// enqueueAndCrash runs in the child process. It is killed with requests in flight, and nothing is closed or flushed.
func enqueueAndCrash(ctx context.Context, url, apiKey, path string) error {
	c, err := client.Open(url, apiKey, path)
	if err != nil {
		return err
	}
	batch := c.Batch(refPrefix + "intake")
	for n := range studentCount {
		batch.CreateStudent(client.NewStudent{FullName: fmt.Sprint("طالب ", n), ExternalID: new(studentRef(n))}, client.Named(studentRef(n)))
	}
	if _, err := batch.Enqueue(ctx); err != nil {
		return err
	}
	if _, err := c.Writes.Wait(ctx, studentRef(0)); err != nil {
		return err
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	fmt.Print("crashing")
	return self.Kill()
}

func run(ctx context.Context, out io.Writer, url, apiKey, path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, "-child", "-url", url, "-outbox", path)
	child.Env, child.Stderr = append(os.Environ(), "WAQAR_API_KEY="+apiKey), os.Stderr
	stdout, exitErr := child.Output()
	if string(stdout) != "crashing" {
		return errors.Join(errors.New("the child failed before it could be killed"), exitErr)
	}

	// Opening the file resumes its writes. Nothing is submitted again.
	c, err := client.Open(url, apiKey, path)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	status, err := c.Writes.Status(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "child ended (%v): %d delivered, %d in doubt, %d not sent\n", exitErr, status.Delivered, status.Sending, status.Queued)
	if err := c.Flush(ctx); err != nil {
		return err
	}
	return verifyStudents(ctx, out, c)
}

// verifyStudents counts the students in the server's own list.
func verifyStudents(ctx context.Context, out io.Writer, c *client.Client) error {
	applied, distinct := 0, map[string]bool{}
	for student, err := range c.Students.All(ctx, client.StudentFilter{}) {
		if err != nil {
			return err
		}
		if id, _ := student.ExternalID.Get(); strings.HasPrefix(id, refPrefix) {
			applied, distinct[id] = applied+1, true
		}
	}
	duplicated, missing := applied-len(distinct), studentCount-len(distinct)
	fmt.Fprintf(out, "resumed; the server has %d applied, %d duplicated, %d missing\n", applied, duplicated, missing)
	if duplicated != 0 || missing != 0 {
		return errors.New("the server does not have each student once")
	}
	return nil
}

// newResponseDropper makes the simulator apply every fourth write and then close the connection.
func newResponseDropper() func(waqartest.Request) waqartest.Fault {
	var writes atomic.Int64
	return func(r waqartest.Request) waqartest.Fault {
		if !r.IsWrite() {
			return waqartest.Fault{}
		}
		writeCount := writes.Add(1)
		if writeCount%4 == 0 {
			return waqartest.LoseAnswer()
		}
		return waqartest.Fault{}
	}
}

func simulate(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "crashresume")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	srv, err := waqartest.Listen("127.0.0.1:0", waqartest.Latency(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer srv.Close()
	srv.InjectFunc(newResponseDropper())

	err = run(ctx, os.Stdout, srv.URL, srv.APIKey, filepath.Join(dir, "waqar.db"))
	fmt.Printf("simulator: %d responses lost\n", srv.Counts().Faulted)
	return err
}

func main() {
	url := flag.String("url", "", "a server to enrol 200 made-up students in, in place of the simulator")
	path := flag.String("outbox", "crashresume.db", "the outbox file to keep, with -url")
	child := flag.Bool("child", false, "run as the child process that is killed")
	flag.Parse()

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	var err error
	apiKey := os.Getenv("WAQAR_API_KEY")
	switch {
	case *child:
		err = enqueueAndCrash(ctx, *url, apiKey, *path)
	case *url != "":
		err = run(ctx, os.Stdout, *url, apiKey, *path)
	default:
		err = simulate(ctx)
	}
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}
