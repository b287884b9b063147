package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/internal/admin"
)

func (a *app) newExportCommand() *cobra.Command {
	var flags filterFlags
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print writes as lines that send reads",
		Long: `Print the writes that match the filter flags, by default all rejected ones, as JSON Lines. The output contains
children's data. Edit it and send it to correct those writes.`,
		Example: `  waqar export --code 422 --operation createStudent > corrections.jsonl
  waqar send corrections.jsonl`,
		Args: requireNoArgs,
	}
	cmd.RunE = a.wrapActionWithTimeout(func(ctx context.Context, _ []string) error {
		filter, err := flags.parse(cmd)
		if err != nil {
			return err
		}
		exportedCount, refusedCount := 0, 0
		err = a.withTarget(ctx, openOptions{}, func(t *admin.Target) error {
			return admin.ExportWrites.Stream(ctx, t, filter, func(w admin.ExportedWrite) error {
				if w.Refusal != "" {
					refusedCount++
					a.stderr.printLinef("waqar: %s", w.Refusal)
					return nil
				}
				exportedCount++
				return printJSON(a.stdout, w.Call)
			})
		})
		switch {
		case err != nil:
			return err
		case refusedCount > 0:
			return exitNeedsOperator
		case exportedCount == 0:
			a.stderr.printLinef("waqar: no writes match")
		}
		return nil
	})
	flags.register(cmd)
	return cmd
}
