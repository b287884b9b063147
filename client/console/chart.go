package console

import "github.com/waqargo/waqar-go/client"

// The chart's geometry, in the units of its viewBox in school.html.
const (
	plotLeft, plotBottom, plotHeight = 44, 130, 120
	barPitch                         = 14
	// minSegmentHeight keeps one rejection visible beside thousands of deliveries.
	minSegmentHeight = 3
	hoursPerLabel    = 4
)

// chart is a stacked bar chart of outcomes by hour.
type chart struct {
	Bars  []bar
	Total client.HourCounts
	// Peak is the count of the highest bar.
	Peak int
}

type bar struct {
	client.HourCounts
	X        int
	HasLabel bool
	Segments []segment
}

type segment struct {
	State     client.State
	Y, Height int
}

func newChart(hours []client.HourCounts) chart {
	var c chart
	for _, hour := range hours {
		c.Total.Delivered += hour.Delivered
		c.Total.Rejected += hour.Rejected
		c.Total.Unknown += hour.Unknown
		c.Peak = max(c.Peak, hour.Delivered+hour.Rejected+hour.Unknown)
	}
	for i, hour := range hours {
		b, y := bar{HourCounts: hour, X: plotLeft + i*barPitch, HasLabel: (i+1)%hoursPerLabel == 0}, plotBottom
		addSegment := func(state client.State, count int) {
			if count > 0 {
				height := max(count*plotHeight/c.Peak, minSegmentHeight)
				y -= height
				b.Segments = append(b.Segments, segment{state, y, height})
			}
		}
		addSegment(client.Delivered, hour.Delivered)
		addSegment(client.Rejected, hour.Rejected)
		addSegment(client.Unknown, hour.Unknown)
		c.Bars = append(c.Bars, b)
	}
	return c
}
