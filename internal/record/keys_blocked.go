package record

import "github.com/waqargo/waqar-go/outbox"

// Blocked selects all the blocked writes, by the ref that blocks them.
func Blocked() Range { return withPrefix(outbox.ByQueue, prefixBlocked) }
