package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/waqargo/waqar-go/client"
)

type gauges struct {
	writes, held, pauses, needsPerson    metric.Int64ObservableGauge
	oldestAge, unresolvedAge, nearestEnd metric.Float64ObservableGauge
}

// registerGauges calls observe whenever metrics are collected, until stop is called.
func registerGauges(meter metric.Meter, observe func(context.Context, metric.Observer, gauges) error) (stop func() error, err error) {
	newIntGauge := func(name, unit, description string) metric.Int64ObservableGauge {
		gauge, gaugeErr := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, gaugeErr)
		return gauge
	}
	newSecondsGauge := func(name, description string) metric.Float64ObservableGauge {
		gauge, gaugeErr := meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(description))
		err = errors.Join(err, gaugeErr)
		return gauge
	}
	g := gauges{
		writes:        newIntGauge("waqar.writes", "{write}", "Stored writes, by state."),
		held:          newIntGauge("waqar.writes.held", "{write}", "Writes in doubt that wait for the API key that sent them."),
		pauses:        newIntGauge("waqar.pauses", "{scope}", "Scopes whose delivery is paused, by reason."),
		needsPerson:   newIntGauge("waqar.needs_person", "", "1 if anything in the outbox needs an operator."),
		oldestAge:     newSecondsGauge("waqar.pending.oldest_age", "Age of the oldest pending write."),
		unresolvedAge: newSecondsGauge("waqar.unresolved.oldest_age", "Age of the oldest body that is kept because its write is pending, rejected or unknown."),
		nearestEnd:    newSecondsGauge("waqar.window.nearest_end", "Time until a write in doubt first becomes unknown."),
	}
	if err != nil {
		return nil, err
	}
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		return observe(ctx, o, g)
	}, g.writes, g.held, g.pauses, g.needsPerson, g.oldestAge, g.unresolvedAge, g.nearestEnd)
	if err != nil {
		return nil, err
	}
	return registration.Unregister, nil
}

// statusCounts is the sum of some outboxes' statuses.
type statusCounts struct {
	states                      map[client.State]int
	pauses                      map[client.Reason]int
	heldCount, needsPersonCount int
}

func (c *statusCounts) add(s client.Status, needsPerson bool) {
	if c.states == nil {
		c.states = map[client.State]int{}
		// Zeros are reported too, so that an alert clears with its cause.
		c.pauses = map[client.Reason]int{
			client.HoldRetryAfter: 0, client.HoldWrongSchool: 0,
			client.HoldQuota: 0, client.HoldPaused: 0, client.HoldNoKey: 0, client.HoldOutage: 0, client.HoldCredential: 0,
		}
	}
	for state, n := range map[client.State]int{
		client.Queued: s.Queued, client.Sending: s.Sending, client.Delivered: s.Delivered,
		client.Rejected: s.Rejected, client.Unknown: s.Unknown, client.Cancelled: s.Cancelled,
	} {
		c.states[state] += n
	}
	for _, pause := range s.Pauses {
		c.pauses[pause.Reason]++
	}
	c.heldCount += s.Held
	if needsPerson {
		c.needsPersonCount++
	}
}

func (g gauges) observeCounts(o metric.Observer, counts statusCounts, common attributes) {
	observe := func(gauge metric.Int64ObservableGauge, value int, extra ...attribute.KeyValue) {
		o.ObserveInt64(gauge, int64(value), metric.WithAttributes(common.with(extra...)...))
	}
	for state, n := range counts.states {
		observe(g.writes, n, attribute.String("waqar.state", state.String()))
	}
	for reason, n := range counts.pauses {
		observe(g.pauses, n, attribute.String("waqar.reason", string(reason)))
	}
	observe(g.held, counts.heldCount)
	observe(g.needsPerson, counts.needsPersonCount)
}

func (g gauges) observeStatus(o metric.Observer, s client.Status, common attributes) {
	var counts statusCounts
	counts.add(s, s.NeedsPerson())
	g.observeCounts(o, counts, common)

	observeAge := func(gauge metric.Float64ObservableGauge, oldest time.Time) {
		var age time.Duration
		if !oldest.IsZero() {
			age = max(s.At.Sub(oldest), 0)
		}
		o.ObserveFloat64(gauge, age.Seconds(), metric.WithAttributes(common...))
	}
	observeAge(g.oldestAge, s.OldestPending)
	observeAge(g.unresolvedAge, s.OldestUnresolved)
	// Here a zero would mean that the replay window has expired, so nothing is reported while no write is in doubt.
	if !s.NearestWindowEnd.IsZero() {
		o.ObserveFloat64(g.nearestEnd, max(s.NearestWindowEnd.Sub(s.At), 0).Seconds(), metric.WithAttributes(common...))
	}
}
