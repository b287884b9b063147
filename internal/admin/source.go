package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/waqargo/waqar-go/client"
)

// ErrNoSuchSchool is what [Source.Open] returns for a label that has no outbox.
var ErrNoSuchSchool = errors.New("no outbox has this label")

// Source gives each of many concurrent callers a target of its own.
type Source struct {
	// Open returns the target of a school, and a function to call after its last use. It creates no outbox.
	Open func(ctx context.Context, label string) (target *Target, release func(), err error)
	// ListSchools returns every school, those that need an operator first. It is nil if there is only
	// one outbox, and Open then ignores its label.
	ListSchools func(ctx context.Context) ([]client.SchoolStatus, error)
}

// NewClientSource returns the source of one client, which it never closes.
func NewClientSource(c *client.Client) Source {
	return Source{Open: func(context.Context, string) (*Target, func(), error) { return NewTarget(c), func() {}, nil }}
}

// NewSource is [NewClientSource] for the client of t, which must be a local target.
func (t *Target) NewSource() Source { return NewClientSource(t.local.Client) }

// NewManagerSource returns the source of a manager's schools, except the removed ones.
func NewManagerSource(m *client.Manager) Source {
	listSchools := func(ctx context.Context) (schools []client.SchoolStatus, err error) {
		for school, err := range m.Statuses(ctx) {
			if err != nil {
				return nil, err
			}
			if !school.IsRemoved {
				schools = append(schools, school)
			}
		}
		return schools, nil
	}
	open := func(ctx context.Context, label string) (*Target, func(), error) {
		// Manager.Client would create a missing outbox, and add a removed school again.
		schools, err := listSchools(ctx)
		if err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(schools, func(s client.SchoolStatus) bool { return s.Label == label }) {
			return nil, nil, ErrNoSuchSchool
		}
		c, err := m.Client(ctx, label)
		if err != nil {
			return nil, nil, err
		}
		return NewTarget(c), func() {}, nil
	}
	return Source{Open: open, ListSchools: listSchools}
}
