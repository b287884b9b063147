package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	undefinedTable = "42P01"
	connectTimeout = 10 * time.Second
)

var unescapedAtPattern = regexp.MustCompile(`://.*[@/].*@`)

// listDatabaseLabels returns the database's name and labels, and creates no schema.
func listDatabaseLabels(ctx context.Context, databaseURL string) (databaseName string, labels []string, err error) {
	// The parser's error quotes the URL, and an unescaped @ makes part of the password the host name.
	config, err := pgxpool.ParseConfig(databaseURL)
	if err != nil || unescapedAtPattern.MatchString(databaseURL) {
		return "", nil, usageErrorf("--outbox is not a valid PostgreSQL URL: check its port, its parameters and the files that they name, and write a password's @ as %%40 and / as %%2F")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return "", nil, fmt.Errorf("opening the PostgreSQL outbox: %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	err = conn.QueryRow(ctx, `SELECT array_agg(label ORDER BY label) FROM waqar.schools`, pgx.QueryExecModeExec).Scan(&labels)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == undefinedTable {
		return "", nil, usageErrorf("%w in database %s; only send and roster sync create one", errNoOutbox, config.ConnConfig.Database)
	} else if err != nil {
		return "", nil, fmt.Errorf("opening the PostgreSQL outbox: %w", err)
	}
	return config.ConnConfig.Database, labels, nil
}

// checkSchoolExists runs before the store is opened, because opening creates the schema and the
// school. An empty outbox under a mistyped label would report a healthy status.
func checkSchoolExists(ctx context.Context, databaseURL, label string) error {
	databaseName, labels, err := listDatabaseLabels(ctx, databaseURL)
	if err != nil {
		return err
	}
	shownLabels := labels[:min(len(labels), 20)]
	switch {
	case slices.Contains(labels, label):
		return nil
	case label == "" && len(labels) > 0: // send must not create one either: it would resend every ref
		return usageErrorf("the outboxes in database %s have the labels %q; choose one with --school", databaseName, shownLabels)
	default:
		return usageErrorf("%w for school %q in database %s, which has %q", errNoOutbox, label, databaseName, shownLabels)
	}
}

// redactPassword returns databaseURL without its passwords.
func redactPassword(databaseURL string) string {
	u, err := url.Parse(databaseURL)
	if err != nil {
		return "postgres://..."
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	query := u.Query()
	query.Del("password")
	query.Del("sslpassword")
	u.RawQuery = query.Encode()
	return u.String()
}
