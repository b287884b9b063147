package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waqargo/waqar-go/outbox"
)

// EraseSchool implements [outbox.Database]. It deletes the school's file, even a corrupt one, and any
// temporary copies. It fails with [outbox.ErrLocked] while the file is open.
func (d *Directory) EraseSchool(_ context.Context, label string) error {
	if err := outbox.ValidateLabel(label); err != nil {
		return err
	}
	school := d.lockSchool(label)
	defer school.mu.Unlock()
	paths, err := d.listFiles()
	if err != nil || paths[label] == "" {
		return err
	}
	if err := eraseFile(paths[label]); err != nil {
		return fmt.Errorf("erasing %s: %w", paths[label], err)
	}
	return nil
}

func eraseFile(linkPath string) error {
	path, err := filepath.EvalSymlinks(linkPath)
	if err != nil {
		return err
	}
	unlock, err := lockPath(path)
	if err != nil {
		return err
	}
	defer func() { _ = unlock() }()
	db, err := openDatabase(path, false)
	switch {
	case errors.Is(err, outbox.ErrDamaged):
	case err != nil:
		return err
	case canRenameOpenFiles:
		defer func() { _ = db.Close() }()
	default:
		_ = db.Close()
	}
	removeTempFiles(path)
	// The copies go first, so that an interrupted erasure still finds the school.
	for _, name := range []string{compactionPathOf(path), path, linkPath, linkPath + labelSuffix} {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return syncParentDirectory(path)
}
