//go:build unix

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/rpc"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	// childEnvVar makes this executable a child.
	childEnvVar = "WAQAR_TORTURE_CHILD"

	// These are far below the defaults, so that a run includes many lease takeovers and reconciliations.
	lease          = time.Second
	attemptTimeout = 3 * time.Second
)

// The messages between parent and child. They are aliases because net/rpc takes no unexported named type.
type (
	empty = struct{}

	// target is what a child opens: File, or Database if File is empty.
	target = struct {
		URL, Profile, File, Database string
		// APIKeys is by school label.
		APIKeys map[string]string
		// EncryptionKeys is empty for an unencrypted outbox.
		EncryptionKeys []string
		// CertificatePEM is empty for plain HTTP.
		CertificatePEM []byte
	}

	// breakpoint blocks the child at the failpoint Step, after letting it pass Skip times.
	breakpoint = struct {
		Step string
		Skip int
	}

	request = struct{ Submission submission }

	// outcome is a write's stored state. State is 0 if the store has no such write.
	outcome = struct {
		State client.State
		ID    string
		// ServerErrors counts the 500s and 504s in its history.
		ServerErrors int
	}

	// stuckWrite is an unknown or rejected write.
	stuckWrite = struct {
		Ref   string
		State client.State
		Code  string
	}

	// resolution gives the id that a stuck write has on the server. It is empty if the write was not applied.
	resolution = struct {
		Write stuckWrite
		ID    string
	}
)

// Child represents an integrator's service. The parent calls it by RPC over standard input and output.
type Child struct {
	schools       schools
	breakpoint    atomic.Pointer[breakpoint]
	hitCount      atomic.Int64
	isClosing     atomic.Bool
	breakpointHit chan struct{}
	sending       sync.Map // by write number, which schools may share
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// exitOnEOFReader exits the child when the parent has exited, even while a call is blocked at a breakpoint.
type exitOnEOFReader struct{ io.Reader }

func (w exitOnEOFReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil {
		os.Exit(1)
	}
	return n, nil
}

func serveIfChild() {
	if os.Getenv(childEnvVar) == "" {
		return
	}
	c := &Child{breakpointHit: make(chan struct{})}
	failpoint.Hook = c.onFailpoint
	if err := rpc.Register(c); err != nil {
		panic(err)
	}
	rpc.ServeConn(pipes{exitOnEOFReader{os.Stdin}, os.Stdout})
	os.Exit(1)
}

func (c *Child) onFailpoint(step string) {
	t := c.breakpoint.Load()
	if t == nil || t.Step != step {
		return
	}
	hitCount := c.hitCount.Add(1)
	if hitCount == int64(t.Skip)+1 {
		close(c.breakpointHit)
		select {}
	}
}

// SetBreakpoint sets the process's only breakpoint.
func (c *Child) SetBreakpoint(t breakpoint, _ *empty) error {
	c.breakpoint.Store(&t)
	return nil
}

// WaitForBreakpoint returns once the breakpoint is hit.
func (c *Child) WaitForBreakpoint(empty, *empty) error {
	<-c.breakpointHit
	return nil
}

// retryTransient retries operation while it times out or the database is unavailable.
func retryTransient(operation func() error) error {
	for {
		if err := operation(); !errors.Is(err, outbox.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Open opens the client, which resumes the writes of earlier processes.
func (c *Child) Open(t target, _ *empty) error {
	options := []client.Option{
		client.WithProfile(t.Profile), client.WithLease(lease), client.WithAttemptTimeout(attemptTimeout),
		client.WithExtension(client.Extension{Observer: attemptTracker{&c.sending}}),
		client.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))),
	}
	if len(t.EncryptionKeys) > 0 {
		option, err := newEncryptionOption(t.EncryptionKeys)
		if err != nil {
			return err
		}
		options = append(options, option)
	}
	if len(t.CertificatePEM) > 0 {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(t.CertificatePEM)
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
		options = append(options, client.WithHTTPClient(&http.Client{Transport: transport}))
	}
	return retryTransient(func() (err error) {
		c.schools, err = openSchools(t, options)
		return err
	})
}

// Close closes the clients gracefully.
func (c *Child) Close(empty, *empty) error {
	c.isClosing.Store(true)
	return c.schools.Close()
}

// useClient calls operation with a school's client, and retries it after transient errors.
func (c *Child) useClient(label string, operation func(context.Context, *client.Client) error) error {
	return retryTransient(func() error {
		schoolClient, err := c.schools.getClient(label)
		if err != nil {
			return err
		}
		return operation(context.Background(), schoolClient)
	})
}

// Submit stores a submission, and reports whether all its writes were deduplicated.
func (c *Child) Submit(r request, deduplicated *bool) error {
	err := c.useClient(extractSchool(r.Submission.Writes[0].Ref), func(_ context.Context, schoolClient *client.Client) (err error) {
		*deduplicated, err = submitToClient(schoolClient, r.Submission)
		return err
	})
	if err != nil && c.isClosing.Load() {
		select {} // the parent is about to kill this process, and then resubmits
	}
	return err
}

// Compact rewrites a file. In a database it is one commit of the school with this label.
func (c *Child) Compact(label string, _ *empty) error {
	return c.useClient(label, func(ctx context.Context, schoolClient *client.Client) error { return schoolClient.Compact(ctx) })
}

// Verify checks every checksum of the school with this label.
func (c *Child) Verify(label string, _ *empty) error {
	return c.useClient(label, func(ctx context.Context, schoolClient *client.Client) error { return schoolClient.Verify(ctx) })
}

func (c *Child) getStatuses() (statuses map[string]client.Status, err error) {
	err = retryTransient(func() error {
		statuses, err = c.schools.getStatuses()
		return err
	})
	return statuses, err
}

// CountUnresolved counts the writes that are pending, unknown or rejected.
func (c *Child) CountUnresolved(_ empty, count *int) error {
	statuses, err := c.getStatuses()
	for _, s := range statuses {
		*count += s.Queued + s.Sending + s.Unknown + s.Rejected
	}
	return err
}

func (c *Child) getReceipt(ref string) (receipt client.Receipt, err error) {
	err = c.useClient(extractSchool(ref), func(ctx context.Context, schoolClient *client.Client) error {
		receipt, err = schoolClient.Writes.Get(ctx, ref)
		if errors.Is(err, client.ErrNoSuchRef) {
			return nil
		}
		return err
	})
	return receipt, err
}

// GetOutcomes returns the stored state of each ref.
func (c *Child) GetOutcomes(refs []string, outcomes *[]outcome) error {
	for _, ref := range refs {
		receipt, err := c.getReceipt(ref)
		if err != nil {
			return err
		}
		stored := outcome{State: receipt.State, ID: receipt.ID}
		for _, event := range receipt.History {
			if event.Status == http.StatusInternalServerError || event.Status == http.StatusGatewayTimeout {
				stored.ServerErrors++
			}
		}
		*outcomes = append(*outcomes, stored)
	}
	return nil
}

// ListStuck lists the rejected writes, and the unknown ones that no reconciliation will resolve.
func (c *Child) ListStuck(_ empty, writes *[]stuckWrite) error {
	statuses, err := c.getStatuses()
	for label, status := range statuses {
		if err != nil || status.Unknown+status.Rejected == 0 {
			continue
		}
		err = c.useClient(label, func(ctx context.Context, schoolClient *client.Client) error {
			for receipt, err := range schoolClient.Writes.List(ctx, client.Unknown, client.Rejected) {
				if err != nil {
					return err
				}
				isListed := slices.ContainsFunc(*writes, func(w stuckWrite) bool { return w.Ref == receipt.Ref })
				if !isListed && (receipt.Hold == nil || receipt.Hold.Reason != outbox.HoldChecking) {
					*writes = append(*writes, stuckWrite{receipt.Ref, receipt.State, receipt.Problem.Code})
				}
			}
			return nil
		})
	}
	return err
}

// Resolve binds a rejected create, or resolves an unknown write and retries it if it was not applied.
func (c *Child) Resolve(f resolution, _ *empty) error {
	ref, finding := f.Write.Ref, client.Applied(f.ID, "the server has it")
	if f.ID == "" {
		finding = client.NotApplied("the server does not have it")
	}
	err := c.useClient(extractSchool(ref), func(ctx context.Context, schoolClient *client.Client) (err error) {
		if f.Write.State == client.Rejected {
			_, err = schoolClient.Writes.Bind(ctx, ref, client.IDOf(f.ID), client.Decision{})
		} else {
			_, err = schoolClient.Writes.Resolve(ctx, ref, finding)
		}
		return err
	})
	if err != nil || f.ID != "" {
		return err
	}
	return c.useClient(extractSchool(ref), func(ctx context.Context, schoolClient *client.Client) error {
		_, err := schoolClient.Writes.Retry(ctx, ref, client.Decision{})
		return err
	})
}

// IsSending reports whether this process has a request in flight for ref.
func (c *Child) IsSending(ref string, sending *bool) error {
	receipt, err := c.getReceipt(ref)
	_, *sending = c.sending.Load(receipt.Number)
	return err
}

// attemptTracker tracks the set of writes in flight.
type attemptTracker struct{ sending *sync.Map }

func (attemptTracker) Link(context.Context) string { return "" }

func (a attemptTracker) Attempt(start outbox.AttemptStart) func(outbox.AttemptEnd) {
	a.sending.Store(start.Write, true)
	return func(outbox.AttemptEnd) { a.sending.Delete(start.Write) }
}
