package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/client"
)

const maxMatches = 5

// FindMatches reads the resources that an operator should compare with the write named by a ref, and
// returns each as JSON in the form of the write's body. For a create they are the suggested resource
// and the similar ones; otherwise it is the resource that the write changes. They contain children's data.
var FindMatches = newOperation("find-matches", func(ctx context.Context, s *session, ref string) ([]string, error) {
	receipt, err := s.Writes.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	call, err := s.Writes.Call(ctx, ref)
	if err != nil {
		return nil, err
	}
	suggestedID := cmp.Or(receipt.Problem, &client.Problem{}).SuggestedID
	body := gjson.ParseBytes(call.Body)
	studentID := client.IDOf(gjson.ParseBytes(call.Path["student_id"]).Str)
	sessionID := client.IDOf(gjson.ParseBytes(call.Path["session_id"]).Str)
	switch call.Op {
	case "createStudent":
		filter, member := client.StudentFilter{ExternalID: body.Get("external_id").Str}, "external_id"
		if filter.ExternalID == "" {
			member = "full_name"
		}
		return collectMatches(s.Students.All(ctx, filter), body, member, suggestedID)
	case "createSession":
		return collectMatches(s.Sessions.All(ctx), body, "date", suggestedID)
	case "createRecitation":
		return collectMatches(s.Recitations.All(ctx, sessionID), body, "student_id", suggestedID)
	case "updateStudent":
		return encodeMatch(s.Students.Get(ctx, studentID))
	case "updateSession", "finalizeSession":
		return encodeMatch(s.Sessions.Get(ctx, sessionID))
	case "putAttendance":
		return matchAttendance(s.Attendance.All(ctx, sessionID), body)
	}
	return nil, client.NewError("the operation "+call.Op+" has no read that shows its effect", client.ErrInvalid)
})

func encodeMatch[T any](resource T, err error) ([]string, error) {
	if errors.Is(err, client.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(resource)
	return []string{string(encoded)}, err
}

// collectMatches returns the suggested resource, and then the latest ones that share a member with body.
func collectMatches[T any](resources iter.Seq2[T, error], body gjson.Result, member, suggestedID string) ([]string, error) {
	var suggested, similar []string
	for resource, err := range resources {
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(resource)
		switch {
		case err != nil:
			return nil, err
		case strings.EqualFold(gjson.GetBytes(encoded, "id").Str, suggestedID):
			suggested = append(suggested, string(encoded))
		case strings.EqualFold(gjson.GetBytes(encoded, member).Str, body.Get(member).Str):
			similar = append(similar, string(encoded))
		}
	}
	slices.Reverse(similar)
	matches := slices.Concat(suggested, similar)
	return matches[:min(len(matches), maxMatches)], nil
}

// matchAttendance returns the server's row for each row of body, or null where it has none.
func matchAttendance(rows iter.Seq2[client.AttendanceRecord, error], body gjson.Result) ([]string, error) {
	rowsByStudent := map[string]*client.AttendanceRecord{}
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		rowsByStudent[strings.ToLower(row.StudentID.String())] = &row
	}
	var aligned []*client.AttendanceRecord
	for _, studentID := range body.Get("records.#.student_id").Array() {
		aligned = append(aligned, rowsByStudent[strings.ToLower(studentID.Str)])
	}
	return encodeMatch(map[string][]*client.AttendanceRecord{"records": aligned}, nil)
}
