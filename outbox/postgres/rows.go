package postgres

import "github.com/waqargo/waqar-go/outbox"

// buildPutArgs lays rows out as waqar.put takes them, an array a column.
func buildPutArgs(school int32, rows []outbox.Row) []any {
	n := len(rows)
	refs, records := make([][]byte, n), make([][]byte, n)
	numbers, versions, states := make([]int64, n), make([]int64, n), make([]string, n)
	var keys [outbox.NumIndexes][][]byte
	for index := range keys {
		keys[index] = make([][]byte, n)
	}
	for i, row := range rows {
		refs[i], records[i] = []byte(row.Ref), row.Data
		numbers[i], versions[i], states[i] = int64(row.Number), int64(row.Version), row.State.String()
		for index, key := range row.Keys {
			if key != "" {
				keys[index][i] = []byte(key)
			}
		}
	}
	return []any{school, refs, numbers, versions, states,
		keys[outbox.ByQueue], keys[outbox.ByLine], keys[outbox.ByOrder], keys[outbox.ByAttention], records}
}

func toByteArrays(texts []string) [][]byte {
	array := make([][]byte, len(texts))
	for i, text := range texts {
		array[i] = []byte(text)
	}
	return array
}

// rows is what pgx and database/sql have in common.
type rows interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
}

// forEachRecord reads rows that hold a 1-based position and a record. It passes use a 0-based index.
func forEachRecord(rows rows, use func(i int, data []byte)) error {
	var position int64
	var data []byte
	for rows.Next() {
		if err := rows.Scan(&position, &data); err != nil {
			return err
		}
		use(int(position-1), data)
	}
	return rows.Err()
}
