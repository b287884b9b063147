package telemetry

import (
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	schoolKey = attribute.Key("waqar.school")
	// otherSchools stands for the labels beyond the limit, as _OTHER does in OpenTelemetry's conventions.
	otherSchools = "_OTHER"
)

// WithSchoolLimit bounds the values of waqar.school in each metric to n labels and "_OTHER". The
// default is 100. Gauges name the first n schools of [client.Manager.Statuses], so those that need an
// operator come first; attempt metrics name the first n that send. Spans always have the label.
func WithSchoolLimit(n int) Option { return func(s *settings) { s.schoolLimit = n } }

// InstrumentManager is [Instrument] for all the schools of a manager. Collecting its gauges opens
// no school, so it omits waqar.pending.oldest_age, waqar.unresolved.oldest_age and waqar.window.nearest_end.
func InstrumentManager(options ...Option) client.ManagerOption {
	s, meter, observer, err := newInstruments(options)
	if err != nil {
		return client.WithManagerExtension(client.ManagerExtension{Start: func(*client.Manager) (func() error, error) { return nil, err }})
	}
	start := func(m *client.Manager) (func() error, error) {
		return registerGauges(meter, func(ctx context.Context, o metric.Observer, g gauges) error { return observeSchools(ctx, o, g, m, s) })
	}
	return client.WithManagerExtension(client.ManagerExtension{Observer: observer, Start: start})
}

func observeSchools(ctx context.Context, o metric.Observer, g gauges, m *client.Manager, s settings) error {
	var others statusCounts
	schoolCount := 0
	for school, err := range m.Statuses(ctx) {
		if err != nil {
			return err
		}
		schoolCount++
		if schoolCount > s.schoolLimit || school.Label == otherSchools {
			others.add(school.Status, school.NeedsPerson())
			continue
		}
		var counts statusCounts
		counts.add(school.Status, school.NeedsPerson())
		g.observeCounts(o, counts, s.common.withSchool(school.Label))
	}
	if others.states != nil {
		g.observeCounts(o, others, s.common.withSchool(otherSchools))
	}
	return nil
}

func validateSchoolLimit(limit int) error {
	if limit < 0 {
		return outbox.Invalid("WithSchoolLimit", fmt.Sprint("must not be negative, got ", limit))
	}
	return nil
}

// withSchool adds nothing for a client that has no label.
func (a attributes) withSchool(label string) attributes {
	if label == "" {
		return a
	}
	return a.with(schoolKey.String(label))
}

// labelLimiter admits the first limit labels that it is given.
type labelLimiter struct {
	limit    int
	mu       sync.Mutex
	admitted map[string]bool
}

func (l *labelLimiter) limitLabel(label string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if label != "" && !l.admitted[label] && len(l.admitted) >= l.limit {
		return otherSchools
	}
	l.admitted[label] = true
	return label
}
