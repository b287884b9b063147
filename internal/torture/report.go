//go:build unix

package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

// report holds a run's configuration, statistics and results.
type report struct {
	config   config
	runData  runData
	counts   waqartest.Counts
	duration time.Duration
	faults   map[faultKind]int
	// busyKills counts the kills at which a submitted write had not been applied yet.
	busyKills int
	// resubmitted counts the submissions that a kill interrupted.
	resubmitted int
	// resubmittedCreates counts the creates submitted again after a loss of state, and boundCount those that needed an operator.
	resubmittedCreates, boundCount int
}

func (r report) killCount() (total int) {
	for kind, count := range r.faults {
		if kind.isKill() {
			total += count
		}
	}
	return total
}

func (r report) print(w io.Writer, v findings) {
	printCount := func(n int, label string) { fmt.Fprintf(w, "%8d  %s\n", n, label) }
	printRefs := func(refs []string, label string) {
		if len(refs) > 0 {
			label += ", such as " + strings.Join(refs[:min(len(refs), 3)], ", ")
		}
		printCount(len(refs), label)
	}
	printFaults := func(kills bool, prefix string) {
		for _, kind := range slices.Sorted(maps.Keys(r.faults)) {
			if kind.isKill() == kills {
				printCount(r.faults[kind], prefix+string(kind))
			}
		}
	}

	c, store := r.config, "bbolt"
	if c.database != nil {
		store = fmt.Sprintf("PostgreSQL with %d replicas", c.replicaCount)
	}
	if c.schoolCount > 1 {
		store += fmt.Sprintf(" and %d schools", c.schoolCount)
	}
	fmt.Fprintf(w, "%s, profile %s, %g%% faults, seed %d: %v\n\n", store, c.profile, 100*c.faultRate, c.seed, r.duration.Round(time.Second/10))
	printCount(len(r.runData.acknowledged), fmt.Sprintf("of %d writes acknowledged", c.writes))
	printCount(r.counts.Applied, "effects on the server")
	printCount(r.counts.Requests, fmt.Sprintf("requests: %d with a fault, %d replayed; %d GOAWAY frames", r.counts.Faulted, r.counts.Replayed, r.counts.GoAways))
	printCount(r.killCount(), fmt.Sprintf("kills: %d with writes undelivered, interrupting %d submissions", r.busyKills, r.resubmitted))
	printFaults(true, "  ")
	printFaults(false, "")
	printCount(r.resubmittedCreates, fmt.Sprintf("creates submitted again after a loss of state: %d bound by an operator", r.boundCount))

	fmt.Fprintln(w)
	printRefs(v.lost, "lost")
	printRefs(v.duplicated, "duplicated")
	printRefs(v.outOfOrder, "out of order")
	printRefs(v.wrongSchool, "sent to the wrong school")
	printRefs(v.mismatched, "with a wrong id or state")
	printRefs(v.unknownWithoutCause, "unknown without cause")
	fmt.Fprintln(w, "\nOutcomes that the server's contract permits:")
	printCount(len(v.unknownAfterServerError), "creates unknown after a 500, 502 or 504, and resolved by an operator")
	printCount(len(v.reapplied), "patches, PUTs and finalizes reapplied, in order")
	printCount(len(v.unsaved), "creates without a readable external_id applied twice: the server saved nothing, and no process recorded its 500 or 504")
}
