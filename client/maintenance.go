package client

import (
	"context"

	"github.com/waqargo/waqar-go/outbox/bolt"
)

// Backup copies a live outbox file to a new path, without blocking writes. The copy holds keys and
// children's data, and is encrypted only if the outbox is; see [WithEncryption].
func (c *Client) Backup(path string) error { return c.engine.Backup(path) }

// Restore checks a backup and copies it to path, where there must be no file. Once opened, its
// queued writes are in doubt from the backup's time, and new creates wait for
// [Writes.AcknowledgeRestore].
func Restore(backup, path string) error { return bolt.Restore(backup, path) }

// Compact erases the keys and bodies whose window has passed, and rewrites a file without them.
// An open client does this automatically, at most once a day.
func (c *Client) Compact(ctx context.Context) error { return c.engine.Compact(ctx) }

// Verify checks the checksum of every record in the store, and authenticates each encrypted one.
func (c *Client) Verify(ctx context.Context) error { return c.engine.Verify(ctx) }
