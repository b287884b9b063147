package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/waqargo/waqar-go/outbox"
)

// minMapBytes is the smallest memory map. bbolt rounds a larger file's map up to a power of two.
const minMapBytes = 1 << 20

// database is an open and locked bbolt file.
type database struct {
	*bbolt.DB
	file *os.File
	info fs.FileInfo // identifies the file for [os.SameFile]
}

func openDatabase(path string, readOnly bool) (_ *database, err error) {
	defer recoverPageFault(&err)()
	var file *os.File
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		ReadOnly:     readOnly,
		Timeout:      time.Millisecond,
		NoStatistics: true,
		// The map type is sorted at each commit, and a drained backlog leaves many free pages.
		FreelistType:    bbolt.FreelistArrayType,
		InitialMmapSize: minMapBytes,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
			return file, err
		},
	})
	if err != nil {
		return nil, classifyOpenError(err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	// The owner may have compacted the file between our open and our lock.
	if !isFileAt(path, info) {
		return nil, errors.Join(fmt.Errorf("%w, which has just replaced it", outbox.ErrLocked), db.Close())
	}
	db.AllocSize = 0 // each update sets it to growthStep
	return &database{DB: db, file: file, info: info}, nil
}

func isFileAt(path string, expected fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, expected)
}

// rewriteMetaPages makes the newest commit durable. After a failed sync, the kernel may consider
// a meta page clean although it never reached the disk.
func (d *database) rewriteMetaPages() error {
	pages := make([]byte, 2*d.Info().PageSize)
	if _, err := d.file.ReadAt(pages, 0); err != nil {
		return err
	}
	if _, err := d.file.WriteAt(pages, 0); err != nil {
		return err
	}
	return d.file.Sync()
}
