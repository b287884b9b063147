package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

// fix is a suggested command. Uppercase words, such as ID, are placeholders for the operator.
type fix struct {
	When    string `json:"when"`
	Command string `json:"command"`
}

// writeWithFixes is a write with its suggested commands.
type writeWithFixes struct {
	admin.Write
	Fixes []fix `json:"fixes,omitempty"`
}

// quoteShellWord quotes word for a POSIX shell. A word with non-graphic characters is written with
// octal escapes in $'…', which bash and zsh accept.
func quoteShellWord(word string) string {
	if !strings.ContainsFunc(word, isUnsafeRune) {
		return shellescape.Quote(word)
	}
	var escaped strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return "$'" + escaped.String() + "'"
}

// formatCommand returns a command line that selects the same store in the same environment.
func (a *app) formatCommand(args string) string {
	line := "waqar " + args
	if a.outbox != os.Getenv(envOutbox) {
		line += " --outbox " + quoteShellWord(a.redactedOutbox())
	}
	if a.school != os.Getenv(envSchool) {
		line += " --school " + quoteShellWord(a.school)
	}
	if a.encryptionKeyFile != "" {
		line += " --encryption-key-file " + quoteShellWord(a.encryptionKeyFile)
	}
	if a.spec != "" {
		line += " --spec " + quoteShellWord(a.spec)
	}
	return line
}

func (a *app) formatRefCommand(ref, args string) string {
	if strings.HasPrefix(ref, "-") {
		return a.formatCommand(args) + " -- " + quoteShellWord(ref)
	}
	verb, flags, _ := strings.Cut(args, " ")
	return a.formatCommand(strings.TrimSpace(verb + " " + quoteShellWord(ref) + " " + flags))
}

// formatServerCommand is formatCommand with the URL, school and key flags that delivery needs.
func (a *app) formatServerCommand(s client.Status, args string) string {
	line := a.formatCommand(args)
	switch {
	case s.URL == "" && os.Getenv(envURL) == "":
		line += " --url URL"
	case s.URL != "" && s.URL != os.Getenv(envURL):
		line += " --url " + quoteShellWord(s.URL)
	}
	if a.school == "" && s.School != "" {
		line += " --school " + quoteShellWord(s.School)
	}
	if a.keys.file != "" {
		line += " --key-file " + quoteShellWord(a.keys.file)
	}
	for _, pair := range a.keys.scoped {
		line += " --scope-key-file " + quoteShellWord(pair)
	}
	for _, pair := range a.headers {
		name, _, _ := strings.Cut(pair, "=")
		line += " --header " + quoteShellWord(name+"=VALUE") // the value may be a secret
	}
	return line
}

func (a *app) redactedOutbox() string {
	if a.isPostgres() {
		return redactPassword(a.outbox)
	}
	return a.outbox
}

func (a *app) attachFixes(s client.Status, writes ...admin.Write) []writeWithFixes {
	all := make([]writeWithFixes, len(writes))
	for i, w := range writes {
		all[i] = writeWithFixes{w, a.suggestFixes(s, w)}
	}
	return all
}

func (a *app) suggestFixes(s client.Status, w admin.Write) (fixes []fix) {
	for _, f := range w.SuggestFixes() {
		fixes = append(fixes, fix{f.When, a.formatFix(s, w.Receipt, f)})
	}
	return fixes
}

// actionCommands has the subcommand and flags of each action that takes only a ref.
var actionCommands = map[outbox.Action]string{
	outbox.ActionInspect: "show --body", outbox.ActionCancel: "cancel", outbox.ActionStop: "stop",
	outbox.ActionRetry: "retry", outbox.ActionForceRetry: "retry --force",
	outbox.ActionLiftWait: "lift-wait", outbox.ActionForceLiftWait: "lift-wait --force",
	outbox.ActionResolveApplied: "resolve --applied", outbox.ActionResolveNotApplied: "resolve --not-applied",
}

// formatFix returns the command that applies f to one write.
func (a *app) formatFix(s client.Status, r client.Receipt, f client.Fix) string {
	id := quoteShellWord(cmp.Or(f.ID, "ID"))
	switch {
	case f.Action == outbox.ActionInspectBlocker:
		return a.formatRefCommand(r.Hold.Cause, "show")
	case f.Action == outbox.ActionCorrect:
		return a.formatServerCommand(s, "send FILE")
	case f.Action == outbox.ActionUseOtherKey:
		return a.formatServerCommand(s, "resume")
	case f.Action == outbox.ActionCheckServer:
		return a.formatServerCommand(s, "doctor")
	case f.Action == outbox.ActionUnpause:
		return a.formatCommand("unpause")
	case f.Action == outbox.ActionAcknowledgeRestore:
		return a.formatCommand("acknowledge-restore")
	case f.Action == outbox.ActionBind && strings.HasPrefix(r.Ref, "-"):
		return a.formatRefCommand(r.Ref, "bind") + " " + id
	case f.Action == outbox.ActionBind:
		return a.formatRefCommand(r.Ref, "bind "+id)
	case f.NeedsID:
		return a.formatRefCommand(r.Ref, actionCommands[f.Action]+" --id "+id)
	}
	return a.formatRefCommand(r.Ref, actionCommands[f.Action])
}

// printStuck prints each write's state, cause, replay deadline and suggested commands.
func (a *app) printStuck(writes []writeWithFixes, now time.Time) {
	for _, w := range writes {
		a.stdout.printBlankLine()
		a.stdout.printLinef("%s %s: %s", w.Operation, quoteShellWord(w.Ref), w.State)
		t := a.stdout.newTable()
		t.addField("  why", w.Why)
		t.addField("  window ends", formatTimestamp(w.WindowEnds, now))
		addFixes(t, w.Fixes)
		t.flush()
	}
}

func addFixes(t table, fixes []fix) {
	for _, f := range fixes {
		t.addRow("  "+f.When, f.Command)
	}
}
