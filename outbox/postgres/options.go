package postgres

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waqargo/waqar-go/outbox"
)

// Option configures a [Store] or a [Database].
type Option func(*settings)

type settings struct {
	school          string
	pollInterval    time.Duration
	listen          bool
	requireExisting bool
}

// School chooses one of the outboxes in a database. Stores with different labels see nothing of
// each other, so all of a school's replicas must give the same one. The default is "". The client
// takes the label from the store, and refuses a client.WithSchool that differs. A new label that differs
// from an existing one only by case or spaces is refused. It applies to [Open] only.
func School(label string) Option { return func(s *settings) { s.school = label } }

// PollEvery sets how often the store polls for commits that no notification announced. The default
// is 1 s. Each poll is one read query. With [WithoutListen], it is the longest delay in seeing a commit.
func PollEvery(d time.Duration) Option { return func(s *settings) { s.pollInterval = d } }

// WithoutListen disables LISTEN and its connection, for a pooler in transaction mode. Other
// replicas' commits and callers' transactions are then found by polling alone.
func WithoutListen() Option { return func(s *settings) { s.listen = false } }

// RequireExisting makes opening fail with an error that matches [fs.ErrNotExist] instead of creating
// the schema or a school's outbox. An existing schema is still migrated.
func RequireExisting() Option { return func(s *settings) { s.requireExisting = true } }

func resolveSettings(options []Option) (settings, error) {
	s := settings{pollInterval: time.Second, listen: true}
	for _, option := range options {
		option(&s)
	}
	if s.pollInterval <= 0 {
		return s, outbox.Invalid("PollEvery", "must be positive, got "+s.pollInterval.String())
	}
	return s, outbox.ValidateLabel(s.school)
}

func resolveDatabaseSettings(options []Option) (settings, error) {
	s, err := resolveSettings(options)
	if err == nil && s.school != "" {
		return s, outbox.Invalid("School", "applies to Open only: pass the label to OpenSchool")
	}
	return s, err
}

// parseURL quotes nothing in its errors: where a URL is malformed, any part may be the password.
func parseURL(url string) (*pgxpool.Config, error) {
	const field = "database URL"
	if strings.TrimSpace(url) == "" {
		return nil, outbox.Invalid(field, "is required")
	}
	if _, rest, isURL := strings.Cut(url, "://"); isURL && strings.LastIndex(rest, "@") > strings.IndexAny(rest, "@/") {
		return nil, outbox.Invalid(field, "has an unescaped @: in a password or a parameter, write @ as %40 and / as %2F")
	}
	config, err := pgxpool.ParseConfig(url)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, outbox.Invalid(field, "names a file that cannot be read: "+unreadable.Error())
	} else if err != nil {
		return nil, outbox.Invalid(field, "is malformed, or has a bad port or parameter: write it as postgres://user:password@host:5432/database?sslmode=verify-full, with special characters percent-encoded")
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "waqar")
	config.PingTimeout = cmp.Or(config.PingTimeout, stallTimeout)
	return config, nil
}
