package main

import (
	"math"
	"regexp"
	"strconv"
)

const (
	rateRow = "writes per second"
	heapRow = "peak heap, MiB"
)

// gcTracePattern matches the heap in a line of GODEBUG=gctrace=1: at the start, at the end, and live.
var gcTracePattern = regexp.MustCompile(`\d+->(\d+)->\d+ MB`)

// parsePeakHeap is NaN if the process was too short to run a garbage collection.
func parsePeakHeap(trace string) float64 {
	peak := math.NaN()
	for _, match := range gcTracePattern.FindAllStringSubmatch(trace, -1) {
		if heap, _ := strconv.ParseFloat(match[1], 64); !(heap <= peak) {
			peak = heap
		}
	}
	return peak
}

func benchmarkLongInput(b *bench) error {
	results := samples{}
	var columns []string
	var trials []trial
	for _, lines := range []int{b.scaleSize(100_000), b.scaleSize(1_000_000)} {
		column := formatCount(lines) + " lines"
		columns = append(columns, column)
		trials = append(trials, trial{cellName(rateRow, column), func() (float64, error) {
			elapsed, trace, err := b.sendLines(b.boltStore(), lines, "GODEBUG=gctrace=1")
			results.add(cellName(heapRow, column), parsePeakHeap(trace))
			return perSecond(lines, elapsed), err
		}})
	}
	if err := b.runTrials(b.longRounds, results, trials); err != nil {
		return err
	}
	b.printTable("`waqar send` with a long input", b.describeLongRounds()+"Into an empty bbolt store, from the start of the process until all is "+
		"delivered. The heap, garbage included, is the largest that the command's collector reports.",
		results.buildTable([]string{rateRow, heapRow}, columns))
	short, long := columns[0], columns[1]
	b.recordTarget("`waqar send`, time per line at "+long+" against "+short,
		results.median(cellName(rateRow, short))/results.median(cellName(rateRow, long)), atMost, 1.25, "×")
	b.recordTarget("`waqar send`, heap at "+long, results.median(cellName(heapRow, long)), under, 256, " MiB")
	return nil
}
