package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/waqargo/waqar-go/client"
)

// filterFlags are the flags that select writes.
type filterFlags struct {
	states                     []string
	code, operation, refPrefix string
	since, until               string
}

func (f *filterFlags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringSliceVar(&f.states, "state", nil, "only writes in these `STATES`, separated by commas")
	set.StringVar(&f.code, "code", "", "only writes whose problem has this `CODE`, HTTP status, or STATUS:CODE")
	set.StringVar(&f.operation, "operation", "", "only writes with this operationId `NAME`")
	set.StringVar(&f.refPrefix, "ref-prefix", "", "only writes whose ref starts with `PREFIX`")
	set.StringVar(&f.since, "since", "", "only writes settled, or if pending accepted, at or after `TIME`: RFC 3339, a UTC date, or an age such as 2h")
	set.StringVar(&f.until, "until", "", "only writes settled, or if pending accepted, before `TIME`")
	registerCompletions(cmd, "state", "queued", "sending", "delivered", "rejected", "unknown", "cancelled")
}

// filterFlagNames are the names that [filterFlags.register] defines.
var filterFlagNames = []string{"state", "code", "operation", "ref-prefix", "since", "until"}

// parse refuses an empty value, because an unset shell variable would otherwise select every write.
func (f *filterFlags) parse(cmd *cobra.Command) (filter client.Filter, err error) {
	for _, name := range filterFlagNames {
		if flag := cmd.Flag(name); flag.Changed && (flag.Value.String() == "" || (name == "state" && len(f.states) == 0)) {
			return filter, usageErrorf("--%s must not be empty", name)
		}
	}
	filter = client.Filter{States: make([]client.State, len(f.states)), Code: f.code, Operation: f.operation, RefPrefix: f.refPrefix}
	for i, name := range f.states {
		if err := filter.States[i].UnmarshalText([]byte(name)); err != nil || name == "" {
			return filter, usageErrorf("--state takes queued, sending, delivered, rejected, unknown or cancelled, not %q", name)
		}
	}
	filter.Since, err = parseTime("--since", f.since)
	if err != nil {
		return filter, err
	}
	filter.Until, err = parseTime("--until", f.until)
	return filter, err
}

func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, usageErrorf("%s takes a time such as 2027-01-04T08:00:00+03:00, a date such as 2027-01-04, or an age such as 2h, not %q", flag, text)
}
