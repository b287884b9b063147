// Rostersync is the nightly job that synchronizes Waqar's students with the school's own list.
//
// It simulates three nights against the simulator. Given -url and WAQAR_API_KEY it syncs once.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

// loadRoster is a stub for your student information system. Its refs must never change or be reused.
func loadRoster() map[string]client.NewStudent {
	return map[string]client.NewStudent{
		"sis:6001": {FullName: "محمد علي", ExternalID: new("6001")},
		"sis:6002": {FullName: "محمد علي", ExternalID: new("6002"), Notes: new("يحضر مع أخيه")},
		"sis:6003": {FullName: "خديجة سالم", ExternalID: new("6003")},
	}
}

type job struct {
	out               io.Writer
	url, apiKey, path string
	dryRun            bool
}

func (j job) sync(students map[string]client.NewStudent) error {
	c, err := client.Open(j.url, j.apiKey, j.path)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()

	sync := c.Roster.SyncAll
	if j.dryRun {
		sync = c.Roster.Plan
	}
	// One student's failure stops no other, so the rest are delivered even after an error.
	report, err := sync(ctx, maps.All(students))
	fmt.Fprintf(j.out, "%d to create, %d to patch, %d unchanged, %d failed\n", report.Created, report.Patched, report.Unchanged, report.Failed)
	for _, change := range report.Changes {
		if change.Action == client.RosterPatch {
			fmt.Fprintln(j.out, " ", change.Ref, change.Fields)
		}
	}
	if !j.dryRun {
		err = errors.Join(err, c.Flush(ctx))
	}
	return errors.Join(err, c.Close())
}

// runThreeSyncs syncs a new roster, then the same one, then one with a note removed and a name corrected.
func (j job) runThreeSyncs() error {
	edited := loadRoster()
	edited["sis:6002"] = client.NewStudent{FullName: "محمد علي حسن", ExternalID: new("6002")}
	for night, students := range []map[string]client.NewStudent{loadRoster(), loadRoster(), edited} {
		fmt.Fprintf(j.out, "night %d: ", night+1)
		if err := j.sync(students); err != nil {
			return err
		}
	}
	return nil
}

func (j job) simulate() error {
	dir, err := os.MkdirTemp("", "rostersync")
	if err != nil {
		return err
	}
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err == nil {
		defer srv.Close()
		j.url, j.apiKey, j.path = srv.URL, srv.APIKey, filepath.Join(dir, "waqar.db")
		err = j.runThreeSyncs()
		fmt.Fprintf(j.out, "simulator: %d students from %d writes\n", len(srv.Students()), srv.Counts().Applied)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func main() {
	j := job{out: os.Stdout, apiKey: os.Getenv("WAQAR_API_KEY")}
	flag.StringVar(&j.url, "url", "", "a server to write to, in place of the simulator")
	flag.StringVar(&j.path, "outbox", "rostersync.db", "the outbox file to keep, with -url; it records the state of earlier syncs")
	flag.BoolVar(&j.dryRun, "dry-run", false, "report the plan, and store nothing")
	flag.Parse()

	run := j.simulate
	if j.url != "" {
		run = func() error { return j.sync(loadRoster()) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
