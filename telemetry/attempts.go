package telemetry

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/waqargo/waqar-go/outbox"
)

const traceparent = "traceparent"

// attemptObserver is the [outbox.Observer].
type attemptObserver struct {
	tracer   trace.Tracer
	count    metric.Int64Counter
	duration metric.Float64Histogram
	common   attributes
	labels   *labelLimiter
}

func newAttemptObserver(tracer trace.Tracer, meter metric.Meter, s settings) (*attemptObserver, error) {
	count, countErr := meter.Int64Counter("waqar.attempts",
		metric.WithUnit("{attempt}"), metric.WithDescription("Write attempts."))
	duration, durationErr := meter.Float64Histogram("waqar.attempt.duration",
		metric.WithUnit("s"), metric.WithDescription("Duration of a write attempt."),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30))
	labels := &labelLimiter{limit: s.schoolLimit, admitted: map[string]bool{}}
	return &attemptObserver{tracer, count, duration, s.common, labels}, errors.Join(countErr, durationErr)
}

// Link returns only the traceparent, because trace state and baggage may contain sensitive data.
func (*attemptObserver) Link(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparent]
}

// Attempt starts a new trace linked to the caller's, which may have ended days earlier.
func (a *attemptObserver) Attempt(start outbox.AttemptStart) func(outbox.AttemptEnd) {
	attemptAttributes := a.common.with(attribute.String("waqar.operation", start.Operation),
		attribute.String("server.address", start.ServerAddress), attribute.Int("server.port", start.ServerPort))
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attemptAttributes.withSchool(start.School).with(
		attribute.Int64("waqar.write", int64(start.Write)),
		attribute.Int("waqar.attempt", start.Attempt),
		attribute.String("http.request.method", start.Method),
	)...)}
	callerCtx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparent: start.Link})
	if link := trace.LinkFromContext(callerCtx); link.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(link))
	}
	ctx, span := a.tracer.Start(context.Background(), "waqar "+start.Operation, options...)
	if start.SetTraceparent != nil {
		start.SetTraceparent(a.Link(ctx))
	}
	startTime := time.Now()

	return func(end outbox.AttemptEnd) {
		result := attributes{attribute.String("waqar.result", end.Result)}
		if end.Result != "applied" {
			result = append(result, attribute.String("error.type", errorTypeOf(end)))
			span.SetStatus(codes.Error, end.Result)
		}
		labels := metric.WithAttributes(attemptAttributes.withSchool(a.labels.limitLabel(start.School)).with(result...)...)
		a.duration.Record(ctx, time.Since(startTime).Seconds(), labels)
		a.count.Add(ctx, 1, labels)

		span.SetAttributes(result...)
		if end.Status != 0 {
			span.SetAttributes(attribute.Int("http.response.status_code", end.Status))
		}
		span.End()
	}
}

// errorTypeOf follows the HTTP conventions: the status of an error response, or else a fixed identifier.
func errorTypeOf(end outbox.AttemptEnd) string {
	if end.Status >= http.StatusBadRequest {
		return strconv.Itoa(end.Status)
	}
	return end.Result
}
