package bolt

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"
)

// bbolt's file format, version 2.
const (
	pageHeaderBytes = 16 // id, flags, count, overflow
	elementBytes    = 16

	// Offsets in the two meta pages, after the header.
	rootOffset      = 16
	freelistOffset  = 32
	pageCountOffset = 40
	txIDOffset      = 48
	checksumOffset  = 56

	branchFlag   = 0x01
	leafFlag     = 0x02
	freelistFlag = 0x10
	longFreelist = 0xffff // the real count comes first in the list
)

var native = binary.NativeEndian

// pageChecker detects corruption that bbolt ignores or cannot survive. A cycle in
// a tree overflows the stack, which no recover catches, and a page in use that is listed as free
// would be overwritten. Reads past a slice's end are recovered by the caller.
type pageChecker struct {
	file    *os.File
	size    int
	visited []bool
	// readLeaves is false in a large file, where only branches are read.
	readLeaves bool
	// ioErr is a failure to read the file, which is not evidence of corruption.
	ioErr error
}

// checkPages checks the meta pages, and that no page has two uses.
func checkPages(path string, pageSize int, maxVerifiedBytes int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	p := pageChecker{file: file, size: pageSize}
	err = p.checkFile(maxVerifiedBytes)
	if p.ioErr != nil {
		return p.ioErr
	}
	return err
}

// readAt reports whether it has filled buffer.
func (p *pageChecker) readAt(buffer []byte, offset int64) bool {
	if offset < 0 {
		return false
	}
	_, err := p.file.ReadAt(buffer, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		p.ioErr = err
	}
	return err == nil
}

func (p *pageChecker) checkFile(maxVerifiedBytes int64) error {
	meta, err := p.readNewestMeta()
	if err != nil {
		return err
	}
	used := int64(native.Uint64(meta[pageCountOffset:])) * int64(p.size)
	if !p.readAt(make([]byte, 1), used-1) {
		return corruptionError("the file is truncated")
	}
	p.visited, p.readLeaves = make([]bool, used/int64(p.size)), used <= maxVerifiedBytes
	if !p.visitPage(0) || !p.visitPage(1) || !p.checkFreelist(native.Uint64(meta[freelistOffset:])) {
		return corruptionError("its freelist is invalid")
	}
	if p.checkTree(native.Uint64(meta[rootOffset:]), true) == 0 {
		return corruptionError("its page tree is invalid")
	}
	return nil
}

// readNewestMeta requires both meta pages to be valid. If one is corrupt, bbolt silently falls back
// to the other, which loses an acknowledged commit.
func (p *pageChecker) readNewestMeta() (newest []byte, err error) {
	for page := range 2 {
		meta := make([]byte, checksumOffset+8)
		sum := fnv.New64a()
		isComplete := p.readAt(meta, int64(page*p.size+pageHeaderBytes))
		sum.Write(meta[:checksumOffset])
		if !isComplete || sum.Sum64() != native.Uint64(meta[checksumOffset:]) {
			return nil, corruptionError("a meta page fails its checksum")
		}
		if newest == nil || native.Uint64(meta[txIDOffset:]) > native.Uint64(newest[txIDOffset:]) {
			newest = meta
		}
	}
	return newest, nil
}

func (p *pageChecker) visitPage(id uint64) bool {
	if id >= uint64(len(p.visited)) || p.visited[id] {
		return false
	}
	p.visited[id] = true
	return true
}

// readPage visits page id and its overflow pages. flags is 0 if the page is unreadable or invalid.
func (p *pageChecker) readPage(id uint64) (flags uint16, count int, body []byte) {
	page := make([]byte, p.size)
	if id >= uint64(len(p.visited)) || !p.readAt(page, int64(id)*int64(p.size)) || native.Uint64(page) != id {
		return 0, 0, nil
	}
	length := 1 + uint64(native.Uint32(page[12:]))
	for i := range length {
		if !p.visitPage(id + i) {
			return 0, 0, nil
		}
	}
	if length > 1 {
		page = make([]byte, int(length)*p.size)
		if !p.readAt(page, int64(id)*int64(p.size)) {
			return 0, 0, nil
		}
	}
	return native.Uint16(page[8:]), int(native.Uint16(page[10:])), page[pageHeaderBytes:]
}

func (p *pageChecker) checkFreelist(id uint64) bool {
	flags, count, ids := p.readPage(id)
	if count == longFreelist {
		count, ids = int(native.Uint64(ids)), ids[8:]
	}
	for i := range count {
		if !p.visitPage(native.Uint64(ids[8*i:])) {
			return false
		}
	}
	return flags == freelistFlag
}

// checkTree returns the height of the tree at a page, or 0 if it is corrupt.
func (p *pageChecker) checkTree(id uint64, holdsBuckets bool) (height int) {
	flags, count, elements := p.readPage(id)
	switch {
	case flags == branchFlag && count > 0:
		for i := range count {
			child := native.Uint64(elements[i*elementBytes+8:])
			if height == 1 && !holdsBuckets && !p.readLeaves { // every child is as high as the first
				if !p.visitPage(child) {
					return 0
				}
				continue
			}
			height = p.checkTree(child, holdsBuckets)
			if height == 0 {
				return 0
			}
		}
		return height + 1
	case flags != leafFlag:
		return 0
	}
	for i := 0; holdsBuckets && i < count; i++ {
		element := elements[i*elementBytes:]
		bucket := element[native.Uint32(element[4:])+native.Uint32(element[8:]):]
		// A small bucket has no root: its one leaf follows its 16-byte header.
		if root := native.Uint64(bucket); (root == 0 && native.Uint16(bucket[24:]) != leafFlag) || (root != 0 && p.checkTree(root, false) == 0) {
			return 0
		}
	}
	return 1
}
