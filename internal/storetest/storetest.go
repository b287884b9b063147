// Package storetest is the conformance suite that every outbox store must pass.
package storetest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	format "github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Subject is one empty outbox, and the ways to reach it.
type Subject struct {
	// Open opens the outbox. Unless the store is shared, the last one has been closed.
	Open func() (outbox.Store, error)
	// Begin starts a caller's transaction, which end commits or rolls back. Shared stores only.
	Begin func(outbox.Store) (tx outbox.Transaction, end func(commit bool) error)
}

// Run checks what all stores promise. Each case gets its own subject from newSubject.
func Run(t *testing.T, newSubject func(*testing.T) Subject) { run(t, newSubject, commonCases) }

// RunShared checks what an [outbox.SharedStore] guarantees in addition.
func RunShared(t *testing.T, newSubject func(*testing.T) Subject) { run(t, newSubject, sharedCases) }

type testCase struct {
	name string
	run  func(*suite)
}

func run(t *testing.T, newSubject func(*testing.T) Subject, cases []testCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := &suite{T: t, Subject: newSubject(t)}
			s.store = s.openStore()
			c.run(s)
		})
	}
}

type suite struct {
	*testing.T
	Subject
	store   outbox.Store
	numbers uint64
}

var errAborted = errors.New("aborted by the test")

func (s *suite) openStore() outbox.Store {
	s.Helper()
	store, err := s.Open()
	s.requireNoError(err)
	s.Cleanup(func() { _ = store.Close() })
	return store
}

func (s *suite) requireNoError(err error) {
	s.Helper()
	s.requireErrorIs(err, nil)
}

func (s *suite) requireErrorIs(err, expected error) {
	s.Helper()
	if !errors.Is(err, expected) {
		s.Fatalf("the error is %v, expected %v", err, expected)
	}
}

// newRow is a new record that holds its ref and version.
func (s *suite) newRow(ref string, keys outbox.Keys) outbox.Row {
	s.numbers++
	return nextVersion(outbox.Row{Ref: ref, Number: s.numbers, State: outbox.Queued}, keys)
}

func nextVersion(row outbox.Row, keys outbox.Keys) outbox.Row {
	row.Version++
	row.Was, row.Keys, row.Data = row.Keys, keys, encodeRecord(fmt.Sprint(row.Ref, "@", row.Version))
	return row
}

func queueKeys(key string) outbox.Keys { return outbox.Keys{outbox.ByQueue: key} }

func prefixRange(index outbox.Index, first byte) outbox.Range {
	return outbox.Range{Index: index, From: string(first), To: string(first + 1), Limit: 1<<31 - 1}
}

func putRows(rows ...outbox.Row) func(outbox.Tx) error {
	return func(tx outbox.Tx) error { return tx.Put(rows) }
}

func (s *suite) put(rows ...outbox.Row) {
	s.Helper()
	s.requireNoError(s.store.Update(s.Context(), putRows(rows...)))
}

func (s *suite) update(fn func(outbox.Tx)) {
	s.Helper()
	s.requireNoError(s.store.Update(s.Context(), func(tx outbox.Tx) error { fn(tx); return nil }))
}

func (s *suite) view(fn func(outbox.Tx)) {
	s.Helper()
	s.requireNoError(s.store.View(s.Context(), func(tx outbox.Tx) error { fn(tx); return nil }))
}

// encodeRecord wraps content as the outbox wraps all that it stores, since a store may check that.
func encodeRecord(content string) []byte {
	data := append([]byte{format.FormatVersion}, content...)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

// formatRecords joins records with spaces, and shows a missing one as "-".
func formatRecords(records [][]byte) string {
	texts := make([]string, len(records))
	for i, data := range records {
		if texts[i] = "-"; data != nil {
			texts[i] = "(corrupt)"
		}
		if format.CheckEncoding(data) == nil {
			texts[i] = string(data[1 : len(data)-crc32.Size])
		}
	}
	return strings.Join(texts, " ")
}

func (s *suite) requireEqual(what, got, expected string) {
	s.Helper()
	if got != expected {
		s.Fatalf("%s: got %.300q, expected %.300q", what, got, expected)
	}
}

func (s *suite) requireRecords(tx outbox.Tx, expected string, refs ...string) {
	s.Helper()
	found, err := tx.Get(refs)
	s.requireNoError(err)
	s.requireEqual("records", formatRecords(found), expected)
}

// requireScan takes what each range should hold, with " | " in between.
func (s *suite) requireScan(tx outbox.Tx, expected string, ranges ...outbox.Range) {
	s.Helper()
	found, err := tx.Scan(slices.Clone(ranges))
	s.requireNoError(err)
	texts := make([]string, len(found))
	for i, records := range found {
		texts[i] = formatRecords(records)
	}
	s.requireEqual("ranges", strings.Join(texts, " | "), expected)
}

func (s *suite) requireMeta(tx outbox.Tx, expected string) {
	s.Helper()
	meta, err := tx.Meta()
	s.requireNoError(err)
	s.requireEqual("meta", formatRecords([][]byte{meta}), expected)
}
