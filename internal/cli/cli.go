// Package cli implements the waqar command: its flags, reports and exit codes. The operations on a
// store are in package admin.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// app holds the state of one invocation.
type app struct {
	flags
	keys           keyFlags
	schools        schoolFlags
	stdout, stderr printer
	// started is true once the command line is valid. Errors before that are usage errors.
	started bool
}

// Run executes the process's command line and returns the exit code. Canceling ctx stops it gracefully.
func Run(ctx context.Context) int {
	// Buffering keeps a pager from holding the outbox lock, and makes Flush report a write error.
	stdout := bufio.NewWriterSize(os.Stdout, 256<<10)
	a := &app{stdout: printer{stdout}, stderr: printer{os.Stderr}}
	cmd, err := a.newRootCommand().ExecuteContextC(ctx)
	if err != nil && !a.started {
		err = usageErrorf("%w\nFor usage: %s --help", err, cmd.CommandPath())
	}
	flushErr := stdout.Flush()
	if flushErr != nil {
		err = fmt.Errorf("writing the report: %w", flushErr)
	}
	return int(a.reportError(err))
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "waqar",
		Short: "Durable writes to the Waqar API",
		Long: `Send writes to the Waqar API through a durable outbox, and fix those that are stuck.
An accepted write is never lost and never applied twice. Where that cannot be known, it is "unknown".

The API key comes from WAQAR_API_KEY or --key-file, never from an argument.

Exit codes:
  0  everything is delivered or cancelled, or the command succeeded
  1  could not run or finish; running again is safe
  2  invalid usage or input; nothing was stored or sent
  3  writes are still pending
  4  an operator must act; takes precedence over 3`,
		Example: `  export WAQAR_URL=https://api.school.example WAQAR_OUTBOX=waqar.db
  waqar send lesson.jsonl --key-file key.txt
  waqar status`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	a.registerCommon(root)
	cobra.EnableCommandSorting = false
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	addGroup("Delivery", a.newSendCommand(), a.newRosterCommand(), a.newResumeCommand(), a.newPauseCommand(), a.newUnpauseCommand())
	addGroup("Inspection", a.newStatusCommand(), a.newListCommand(), a.newShowCommand(), a.newExportCommand(), a.newDoctorCommand(), a.newUICommand())
	addGroup("Decisions", a.newCancelCommand(), a.newRetryCommand(), a.newResolveCommand(), a.newBindCommand(), a.newStopCommand(), a.newLiftWaitCommand())
	addGroup("Maintenance", a.newBackupCommand(), a.newRestoreCommand(), a.newAcknowledgeRestoreCommand(), a.newCompactCommand(), a.newMoveCommand())
	addGroup("Privacy", a.newEraseCommand(), a.newRekeyCommand())
	addGroup("Development", a.newLintCommand(), a.newCompatCommand(), a.newSandboxCommand())
	return root
}

// action implements one subcommand.
type action func(ctx context.Context, args []string) error

// wrapAction adapts an action that applies --timeout itself.
func (a *app) wrapAction(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.resolveAndValidate(); err != nil {
			return err
		}
		a.started = true
		return run(cmd.Context(), args)
	}
}

// wrapActionWithTimeout adapts an action whose total duration --timeout limits.
func (a *app) wrapActionWithTimeout(run action) func(*cobra.Command, []string) error {
	return a.wrapAction(func(ctx context.Context, args []string) error {
		ctx, cancel := a.withTimeout(ctx)
		defer cancel()
		err := run(ctx, args)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			return fmt.Errorf("not finished within --timeout %v", a.timeout)
		}
		return err
	})
}

func (a *app) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, a.timeout)
}

// requireOneArg is [cobra.ExactArgs] for one argument, with an error that includes name.
func requireOneArg(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one %s, got %d arguments", cmd.Name(), name, len(args))
		}
		return nil
	}
}

func requireNoArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes flags only; use --outbox to select the outbox", cmd.Name())
	}
	return nil
}
