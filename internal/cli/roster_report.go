package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/rosterfile"
	"github.com/waqargo/waqar-go/internal/admin"
)

// maxRosterItemsShown bounds each list in a text report. JSON has every item.
const maxRosterItemsShown = 20

// rosterReport is the result of roster sync.
type rosterReport struct {
	Rows        int            `json:"rows"`
	Columns     []rosterColumn `json:"columns"`
	Unmapped    []rosterColumn `json:"unmapped"`
	SkippedRows []int          `json:"skipped_rows"`
	Sheet       string         `json:"sheet,omitempty"`
	OtherSheets []string       `json:"other_sheets,omitempty"`
	DryRun      bool           `json:"dry_run,omitempty"`
	NewOutbox   bool           `json:"new_outbox,omitempty"`
	admin.RosterReport
	// Outbox is nil unless the command waited for delivery.
	Outbox *statusReport `json:"outbox,omitempty"`
}

type rosterColumn struct {
	Letter string           `json:"column"`
	Header string           `json:"header"`
	Field  rosterfile.Field `json:"field,omitempty"`
	source rosterfile.Column
}

func newRosterColumn(c rosterfile.Column) rosterColumn {
	return rosterColumn{rosterfile.Column{Index: c.Index}.String(), c.Header, c.Field, c}
}

func newRosterReport(roster *rosterfile.Roster, dryRun bool) rosterReport {
	convertColumns := func(columns []rosterfile.Column) []rosterColumn {
		converted := make([]rosterColumn, len(columns))
		for i, column := range columns {
			converted[i] = newRosterColumn(column)
		}
		return converted
	}
	return rosterReport{
		Rows: len(roster.Entries), Columns: convertColumns(roster.Columns), Unmapped: convertColumns(roster.Unmapped),
		SkippedRows: append([]int{}, roster.SkippedRows...), Sheet: roster.Sheet, OtherSheets: roster.OtherSheets, DryRun: dryRun,
	}
}

// findColumn returns the column that supplies a member of a student, or else the id column.
func (r rosterReport) findColumn(member string) (idColumn rosterfile.Column) {
	for _, c := range r.Columns {
		switch {
		case string(c.Field) == member, c.Field == rosterfile.FieldFirstName && member == string(rosterfile.FieldFullName):
			return c.source
		case c.Field == rosterfile.FieldID:
			idColumn = c.source
		}
	}
	return idColumn
}

// reportCellErrors prints every error and returns a usage error, or nil if there is none.
func (a *app) reportCellErrors(cellErrors rosterfile.CellErrors) error {
	if len(cellErrors) == 0 {
		return nil
	}
	type problem struct {
		Row int `json:"row"`
		rosterColumn
		Message string `json:"message"`
	}
	problems := make([]problem, len(cellErrors))
	for i, e := range cellErrors {
		a.stderr.printLinef("%v", e)
		problems[i] = problem{e.Row, newRosterColumn(e.Column), e.Message}
	}
	if a.json {
		if err := printJSON(a.stdout, map[string][]problem{"problems": problems}); err != nil {
			return err
		}
	}
	return usageErrorf("%s; nothing was stored or sent", formatCount(len(cellErrors), "invalid cell"))
}

// formatSample joins the first maxRosterItemsShown items.
func formatSample[T any](items []T, format func(T) string) string {
	var sample []string
	for _, item := range items[:min(len(items), maxRosterItemsShown)] {
		sample = append(sample, format(item))
	}
	if len(items) > len(sample) {
		sample = append(sample, fmt.Sprintf("and %d more", len(items)-len(sample)))
	}
	return strings.Join(sample, ", ")
}

func printMapping(p printer, r rosterReport) {
	t := p.newTable()
	t.addRow("FIELD", "COLUMN")
	for _, c := range r.Columns {
		t.addRow(string(c.Field), c.source.String())
	}
	t.flush()
	p.printBlankLine()
	t.addField("unmapped columns, not stored", formatSample(r.Unmapped, func(c rosterColumn) string { return c.source.String() }))
	t.addField("skipped rows", formatSample(r.SkippedRows, strconv.Itoa))
	t.addField("sheet", r.Sheet)
	t.addField("other sheets, not read", formatSample(r.OtherSheets, strconv.Quote))
	t.addField("students", strconv.Itoa(r.Rows))
	t.flush()
	p.printBlankLine()
}

// printChanges prints the counts, and a sample of the changes with the failures first and the creates last.
func printChanges(p printer, verb string, r rosterReport) {
	if r.NewOutbox {
		verb += " in a new outbox"
	}
	p.printLinef("%s: %d created, %d patched (%d cleared, %d deactivated), %d unchanged, %d failed.",
		verb, r.Created, r.Patched, r.Cleared, r.Deactivated, r.Unchanged, r.Failed)
	order := []client.RosterAction{client.RosterFailed, client.RosterDeactivate, client.RosterPatch, client.RosterCreate}
	changes := slices.SortedStableFunc(slices.Values(r.Changes), func(x, y admin.RosterChange) int {
		return slices.Index(order, x.Action) - slices.Index(order, y.Action)
	})
	t := p.newTable()
	for _, c := range changes[:min(len(changes), maxRosterItemsShown)] {
		t.addRow("  "+string(c.Action), strings.TrimSpace(quoteShellWord(c.Ref)+"  "+strings.Join(c.Fields, ", ")+c.Why))
	}
	t.flush()
	if len(changes) > maxRosterItemsShown {
		p.printLinef("  and %d more; --json lists all", len(changes)-maxRosterItemsShown)
	}
	if len(r.Missing) > 0 {
		p.printLinef("Not in the file, %s: %s", formatCount(len(r.Missing), "student"), formatSample(r.Missing, quoteShellWord))
	}
}

func printConfirmationReason(p printer, r rosterReport) {
	p.printLinef("That clears or deactivates an unusual share of the %s, so it needs confirmation.", formatCount(r.Known, "known student"))
}

// printResult prints the report and returns the exit code.
func (s *rosterSyncer) printResult() (err error) {
	r := s.report
	switch {
	case s.json:
		r.Missing, r.Changes = append([]string{}, r.Missing...), append([]admin.RosterChange{}, r.Changes...) // never null
		err = printJSON(s.stdout, r)
	case r.DryRun:
		printChanges(s.stdout, "Dry run, would store", r)
		if r.NeedsConfirmation {
			printConfirmationReason(s.stdout, r)
		}
	default:
		printChanges(s.stdout, "Stored", r)
		if r.Outbox != nil {
			s.stdout.printBlankLine()
			err = s.printStatus(*r.Outbox)
		}
	}
	switch {
	case err != nil:
		return err
	case r.Failed > 0 && !r.DryRun:
		return exitNeedsOperator
	case r.Outbox == nil:
		return nil
	}
	return exitForStore(r.Outbox.Status)
}
