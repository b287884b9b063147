package telemetry_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/outbox/bolt"
	"github.com/waqargo/waqar-go/telemetry"
)

// headerRecorder keeps the headers of the last write request.
type headerRecorder struct {
	http.RoundTripper
	header http.Header
}

func (r *headerRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		r.header = request.Header.Clone()
	}
	return r.RoundTripper.RoundTrip(request)
}

func (env *testEnv) startManager(httpClient *http.Client, schoolLimit int) *client.Manager {
	db, err := bolt.OpenDirectory(env.TempDir())
	env.requireNoError(err)
	m, err := client.NewManager(db, func(_ context.Context, label string) (client.SchoolConfig, error) {
		return client.SchoolConfig{BaseURL: env.server.URL, APIKey: env.server.AddSchool(label).APIKey}, nil
	}, client.WithHTTPClient(httpClient), client.WithLogger(slog.New(slog.DiscardHandler)), telemetry.InstrumentManager(
		telemetry.WithTracerProvider(env.tracers), telemetry.WithMeterProvider(env.meters), telemetry.WithSchoolLimit(schoolLimit)))
	env.requireNoError(err)
	env.Cleanup(func() { env.requireNoError(m.Close()) })
	return m
}

func (env *testEnv) enqueueInSchool(m *client.Manager, label string) {
	c, err := m.Client(env.Context(), label)
	env.requireNoError(err)
	env.enqueue(env.Context(), c, "sis:1")
}

func TestInstrumentManager_FollowsConventions(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		recorder := &headerRecorder{RoundTripper: env.server.HTTPClient().Transport}
		env.server.Inject(waqartest.Status(422))
		env.enqueueInSchool(env.startManager(&http.Client{Transport: recorder}, 0), "north")

		span := env.spans.GetSpans()[0]
		base, err := url.Parse(env.server.URL)
		env.requireNoError(err)
		set := attribute.NewSet(span.Attributes...)
		for key, expected := range map[attribute.Key]string{"error.type": "422", "server.address": base.Hostname(), "waqar.school": "north"} {
			if got, _ := set.Value(key); got.AsString() != expected {
				env.Errorf("%s is %q, expected %q", key, got.AsString(), expected)
			}
		}
		expected := fmt.Sprintf("00-%s-%s-", span.SpanContext.TraceID(), span.SpanContext.SpanID())
		if got := recorder.header.Get("traceparent"); !strings.HasPrefix(got, expected) {
			env.Errorf("traceparent is %q, expected the attempt's span %q", got, expected)
		}
		if got := recorder.header.Get("User-Agent"); !strings.HasPrefix(got, "waqar-go/") {
			env.Errorf("User-Agent is %q, expected a version", got)
		}
	})
}

func TestInstrumentManager_BoundsSchoolLabels(t *testing.T) {
	runWithFakeClock(t, func(env *testEnv) {
		m := env.startManager(env.server.HTTPClient(), 2)
		for _, label := range []string{"a", "b", "c", "d"} {
			env.enqueueInSchool(m, label)
		}
		env.server.Inject(waqartest.Status(422))
		env.enqueueInSchool(m, "stuck")
		env.checkMetrics(map[string]float64{
			"waqar.needs_person stuck": 1, "waqar.writes stuck rejected": 1, "waqar.writes a delivered": 1,
			"waqar.needs_person _OTHER": 0, "waqar.writes _OTHER delivered": 3,
			"waqar.attempts createStudent applied a": 1, "waqar.attempts createStudent applied b": 1, "waqar.attempts createStudent applied _OTHER": 2,
		}, "waqar.writes b delivered", "waqar.attempts createStudent applied c")
	})
}
