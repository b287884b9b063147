package client

import (
	"fmt"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/outbox"
)

// ManagerOption configures a [Manager]. Every [Option] is one, and applies to each school.
type ManagerOption interface{ applyToManager(*managerSettings) }

type managerSettings struct {
	concurrency              int
	idleTimeout, openTimeout time.Duration
	schoolOptions            []Option
	startFuncs               []func(*Manager) (func() error, error)
}

type managerOption func(*managerSettings)

func (o managerOption) applyToManager(s *managerSettings) { o(s) }

func (o Option) applyToManager(s *managerSettings) { s.schoolOptions = append(s.schoolOptions, o) }

// newManagerSettings returns the manager's own settings, and the validated ones common to its schools.
func newManagerSettings(options []ManagerOption) (own managerSettings, common *settings, err error) {
	own = managerSettings{concurrency: 256, idleTimeout: 10 * time.Second, openTimeout: 30 * time.Second}
	for _, option := range options {
		option.applyToManager(&own)
	}
	// The URL and the API key are each school's, and only a passive client may lack them.
	var isPassive bool
	skipSchoolChecks := func(s *settings) { isPassive, s.engineConfig.Passive = s.engineConfig.Passive, true }
	common, err = newSettings("", "", slices.Concat(own.schoolOptions, []Option{skipSchoolChecks}))
	switch {
	case err != nil:
		return own, nil, err
	case own.concurrency < 1:
		return own, nil, outbox.Invalid("WithTotalConcurrency", fmt.Sprint("must be positive, got ", own.concurrency))
	case own.idleTimeout <= 0:
		return own, nil, outbox.Invalid("WithIdleTimeout", fmt.Sprint("must be positive, got ", own.idleTimeout))
	case own.openTimeout <= 0:
		return own, nil, outbox.Invalid("WithOpenTimeout", fmt.Sprint("must be positive, got ", own.openTimeout))
	case common.engineConfig.School != "":
		return own, nil, outbox.Invalid("WithSchool", "does not apply to a manager, which uses each school's label")
	}
	common.engineConfig.Passive = isPassive
	return own, common, nil
}

// WithTotalConcurrency limits the requests in flight of all schools together. The default is 256.
// Backlogs share three quarters of it equally; the rest is kept for waiting callers and for schools
// with no request in flight. [WithConcurrency] still limits each school.
func WithTotalConcurrency(n int) ManagerOption {
	return managerOption(func(s *managerSettings) { s.concurrency = n })
}

// WithIdleTimeout sets how long a school has nothing to do before its goroutines end and its file is
// closed. The default is 10 s. A shorter timeout reopens files more often.
func WithIdleTimeout(d time.Duration) ManagerOption {
	return managerOption(func(s *managerSettings) { s.idleTimeout = d })
}

// WithOpenTimeout limits one call of getSchoolConfig, and the opening of one school's outbox. The
// default is 30 s. After it the school's status shows an error, and the manager tries again.
func WithOpenTimeout(d time.Duration) ManagerOption {
	return managerOption(func(s *managerSettings) { s.openTimeout = d })
}

// ManagerExtension is how package telemetry attaches to a manager. Either field may be nil.
type ManagerExtension struct {
	// Observer receives the attempts of every school.
	Observer outbox.Observer
	// Start is called once the manager is running, and the function that it returns on Close.
	Start func(*Manager) (stop func() error, err error)
}

// WithManagerExtension attaches a [ManagerExtension]. By default there is none.
func WithManagerExtension(e ManagerExtension) ManagerOption {
	return managerOption(func(s *managerSettings) {
		s.schoolOptions = append(s.schoolOptions, WithExtension(Extension{Observer: e.Observer}))
		if e.Start != nil {
			s.startFuncs = append(s.startFuncs, e.Start)
		}
	})
}
