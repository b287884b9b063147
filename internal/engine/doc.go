// Package engine stores HTTP writes and delivers each of them once. It knows nothing about
// students: what is particular to the API comes from a [Domain].
//
// # The path of a write
//
//  1. [Engine.Enqueue] validates it, passes a commit request to the dispatcher, and returns once
//     that is committed (enqueue.go). [Engine.Send], which serves methods such as Students.Create,
//     does the same with priority over the backlog, and then waits for step 5 (wait.go).
//     [Engine.EnqueueIn] stages it in a caller's transaction instead, and a later cycle adopts it.
//  2. The dispatcher runs one commit cycle for everything that is waiting (dispatcher.go, cycle.go).
//     The inserter deduplicates the write by its ref and stores it (plan.go, insert.go).
//  3. In that cycle or a later one the scheduler claims it (scheduler.go), if its order
//     (ordering.go), the throttles and the replay window (window.go) allow.
//  4. After that commit a worker runs the preflight checks and sends it (worker.go), and
//     classifyResponse gives the response its meaning (classifier.go).
//  5. In the next cycle the completer stores the result (completer.go), and waiting callers are
//     notified (notifier.go).
//
// # Other operations
//
//   - [Engine.Sync] runs a domain's planner on a [Snapshot], and stores the writes that it adds,
//     replaces or withdraws in one commit (sync.go, snapshot.go).
//   - An operator's decisions apply to one write (decision.go, correct.go, bind.go), or to many,
//     one chunk in each commit: [Engine.PreviewBulk] and [Engine.ApplyBulk] (bulk.go). The writes
//     are found by cause, by filter or by resource (causes.go, search.go, filter.go).
//   - [Engine.Erase] erases a resource's data, and leaves a tombstone that refuses later writes to
//     it (erase.go, tombstones.go). [Engine.Rekey] replaces the encryption key (rekey.go).
//
// # Transactions
//
// All rules run inside a store transaction, in small types that embed *transaction: inserter,
// scheduler, ordering, completer, transitions, replayWindow, leases, retention, restorer and
// holdResolver. They change only records and metadata, and return everything else as effects that
// the dispatcher applies after the commit. A failed transaction can therefore be run again.
package engine
