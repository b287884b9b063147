package waqartest

import (
	"encoding/base64"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/gen"
)

func rowResponse[T any](t *table[T], in input) response {
	row, ok := t.get(in.id)
	if !ok {
		return notFoundResponse()
	}
	return dataResponse(http.StatusOK, row)
}

func (s *School) listStudents(in input) response {
	query, _ := url.ParseQuery(in.query)
	if !query.Has("external_id") {
		return pageResponse(s.students.rowsFrom, in)
	}
	indexes := s.byExternalID[query.Get("external_id")]
	return pageResponse(func(start int) iter.Seq2[int, gen.Student] {
		return func(yield func(int, gen.Student) bool) {
			first, _ := slices.BinarySearch(indexes, start)
			for _, index := range indexes[first:] {
				if !yield(index, s.students.rows[index]) {
					return
				}
			}
		}
	}, in)
}

func (s *School) listAttendance(in input) response {
	if _, ok := s.sessions.get(in.id); !ok {
		return notFoundResponse()
	}
	return pageResponse(s.attendance[in.id].rowsFrom, in)
}

func (s *School) listRecitations(in input) response {
	if _, ok := s.sessions.get(in.id); !ok {
		return notFoundResponse()
	}
	return pageResponse(s.recitations[in.id].rowsFrom, in)
}

type page[T any] struct {
	Data       []T     `json:"data"`
	NextCursor *string `json:"next_cursor"`
}

func pageResponse[T any](rowsFrom func(start int) iter.Seq2[int, T], in input) response {
	start, limit, details := parsePaging(in)
	if details != nil {
		return badQueryResponse(details)
	}
	result := page[T]{Data: []T{}}
	for index, row := range rowsFrom(start) {
		if len(result.Data) == limit {
			result.NextCursor = new(encodeCursor(index))
			break
		}
		result.Data = append(result.Data, row)
	}
	return jsonResponse(http.StatusOK, result)
}

func parsePaging(in input) (start, limit int, details []Detail) {
	query, err := url.ParseQuery(in.query)
	if err != nil {
		details = append(details, Detail{"query", "is malformed"})
	}
	limit = in.pageSize
	if query.Has("limit") {
		requested, err := strconv.Atoi(query.Get("limit"))
		if err != nil || requested < 1 {
			details = append(details, Detail{"limit", "must be an integer, 1 or more"})
		}
		limit = min(limit, requested)
	}
	if query.Has("cursor") {
		var ok bool
		start, ok = decodeCursor(query.Get("cursor"))
		if !ok {
			details = append(details, Detail{"cursor", "did not come from this server"})
		}
	}
	return start, limit, details
}

func badQueryResponse(details []Detail) response {
	return statusResponse(http.StatusBadRequest, "The query is not valid.", details...)
}

const cursorPrefix = "from:"

func encodeCursor(index int) string {
	return base64.URLEncoding.EncodeToString([]byte(cursorPrefix + strconv.Itoa(index)))
}

func decodeCursor(cursor string) (index int, ok bool) {
	text, err := base64.URLEncoding.DecodeString(cursor)
	digits, ok := strings.CutPrefix(string(text), cursorPrefix)
	if err != nil || !ok {
		return 0, false
	}
	index, err = strconv.Atoi(digits)
	return index, err == nil && index >= 0
}
