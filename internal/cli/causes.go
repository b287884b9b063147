package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox"
)

// causeWithFixes is a group of stuck writes with its suggested commands, the most likely first.
type causeWithFixes struct {
	client.Cause
	Fixes []fix `json:"fixes"`
}

// groupCommands has the command of each action on a group. FILTER stands for the group's flags.
var groupCommands = map[outbox.Action]string{
	outbox.ActionInspect: "list FILTER", outbox.ActionCorrect: "export FILTER", outbox.ActionCancel: "cancel --all FILTER",
	outbox.ActionRetry: "retry --all FILTER", outbox.ActionForceRetry: "retry --all --force FILTER",
	outbox.ActionResolveApplied: "resolve --all --applied FILTER", outbox.ActionResolveNotApplied: "resolve --all --not-applied FILTER",
}

func (a *app) attachGroupFixes(s client.Status, causes []client.Cause) []causeWithFixes {
	all := make([]causeWithFixes, len(causes))
	for i, cause := range causes {
		all[i].Cause = cause
		for _, f := range cause.SuggestFixes() {
			all[i].Fixes = append(all[i].Fixes, fix{f.When, a.formatGroupFix(s, cause, f)})
		}
	}
	return all
}

func (a *app) formatGroupFix(s client.Status, cause client.Cause, f client.Fix) string {
	if cause.Hold != nil {
		return a.formatFix(s, client.Receipt{Ref: cmp.Or(cause.Ref, "REF")}, f)
	}
	filter := "--state " + cause.State.String()
	if cause.Code != "" {
		filter += " --operation " + quoteShellWord(cause.Operation) + " --code " + quoteShellWord(cause.Code)
	}
	command := a.formatCommand(strings.Replace(groupCommands[f.Action], "FILTER", filter, 1))
	if f.Action == outbox.ActionCorrect {
		command += " > FILE"
	}
	return command
}

func describeCause(c client.Cause) string {
	switch {
	case c.Hold != nil:
		return "pending: " + c.Hold.String()
	case c.Code == "":
		return c.State.String() + ", for other causes"
	}
	return fmt.Sprintf("%s: %s, %s", c.State, c.Operation, c.Code)
}

// printCauses prints each group with its first suggested command.
func (a *app) printCauses(causes []causeWithFixes) {
	for _, c := range causes {
		blocked := ""
		switch {
		case c.Blocked > 0 && c.BlockedIsPartial:
			blocked = "; blocking at least " + formatCount(c.Blocked, "write")
		case c.Blocked > 0:
			blocked = "; blocking " + formatCount(c.Blocked, "write")
		}
		a.stdout.printBlankLine()
		a.stdout.printLinef("%s %s%s", formatCount(c.Count, "write"), describeCause(c.Cause), blocked)
		t := a.stdout.newTable()
		addFixes(t, c.Fixes[:min(len(c.Fixes), 1)])
		t.flush()
	}
}
