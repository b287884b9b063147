package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"github.com/waqargo/waqar-go/internal/pgtest"
)

// maxInFlight is the concurrency limit of every row.
const maxInFlight = 64

// bench holds the state that the sections of one run share.
type bench struct {
	config
	ctx           context.Context
	out, progress io.Writer

	tempDir string
	sink    *sink
	// responseDelay is how long the sink waits before each response to withClient and newPoster.
	responseDelay time.Duration
	// These are initialized on first use.
	postgres    *pgtest.Server
	commandPath string

	targets  [][]string
	profiles []*profile.Profile
	cleanups []func() error
}

func (b *bench) open() (err error) {
	b.tempDir, err = os.MkdirTemp(b.dir, "waqar-bench-")
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, func() error { return os.RemoveAll(b.tempDir) })
	b.sink, err = startSink()
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, b.sink.close)
	return nil
}

func (b *bench) close() (err error) {
	for _, cleanup := range slices.Backward(b.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// scaleSize multiplies n by the -scale flag. The result is at least 2.
func (b *bench) scaleSize(n int) int { return max(int(float64(n)*b.scale), 2) }

// withFile calls use with a path in a new temporary directory, which it then removes.
func (b *bench) withFile(use func(path string) error) error {
	tempDir, err := os.MkdirTemp(b.tempDir, "")
	if err != nil {
		return err
	}
	return errors.Join(use(filepath.Join(tempDir, "store.db")), os.RemoveAll(tempDir))
}

// closeAndJoin closes c and joins its error into *err. It is for use with defer.
func closeAndJoin(err *error, c io.Closer) { *err = errors.Join(*err, c.Close()) }

// printEnvironment prints the platform and settings that affect the results.
func (b *bench) printEnvironment() error {
	syncTime, err := b.measureSyncTime()
	fmt.Fprintf(b.out, "%s on %s/%s, %d cores, %.2f ms to sync a page. Sizes at scale %g; medians of %d interleaved rounds unless a table says otherwise.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), milliseconds(syncTime), b.scale, b.rounds)
	return err
}

func (b *bench) measureSyncTime() (syncTime time.Duration, err error) {
	err = b.withFile(func(path string) (err error) {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer closeAndJoin(&err, file)
		page := make([]byte, 4096)
		syncTime, err = medianTime(200, func(int) error {
			_, err := file.WriteAt(page, 0)
			return errors.Join(err, file.Sync())
		})
		return err
	})
	return syncTime, err
}

// describeLongRounds starts the method of a section that -long-rounds applies to.
func (b *bench) describeLongRounds() string {
	if b.longRounds == 1 {
		return "One round. "
	}
	return fmt.Sprintf("Medians of %d rounds. ", b.longRounds)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
