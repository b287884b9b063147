package admin

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/encryption"
)

const (
	// A chunk is enqueued in one commit. It ends when it reaches either limit.
	maxChunkLines = 1000
	maxChunkBytes = 2 << 20
	// lineOverheadBytes estimates the memory of a parsed line, excluding its text.
	lineOverheadBytes = 256
	// maxMemoryBytes is the input size above which chunks are written to a file.
	maxMemoryBytes = 16 << 20
)

// chunk is a sequence of consecutive input lines.
type chunk struct {
	Calls       []client.Call
	LineNumbers []int
}

func (c chunk) refs() []string {
	refs := make([]string, len(c.Calls))
	for i, call := range c.Calls {
		refs[i] = call.Ref
	}
	return refs
}

// spool buffers a parsed input, so that the enqueued lines are the validated ones even if the input
// file changes. Chunks beyond maxMemoryBytes are written to a private temporary file,
// encrypted with a key that exists only in memory.
type spool struct {
	inMemory   []chunk
	totalBytes int

	file       *os.File
	key        *encryption.DataKey
	endOffsets []int64
}

func (s *spool) len() int { return len(s.inMemory) + len(s.endOffsets) }

func (s *spool) appendChunk(c chunk, size int) error {
	s.totalBytes += size
	if s.totalBytes <= maxMemoryBytes {
		s.inMemory = append(s.inMemory, c)
		return nil
	}
	if err := s.spillChunk(c); err != nil {
		return fmt.Errorf("writing the input to a temporary file: %w", err)
	}
	return nil
}

func (s *spool) spillChunk(c chunk) (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "waqar-input-")
		if err != nil {
			return err
		}
		// An unlinked file leaves no children's data after a kill. On Windows this fails, and close removes it.
		_ = os.Remove(s.file.Name())
		s.key = encryption.NewDataKey()
	}
	var plaintext bytes.Buffer
	if err := gob.NewEncoder(&plaintext).Encode(c); err != nil {
		return err
	}
	if _, err := s.file.Write(s.key.Seal(nil, plaintext.Bytes(), fmt.Append(nil, len(s.endOffsets)))); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.endOffsets = append(s.endOffsets, end)
	return err
}

func (s *spool) readChunk(i int) (c chunk, err error) {
	if i < len(s.inMemory) {
		return s.inMemory[i], nil
	}
	i -= len(s.inMemory)
	var start int64
	if i > 0 {
		start = s.endOffsets[i-1]
	}
	data := make([]byte, s.endOffsets[i]-start)
	if _, err := s.file.ReadAt(data, start); err != nil {
		return c, err
	}
	plaintext, isAuthentic := s.key.Open(data, fmt.Append(nil, i))
	if !isAuthentic {
		return c, errors.New("the input's temporary file was changed")
	}
	err = gob.NewDecoder(bytes.NewReader(plaintext)).Decode(&c)
	return c, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
