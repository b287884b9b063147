// Package model holds the model-based test: seeded runs of random writes, faults, crashes, operator
// decisions, clock jumps, lost or restored outboxes and wrong API keys, verified against what the
// simulator applied.
//
//	go test ./internal/model -seeds 500      more runs
//	go test ./internal/model -mutants        mutate one engine rule at a time, and expect a failure
package model
