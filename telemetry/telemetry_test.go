package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/telemetry"
)

// testEnv holds a simulator, an outbox file, and in-memory span and metric exporters.
type testEnv struct {
	*testing.T
	server  *waqartest.Server
	path    string
	spans   *tracetest.InMemoryExporter
	tracers *sdktrace.TracerProvider
	reader  *sdkmetric.ManualReader
	meters  *sdkmetric.MeterProvider
}

func runWithFakeClock(t *testing.T, test func(env *testEnv), options ...waqartest.Option) {
	synctest.Test(t, func(t *testing.T) {
		env := &testEnv{T: t, path: filepath.Join(t.TempDir(), "waqar.db"), spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
		env.server = waqartest.Start(t, append(options, waqartest.InMemory())...)
		env.tracers = sdktrace.NewTracerProvider(sdktrace.WithSyncer(env.spans))
		env.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(env.reader))
		test(env)
	})
}

func (env *testEnv) requireNoError(err error) {
	env.Helper()
	if err != nil {
		env.Fatal(err)
	}
}

func (env *testEnv) instrument(common ...attribute.KeyValue) client.Option {
	return telemetry.Instrument(telemetry.WithTracerProvider(env.tracers), telemetry.WithMeterProvider(env.meters), telemetry.WithAttributes(common...))
}

func (env *testEnv) openClient(options ...client.Option) *client.Client {
	env.Helper()
	defaults := []client.Option{env.instrument(), client.WithHTTPClient(env.server.HTTPClient()), client.WithLogger(slog.New(slog.DiscardHandler))}
	c, err := client.Open(env.server.URL, env.server.APIKey, env.path, append(defaults, options...)...)
	env.requireNoError(err)
	env.Cleanup(func() { env.requireNoError(c.Close()) })
	return c
}

func (env *testEnv) enqueue(ctx context.Context, c *client.Client, ref string) {
	env.Helper()
	_, err := c.Students.EnqueueCreate(ctx, ref, client.NewStudent{FullName: "مريم"})
	env.requireNoError(err)
	synctest.Wait()
}

func (env *testEnv) collect() (all metricdata.ResourceMetrics) {
	env.Helper()
	env.requireNoError(env.reader.Collect(env.Context(), &all))
	return all
}

// isConventional selects the attributes that TestInstrumentManager_FollowsConventions checks.
func isConventional(kv attribute.KeyValue) bool {
	return kv.Key == "error.type" || kv.Key == "server.address" || kv.Key == "server.port"
}

// readMetrics returns each data point, keyed by metric name and attribute values. For a histogram
// it returns the sum.
func (env *testEnv) readMetrics() map[string]float64 {
	values := map[string]float64{}
	for _, scope := range env.collect().ScopeMetrics {
		for _, m := range scope.Metrics {
			addPoint := func(set attribute.Set, value float64) {
				name := m.Name
				for _, kv := range set.ToSlice() {
					if !isConventional(kv) {
						name += " " + kv.Value.AsString()
					}
				}
				values[name] = value
			}
			var counts []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Gauge[int64]:
				counts = data.DataPoints
			case metricdata.Sum[int64]:
				counts = data.DataPoints
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					addPoint(p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					addPoint(p.Attributes, p.Sum)
				}
			}
			for _, p := range counts {
				addPoint(p.Attributes, float64(p.Value))
			}
		}
	}
	return values
}

func (env *testEnv) checkMetrics(expected map[string]float64, absent ...string) {
	env.Helper()
	got := env.readMetrics()
	for name, value := range expected {
		if actual, found := got[name]; !found || actual != value {
			env.Errorf("%s = %v (reported: %t), expected %v", name, actual, found, value)
		}
	}
	for _, name := range absent {
		if actual, found := got[name]; found {
			env.Errorf("%s = %v, expected no value", name, actual)
		}
	}
}

func TestSpans_LinkToCallerAcrossRestart(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		env.server.Inject(waqartest.LoseAnswer())
		c := env.openClient()
		ctx, caller := env.tracers.Tracer("app").Start(env.Context(), "enrol")
		env.enqueue(ctx, c, "sis:1")
		env.requireNoError(c.Close())
		c = env.openClient()
		env.requireNoError(c.Flush(env.Context()))
		env.enqueue(env.Context(), c, "sis:2")

		var got []string
		for _, span := range env.spans.GetSpans() {
			linked := len(span.Links) == 1 && span.Links[0].SpanContext.Equal(caller.SpanContext().WithRemote(true))
			set := attribute.NewSet(slices.DeleteFunc(span.Attributes, isConventional)...)
			got = append(got, fmt.Sprintf("%s %s links=%d/%t %s", span.Name, span.Status.Code, len(span.Links), linked, set.Encoded(attribute.DefaultEncoder())))
		}
		expected := []string{
			"waqar createStudent Error links=1/true http.request.method=POST,waqar.attempt=1,waqar.operation=createStudent,waqar.result=in_doubt,waqar.write=1",
			"waqar createStudent Unset links=1/true http.request.method=POST,http.response.status_code=201,waqar.attempt=2,waqar.operation=createStudent,waqar.result=applied,waqar.write=1",
			"waqar createStudent Unset links=0/false http.request.method=POST,http.response.status_code=201,waqar.attempt=1,waqar.operation=createStudent,waqar.result=applied,waqar.write=3",
		}
		if !slices.Equal(got, expected) || env.server.Counts().Applied != 2 {
			env.Errorf("%d applied, with the spans:\n%s", env.server.Counts().Applied, strings.Join(got, "\n"))
		}
	})
}

func TestMetrics_InDoubtWritesAndKeyRotation(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		c := env.openClient()
		env.checkMetrics(map[string]float64{"waqar.writes queued": 0, "waqar.pending.oldest_age": 0, "waqar.pauses outage": 0}, "waqar.window.nearest_end")

		env.server.Inject(waqartest.Stall(2*time.Second), waqartest.Status(422), waqartest.Status(502).AfterApplying().RetryAfter("7200"))
		for _, ref := range []string{"slow", "refused", "in-doubt"} {
			env.enqueue(env.Context(), c, ref)
		}
		time.Sleep(time.Minute)
		env.checkMetrics(map[string]float64{
			"waqar.writes delivered": 1, "waqar.writes rejected": 1, "waqar.writes sending": 1, "waqar.writes unknown": 0, "waqar.needs_person": 1,
			"waqar.attempts createStudent applied": 1, "waqar.attempts createStudent refused": 1, "waqar.attempts createStudent in_doubt": 1,
			"waqar.attempt.duration createStudent applied": 2,
			"waqar.writes.held":                            0,
			"waqar.pending.oldest_age":                     60,
			"waqar.unresolved.oldest_age":                  60,
		})
		usable := 7*24*time.Hour - time.Hour - time.Minute
		if remaining := env.readMetrics()["waqar.window.nearest_end"]; remaining > usable.Seconds() || remaining < usable.Seconds()-5 {
			env.Errorf("the nearest window ends in %v s, expected about %v", remaining, usable.Seconds())
		}

		env.requireNoError(c.Close())
		env.checkMetrics(nil, "waqar.writes sending", "waqar.pending.oldest_age")
		c = env.openClient(client.WithCredentials(func(context.Context, string) (string, error) { return "not-yet-valid", nil }))
		env.enqueue(env.Context(), c, "paused")
		env.checkMetrics(map[string]float64{"waqar.writes.held": 1, "waqar.writes queued": 1, "waqar.pauses credential": 1, "waqar.pauses paused": 1})

		env.requireNoError(c.Close())
		c = env.openClient()
		_, err := c.Writes.Cancel(env.Context(), "refused", client.Decision{})
		env.requireNoError(errors.Join(err, c.Flush(env.Context())))
		env.checkMetrics(map[string]float64{
			"waqar.writes delivered": 3, "waqar.writes cancelled": 1, "waqar.needs_person": 0,
			"waqar.writes.held": 0, "waqar.pauses paused": 0, "waqar.pending.oldest_age": 0,
		}, "waqar.window.nearest_end")
	})
}

func TestMetrics_SharedProvider(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		north := env.openClient(env.instrument(attribute.String("school", "north")))
		env.path += "2"
		env.openClient(env.instrument(attribute.String("school", "south")))
		env.enqueue(env.Context(), north, "sis:1")
		env.checkMetrics(map[string]float64{"waqar.writes north delivered": 1, "waqar.writes south delivered": 0, "waqar.attempts north createStudent applied": 1})
	})
}

func TestInstrument_ExportsNoKeyRefOrName(t *testing.T) {
	const apiKey, ref, name, baggageValue = "marker-api-key", "marker-ref", "marker-مريم", "marker-baggage"
	runWithFakeClock(t, func(env *testEnv) {
		member, err := baggage.NewMember("child", baggageValue)
		env.requireNoError(err)
		bag, err := baggage.New(member)
		env.requireNoError(err)
		state, err := trace.ParseTraceState("child=" + baggageValue)
		env.requireNoError(err)
		ctx := trace.ContextWithSpanContext(baggage.ContextWithBaggage(env.Context(), bag),
			trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceState: state}))

		c := env.openClient()
		statuses := []int{200, 400, 401, 403, 404, 409, 422, 429, 500}
		for _, status := range statuses {
			env.server.Inject(waqartest.Echo(status))
			_, _ = c.Students.Create(ctx, fmt.Sprint(ref, status), client.NewStudent{FullName: name})
			_ = c.Flush(ctx) // some are rejected, on purpose
		}
		student, err := c.Students.Create(ctx, ref, client.NewStudent{FullName: name})
		env.requireNoError(err)
		env.server.Inject(waqartest.Echo(503).RetryAfter("3600"))
		_, err = c.Students.EnqueueUpdate(ctx, student.ID, client.StudentPatch{Notes: client.Set(name)})
		env.requireNoError(err)
		time.Sleep(time.Minute)

		spans, err := json.Marshal(env.spans.GetSpans())
		env.requireNoError(err)
		metrics, err := json.Marshal(env.collect())
		env.requireNoError(err)
		exported := string(spans) + string(metrics)
		secrets, writes := []string{apiKey, ref, name, baggageValue, student.ID.String()}, 0
		for _, request := range env.server.Requests() {
			if request.IsWrite() {
				secrets, writes = append(secrets, request.Key), writes+1
			}
		}
		for _, secret := range secrets {
			if strings.Contains(exported, secret) {
				env.Errorf("the telemetry contains %q", secret)
			}
		}
		// Guard against a vacuous pass: the export must contain every attempt.
		if env.server.Counts().Faulted != len(statuses)+1 || len(env.spans.GetSpans()) != writes ||
			!strings.Contains(string(spans), `"denied"`) || !strings.Contains(string(metrics), `"throttled"`) {
			env.Errorf("%d spans for %d writes, in: %s", len(env.spans.GetSpans()), writes, exported)
		}
	}, waqartest.APIKey(apiKey))
}

func TestReadiness_DependsOnlyOnStore(t *testing.T) {
	srv := waqartest.Start(t)
	srv.Offline()
	c, err := client.Open(srv.URL, srv.APIKey, filepath.Join(t.TempDir(), "waqar.db"), client.WithMaxPendingBytes(1000))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	service := httptest.NewServer(telemetry.Readiness(c))
	defer service.Close()
	checkProbe := func(status int, text string) {
		t.Helper()
		resp, err := service.Client().Get(service.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		body, _ := io.ReadAll(resp.Body)
		if resp.StatusCode != status || string(body) != text+"\n" {
			t.Errorf("the probe got %d %q, expected %d %q", resp.StatusCode, body, status, text)
		}
	}
	enqueue := func(name string) {
		t.Helper()
		if _, err := c.Students.EnqueueCreate(t.Context(), name, client.NewStudent{FullName: name}); err != nil {
			t.Fatal(err)
		}
	}

	enqueue("first")
	checkProbe(http.StatusOK, "ready")
	enqueue(strings.Repeat("n", 250))
	checkProbe(http.StatusServiceUnavailable, "not ready: the outbox is full")
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	checkProbe(http.StatusServiceUnavailable, "not ready: the outbox is closed")
}
