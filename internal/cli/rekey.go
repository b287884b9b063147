package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// loadEncryptionKeys reads the file once, so it may be a pipe.
func loadEncryptionKeys(path string) (client.KeyWrapper, error) {
	file, err := os.Open(path)
	if err != nil { // the path is omitted, since it may be a key that was given by mistake
		return nil, fmt.Errorf("the file cannot be opened: %w", errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFileBytes))
	if err != nil {
		return nil, err
	}
	return client.ParseEncryptionKeys(text)
}

var rekeyNextSteps = []string{
	"Give the first key to every replica and command. A replica without it has stopped, and loses nothing.",
	"Earlier backups keep the key that they were made with, or are unencrypted. Make a new backup, and delete them.",
	"Remove an old key from the file once no backup that you keep needs it.",
}

func (a *app) newRekeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt an outbox, or rotate its key",
		Long: `Encrypt every record with a new data key, wrapped by the first key in --encryption-key-file, and compact a file.
To rotate, put the new key on the first line and keep the old one below it. If it is interrupted, run it again.
A file must not be open in another process. PostgreSQL replicas keep running if they have the first key.`,
		Example: `  (umask 077; openssl rand -base64 32 > outbox.keys)
  waqar rekey --outbox waqar.db --encryption-key-file outbox.keys`,
		Args: requireNoArgs,
		RunE: a.wrapActionWithTimeout(a.runRekey),
	}
}

// runRekey never goes through the control socket: the owner would wrap with its own key, not the file's.
func (a *app) runRekey(ctx context.Context, _ []string) error {
	if a.encryptionKeys == nil {
		return usageErrorf("--encryption-key-file or %s is required", envEncryptionKeyFile)
	}
	if err := a.checkOutbox(ctx, false); err != nil {
		return err
	}
	c, err := a.openClient(ctx, openOptions{}, client.WithEncryptExisting())
	if errors.Is(err, client.ErrLocked) {
		return fmt.Errorf("%w; stop that process first, or call Client.Rekey in it", err)
	} else if err != nil {
		return err
	}
	if err := useAndClose(admin.NewTarget(c), func(*admin.Target) error { return c.Rekey(ctx) }); err != nil {
		return fmt.Errorf("the rekey is incomplete, so run it again: %w", err)
	}
	steps := rekeyNextSteps
	if a.isPostgres() {
		steps = append(steps, "Dead rows and the WAL keep the old records: run VACUUM FULL waqar.writes, waqar.schools, and let WAL archives expire.")
	}
	if a.json {
		return printJSON(a.stdout, map[string][]string{"next_steps": steps})
	}
	a.stdout.printLinef("Every record is encrypted with the new key. Next:")
	for _, step := range steps {
		a.stdout.printLinef("  %s", step)
	}
	return nil
}
