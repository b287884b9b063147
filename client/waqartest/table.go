package waqartest

import (
	"iter"

	waqar "github.com/waqargo/waqar-go"
)

// table keeps rows in insertion order. A removed row leaves a tombstone, so an index is a stable cursor.
type table[T any] struct {
	rows       []T
	indexes    map[waqar.ID]int
	tombstones map[int]bool
}

func (t *table[T]) get(id waqar.ID) (row T, ok bool) {
	index, ok := t.indexes[id]
	if ok {
		row = t.rows[index]
	}
	return row, ok
}

func (t *table[T]) set(id waqar.ID, row T) (index int) {
	index, ok := t.indexes[id]
	if ok {
		t.rows[index] = row
		return index
	}
	setEntry(&t.indexes, id, len(t.rows))
	t.rows = append(t.rows, row)
	return len(t.rows) - 1
}

func (t *table[T]) remove(id waqar.ID) {
	if index, ok := t.indexes[id]; ok {
		setEntry(&t.tombstones, index, true)
		delete(t.indexes, id)
	}
}

// rowsFrom yields the rows from index start onwards, with their indexes.
func (t *table[T]) rowsFrom(start int) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for index := start; index < len(t.rows); index++ {
			if !t.tombstones[index] && !yield(index, t.rows[index]) {
				return
			}
		}
	}
}

// snapshot returns a deep copy of the rows. A nil table has none.
func (t *table[T]) snapshot() (rows []T) {
	if t == nil {
		return nil
	}
	for _, row := range t.rowsFrom(0) {
		rows = append(rows, row)
	}
	return deepCopy(rows)
}

// setEntry makes the map on first use, which keeps zero values usable.
func setEntry[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
