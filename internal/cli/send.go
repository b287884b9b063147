package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// sender holds the state of the send command.
type sender struct {
	*app
	enqueueOnly, dryRun bool
	input               *admin.Submission
	isOutboxMissing     bool
}

// sendReport is the result of send.
type sendReport struct {
	Lines     int  `json:"lines"`
	New       int  `json:"new"`
	Joined    int  `json:"joined"`
	Corrected int  `json:"corrected"`
	DryRun    bool `json:"dry_run,omitempty"`
	// NewOutbox reveals a mistyped path, under which no ref would be deduplicated.
	NewOutbox bool `json:"new_outbox,omitempty"`
	// CancelledLines repeat a cancelled write, and so are not sent.
	CancelledLines []admin.CancelledLine `json:"cancelled_lines,omitempty"`
	// Status is nil unless the command waited for delivery. Its counts cover only the input's lines.
	*client.Status
	Stuck []writeWithFixes `json:"stuck,omitempty"`
}

func (a *app) newSendCommand() *cobra.Command {
	s := &sender{app: a}
	cmd := &cobra.Command{
		Use:   "send [FILE|-]",
		Short: "Store every line of a JSON Lines file, then deliver",
		Long: `Validate the whole input, store it, and wait until each line is settled or needs an operator.
If any line is invalid, nothing is stored. Every line has a ref, so sending a file again is always safe.

  {"op":"createSession","ref":"lesson-1","body":{"date":"2027-01-04"}}
  {"op":"finalizeSession","ref":"lesson-1:end","path":{"session_id":{"@ref":"lesson-1"}}}

To correct a rejected or cancelled write, send its new content under the same ref.`,
		Example: `  waqar send lesson.jsonl --outbox waqar.db --url https://api.school.example --timeout 10m
  export-roster | waqar send --enqueue-only --outbox waqar.db
  waqar send lesson.jsonl --dry-run`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.wrapAction(s.runSend),
	}
	cmd.Flags().BoolVar(&s.enqueueOnly, "enqueue-only", false, "store and do not deliver; needs no URL or key")
	cmd.Flags().BoolVar(&s.dryRun, "dry-run", false, "validate the input and report its effect; needs no outbox, URL or key")
	a.registerEnqueue(cmd)
	a.registerDelivery(cmd)
	a.keys.register(cmd)
	a.keys.registerSameCaller(cmd)
	return cmd
}

func (s *sender) runSend(ctx context.Context, args []string) (err error) {
	if s.outbox != "" || !s.dryRun {
		if err := s.checkOutbox(ctx, true); err != nil {
			return err
		}
	}
	s.input, err = readInput(ctx, args)
	if err != nil {
		return err
	}
	defer s.input.Close()
	if s.input.LineCount == 0 {
		s.stderr.printLinef("waqar: the input is empty; there are no writes to send")
	}
	if err := s.validateInput(ctx); err != nil {
		return err
	}
	input := s.input
	report := sendReport{Lines: input.LineCount, Joined: input.DuplicateCount, Corrected: input.CorrectionCount, DryRun: s.dryRun, CancelledLines: input.CancelledLines}
	report.New = report.Lines - report.Joined - report.Corrected
	report.NewOutbox = s.isOutboxMissing && s.outbox != ""
	if !s.dryRun {
		if err := s.enqueueAndWait(ctx, &report); err != nil {
			return err
		}
	}
	if err := s.printReport(report); err != nil {
		return err
	}
	switch {
	case report.CancelledLines != nil:
		s.printCancelledLines(report.CancelledLines)
		return exitNeedsOperator
	case report.Status == nil:
		return nil
	}
	return exitForStatus(*report.Status)
}

func (s *sender) printCancelledLines(lines []admin.CancelledLine) {
	for _, line := range lines[:min(len(lines), admin.MaxInvalidLines)] {
		s.stderr.printLinef("line %d repeats a cancelled write, and is not sent; remove the line, or to send it: %s", line.Line, s.formatRefCommand(line.Ref, "retry"))
	}
	if len(lines) > admin.MaxInvalidLines {
		s.stderr.printLinef("waqar: %d lines repeat cancelled writes; --json lists all of them", len(lines))
	}
}

func readInput(ctx context.Context, args []string) (*admin.Submission, error) {
	if len(args) == 0 && term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, usageErrorf("specify a file to send, or pipe one to standard input; - reads from the terminal")
	}
	var input *admin.Submission
	done := make(chan error, 1)
	go func() { // opening and reading a pipe cannot be canceled
		var err error
		file := os.Stdin
		if len(args) == 1 && args[0] != "-" {
			file, err = os.Open(args[0])
			if err != nil {
				done <- usageErrorf("%w", err)
				return
			}
			defer func() { _ = file.Close() }()
		}
		if info, err := file.Stat(); err == nil && info.IsDir() {
			done <- usageErrorf("%s is a directory, not a JSON Lines file", file.Name())
			return
		}
		input, err = admin.ReadSubmission(file)
		done <- err
	}()
	select {
	case err := <-done:
		return input, err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w; nothing was stored", ctx.Err())
	}
}

// validateInput neither delivers nor creates a store, so invalid input has no effect, even on a backlog.
func (s *sender) validateInput(ctx context.Context) error {
	var lineErrors []admin.LineError
	validate := func(t *admin.Target) (err error) {
		if !s.enqueueOnly && !s.dryRun && t.OwnerPID() == 0 {
			if err := s.checkDeliveryConfig(); err != nil {
				return err
			}
		}
		if err := s.checkPins(ctx, t, true); err != nil {
			return err
		}
		s.warnIfOwnerIgnoresFlags(t)
		bar := s.newProgressBar("validating", s.input.LineCount)
		defer bar.clear()
		lineErrors, err = s.input.Validate(ctx, t, bar.update)
		return err
	}
	err := errNoOutbox
	if s.outbox != "" {
		err = s.withFailover(ctx, openOptions{serve: true}, validate)
	}
	s.isOutboxMissing = errors.Is(err, errNoOutbox)
	if s.isOutboxMissing {
		err = s.withTemporaryStore(&credentials{}, validate)
	}
	switch {
	case errors.Is(err, client.ErrFull):
		return fmt.Errorf("%w; to send this input, split it or raise --max-pending-mib", err)
	case err != nil || lineErrors == nil:
		return err
	}
	return s.reportLineErrors(lineErrors)
}

func (a *app) warnIfOwnerIgnoresFlags(t *admin.Target) {
	if t.OwnerPID() != 0 && (a.verify || a.confirm || a.ayahCounts != nil || a.headers != nil || a.safeServerErrors) {
		a.stderr.printLinef("waqar: --header, --safe-server-errors, --verify, --confirm and --ayah-counts have no effect: process %d has the outbox open, and uses its own options", t.OwnerPID())
	}
}

func (s *sender) reportLineErrors(lineErrors []admin.LineError) error {
	lines := map[int]bool{}
	for _, p := range lineErrors {
		lines[p.Line] = true
		if p.Field == "" {
			s.stderr.printLinef("line %d %s", p.Line, p.Message)
		} else {
			s.stderr.printLinef("line %d: %s: %s", p.Line, p.Field, p.Message)
		}
	}
	if s.json {
		if err := printJSON(s.stdout, map[string][]admin.LineError{"problems": lineErrors}); err != nil {
			return err
		}
	}
	if len(lines) == admin.MaxInvalidLines {
		return usageErrorf("stopped at %d invalid lines, and there may be more; nothing was stored or sent", len(lines))
	}
	return usageErrorf("%s; nothing was stored or sent", formatCount(len(lines), "invalid line"))
}

func (s *sender) enqueueAndWait(ctx context.Context, report *sendReport) error {
	input, waiter := s.input, s.newDeliveryWaiter(ctx)
	defer waiter.close()
	input.WaitForConfirmation = s.confirm
	err := s.withFailover(ctx, openOptions{create: true, pin: true, serve: true, deliver: !s.enqueueOnly}, func(t *admin.Target) (err error) {
		bar := s.newProgressBar("storing", input.LineCount)
		err = input.Enqueue(ctx, t, bar.update)
		bar.clear()
		if err != nil || s.enqueueOnly {
			return err
		}
		return waiter.waitAndReport(t, input.LineCount, input.Wait, func(ctx context.Context, t *admin.Target) error {
			summary, err := input.Summarize(ctx, t)
			if err != nil {
				return err
			}
			report.Status, report.Stuck = &summary.Status, s.attachFixes(summary.Status, summary.Stuck...)
			return nil
		})
	})
	if err != nil && input.StoredCount > 0 {
		return exitError{fmt.Errorf("%w; at least %d of %s are stored, and sending the input again is safe", err, input.StoredCount, formatCount(input.LineCount, "line")), exitFailed}
	}
	return err
}

func (s *sender) printReport(r sendReport) error {
	if s.json {
		return printJSON(s.stdout, r)
	}
	action, location := "Stored", ""
	if r.DryRun {
		action = "Dry run: would store"
	}
	if r.NewOutbox {
		location = " in a new outbox"
	}
	s.stdout.printLinef("%s %s%s: %d new, %d deduplicated, %d corrected.", action, formatCount(r.Lines, "line"), location, r.New, r.Joined, r.Corrected)
	if r.Status == nil {
		return nil
	}
	s.printCounts(*r.Status)
	s.printStuck(r.Stuck, r.At)
	s.printNextSteps(*r.Status, r.Queued+r.Sending > r.Held, r.Stuck)
	return nil
}
