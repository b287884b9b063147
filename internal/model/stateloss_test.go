package model

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/torture/snapshot"
)

// savedCopy is an earlier state of the outbox.
type savedCopy struct {
	// backupPath is empty for a snapshot, which the SDK cannot tell from the current outbox.
	backupPath string
	takenAt    time.Time
	writes     map[*write]bool
}

// timeRange is on the server's clock.
type timeRange struct{ start, end time.Time }

// saveCopy takes a backup of the live file, or a snapshot of the drained outbox.
func (r *scenario) saveCopy() {
	saved := &savedCopy{takenAt: r.srv.Now(), writes: map[*write]bool{}}
	if _, isFile := r.storage.(snapshot.File); isFile && r.random.IntN(3) > 0 {
		saved.backupPath = filepath.Join(r.TempDir(), "backup.db")
		r.requireNoError(r.client.Backup(saved.backupPath))
	} else {
		r.drainOutbox()
		r.requireNoError(r.client.Close())
		r.requireNoError(r.storage.Save())
		r.openClient()
		r.faults.setRate(initialFaultRate)
	}
	for _, w := range r.storedWrites() {
		saved.writes[w] = true
	}
	r.savedCopy = saved
}

// discardBackup follows a retry, a cancellation or a change of API key, which no older backup records.
func (r *scenario) discardBackup() {
	if r.savedCopy != nil && r.savedCopy.backupPath != "" {
		r.savedCopy = nil
	}
}

// loseState erases the outbox or puts back the saved copy, and then submits the creates again.
func (r *scenario) loseState() {
	saved := r.savedCopy
	r.savedCopy = nil
	r.checkStates()
	r.requireNoError(r.client.Close())
	// No read can show the effect of a request that the server is still running.
	time.Sleep(maxStall + time.Second)

	isSnapshot, isBackup := saved != nil && saved.backupPath == "", saved != nil && saved.backupPath != ""
	keptWrites := map[*write]bool{}
	if isSnapshot {
		r.requireNoError(r.storage.Revert())
	} else {
		r.requireNoError(r.storage.Erase())
	}
	if isBackup {
		r.requireNoError(client.Restore(saved.backupPath, string(r.storage.(snapshot.File))))
		r.unrecorded = append(r.unrecorded, timeRange{saved.takenAt.Add(-latency), r.srv.Now()})
	}
	if saved != nil {
		maps.Copy(keptWrites, saved.writes)
	}
	r.openClient()

	effects := r.effectsByWrite()
	for _, w := range r.storedWrites() {
		wasCancelled := w.state == client.Cancelled
		if keptWrites[w] {
			if isBackup && !wasCancelled {
				w.state, w.isRestored = 0, true
			}
			continue
		}
		// A snapshot keeps its old baseline, so only an external_id identifies a later resource.
		isIdentifiable := w.hasExternalID || (!isSnapshot && (w.isStudent || w.hasTitle))
		w.isForgotten = wasCancelled || !isIdentifiable
		if !w.isForgotten {
			w.state, w.id, w.alreadyExists = 0, "", len(effects[w]) > 0
			_, err := w.enqueue()
			r.requireNoError(err)
		}
	}
	if isBackup {
		r.requireNoError(r.client.Writes.AcknowledgeRestore(r.ctx, client.Decision{}))
	}
	r.checkStates()
}

// useOtherSchoolKey runs the client for a while with another school's API key. An outbox can
// recognize that only by reading a student or session that it has delivered.
func (r *scenario) useOtherSchoolKey() {
	r.checkStates()
	isReadable := func(w *write) bool { return w.state == client.Delivered && (w.isStudent || w.isSession) }
	if r.variant == writeOnlyKey || !slices.ContainsFunc(r.storedWrites(), isReadable) {
		return
	}
	r.requireNoError(r.client.Close())
	r.openClientWithKey(r.otherSchool.APIKey)
	for range 4 {
		r.submitWrite(r.generateWrite())
		time.Sleep(time.Duration(r.random.IntN(30)) * time.Second)
	}
	r.requireNoError(r.client.Close())
	if effects := r.otherSchool.Effects(); len(effects) > 0 {
		r.Fatalf("SCHOOL: %+v was applied in another school; requests: %s", effects[0], r.formatRequests(effects[0]))
	}
	r.openClient()
}
