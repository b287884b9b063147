package client_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox"
	"github.com/waqargo/waqar-go/outbox/bolt"
)

func TestClose_BlockedCredentialSource(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		release := make(chan struct{})
		defer close(release)
		env.reopenClient(client.WithCredentials(func(context.Context, string) (string, error) {
			<-release
			return "", errors.New("released")
		}))
		env.enqueueStudent("a")
		env.advanceTime(time.Minute)
		env.requireHold("a", client.Queued, string(client.HoldNoKey))
		env.requireContains("the log", env.logs.String(), "credential source")
		start := time.Now()
		env.closeClient()
		if elapsed := time.Since(start); elapsed > 5*time.Second {
			env.Fatalf("Close took %v, expected at most the grace period of 5s", elapsed)
		}
		env.reopenClient()
		env.flush()
		env.requireSingleEffect()
	})
}

func TestCredentials_PanicDelaysWrite(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		var isFixed atomic.Bool
		env.reopenClient(client.WithCredentials(func(context.Context, string) (string, error) {
			if !isFixed.Load() {
				panic(env.key)
			}
			return env.key, nil
		}))
		env.enqueueStudent("a")
		env.advanceTime(time.Minute)
		env.requireHold("a", client.Queued, string(client.HoldNoKey))
		env.requireContains("the log", env.logs.String(), "panic")
		requireEqual(env.testEnv, "the log has the API key", strings.Contains(env.logs.String(), env.key), false)
		isFixed.Store(true)
		env.flush()
		env.requireSingleEffect()
	})
}

func TestReconciler_FailureIsRecorded(t *testing.T) {
	for cause, reconcile := range map[string]client.Reconciler{
		"ledger is offline": func(context.Context, client.StoredRequest) (client.Finding, error) {
			return client.Finding{}, errors.New("ledger is offline")
		},
		"UUID": func(context.Context, client.StoredRequest) (client.Finding, error) {
			return client.Applied("malformed", ""), nil
		},
		"panic": func(context.Context, client.StoredRequest) (client.Finding, error) { panic("bug") },
	} {
		t.Run(cause, func(t *testing.T) {
			runOnBothStores(t, func(env *storeEnv) {
				env.reopenClient(client.WithReconciler(reconcile))
				env.makeUnknown("a", waqartest.LoseAnswer())
				env.advanceTime(time.Minute)
				env.requireContains("the history", formatDecisions(env.requireState("a", client.Unknown)), cause)
				env.requireContains("the log", env.logs.String(), "reconciler")
				env.requireSingleEffect()
			})
		})
	}
}

func TestRetry_LostCommitAcknowledgement(t *testing.T) {
	runOnPostgres(t, func(env *storeEnv) {
		env.server.Inject(waqartest.Status(400))
		env.createStudent("a", maryam, client.Rejected)
		openStore, store := env.openStore, &lostAcknowledgementStore{}
		env.openStore = func() (outbox.Store, error) {
			opened, err := openStore()
			store.fakeClockStore = opened.(fakeClockStore)
			return store, err
		}
		env.reopenClient(client.WithoutDelivery())
		env.advanceTime(0)
		store.shouldFail.Store(true)
		if _, err := env.client.Writes.Retry(env.ctx, "a", client.Decision{}); err != nil {
			env.requireErrorIs(err, client.ErrMaybeStored)
		}
		requireEqual(env.testEnv, "the fault is still pending", store.shouldFail.Load(), false)
		env.reopenClient()
		env.waitForState("a", client.Delivered)
		env.requireStudentCount(1)
	})
}

// lostAcknowledgementStore reports one successful commit as a lost connection.
type lostAcknowledgementStore struct {
	fakeClockStore
	shouldFail atomic.Bool
}

func (s *lostAcknowledgementStore) Update(ctx context.Context, fn func(outbox.Tx) error) error {
	err := s.fakeClockStore.Update(ctx, fn)
	if err == nil && s.shouldFail.Swap(false) {
		return client.NewError("the connection was lost", client.ErrUnavailable)
	}
	return err
}

// failingCompactionStore fails to compact while shouldFail is set.
type failingCompactionStore struct {
	*bolt.Store
	shouldFail *atomic.Bool
}

func (s failingCompactionStore) Compact() error {
	if s.shouldFail.Load() {
		return errors.New("device or resource busy")
	}
	return s.Store.Compact()
}

func TestCompact_FailureIsReportedAndRetried(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		var shouldFail atomic.Bool
		shouldFail.Store(true)
		env.openStore = func() (outbox.Store, error) {
			store, err := bolt.Open(env.path)
			return failingCompactionStore{store, &shouldFail}, err
		}
		env.reopenClient()
		env.createStudent("a", maryam, client.Delivered)
		env.advanceTime(env.replayWindow + 3*day)
		env.requireContains("Status.CompactionError", env.status().CompactionError, "busy")
		env.requireNeedsPerson(true)
		shouldFail.Store(false)
		env.advanceTime(day + time.Hour)
		requireEqual(env, "the file has the name", bytes.Contains(env.readOutboxFile(), []byte(maryam.FullName)), false)
		requireEqual(env, "Status.CompactionError", env.status().CompactionError, "")
	})
}

func TestOpen_PinnedErrorLogsURLs(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.closeClient()
		_, err := client.Open("http://127.0.0.1:0/moved", env.key, env.path, env.clientOptions()...)
		env.requireErrorIs(err, client.ErrPinned)
		var output strings.Builder
		slog.New(slog.NewTextHandler(&output, nil)).Error("open", "error", err)
		env.requireContains("the log", output.String(), "/moved")
		requireEqual(env, "the log has a redacted ref", strings.Contains(output.String(), "[ref]"), false)
	})
}

func TestFlush_FileWithoutDelivery(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.reopenClient(client.WithoutDelivery())
		env.flush()
		env.enqueueStudent("a")
		start := time.Now()
		env.requireErrorIs(env.client.Flush(env.ctx), client.ErrPending)
		requireEqual(env, "elapsed time", time.Since(start), 0)
	})
}

func TestCancel_WhileDialing(t *testing.T) {
	runOnBothStores(t, func(env *storeEnv) {
		transport, release := env.server.HTTPClient().Transport.(*http.Transport).Clone(), make(chan struct{})
		defer transport.CloseIdleConnections()
		dial := transport.DialContext
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			<-release
			return dial(ctx, network, address)
		}
		env.reopenClient(client.WithHTTPClient(&http.Client{Transport: transport}))
		env.enqueueStudent("checked first")
		env.requireAccepted(env.client.Sessions.EnqueueCreate(env.ctx, "sent at once", client.NewSession{Date: today}))
		env.advanceTime(time.Second)
		checkedErr := errorOf(env.client.Writes.Cancel(env.ctx, "checked first", client.Decision{}))
		sentErr := errorOf(env.client.Writes.Cancel(env.ctx, "sent at once", client.Decision{}))
		close(release)
		env.requireNoError(errors.Join(checkedErr, sentErr))
		env.advanceTime(time.Minute)
		requireEqual(env.testEnv, "canceled", env.status().Cancelled, 2)
		requireEqual(env.testEnv, "write requests", len(env.writeRequests()), 0)
	})
}

// tenantRecorder records the method and X-Tenant header of each request.
type tenantRecorder struct {
	http.RoundTripper
	mu       sync.Mutex
	requests []string
}

func (r *tenantRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	r.requests = append(r.requests, request.Method+":"+request.Header.Get("X-Tenant"))
	r.mu.Unlock()
	return r.RoundTripper.RoundTrip(request)
}

func TestHeader_RequiredByDocument(t *testing.T) {
	document := loadDocument(t, waqarSpecPath, "\n  /v1/students:\n",
		"\n  /v1/students:\n    parameters:\n      - {name: X-Tenant, in: header, required: true, schema: {type: string}}\n")
	runOnBothStores(t, func(env *storeEnv) {
		recorder := &tenantRecorder{RoundTripper: env.server.HTTPClient().Transport}
		options := []client.Option{client.WithSpec(document), client.WithHTTPClient(&http.Client{Transport: recorder})}
		env.reopenClient(append(options, client.WithoutDelivery())...)
		env.requireErrorIs(errorOf(env.client.Students.EnqueueCreate(env.ctx, "a", maryam)), client.ErrInvalid)
		for name, value := range map[string]string{"X-Other": "a\r\nb: c", "Idempotency-Key": "fixed", "Authorization": "Bearer other"} {
			_, err := env.client.Students.EnqueueCreate(env.ctx, "a", maryam, client.Header("X-Tenant", "option"), client.Header(name, value))
			env.requireErrorIs(err, client.ErrInvalid)
		}
		env.requireAccepted(env.client.Students.EnqueueCreate(env.ctx, "a", maryam, client.Header("x-tenant", "option")))

		env.reopenClient(append(options, client.WithHeader("X-Tenant", "client"))...)
		env.flush()
		env.createStudent("b", maryam, client.Delivered)
		env.requireAccepted(env.client.Send(env.ctx, client.Call{Op: "createStudent", Ref: "c", Body: []byte(`{"full_name":"C"}`), Header: map[string]string{"X-Tenant": "call"}}))
		requireEqual(env.testEnv, "requests", strings.Join(recorder.requests, " "), "GET:client POST:option POST:client POST:call")
		env.requireStudentCount(3)
	})
}

func TestNewError_MatchesSentinels(t *testing.T) {
	err := client.NewError("refused", client.ErrRejected, client.ErrAlreadyExists)
	if !errors.Is(err, client.ErrRejected) || !errors.Is(err, client.ErrAlreadyExists) || errors.Is(err, client.ErrUnknown) || !strings.Contains(err.Error(), "refused") {
		t.Fatalf("the error %q does not have exactly its text and sentinels", err)
	}
}
