// Package telemetry reports a client's writes to OpenTelemetry, and serves readiness probes.
//
//	c, err := client.Open(baseURL, apiKey, "waqar.db", telemetry.Instrument())
//
// Nothing that it exports contains a key, a ref, a path, a body or the server's text.
package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/waqargo/waqar-go/client"
)

const scopeName = "github.com/waqargo/waqar-go/telemetry"

// Option configures [Instrument] or [InstrumentManager].
type Option func(*settings)

type settings struct {
	tracers     trace.TracerProvider
	meters      metric.MeterProvider
	common      attributes
	schoolLimit int
}

// WithTracerProvider replaces the global tracer provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(s *settings) { s.tracers = p } }

// WithMeterProvider replaces the global meter provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(s *settings) { s.meters = p } }

// WithAttributes adds attributes to every span and measurement. Clients that share a meter
// provider need different ones, such as the school's name, or their gauges overwrite each other.
func WithAttributes(extra ...attribute.KeyValue) Option {
	return func(s *settings) { s.common = s.common.with(extra...) }
}

// Instrument returns the client option that records a span for each attempt at a write, and
// metrics of the attempts and of the outbox. For a [client.Manager], use [InstrumentManager].
func Instrument(options ...Option) client.Option {
	s, meter, observer, err := newInstruments(options)
	if err != nil {
		return client.WithExtension(client.Extension{Start: func(*client.Client) (func() error, error) { return nil, err }})
	}
	start := func(c *client.Client) (func() error, error) {
		return registerGauges(meter, func(ctx context.Context, o metric.Observer, g gauges) error {
			status, err := c.Writes.Status(ctx)
			if err == nil {
				g.observeStatus(o, status, s.common.withSchool(status.School))
			}
			return err
		})
	}
	return client.WithExtension(client.Extension{Observer: observer, Start: start})
}

func newInstruments(options []Option) (settings, metric.Meter, *attemptObserver, error) {
	s := settings{tracers: otel.GetTracerProvider(), meters: otel.GetMeterProvider(), schoolLimit: 100}
	for _, option := range options {
		option(&s)
	}
	meter := s.meters.Meter(scopeName)
	observer, err := newAttemptObserver(s.tracers.Tracer(scopeName), meter, s)
	return s, meter, observer, errors.Join(err, validateSchoolLimit(s.schoolLimit))
}

type attributes []attribute.KeyValue

func (a attributes) with(extra ...attribute.KeyValue) attributes { return slices.Concat(a, extra) }
