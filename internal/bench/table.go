package main

import (
	"fmt"
	"math"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var numberPrinter = message.NewPrinter(language.English)

func formatCount(n int) string { return numberPrinter.Sprint(n) }

// formatValue formats about three significant digits, or "" for NaN (not measured).
func formatValue(value float64) string {
	switch {
	case math.IsNaN(value):
		return ""
	case value >= 100 || value == 0:
		return numberPrinter.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// printTable prints a heading, the method, and rows of which the first is the header.
func (b *bench) printTable(title, method string, rows [][]string) {
	fmt.Fprintf(b.out, "\n## %s\n\n%s\n\n", title, method)
	for i, row := range rows {
		fmt.Fprintf(b.out, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(b.out, "|---|%s\n", strings.Repeat("---:|", len(row)-1))
		}
	}
}

// buildTable lays out the medians of the cells named by rows and columns, leaving out empty rows.
func (s samples) buildTable(rows, columns []string) [][]string {
	table := [][]string{append([]string{""}, columns...)}
	for _, row := range rows {
		var values []string
		for _, column := range columns {
			values = append(values, formatValue(s.median(cellName(row, column))))
		}
		if strings.Join(values, "") != "" {
			table = append(table, append([]string{row}, values...))
		}
	}
	return table
}

// bound compares a measured value with its target.
type bound struct {
	text        string
	isSatisfied func(value, limit float64) bool
}

var (
	atLeast = bound{"at least", func(value, limit float64) bool { return value >= limit }}
	atMost  = bound{"at most", func(value, limit float64) bool { return value <= limit }}
	under   = bound{"under", func(value, limit float64) bool { return value < limit }}
)

// recordTarget records whether value meets limit, unless value is NaN (not measured).
func (b *bench) recordTarget(work string, value float64, comparison bound, limit float64, unit string) {
	if math.IsNaN(value) {
		return
	}
	result := "**missed**"
	if comparison.isSatisfied(value, limit) {
		result = "met"
	}
	b.targets = append(b.targets, []string{work, fmt.Sprintf("%s %g%s", comparison.text, limit, unit), formatValue(value) + unit, result})
}

func (b *bench) printTargets() {
	if len(b.targets) > 0 {
		b.printTable("Targets", "Every ratio is between figures of this run.", append([][]string{{"Work", "Target", "Measured", "Result"}}, b.targets...))
	}
}
