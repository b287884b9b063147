package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/rosterfile"
	"github.com/waqargo/waqar-go/internal/admin"
)

// The runtime's soft memory limit during a sync, in bytes. It is about twice the live heap, and below
// the command's usual limit because the memory-mapped outbox is resident too, at about 1.4 KiB a student.
const minRosterMemoryLimit, rosterMemoryLimitPerRow = 100 << 20, 1050

// rosterSyncer holds the state of the roster sync command.
type rosterSyncer struct {
	*app
	fileOptions rosterfile.Options
	// columnPairs has the FIELD=HEADER pairs of --column.
	columnPairs              []string
	dryRun, yes, enqueueOnly bool

	request admin.RosterRequest
	// rowNumbers is parallel to request.Entries.
	rowNumbers []int
	report     rosterReport
}

func (a *app) newRosterCommand() *cobra.Command {
	s := &rosterSyncer{app: a}
	cmd := &cobra.Command{
		Use:   "sync FILE",
		Short: "Create and update students from a CSV or XLSX file",
		Long: `Read a school's list of students, store the difference from the last sync, and deliver as resume does.
If any cell is invalid, nothing is stored. Syncing a file again is always safe.
A sync that would clear values of, or deactivate, over 20% of the students asks for confirmation.`,
		Example: `  waqar roster sync students.xlsx --dry-run
  waqar roster sync students.csv --column "id=Student No" --date-order dmy --deactivate-missing`,
		Args: requireOneArg("FILE"),
		RunE: a.wrapAction(s.runSync),
	}
	set := cmd.Flags()
	set.BoolVar(&s.dryRun, "dry-run", false, "show the column mapping and the plan; needs no outbox, URL or key")
	set.StringArrayVar(&s.columnPairs, "column", nil, fmt.Sprintf("map a column, as `FIELD=HEADER`; an empty HEADER ignores the field; repeatable; the fields are %v", rosterfile.Fields()))
	set.StringVar((*string)(&s.fileOptions.DateOrder), "date-order", "", "the order of day and month, `dmy|mdy`; by default inferred from the column")
	set.StringVar(&s.fileOptions.Encoding, "encoding", "", "a CSV file's encoding `NAME`, such as windows-1256; by default UTF-8")
	set.StringVar(&s.fileOptions.Sheet, "sheet", "", "the `NAME` of the XLSX sheet; by default the only one with a header row")
	set.StringVar(&s.fileOptions.RefPrefix, "ref-prefix", rosterfile.DefaultRefPrefix, "each student's ref is `PREFIX` and the id; keep it constant")
	set.BoolVar(&s.request.Options.DeactivateMissing, "deactivate-missing", false, "make the active students under --ref-prefix who are not in FILE inactive")
	set.BoolVar(&s.yes, "yes", false, "do not ask for confirmation")
	set.BoolVar(&s.enqueueOnly, "enqueue-only", false, "store and do not deliver; needs no URL or key")
	registerCompletions(cmd, "date-order", string(rosterfile.DayFirst), string(rosterfile.MonthFirst))
	a.registerEnqueue(cmd)
	a.registerDelivery(cmd)
	a.keys.register(cmd)
	a.keys.registerSameCaller(cmd)
	parent := &cobra.Command{
		Use:     "roster",
		Short:   "Sync students from a school's spreadsheet",
		Example: cmd.Example,
		Args:    cobra.NoArgs,
		// Without RunE, cobra exits with 0 for a mistyped subcommand.
		RunE: func(*cobra.Command, []string) error { return errors.New("roster takes the subcommand sync") },
	}
	parent.AddCommand(cmd)
	return parent
}

// runSync does not hold the outbox while it waits for confirmation.
func (s *rosterSyncer) runSync(ctx context.Context, args []string) error {
	if s.outbox != "" || !s.dryRun {
		if err := s.checkOutbox(ctx, true); err != nil {
			return err
		}
	}
	if err := s.readFile(args[0]); err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(minRosterMemoryLimit, rosterMemoryLimitPerRow*int64(s.report.Rows)))
	}
	if !s.json {
		printMapping(s.stdout, s.report)
	}
	if err := s.planSync(ctx); err != nil {
		return err
	}
	if s.dryRun {
		return s.printResult()
	}
	if s.report.NeedsConfirmation && !s.yes {
		output := s.stdout
		if s.json {
			output = s.stderr
		}
		printChanges(output, "Would store", s.report)
		printConfirmationReason(output, s.report)
		if err := s.askConfirmation(ctx, false); err != nil {
			return err
		}
	}
	s.request.Options.Confirmed = s.yes || s.report.NeedsConfirmation
	if err := s.storeAndWait(ctx); err != nil {
		return err
	}
	return s.printResult()
}

func (s *rosterSyncer) readFile(path string) error {
	if s.fileOptions.RefPrefix == "" { // an unset shell variable must not select the default
		return usageErrorf("--ref-prefix must not be empty")
	}
	s.fileOptions.Columns = map[rosterfile.Field]string{}
	for _, pair := range s.columnPairs {
		name, header, found := strings.Cut(pair, "=")
		_, isRepeated := s.fileOptions.Columns[rosterfile.Field(name)]
		if !found || isRepeated {
			return usageErrorf("--column takes FIELD=HEADER, once for each field, got %q", pair)
		}
		s.fileOptions.Columns[rosterfile.Field(name)] = header
	}
	roster, err := rosterfile.ReadFile(path, s.fileOptions)
	if cellErrors, ok := errors.AsType[rosterfile.CellErrors](err); ok {
		return s.reportCellErrors(cellErrors)
	} else if err != nil {
		return usageErrorf("%w", err)
	}
	s.request.Entries, s.request.Options.RefPrefix = roster.RosterEntries(), s.fileOptions.RefPrefix
	for _, entry := range roster.Entries {
		s.rowNumbers = append(s.rowNumbers, entry.Row)
	}
	s.report = newRosterReport(roster, s.dryRun)
	return nil
}

// planSync neither delivers nor creates a store, so invalid input has no effect.
func (s *rosterSyncer) planSync(ctx context.Context) error {
	request := s.request
	request.Options.DryRun = true
	plan := func(t *admin.Target) (err error) {
		if !s.enqueueOnly && !s.dryRun && t.OwnerPID() == 0 {
			if err := s.checkDeliveryConfig(); err != nil {
				return err
			}
		}
		if err := s.checkPins(ctx, t, true); err != nil {
			return err
		}
		s.warnIfOwnerIgnoresFlags(t)
		s.report.RosterReport, err = admin.SyncRoster.Call(ctx, t, request)
		return err
	}
	err := errNoOutbox
	if s.outbox != "" {
		err = s.withFailover(ctx, openOptions{read: true, serve: true}, plan)
	}
	if errors.Is(err, errNoOutbox) {
		s.report.NewOutbox = s.outbox != ""
		err = s.withTemporaryStore(&credentials{}, plan)
	}
	if err != nil {
		return err
	}
	return s.reportCellErrors(s.findInvalidCells())
}

// findInvalidCells locates the values that the file's reader accepts and the OpenAPI document does not.
func (s *rosterSyncer) findInvalidCells() (cellErrors rosterfile.CellErrors) {
	errorsByRef := map[string][]client.FieldError{}
	for _, change := range s.report.Changes {
		if change.InputErrors != nil {
			errorsByRef[change.Ref] = change.InputErrors
		}
	}
	for i, entry := range s.request.Entries {
		for _, e := range errorsByRef[entry.Ref] {
			cellErrors = append(cellErrors, rosterfile.CellError{Row: s.rowNumbers[i], Column: s.report.findColumn(e.Field), Message: e.Field + " " + e.Message})
		}
	}
	return cellErrors
}

func (s *rosterSyncer) storeAndWait(ctx context.Context) error {
	waiter := s.newDeliveryWaiter(ctx)
	defer waiter.close()
	s.report.Changes = nil // frees the plan
	isStored := false
	return s.withFailover(ctx, openOptions{create: true, pin: true, serve: true, read: s.enqueueOnly, deliver: !s.enqueueOnly}, func(t *admin.Target) (err error) {
		if !isStored {
			s.report.RosterReport, err = admin.SyncRoster.Call(ctx, t, s.request)
			switch {
			case errors.Is(err, client.ErrNeedsConfirmation): // the outbox or Waqar changed after the plan
				return usageErrorf("%w; confirm with --yes", err)
			case err != nil:
				return exitError{fmt.Errorf("%w; some students may be stored, and syncing the file again is safe", err), exitFailed}
			}
			isStored, s.request.Entries = true, nil
		}
		if s.enqueueOnly {
			return nil
		}
		s.report.Outbox = new(statusReport)
		return waiter.waitForStore(t, s.report.Outbox)
	})
}
