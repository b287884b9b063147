//go:build unix

package main

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/internal/pgtest"
)

func TestMain(m *testing.M) {
	serveIfChild()
	// The runs mostly wait for leases and backoffs, so they need not be limited to the number of cores.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

func requireCleanRun(t *testing.T, c config) report {
	t.Helper()
	r, err := runTorture(t.Context(), c, io.Discard)
	v := verifyRun(r.runData)
	r.print(t.Output(), v)
	if err != nil || v.violationCount() > 0 {
		t.Fatalf("%d violations; error: %v", v.violationCount(), err)
	}
	if len(r.runData.acknowledged) != c.writes || r.killCount() != c.kills {
		t.Fatalf("%d writes and %d kills, expected %d and %d", len(r.runData.acknowledged), r.killCount(), c.writes, c.kills)
	}
	return r
}

func requireFaultKinds(t *testing.T, r report, kinds ...faultKind) {
	t.Helper()
	for _, kind := range kinds {
		if r.faults[kind] == 0 {
			t.Errorf("no fault of kind %q", kind)
		}
	}
}

func TestTorture_File(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]config{
		"waqar":      {profile: client.ProfileWaqar, envelope: waqartest.EnvelopeProblem, usesHTTP2: true},
		"api360":     {profile: client.ProfileAPI360, envelope: waqartest.EnvelopeErrors},
		"write-only": {profile: client.ProfileWaqar, envelope: waqartest.EnvelopeDetail, isWriteOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.writes, c.kills, c.faultRate, c.seed, c.replicaCount = 500, 12, 0.2, 1, 1
			r := requireCleanRun(t, c)
			requireFaultKinds(t, r, beforeCommit, afterCommit, createWritten, createLinked, compactWritten, compactRenamed)
			if !c.isWriteOnly {
				requireFaultKinds(t, r, otherSchoolKey, snapshotPutBack, outboxErased)
			}
			if c.usesHTTP2 && r.counts.GoAways == 0 {
				t.Error("no GOAWAY frame was sent")
			}
			if r.counts.Faulted == 0 || r.counts.Replayed == 0 || r.busyKills == 0 {
				t.Errorf("too few faults: %+v, %d kills with pending writes", r.counts, r.busyKills)
			}
		})
	}
}

func TestTorture_PostgresReplicas(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	t.Parallel()
	r := requireCleanRun(t, config{writes: 400, kills: 5, faultRate: 0.2, seed: 1, profile: client.ProfileWaqar, replicaCount: 3, database: pgtest.Private(t)})
	requireFaultKinds(t, r, beforeCommit, afterCommit, stallAtRandom, restartDatabase, otherSchoolKey, snapshotPutBack, outboxErased)
}

func TestTorture_Encrypted(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"file", "postgres"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			c := config{writes: 600, kills: 13, faultRate: 0.1, seed: 1, profile: client.ProfileWaqar, replicaCount: 1, isEncrypted: true}
			if store == "postgres" {
				c.kills, c.replicaCount, c.database = 9, 2, pgtest.Private(t)
			}
			requireFaultKinds(t, requireCleanRun(t, c), privacyFaults...)
		})
	}
}

func TestTorture_ManagedSchools(t *testing.T) {
	t.Parallel()
	r := requireCleanRun(t, config{
		writes: 300, kills: 4, faultRate: 0.1, seed: 1, profile: client.ProfileWaqar, replicaCount: 3, schoolCount: 5, database: pgtest.Private(t),
	})
	schools := map[string]bool{}
	for _, effect := range r.runData.effects {
		schools[effect.School] = true
	}
	if len(schools) != 5 {
		t.Errorf("writes were applied in %v, expected 5 schools", schools)
	}
}

func TestSubmitter_DetectsLostWrite(t *testing.T) {
	t.Parallel()
	simulator, err := startSimulator(config{})
	if err != nil {
		t.Fatal(err)
	}
	defer simulator.Close()
	// Each process gets an empty file, as if the previous one had stored nothing.
	startOnEmptyStore := func() *process {
		file := filepath.Join(t.TempDir(), "outbox.db")
		p, err := startProcess(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(p.kill)
		if _, err := callChild[empty](p, "Open", target{URL: simulator.URL, APIKeys: simulator.apiKeys, File: file}); err != nil {
			t.Fatal(err)
		}
		return p
	}
	s := newWorkload(1, 1, 1).scenarios[0][0]
	c, first, second := newSubmitter(t.Context(), nil), startOnEmptyStore(), startOnEmptyStore()
	c.addProcess(first)
	if err := errors.Join(c.submit(t.Context(), s, false), c.checkAcknowledged(first), c.submit(t.Context(), s, true)); err != nil {
		t.Fatalf("with the write in the store: %v", err)
	}

	c.removeProcess(first)
	if err := c.checkAcknowledged(second); !errors.Is(err, errMissingWrite) || !c.missingRefs["w0"] {
		t.Errorf("checkAcknowledged returned %v, with missing refs %v", err, c.missingRefs)
	}
	c.addProcess(second)
	if err := c.submit(t.Context(), s, true); !errors.Is(err, errMissingWrite) {
		t.Errorf("the resubmission returned %v", err)
	}
}

func TestNewWorkload_Deterministic(t *testing.T) {
	w := newWorkload(7, 500, 1)
	if !reflect.DeepEqual(w, newWorkload(7, 500, 1)) || reflect.DeepEqual(w, newWorkload(8, 500, 1)) {
		t.Error("the workload is not determined by the seed")
	}
	operations := map[string]bool{}
	for _, write := range w.writes {
		operations[write.Op] = true
	}
	if len(w.writes) != 500 || len(operations) != 7 {
		t.Errorf("%d writes of %d operations", len(w.writes), len(operations))
	}
}

func TestRunCommand_InvalidFlags(t *testing.T) {
	for args, expected := range map[string]string{
		"-writes 10 -kills 5": "-kills", "-faults NaN": "-faults", "-replicas 3": "-postgres", "-profile other": "profile", "now": "now",
		"-schools 2": "-postgres", "-envelope xml": "xml", "-profile api360 -write-only": "-write-only",
	} {
		var stderr bytes.Buffer
		if code := runCommand(t.Context(), strings.Fields(args), os.Stdout, &stderr); code != 2 || !strings.Contains(stderr.String(), expected) {
			t.Errorf("%s: exit %d, %q", args, code, &stderr)
		}
	}
}
