package domain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	maxAttendanceBytes = 32 << 20
	defaultMaxRows     = 1000
	// quotedIDBytes is the maximum growth of a row when its ref is replaced by an id.
	quotedIDBytes = 38
	// A response is estimated as the request plus an envelope and a few more members in each row.
	responseEnvelopeBytes, responseRowBytes = 1000, 48
)

// buildAttendance checks that no student is listed twice, and splits rows beyond one request's
// limits into parts named ref#1, ref#2 and so on.
func (d *Domain) buildAttendance(ctx context.Context, op *operation, call Call) (engine.Write, error) {
	if len(call.Body) > maxAttendanceBytes {
		return engine.Write{}, newFieldError("body", "is over 32 MiB")
	}
	body := string(call.Body)
	records := gjson.Get(body, recordsMember)
	if !records.IsArray() || records.Index == 0 {
		return d.buildSingleWrite(op, call)
	}
	rows := make([]attendanceRow, 0, strings.Count(records.Raw, studentIDMember))
	for _, row := range records.ForEach {
		rows = append(rows, attendanceRow{row.Raw, parseStudentID(row)})
	}
	before, after := body[:records.Index], body[records.Index+len(records.Raw):]
	ends := splitRows(rows, len(before)+len(after)+len("[]"), findRowLimit(op), d.engine.Profile())
	if len(ends) == 1 {
		write, err := d.buildSingleWrite(op, call)
		return write, cmp.Or(err, d.checkDistinctStudents(ctx, call, rows))
	}
	if !json.Valid(call.Body) { // the parts omit the text between rows, so they cannot show a syntax error in it
		return engine.Write{}, newFieldError("body", "is not valid JSON")
	}

	group, start := engine.Write{Ref: call.Ref, Operation: op.name}, 0
	for i, end := range ends {
		part := call
		part.Ref, part.Body = fmt.Sprintf("%s#%d", call.Ref, i+1), []byte(before+"[")
		for _, row := range rows[start:end] {
			part.Body = append(append(part.Body, row.raw...), ',')
		}
		part.Body = append(part.Body[:len(part.Body)-1], "]"+after...)
		write, err := d.buildSingleWrite(op, part)
		if err != nil {
			return engine.Write{}, offsetRowIndexes(err, start)
		}
		group.Parts = append(group.Parts, write)
		start = end
	}
	return group, d.checkDistinctStudents(ctx, call, rows)
}

type attendanceRow struct {
	raw     string
	student ID
}

// parseStudentID returns the student of a row or a recitation, in a form that can be compared.
func parseStudentID(row gjson.Result) ID { return parseID(row.Get(studentIDMember)) }

func parseID(id gjson.Result) ID {
	if !id.IsObject() {
		return waqar.IDOf(strings.ToLower(id.String()))
	}
	for _, ref := range id.ForEach {
		return waqar.Ref(ref.Str)
	}
	return ID{}
}

func findRowLimit(op *operation) int {
	if schema, _ := op.RequestSchema(); schema != nil {
		if records := openapi.Outline(schema).Properties[recordsMember]; records != nil {
			if limit := openapi.Outline(records).MaxItems; limit != nil && *limit > 0 {
				return int(min(*limit, defaultMaxRows))
			}
		}
	}
	return defaultMaxRows
}

// splitRows returns the exclusive end index of each part.
func splitRows(rows []attendanceRow, overhead, rowLimit int, profile engine.Profile) (ends []int) {
	start, requestBytes, responseBytes := 0, overhead, responseEnvelopeBytes
	for i, row := range rows {
		size := len(row.raw) + len(",")
		if row.student.IsRef() {
			size += quotedIDBytes
		}
		echoed := 0
		if profile.MaxResponseBytes > 0 {
			echoed = size + countEscapeBytes(row.raw) + responseRowBytes
		}
		requestBytes, responseBytes = requestBytes+size, responseBytes+echoed
		if i > start && (i-start == rowLimit || requestBytes > profile.MaxBodyBytes || (echoed > 0 && responseBytes > profile.MaxResponseBytes)) {
			ends = append(ends, i)
			start, requestBytes, responseBytes = i, overhead+size, responseEnvelopeBytes+echoed
		}
	}
	return append(ends, len(rows))
}

// countEscapeBytes returns the bytes that text grows by if the server responds with \u escapes, as
// many do for Arabic.
func countEscapeBytes(text string) (count int) {
	for _, r := range text {
		switch {
		case r > 0xffff:
			count += 8
		case r > 0x7f:
			count += 4
		case strings.ContainsRune(`<>&'/`, r):
			count += 5
		}
	}
	return count
}

// offsetRowIndexes rewrites the row indexes in a part's problems to those of the caller's input.
func offsetRowIndexes(err error, firstRow int) error {
	problems, _ := errors.AsType[openapi.Problems](err)
	for i, p := range problems {
		var row int
		_, scanErr := fmt.Sscanf(p.Field, recordsMember+"[%d]", &row)
		if scanErr == nil {
			_, rest, _ := strings.Cut(p.Field, "]")
			problems[i].Field = formatRowField(firstRow+row) + rest
		}
	}
	return err
}

func formatRowField(i int) string { return fmt.Sprintf("%s[%d]", recordsMember, i) }

// checkDistinctStudents refuses a student who is listed twice, even once by ref and once by id.
func (d *Domain) checkDistinctStudents(ctx context.Context, call Call, rows []attendanceRow) error {
	if call.hasDistinctStudents {
		return nil
	}
	var refs []string
	for _, row := range rows {
		if row.student.IsRef() {
			refs = append(refs, row.student.String())
		}
	}
	ids := map[ID]ID{}
	if len(refs) > 0 && len(refs) < len(rows) {
		known, err := d.engine.IDs(ctx, refs)
		if err != nil {
			return errors.Join(outbox.ErrNotStored, err)
		}
		for ref, id := range known {
			ids[waqar.Ref(ref)] = waqar.IDOf(strings.ToLower(id))
		}
	}
	first := make(map[ID]int, len(rows))
	for i, row := range rows {
		id := cmp.Or(ids[row.student], row.student)
		if earlier, isDuplicate := first[id]; isDuplicate && !id.IsZero() {
			return newFieldError(formatRowField(i)+"."+studentIDMember, "is the same student as in "+formatRowField(earlier))
		}
		first[id] = i
	}
	return nil
}
