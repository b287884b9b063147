package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/internal/openapi/lint"
)

func (a *app) newLintCommand() *cobra.Command {
	var profile string
	cmd := &cobra.Command{
		Use:   "lint SPEC",
		Short: "Check that an OpenAPI document's writes can be retried safely",
		Long: `Check that each creating POST declares the Idempotency-Key header, and the responses 409 and 422.
It exits with 4 if it finds anything.

  waqar     the header is required, on creates and on the attendance PUT
  provider  the header is optional, as an API360 gateway requires of its providers
  platform  both rules are off, as for the gateway's own APIs`,
		Example: `  waqar lint official.yaml --profile provider --json`,
		Args:    requireOneArg("SPEC"),
		RunE:    a.wrapAction(func(_ context.Context, args []string) error { return a.runLint(args[0], profile) }),
	}
	cmd.Flags().StringVar(&profile, "profile", "waqar", "the rules: `provider|platform|waqar`")
	registerCompletions(cmd, "profile", "provider", "platform", "waqar")
	return cmd
}

func (a *app) runLint(path, profile string) error {
	document, err := openapi.LoadFile(path)
	if err != nil {
		return usageErrorf("%w", err)
	}
	findings, err := lint.Lint(document, profile)
	if err != nil {
		return usageErrorf("%w", err)
	}
	if a.json {
		if err := printJSONLines(a.stdout, findings); err != nil {
			return err
		}
		return exitForFindings(len(findings))
	}
	t := a.stdout.newTable()
	for _, f := range findings {
		t.addRow(f.Method+" "+f.Path, f.Rule, f.Message)
	}
	t.flush()
	a.stdout.printLinef("%s under the %s profile.", formatCount(len(findings), "finding"), profile)
	return exitForFindings(len(findings))
}

func (a *app) newCompatCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compat SPEC",
		Short: "Show where an OpenAPI document disagrees with the typed client",
		Long: `Compare operations, paths, parameters, fields, required fields and enums with those of the typed client.
It exits with 4 if a difference can make a typed call fail or misinterpret its response.`,
		Example: `  waqar compat official.yaml`,
		Args:    requireOneArg("SPEC"),
		RunE:    a.wrapAction(func(_ context.Context, args []string) error { return a.runCompat(args[0]) }),
	}
}

func (a *app) runCompat(path string) error {
	document, err := openapi.LoadFile(path)
	if err != nil {
		return usageErrorf("%w", err)
	}
	differences, breakingCount := lint.Compat(document), 0
	for _, d := range differences {
		if d.Breaking {
			breakingCount++
		}
	}
	if a.json {
		if err := printJSONLines(a.stdout, differences); err != nil {
			return err
		}
		return exitForFindings(breakingCount)
	}
	effect := map[bool]string{true: "breaking", false: "harmless"}
	t := a.stdout.newTable()
	for _, d := range differences {
		t.addRow(effect[d.Breaking], d.Operation, string(d.Kind), d.Place, d.Message)
	}
	t.flush()
	a.stdout.printLinef("%s, %d breaking.", formatCount(len(differences), "difference"), breakingCount)
	return exitForFindings(breakingCount)
}
