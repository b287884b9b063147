package client

import (
	"time"

	"github.com/oapi-codegen/nullable"
	"github.com/oapi-codegen/runtime/types"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
	"github.com/waqargo/waqar-go/outbox"
)

// Student is a student as the server returns it. See [gen.Student].
type Student = gen.Student

// NewStudent is the input of [Students.Create] and [Roster.Sync]. See [gen.NewStudent].
type NewStudent = gen.NewStudent

// StudentPatch is the input of [Students.Update]. See [gen.StudentPatch].
type StudentPatch = gen.StudentPatch

// StudentStatus is [Active], [Inactive] or [Graduated]. See [gen.StudentStatus].
type StudentStatus = gen.StudentStatus

// Gender is [Male] or [Female]. See [gen.Gender].
type Gender = gen.Gender

// Session is one lesson, as the server returns it. See [gen.Session].
type Session = gen.Session

// NewSession is the input of [Sessions.Create]. See [gen.NewSession].
type NewSession = gen.NewSession

// SessionPatch is the input of [Sessions.Update]. See [gen.SessionPatch].
type SessionPatch = gen.SessionPatch

// SessionStatus is [SessionOpen] or [SessionFinalized]. See [gen.SessionStatus].
type SessionStatus = gen.SessionStatus

// Attendance is the response to [AttendanceService.Put]. See [gen.Attendance].
type Attendance = gen.Attendance

// AttendanceRecord is one student's attendance in a session. See [gen.AttendanceRecord].
type AttendanceRecord = gen.AttendanceRecord

// AttendanceStatus is [Present], [Absent], [Late] or [Excused]. See [gen.AttendanceStatus].
type AttendanceStatus = gen.AttendanceStatus

// Recitation is a recitation as the server returns it. See [gen.Recitation].
type Recitation = gen.Recitation

// NewRecitation is the input of [Recitations.Create]. See [gen.NewRecitation].
type NewRecitation = gen.NewRecitation

// RecitationType is [Memorization], [Review] or [Test]. See [gen.RecitationType].
type RecitationType = gen.RecitationType

// Evaluation is a recitation's grade, from [Excellent] to [Repeat]. See [gen.Evaluation].
type Evaluation = gen.Evaluation

// QuranRange is an inclusive range of verses. See [gen.QuranRange].
type QuranRange = gen.QuranRange

// Verse is a surah number and an ayah number. See [gen.Verse].
type Verse = gen.Verse

// LearningPlan is a student's learning plan. See [gen.LearningPlan].
type LearningPlan = gen.LearningPlan

// The values of the API's enums.
const (
	Male   = gen.GenderMale
	Female = gen.GenderFemale

	Active    = gen.StudentStatusActive
	Inactive  = gen.StudentStatusInactive
	Graduated = gen.StudentStatusGraduated

	SessionOpen      = gen.SessionStatusOpen
	SessionFinalized = gen.SessionStatusFinalized

	Present = gen.AttendanceStatusPresent
	Absent  = gen.AttendanceStatusAbsent
	Late    = gen.AttendanceStatusLate
	Excused = gen.AttendanceStatusExcused

	Memorization = gen.RecitationTypeMemorization
	Review       = gen.RecitationTypeReview
	Test         = gen.RecitationTypeTest

	Excellent  = gen.EvaluationExcellent
	VeryGood   = gen.EvaluationVeryGood
	Good       = gen.EvaluationGood
	Acceptable = gen.EvaluationAcceptable
	Repeat     = gen.EvaluationRepeat
)

// ID names a resource, by the server's id or by the ref of the write that creates it.
// See [waqar.ID].
type ID = waqar.ID

// IDOf wraps an id that the server assigned.
func IDOf(id string) ID { return waqar.IDOf(id) }

// Ref stands for the id of whatever the write with this ref creates, delivered yet or not.
func Ref(ref string) ID { return waqar.Ref(ref) }

// Date is a Gregorian calendar date; use [DateOf] or [ParseDate]. See [types.Date].
type Date = types.Date

// DateOf returns the day that t shows in its own time zone.
func DateOf(t time.Time) Date {
	year, month, day := t.Date()
	return Date{Time: time.Date(year, month, day, 0, 0, 0, 0, time.UTC)}
}

// ParseDate reads a date such as "2027-01-04", and refuses one that does not exist.
func ParseDate(text string) (Date, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return Date{}, outbox.Invalid("date", "must be a real date in the form YYYY-MM-DD")
	}
	return Date{Time: t}, nil
}

// Nullable is a field of a patch: absent (the zero value), null, or a value; use [Set] or
// [Null]. See [nullable.Nullable].
type Nullable[T any] = nullable.Nullable[T]

// Set gives a nullable field a value.
func Set[T any](value T) Nullable[T] { return nullable.NewNullableWithValue(value) }

// Null clears a nullable field.
func Null[T any]() Nullable[T] { return nullable.NewNullNullable[T]() }
