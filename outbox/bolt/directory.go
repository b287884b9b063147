package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/outbox"
)

const pollInterval = time.Second

// Directory implements [outbox.Database] with one file for each school. A corrupt or locked file
// is an error for that school only. It has no goroutines, and keeps no file open itself.
type Directory struct {
	path string
	// createMu makes checking a new label and creating its file atomic within this process.
	createMu sync.Mutex

	mu      sync.Mutex
	schools map[string]*schoolFile
	closed  chan struct{}

	// pollMu guards versions, which holds the version of each label's file at the last poll.
	pollMu   sync.Mutex
	versions map[string]fileVersion
}

// schoolFile keeps this process from competing with itself for one file's lock.
type schoolFile struct {
	mu    sync.Mutex
	store *Store // the last one opened, or nil
}

type fileVersion struct{ size, modTime int64 }

var _ outbox.Database = (*Directory)(nil)

// OpenDirectory opens the directory at path. It must exist, so that a missing volume is an error.
//
// The label "al-noor" has the file al-noor.db. Bytes other than a-z, 0-9, "-" and "_" are
// percent-encoded, and a long label is hashed: see [Directory.Path].
func OpenDirectory(path string) (*Directory, error) {
	if path == "" {
		return nil, outbox.Invalid("outbox", "needs a directory's path")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &Directory{path: path, schools: map[string]*schoolFile{}, closed: make(chan struct{})}
	if _, err := d.pollChanges(); err != nil {
		return nil, fmt.Errorf("opening the outbox directory: %w", err)
	}
	return d, nil
}

// Path returns the path of label's file, whether or not it exists.
func (d *Directory) Path(label string) string { return filepath.Join(d.path, encodeFileName(label)) }

// listFiles maps each label to its file's path. That differs from [Directory.Path] if the file was
// named by hand, or if its label file is lost.
func (d *Directory) listFiles() (map[string]string, error) {
	if d.isClosed() {
		return nil, outbox.ErrClosed
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for _, entry := range entries {
		stem, isStore := strings.CutSuffix(entry.Name(), storeSuffix)
		if !isStore || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(d.path, entry.Name())
		label := decodeLabel(path, stem)
		if paths[label] == "" || path == d.Path(label) {
			paths[label] = path
		}
	}
	return paths, nil
}

// decodeLabel returns stem itself if it encodes no label.
func decodeLabel(path, stem string) string {
	if strings.HasPrefix(stem, hashedPrefix) {
		label, err := os.ReadFile(path + labelSuffix)
		if err != nil || encodeFileName(string(label)) != filepath.Base(path) {
			return stem
		}
		return string(label)
	}
	label, err := url.PathUnescape(stem)
	if err != nil {
		return stem
	}
	return label
}

func (d *Directory) checkFileName(label, path string) error {
	switch {
	case path == d.Path(label):
		return nil
	case strings.HasPrefix(filepath.Base(path), hashedPrefix):
		return fmt.Errorf("the label file %s is missing or invalid: open that school to rewrite it", path+labelSuffix)
	}
	return fmt.Errorf("the outbox %s has a name that is not portable: rename it to %s", path, encodeFileName(label))
}

// lockSchool returns label's entry with its mutex locked.
func (d *Directory) lockSchool(label string) *schoolFile {
	d.mu.Lock()
	school := d.schools[label]
	if school == nil {
		school = &schoolFile{}
		d.schools[label] = school
	}
	d.mu.Unlock()
	school.mu.Lock()
	return school
}

// OpenSchool implements [outbox.Database]. The result is a [*Store], and a school has at most one
// open at a time. A new label that differs from an existing one only by case or spaces is refused.
func (d *Directory) OpenSchool(_ context.Context, label string) (outbox.Store, error) {
	if err := outbox.ValidateLabel(label); err != nil {
		return nil, err
	}
	school := d.lockSchool(label)
	defer school.mu.Unlock()
	if d.isClosed() {
		return nil, outbox.ErrClosed
	}
	s, err := OpenExisting(d.Path(label))
	if errors.Is(err, fs.ErrNotExist) {
		s, err = d.createSchool(label)
	}
	if err != nil {
		return nil, err
	}
	if err := d.writeLabelFile(label); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	school.store = s
	return s, nil
}

func (d *Directory) createSchool(label string) (*Store, error) {
	d.createMu.Lock()
	defer d.createMu.Unlock()
	paths, err := d.listFiles()
	if err != nil {
		return nil, err
	}
	if path, exists := paths[label]; exists {
		if err := d.checkFileName(label, path); err != nil {
			return nil, err
		}
	}
	if err := outbox.ValidateNewLabel(label, slices.Sorted(maps.Keys(paths))); err != nil {
		return nil, err
	}
	return Open(d.Path(label))
}

// writeLabelFile stores the label of a hashed name durably, before the outbox accepts any write.
func (d *Directory) writeLabelFile(label string) error {
	path := d.Path(label) + labelSuffix
	if !strings.HasPrefix(filepath.Base(path), hashedPrefix) {
		return nil
	}
	stored, err := os.ReadFile(path)
	if err == nil && string(stored) == label {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(label)
	return errors.Join(err, file.Sync(), file.Close(), syncParentDirectory(path))
}

// Schools implements [outbox.Database].
func (d *Directory) Schools(context.Context) ([]string, error) {
	paths, err := d.listFiles()
	return slices.Sorted(maps.Keys(paths)), err
}

// ReadSummaries implements [outbox.Database]. It briefly locks each file that is not open.
func (d *Directory) ReadSummaries(ctx context.Context, labels ...string) ([]outbox.SchoolSummary, error) {
	paths, err := d.listFiles()
	if err != nil {
		return nil, err
	}
	var summaries []outbox.SchoolSummary
	for _, label := range slices.Sorted(maps.Keys(paths)) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if len(labels) == 0 || slices.Contains(labels, label) {
			meta, err := d.readMeta(ctx, label, paths[label])
			summaries = append(summaries, outbox.SchoolSummary{Label: label, Meta: meta, Err: err})
		}
	}
	return summaries, nil
}

func (d *Directory) readMeta(ctx context.Context, label, path string) (meta []byte, err error) {
	if err := d.checkFileName(label, path); err != nil {
		return nil, err
	}
	copyMeta := func(t outbox.Tx) error {
		data, err := t.Meta()
		meta = bytes.Clone(data)
		return err
	}
	school := d.lockSchool(label)
	defer school.mu.Unlock()
	if school.store != nil {
		err := school.store.View(ctx, copyMeta)
		if !errors.Is(err, outbox.ErrClosed) {
			return meta, err
		}
	}
	err = inspectFile(path, 0, func(db *bbolt.DB) error {
		return db.View(func(raw *bbolt.Tx) error { return copyMeta(&tx{raw: raw}) })
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return meta, nil
}

// WaitForChanges implements [outbox.Database]. While it is called, it compares the files' sizes and
// modification times every second, so it also reports this process's own commits.
func (d *Directory) WaitForChanges(ctx context.Context) ([]string, error) {
	for {
		select {
		case <-time.After(pollInterval):
		case <-d.closed:
			return nil, outbox.ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		labels, err := d.pollChanges()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", outbox.ErrUnavailable, err)
		}
		if len(labels) > 0 {
			return labels, nil
		}
	}
}

// pollChanges returns the labels whose files are new or modified since the last call.
func (d *Directory) pollChanges() (labels []string, err error) {
	d.pollMu.Lock()
	defer d.pollMu.Unlock()
	paths, err := d.listFiles()
	if err != nil {
		return nil, err
	}
	versions := make(map[string]fileVersion, len(paths))
	for label, path := range paths {
		info, err := os.Stat(path)
		if err == nil {
			versions[label] = fileVersion{info.Size(), info.ModTime().UnixNano()}
		}
		if versions[label] != d.versions[label] {
			labels = append(labels, label)
		}
	}
	d.versions = versions
	slices.Sort(labels)
	return labels, nil
}

func (d *Directory) isClosed() bool {
	select {
	case <-d.closed:
		return true
	default:
		return false
	}
}

// Close implements [outbox.Database]. It closes the stores that are still open.
func (d *Directory) Close() (err error) {
	d.mu.Lock()
	if !d.isClosed() {
		close(d.closed)
	}
	labels := slices.Collect(maps.Keys(d.schools))
	d.mu.Unlock()
	for _, label := range labels {
		school := d.lockSchool(label)
		if school.store != nil {
			err = errors.Join(err, school.store.Close())
		}
		school.mu.Unlock()
	}
	return err
}
