package lint

import (
	"math"
	"strconv"

	"github.com/getkin/kin-openapi/openapi3"
)

// limit reads one bound of a schema. A missing bound is infinite.
type limit struct {
	keyword string
	isUpper bool
	read    func(*openapi3.Schema) float64
}

var limits = []limit{
	{"minimum", false, func(s *openapi3.Schema) float64 { return numberLimit(s.Min, s.ExclusiveMin, -1) }},
	{"maximum", true, func(s *openapi3.Schema) float64 { return numberLimit(s.Max, s.ExclusiveMax, +1) }},
	{"minLength", false, func(s *openapi3.Schema) float64 { return minCountLimit(s.MinLength) }},
	{"maxLength", true, func(s *openapi3.Schema) float64 { return maxCountLimit(s.MaxLength) }},
	{"minItems", false, func(s *openapi3.Schema) float64 { return minCountLimit(s.MinItems) }},
	{"maxItems", true, func(s *openapi3.Schema) float64 { return maxCountLimit(s.MaxItems) }},
	{"minProperties", false, func(s *openapi3.Schema) float64 { return minCountLimit(s.MinProps) }},
	{"maxProperties", true, func(s *openapi3.Schema) float64 { return maxCountLimit(s.MaxProps) }},
}

func (c *comparison) compareLimits(flow direction, path string, ours, theirs *openapi3.Schema) {
	for _, l := range limits {
		our, their := l.read(ours), l.read(theirs)
		tighter := (their < our) == l.isUpper
		c.addIfDifferent(KindLimit, path, flow == inRequest && tighter, l.describe(our), l.describe(their))
	}
	c.addIfDifferent(KindLimit, path, flow == inRequest && theirs.Pattern != "", describePattern(ours), describePattern(theirs))
}

func (l limit) describe(bound float64) string {
	if math.IsInf(bound, 0) {
		return "no " + l.keyword
	}
	return l.keyword + " " + strconv.FormatFloat(bound, 'f', -1, 64)
}

func describePattern(schema *openapi3.Schema) string {
	if schema.Pattern == "" {
		return "no pattern"
	}
	return "pattern " + schema.Pattern
}

// numberLimit gives the last integer allowed on one side, so that "more than 0" equals "at least
// 1". The typed client has no other numbers.
func numberLimit(inclusive *float64, exclusive openapi3.ExclusiveBound, side float64) float64 {
	last := math.Inf(+1)
	if inclusive != nil {
		last = math.Floor(side * *inclusive)
	}
	excluded := exclusive.Value
	if exclusive.IsTrue() {
		excluded = inclusive
	}
	if excluded != nil {
		last = min(last, math.Ceil(side**excluded)-1)
	}
	if last == 0 {
		return 0 // and not -0
	}
	return side * last
}

func minCountLimit(count uint64) float64 {
	if count == 0 {
		return math.Inf(-1)
	}
	return float64(count)
}

func maxCountLimit(count *uint64) float64 {
	if count == nil {
		return math.Inf(+1)
	}
	return float64(*count)
}
