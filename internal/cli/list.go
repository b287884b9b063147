package cli

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

func (a *app) newListCommand() *cobra.Command {
	var flags filterFlags
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List writes, starting with those that need an operator",
		Example: `  waqar list --state rejected,unknown
  waqar list --state delivered --json | jq -r '[.ref, .id] | @tsv'`,
		Args: requireNoArgs,
	}
	cmd.RunE = a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error {
		if a.json && !cmd.Flags().Changed("limit") {
			limit = 0 // a script would not detect truncation
		}
		filter, err := flags.parse(cmd)
		if err != nil {
			return err
		}
		if limit < 0 {
			return usageErrorf("--limit must not be negative, got %d", limit)
		}
		request := admin.ListRequest{Filter: filter, Limit: limit}
		if a.schools.all {
			return a.runListForAllSchools(ctx, request)
		}
		return a.withTarget(ctx, openOptions{}, func(t *admin.Target) error { return a.runList(ctx, t, request) })
	})
	flags.register(cmd)
	cmd.Flags().IntVar(&limit, "limit", 100, "at most `N` writes, or all if 0; with --json, all unless this is given")
	a.schools.register(cmd)
	return cmd
}

func (a *app) runList(ctx context.Context, t *admin.Target, request admin.ListRequest) error {
	listedCount := 0
	err := admin.ListWrites.Stream(ctx, t, request, func(page []admin.Write) error {
		listedCount += len(page)
		if a.json {
			return printJSONLines(a.stdout, page)
		}
		a.printWrites(page, listedCount == len(page))
		return nil
	})
	if err == nil {
		a.printListFooter(listedCount, request.Limit)
	}
	return err
}

func (a *app) printListFooter(listedCount, limit int) {
	switch {
	case a.json:
	case listedCount == 0:
		a.stdout.printLinef("No writes.")
	case listedCount == limit:
		a.stdout.printLinef("Stopped at %d; --limit 0 lists all.", listedCount)
	}
}

func (a *app) printWrites(writes []admin.Write, withHeader bool) {
	now := time.Now()
	t := a.stdout.newTable()
	if withHeader {
		t.addRow("STATE", "OPERATION", "REF", "AGE", "ATTEMPTS", "WINDOW LEFT", "ID OR REASON")
	}
	for _, w := range writes {
		windowLeft, detail := "-", w.Why
		if !w.WindowEnds.IsZero() {
			windowLeft = formatDuration(w.WindowEnds.Sub(now))
		}
		if w.State == client.Delivered {
			detail = w.ID
		}
		t.addRow(w.State.String(), w.Operation, quoteShellWord(w.Ref), formatDuration(now.Sub(w.AcceptedAt)), strconv.Itoa(w.Attempts), windowLeft, cmp.Or(detail, "-"))
	}
	t.flush()
}
