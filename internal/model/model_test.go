package model

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/failpoint"
	"github.com/waqargo/waqar-go/internal/pgtest"
	"github.com/waqargo/waqar-go/internal/torture/snapshot"
	"github.com/waqargo/waqar-go/outbox"
)

var seeds = flag.Uint64("seeds", 9, "runs for each profile on bbolt; PostgreSQL gets a third as many")

const (
	stepCount = 150
	latency   = 20 * time.Millisecond
	day       = 24 * time.Hour

	initialFaultRate = 0.4
)

// variant selects the faults that cannot share a run.
type variant string

const (
	// intactOutbox keeps the outbox for the whole run.
	intactOutbox variant = "intact"
	// stateLoss erases the outbox, and puts back old copies.
	stateLoss variant = "stateloss"
	// writeOnlyKey has API keys that may not read, so that no lookup can mask a faulty replay.
	writeOnlyKey variant = "writeonly"
)

func chooseVariant(seed uint64) variant {
	return []variant{intactOutbox, stateLoss, writeOnlyKey}[seed%3]
}

func TestMain(m *testing.M) {
	failpoint.VerifyEdits, failpoint.Hook = true, reachFailpoint
	os.Exit(pgtest.Main(m))
}

func TestModel(t *testing.T) {
	seedCount := *seeds
	if testing.Short() {
		seedCount = min(seedCount, 4)
	}
	for store, runs := range map[string]uint64{"bbolt": seedCount, "postgres": max(seedCount/3, 1)} {
		for _, profile := range []string{client.ProfileWaqar, client.ProfileAPI360} {
			for seed := range runs {
				t.Run(fmt.Sprintf("%s/%s/%s/seed=%d", store, profile, chooseVariant(seed), seed), func(t *testing.T) {
					path := filepath.Join(t.TempDir(), "waqar.db")
					open, storage := newBoltOpener(path), snapshot.Store(snapshot.File(path))
					if store == "postgres" {
						url := pgtest.URL(t)
						open, storage = newPostgresOpener(url), snapshot.Postgres(url)
					}
					synctest.Test(t, func(t *testing.T) { newScenario(t, profile, seed, open, storage).runSteps() })
				})
			}
		}
	}
}

// scenario is one seeded run. The seed determines the steps; the scheduler still varies the interleaving.
type scenario struct {
	*testing.T
	ctx         context.Context
	random      *rand.Rand
	profile     string
	variant     variant
	window      time.Duration
	srv         *waqartest.Server
	faults      *faultSource
	otherSchool *waqartest.School

	openStore storeOpener
	client    *client.Client
	crash     *crash
	storage   snapshot.Store
	savedCopy *savedCopy
	// unrecorded holds the periods whose responses the outbox may lack: crashes, outages, and the time since a restored backup.
	unrecorded  []timeRange
	apiKeys     [2]string
	clockOffset atomic.Int64
	isDraining  bool
	// encryptionKeys is nil if the outbox is not encrypted. The first key wraps.
	encryptionKeys []string

	writes             []*write
	students, sessions []*write
}

func newScenario(t *testing.T, profile string, seed uint64, open storeOpener, storage snapshot.Store) *scenario {
	r := &scenario{T: t, ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 1)), profile: profile, variant: chooseVariant(seed),
		window: 7 * day, openStore: open, storage: storage}
	envelopes := waqartest.Envelopes()
	envelope, usesHTTP2 := envelopes[(seed+seed/6)%uint64(len(envelopes))], seed/2%2 == 1
	t.Logf("envelope %s, HTTP/2 %t", envelope, usesHTTP2)
	options := []waqartest.Option{waqartest.InMemory(), waqartest.KeysPerAPIKey(), waqartest.Latency(latency), waqartest.PageSize(5),
		waqartest.ErrorEnvelope(envelope), waqartest.ClockSkew(time.Duration(r.random.IntN(7)-3) * time.Hour)}
	if r.usesGateway() {
		options, r.window = append(options, waqartest.API360()), day
	}
	if usesHTTP2 {
		options = append(options, waqartest.HTTP2())
	}
	r.srv = waqartest.Start(t, options...)
	// Without a timeout, an idle HTTP/2 connection is pinged through every simulated week.
	r.srv.HTTPClient().Transport.(*http.Transport).IdleConnTimeout = time.Minute
	r.apiKeys, r.otherSchool = [2]string{r.srv.APIKey, "second-key"}, r.srv.AddSchool("other")
	r.grantKeys()
	r.faults = &faultSource{random: rand.New(rand.NewPCG(seed, 2)), usesGateway: r.usesGateway(), mayRead: r.variant != writeOnlyKey, rate: initialFaultRate}
	if usesHTTP2 {
		r.faults.sendGoAway = r.srv.GoAway
	}
	if r.variant == stateLoss { // a restored backup repeats the requests that were rejected since
		r.faults.rejected = map[string]waqartest.Fault{}
	}
	r.srv.InjectFunc(r.faults.chooseFault)
	if seed%2 == 0 {
		r.encryptionKeys = newEncryptionKeys()
	}
	r.openClient()
	t.Cleanup(func() { _ = r.client.Close() })
	return r
}

func (r *scenario) usesGateway() bool { return r.profile == client.ProfileAPI360 }

func (r *scenario) requireNoError(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *scenario) wallClock() time.Time { return time.Now().Add(time.Duration(r.clockOffset.Load())) }

func (r *scenario) grantKeys() {
	for _, key := range r.apiKeys {
		if r.variant == writeOnlyKey {
			r.srv.SetScopes(key, "students:write", "sessions:write", "attendance:write", "recitations:write")
		} else {
			r.srv.AddKey(key)
		}
	}
}

// recordInterruption notes that the responses in flight now will not be recorded.
func (r *scenario) recordInterruption() {
	r.unrecorded = append(r.unrecorded, timeRange{r.srv.Now().Add(-latency), r.srv.Now().Add(latency)})
}

func (r *scenario) openClient() { r.openClientWithKey(r.apiKeys[0]) }

func (r *scenario) openClientWithKey(apiKey string) {
	r.crash = new(crash)
	store, err := r.openStore(r.crash, r.wallClock)
	r.requireNoError(err)
	r.client, err = client.OpenStore(r.srv.URL, apiKey, store, append(r.rotateEncryptionKeys(), client.WithProfile(r.profile), client.WithConcurrency(4),
		client.WithHTTPClient(r.srv.HTTPClient()), client.WithWallClock(r.wallClock), client.WithLogger(slog.New(slog.DiscardHandler)))...)
	r.requireNoError(err)
}

func (r *scenario) runSteps() {
	for range stepCount {
		n := r.random.IntN(100)
		switch {
		case r.variant == stateLoss && n < 3 && r.savedCopy == nil:
			r.saveCopy()
		case r.variant == stateLoss && n < 5:
			r.loseState()
		case n < 49:
			r.submitWrite(r.generateWrite())
		case n < 50:
			r.useOtherSchoolKey()
		case n < 55:
			r.resubmitWrite()
		case n < 75:
			time.Sleep(time.Duration(r.random.ExpFloat64() * float64(300*time.Millisecond)))
		case n < 78:
			time.Sleep(time.Duration(r.random.IntN(5)) * time.Minute)
		case n < 83:
			r.randomizeFaults()
		case n < 94:
			r.restartClient()
		default:
			r.applyOperatorDecisions()
		}
	}
	r.drainOutbox()
	r.checkRequests()
	r.checkOrder()
	r.checkErasure()
}

func (r *scenario) randomizeFaults() {
	r.clearFaults()
	r.faults.setRate(r.random.Float64() * 0.7)
	switch r.random.IntN(5) {
	case 0:
		r.recordInterruption()
		r.srv.Offline()
	case 1:
		r.srv.RevokeKey(r.apiKeys[0])
	}
}

func (r *scenario) clearFaults() {
	r.faults.setRate(0)
	r.requireNoError(r.srv.Online())
	r.grantKeys()
}

// restartClient closes or crashes the client, and reopens it: possibly much later, with a clock offset or
// with another API key.
func (r *scenario) restartClient() {
	var unacknowledged *write
	if r.random.IntN(3) == 0 {
		r.requireNoError(r.client.Close())
	} else {
		unacknowledged = r.generateWrite()
		r.interruptRekey()
		r.recordInterruption()
		r.crash.arm(r.random.IntN(2) == 0)
		if _, err := unacknowledged.enqueue(); err == nil {
			r.Fatal("LOSS: a write was acknowledged although its commit failed")
		}
		_ = r.client.Close()
	}
	switch r.random.IntN(10) {
	case 0, 1:
		time.Sleep(r.window + time.Duration(r.random.IntN(120)-60)*time.Minute)
	case 2:
		time.Sleep(r.window / 2)
	case 3:
		r.clockOffset.Store(int64(time.Duration(r.random.IntN(3)-1) * 365 * day))
	case 4:
		// Only the server's clock advances, after every stalled request has completed.
		time.Sleep(maxStall + time.Second)
		r.srv.Advance(r.window + time.Hour)
	case 5:
		r.apiKeys[0], r.apiKeys[1] = r.apiKeys[1], r.apiKeys[0]
		r.discardBackup()
	}
	r.openClient()
	r.checkStates()
	if unacknowledged != nil {
		r.submitWrite(unacknowledged)
	}
}

// drainOutbox stops the faults, and applies operator decisions until Flush succeeds.
func (r *scenario) drainOutbox() {
	r.clearFaults()
	r.isDraining = true
	defer func() { r.isDraining = false }()
	var err error
	for range 2*len(r.writes) + 1 {
		ctx, cancel := context.WithTimeout(r.ctx, 3*time.Hour)
		err = r.client.Flush(ctx)
		cancel()
		if err == nil {
			r.checkStates()
			return
		}
		needsOperator := isOneOf(err, client.ErrNeedsPerson, client.ErrAuth) && !isOneOf(err, context.DeadlineExceeded)
		if !needsOperator && !r.hasSavedAuthError() {
			break
		}
		r.applyOperatorDecisions()
	}
	for receipt, err := range r.client.Writes.List(r.ctx, outbox.Queued, outbox.Sending, outbox.Rejected, outbox.Unknown) {
		r.requireNoError(err)
		r.Logf("%s is %v: %v; last problem %+v", receipt.Ref, receipt.State, receipt.Hold, receipt.Problem)
	}
	r.Fatalf("STALL: Flush failed after all faults stopped: %v", err)
}
