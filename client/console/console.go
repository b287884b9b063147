// Package console is a web console for a school's support staff, in English and Arabic. It shows
// what is stuck and why, and applies an operator's decisions.
//
//	handler, err := console.New(console.ForManager(manager), console.Config{Authorize: authorize})
//	mux.Handle("/support/waqar/", handler)
//
// Mount it at any path that ends with a slash, with or without [http.StripPrefix]. It keeps no state,
// so replicas need no session affinity. [Listen] serves it on loopback instead, with its own sign-in.
package console

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// Permission is something that a user may do in one school.
type Permission uint8

// Every page needs View. Correcting a write needs all three.
const (
	View       Permission = iota + 1 // see counts, causes, refs, server ids and histories
	ViewBodies                       // see bodies, the server's messages and Waqar's records: children's data
	Act                              // retry, cancel, resolve, bind, stop, pause and unpause
)

// User is the sender of a request.
type User struct {
	// Name is shown in the page, and recorded in the history with each decision. It is required.
	Name string
	// Can reports whether the user has a permission in a school. For [ForClient], school is the label
	// of [client.WithSchool], or "". The list of schools calls it for every school, so it should not
	// do I/O. Nil denies everything.
	Can func(school string, permission Permission) bool
}

// ErrNotSignedIn is what [Config.Authorize] returns for a request without valid credentials.
var ErrNotSignedIn = errors.New("the user is not signed in")

// Config configures a console.
type Config struct {
	// Authorize is called once for each request for a page, and is required by [New]. After an error
	// nothing is shown or changed: [ErrNotSignedIn] gives 401, and any other error 503.
	Authorize func(*http.Request) (User, error)
	// Location is the time zone of the pages. The default is [time.Local].
	Location *time.Location
	// RefreshInterval is the time between automatic refreshes of a page. The default is 10 s.
	RefreshInterval time.Duration
	// Logger receives the causes of 503 responses. The default is [slog.Default].
	Logger *slog.Logger
}

// Source is the outboxes that a console shows. Use [ForClient] or [ForManager].
type Source = admin.Source

// ForClient shows one school. The console does not close c.
func ForClient(c *client.Client) Source { return admin.NewClientSource(c) }

// ForManager shows every school of m that is not removed. The console creates no outbox, and does
// not close m.
func ForManager(m *client.Manager) Source { return admin.NewManagerSource(m) }

// New returns the console's handler. It fails without config.Authorize.
func New(source Source, config Config) (http.Handler, error) {
	h, err := newHandler(source, config)
	if err != nil {
		return nil, err
	}
	return h, nil
}

func newHandler(source Source, config Config) (*handler, error) {
	switch {
	case source.Open == nil:
		return nil, errors.New("console: source must come from ForClient or ForManager")
	case config.Authorize == nil:
		return nil, errors.New("console: Config.Authorize is required")
	case config.RefreshInterval < 0:
		return nil, errors.New("console: Config.RefreshInterval must not be negative, got " + config.RefreshInterval.String())
	}
	config.Location = cmp.Or(config.Location, time.Local)
	config.RefreshInterval = cmp.Or(config.RefreshInterval, 10*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	templates, err := parseTemplates(config.Location)
	return &handler{Config: config, source: source, templates: templates, signInMessage: "error.sign_in"}, err
}
