package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

var errNotAFile = usageErrorf("this command requires an outbox file; back up and restore PostgreSQL with its own tools")

func (a *app) newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy an outbox file, also while it is in use",
		Long: `Write a verified copy to FILE, which must not exist. It holds idempotency keys and children's data.
Unlike a copy made with cp, it is marked as a backup, so restoring it creates no duplicates.`,
		Example: `  waqar backup "backups/waqar-$(date +%F).db" --outbox waqar.db`,
		Args:    requireOneArg("FILE"),
		RunE:    a.wrapActionWithTimeout(a.runBackup),
	}
}

func (a *app) runBackup(ctx context.Context, args []string) error {
	if a.isPostgres() {
		return errNotAFile
	}
	path, err := filepath.Abs(args[0]) // the owner has a different working directory
	if err != nil {
		return err
	}
	err = a.withTarget(ctx, openOptions{}, func(t *admin.Target) error {
		_, err := admin.BackUpStore.Call(ctx, t, path)
		return err
	})
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.stdout, map[string]string{"backup": path})
	}
	a.stdout.printLinef("Backed up to %s.", path)
	return nil
}

func (a *app) newRestoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Create an outbox file from a backup",
		Long: `Verify BACKUP and copy it to --outbox, which must not exist. Its queued writes may have been sent
since, so they are put in doubt and replayed with their keys. New creates wait for acknowledge-restore.`,
		Example: `  mv waqar.db waqar.db.corrupt && waqar restore backups/waqar-2027-01-04.db --outbox waqar.db`,
		Args:    requireOneArg("BACKUP"),
		RunE:    a.wrapActionWithTimeout(a.runRestore),
	}
}

func (a *app) runRestore(ctx context.Context, args []string) error {
	if a.isPostgres() {
		return errNotAFile
	}
	if err := a.checkOutbox(ctx, true); err != nil {
		return err
	}
	if _, err := os.Stat(args[0]); errors.Is(err, fs.ErrNotExist) {
		return usageErrorf("there is no backup at %s", args[0])
	}
	if err := client.Restore(args[0], a.outbox); err != nil {
		return err
	}
	return a.withFailover(ctx, openOptions{}, func(t *admin.Target) error { return a.showStatus(ctx, t) })
}

func (a *app) newAcknowledgeRestoreCommand() *cobra.Command {
	var d client.Decision
	cmd := &cobra.Command{
		Use:   "acknowledge-restore",
		Short: "Unblock new creates after a restore",
		Long: `The refs accepted after the backup are lost, so sending those creates again would duplicate them.
Run this once you have made sure that nothing will, and cancelled any such creates that are queued.`,
		Example: `  waqar acknowledge-restore --why "Monday's import will not be run again"`,
		Args:    requireNoArgs,
		RunE:    newStoreAction(a, admin.AcknowledgeRestore, &d),
	}
	registerDecision(cmd, &d)
	return cmd
}

func (a *app) newCompactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Erase keys and bodies whose replay window has ended, and shrink the file",
		Long: `Erase the keys and bodies of settled writes whose replay window has ended, and rewrite a file without them.
Refs and IDs are kept. It needs disk space for a second copy, and blocks writes. A service compacts daily.`,
		Example: `  waqar compact --outbox waqar.db`,
		Args:    requireNoArgs,
		RunE:    a.wrapActionWithTimeout(a.runCompact),
	}
}

func (a *app) runCompact(ctx context.Context, _ []string) error {
	var sizes struct {
		Before int64 `json:"bytes_before,omitempty"`
		After  int64 `json:"bytes_after,omitempty"`
	}
	sizes.Before = a.getFileSize()
	err := a.withTarget(ctx, openOptions{}, func(t *admin.Target) error {
		_, err := admin.CompactStore.Call(ctx, t, admin.Empty{})
		return err
	})
	sizes.After = a.getFileSize()
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.stdout, sizes)
	case a.isPostgres():
		a.stdout.printLinef("Erased expired keys and bodies. PostgreSQL's vacuum frees the space.")
	default:
		a.stdout.printLinef("Compacted from %d to %d KiB.", sizes.Before>>10, sizes.After>>10)
	}
	return nil
}

// getFileSize returns 0 for a store that is not a file.
func (a *app) getFileSize() int64 {
	if info, err := os.Stat(a.outbox); err == nil {
		return info.Size()
	}
	return 0
}

func (a *app) newMoveCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "move --from OLD_URL --url NEW_URL",
		Short: "Pin the outbox to another URL, profile or school label",
		Long: `Pin the outbox to --url, and to --profile and --school if they are given. Use it only for the same
school's data at a new address: stored IDs are invalid in any other school. Writes in doubt become unknown.
Stop every service that uses the outbox first.`,
		Example: `  waqar move --from https://old.school.example --url https://api.school.example --outbox waqar.db`,
		Args:    requireNoArgs,
		RunE:    a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error { return a.runMove(ctx, from) }),
	}
	cmd.Flags().StringVar(&from, "from", "", "the `URL` that the outbox is pinned to now")
	return cmd
}

func (a *app) runMove(ctx context.Context, from string) error {
	if from == "" || a.url == "" {
		return usageErrorf("specify both --from, the URL that the outbox is pinned to, and --url")
	}
	if err := a.checkOutbox(ctx, false); err != nil {
		return err
	}
	c, err := a.openClient(ctx, openOptions{pin: true}, client.WithMoveFrom(from))
	if errors.Is(err, client.ErrLocked) {
		return fmt.Errorf("%w; stop that process first, because it would continue sending to the old URL", err)
	} else if err != nil {
		return err
	}
	return useAndClose(admin.NewTarget(c), func(t *admin.Target) error { return a.showStatus(ctx, t) })
}
