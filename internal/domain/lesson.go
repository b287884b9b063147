package domain

import (
	"context"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/outbox"
)

const maxRecitationKeyBytes = 255

// Lesson converts to client.SessionState, which documents the fields.
type Lesson struct {
	Session     gen.NewSession
	Attendance  []gen.AttendanceRecord
	Recitations map[string]gen.NewRecitation
	Finalize    bool
}

// LessonReport converts to client.SessionReport, which documents the fields.
type LessonReport struct {
	Stored, Withdrawn []string
	Rejected          []outbox.Receipt
}

// lessonItem is an attendance row or a recitation, as a write of its own.
type lessonItem struct {
	// field names the item in errors, and key is a recitation's.
	field, key string
	write      engine.Write
}

// lessonInput is a lesson with its valid items encoded.
type lessonInput struct {
	Lesson
	create            engine.Write
	rows, recitations []lessonItem
	problems          []outbox.FieldError
}

// SyncLesson stores the writes that bring the session named ref to lesson. callerTx may be nil.
func (d *Domain) SyncLesson(ctx context.Context, ref string, lesson Lesson, callerTx outbox.Transaction) (LessonReport, error) {
	if ref == "" {
		return LessonReport{}, outbox.Invalid("ref", "is required: it is your own name for this lesson, such as class-7:2027-01-04")
	}
	input, err := d.encodeLesson(ctx, ref, lesson)
	if err != nil {
		return LessonReport{}, err
	}
	var rejected []outbox.Receipt
	subjects, err := d.engine.Sync(ctx, engine.SyncRequest{Refs: []string{ref}, ReplacesUnsent: true, CallerTx: callerTx,
		Plan: func(snapshot *engine.Snapshot, subjects []*engine.Subject) error {
			planner := lessonPlanner{domain: d, input: input, snapshot: snapshot, subject: subjects[0]}
			subjects[0].Err = planner.planEdit(ctx)
			rejected = planner.listRejected()
			return nil
		}})
	if err != nil {
		return LessonReport{}, err
	}
	if err := subjects[0].Err; err != nil {
		return LessonReport{}, err
	}
	report := LessonReport{Withdrawn: subjects[0].Withdrawn, Rejected: rejected}
	for _, write := range subjects[0].Writes {
		report.Stored = append(report.Stored, write.Ref)
	}
	return report, nil
}

// encodeLesson validates each item alone, so that every invalid one is named.
func (d *Domain) encodeLesson(ctx context.Context, ref string, lesson Lesson) (*lessonInput, error) {
	input := &lessonInput{Lesson: lesson}
	var buildErr error
	encode := func(field string, call Call) (write engine.Write, isValid bool) {
		call.Ref, call.hasDistinctStudents = ref, true
		write, err := d.buildWriteOrGroup(ctx, call)
		problems, isInvalid := errors.AsType[openapi.Problems](err)
		if err != nil && !isInvalid {
			buildErr = err
		}
		for _, problem := range problems {
			member := strings.TrimPrefix(strings.TrimPrefix(problem.Field, formatRowField(0)), ".")
			input.problems = append(input.problems, outbox.FieldError{Field: strings.TrimSuffix(field+"."+member, "."), Message: problem.Message})
		}
		return write, err == nil
	}
	input.create, _ = encode("session", CreateSession(lesson.Session))
	for i, row := range lesson.Attendance {
		field := fmt.Sprintf("attendance[%d]", i)
		write, isValid := encode(field, PutAttendance(waqar.Ref(ref), []gen.AttendanceRecord{row}))
		if isValid {
			input.rows = append(input.rows, lessonItem{field: field, write: write})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(lesson.Recitations)) {
		field := formatRecitationField(key)
		if key == "" || len(key) > maxRecitationKeyBytes || !utf8.ValidString(key) {
			input.problems = append(input.problems, outbox.FieldError{Field: field, Message: fmt.Sprintf("must have a key of 1 to %d bytes of UTF-8", maxRecitationKeyBytes)})
		}
		write, isValid := encode(field, CreateRecitation(waqar.Ref(ref), lesson.Recitations[key]))
		if isValid {
			input.recitations = append(input.recitations, lessonItem{field, key, write})
		}
	}
	return input, buildErr
}

// formatRecitationField quotes key, so that logs redact it as they do a ref.
func formatRecitationField(key string) string { return fmt.Sprintf("recitations[%q]", key) }

// LocalItem is a value as JSON, with the write that carries it.
type LocalItem struct {
	Key, JSON string
	Write     outbox.Receipt
}

// refUnmarshaler accepts the placeholder of a ref as an id, which a server's response cannot have.
var refUnmarshaler = jsonv2.WithUnmarshalers(jsonv2.UnmarshalFunc(func(data []byte, id *ID) error {
	*id = parseID(gjson.ParseBytes(data))
	return nil
}))

// DecodeLocalItem decodes the item's value.
func DecodeLocalItem[T any](item LocalItem) (value T, _ error) {
	if err := jsonv2.Unmarshal([]byte(item.JSON), &value, refUnmarshaler); err != nil {
		// The decoder's message can quote a value.
		return value, outbox.NewError("its body does not fit the SDK's types: read it with Writes.Request").WithRef(item.Write.Ref)
	}
	return value, nil
}

// LocalLesson is a lesson as the store has it. An erased session has no JSON.
type LocalLesson struct {
	Session                 LocalItem
	Attendance, Recitations []LocalItem
	Finalize                *outbox.Receipt
	ErasedCount             int
}

// GetLocalLesson reads the session named ref from the store.
func (d *Domain) GetLocalLesson(ctx context.Context, ref string) (lesson LocalLesson, err error) {
	err = d.engine.ReadSubject(ctx, ref, func(snapshot *engine.Snapshot, subject *engine.Subject) error {
		if subject.History[0].ResourceKind != kindSession {
			return outbox.Invalid("ref", "names a write that is not a session").WithRef(ref)
		}
		lesson = LocalLesson{}
		lesson.addSession(snapshot, selectOperations(subject, createSession, updateSession))
		d.addLocalRows(&lesson, snapshot, selectOperations(subject, putAttendance))
		for _, write := range selectOperations(subject, createRecitation) {
			if write.Erased {
				lesson.ErasedCount++
			} else {
				lesson.Recitations = append(lesson.Recitations, LocalItem{write.ItemKey, write.Body, snapshot.Receipt(write.Ref)})
			}
		}
		for _, write := range selectOperations(subject, finalizeSession) {
			lesson.Finalize = new(snapshot.Receipt(write.Ref))
		}
		return nil
	})
	return lesson, err
}

// addSession merges the create and the patches. The receipt is that of the first which is not delivered, or the last.
func (l *LocalLesson) addSession(snapshot *engine.Snapshot, writes []*engine.Change) {
	var members []string
	items := foldItems(writes)
	for name, item := range items {
		if value := gjson.Get(item.write.Body, name); value.Exists() {
			members = append(members, fmt.Sprintf("%q:%s", name, value.Raw))
		}
	}
	if len(members) < len(items) || len(items) == 0 {
		l.ErasedCount++
	}
	index := slices.IndexFunc(writes, func(write *engine.Change) bool { return write.State != outbox.Delivered })
	if index < 0 {
		index = len(writes) - 1
	}
	l.Session = LocalItem{JSON: "{" + strings.Join(members, ",") + "}", Write: snapshot.Receipt(writes[index].Ref)}
}

func (d *Domain) addLocalRows(lesson *LocalLesson, snapshot *engine.Snapshot, writes []*engine.Change) {
	items := foldItems(writes)
	for _, write := range writes {
		receipt := snapshot.Receipt(write.Ref)
		for _, row := range gjson.Get(write.Body, recordsMember).ForEach {
			if items[d.digestStudent(parseStudentID(row))].write == write {
				lesson.Attendance = append(lesson.Attendance, LocalItem{JSON: row.Raw, Write: receipt})
			}
		}
	}
	lesson.ErasedCount += len(items) - len(lesson.Attendance)
}

func selectOperations(subject *engine.Subject, operations ...string) []*engine.Change {
	return selectWrites(subject.History, func(write *engine.Change) bool { return slices.Contains(operations, write.Operation) })
}
