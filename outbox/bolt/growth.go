package bolt

// growthStep is how far the file grows past its used bytes. bbolt's default of 16 MiB is too much
// for a directory of many small outboxes, and each growth costs a sync.
func growthStep(used int64) int { return int(min(max(used/4, 64<<10), 1<<20)) }
