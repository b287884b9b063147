package rosterfile

import (
	"regexp"
	"strings"
	"sync"

	"github.com/waqargo/waqar-go/internal/textnorm"
)

// Field is what a column holds: the FIELD of --column FIELD=HEADER.
type Field string

// The fields. A file needs FieldID, and either FieldFullName or both FieldFirstName and FieldLastName.
const (
	FieldID              Field = "id"
	FieldFullName        Field = "full_name"
	FieldFirstName       Field = "first_name"
	FieldMiddleName      Field = "middle_name"
	FieldGrandfatherName Field = "grandfather_name"
	FieldLastName        Field = "last_name"
	FieldDateOfBirth     Field = "date_of_birth"
	FieldGender          Field = "gender"
	FieldGuardianName    Field = "guardian_name"
	FieldGuardianPhone   Field = "guardian_phone"
	FieldNotes           Field = "notes"
	FieldStatus          Field = "status"
)

// Fields returns every field.
func Fields() []Field {
	return []Field{
		FieldID, FieldFullName, FieldFirstName, FieldMiddleName, FieldGrandfatherName, FieldLastName,
		FieldDateOfBirth, FieldGender, FieldGuardianName, FieldGuardianPhone, FieldNotes, FieldStatus,
	}
}

// nameParts are in the order in which they form a full name.
var nameParts = []Field{FieldFirstName, FieldMiddleName, FieldGrandfatherName, FieldLastName}

// knownHeaders lists each field's headers in groups of descending priority. Only a whole header
// matches, so "Teacher ID" is not "ID". "No" and "الرقم" are omitted because they usually number
// the rows: as an id, a sort would move one student's data to another.
var knownHeaders = map[Field][]string{
	FieldID: {
		"sis id, student sis id, external id, student id, pupil id, رقم الطالب, رقم الطالبة, معرف الطالب",
		"student number, student no, student code, admission number, admission no, الرقم الأكاديمي, رقم القيد, كود الطالب",
		"id, المعرف",
	},
	FieldFullName: {
		"student name, student's name, student full name, pupil name, اسم الطالب, اسم الطالبة, اسم الطالب/ة, اسم الطالب رباعي, اسم الطالب الرباعي",
		"full name, الاسم الكامل, الاسم الرباعي, الاسم رباعي, الاسم الثلاثي",
		"name, الاسم",
	},
	FieldFirstName:       {"student first name", "first name, given name, forename, الاسم الأول"},
	FieldMiddleName:      {"student middle name", "middle name, الاسم الأوسط, الاسم الثاني", "اسم الأب"},
	FieldGrandfatherName: {"الاسم الثالث, اسم الجد"},
	FieldLastName:        {"student last name", "last name, family name, surname, اسم العائلة, العائلة, الاسم الأخير", "اللقب"},
	FieldDateOfBirth: {
		"تاريخ الميلاد ميلادي, تاريخ الميلاد الميلادي, تاريخ الميلاد بالميلادي, تاريخ الميلاد م, date of birth gregorian",
		"date of birth, birth date, birthday, dob, تاريخ الميلاد, تاريخ الولادة",
		"تاريخ الميلاد هجري, تاريخ الميلاد الهجري, تاريخ الميلاد بالهجري, تاريخ الميلاد هـ, date of birth hijri",
	},
	FieldGender:       {"gender, sex, الجنس"},
	FieldGuardianName: {"guardian name, guardian's name, اسم ولي الأمر", "parent name, parent/guardian name, guardian, ولي الأمر"},
	FieldGuardianPhone: {
		"guardian phone, guardian's phone, guardian mobile, جوال ولي الأمر, رقم جوال ولي الأمر, هاتف ولي الأمر, رقم هاتف ولي الأمر",
		"parent phone, parent mobile, parent/guardian phone",
		"phone, phone number, mobile, mobile number, الجوال, رقم الجوال, الهاتف, رقم الهاتف",
	},
	FieldNotes:  {"notes, note, ملاحظات, الملاحظات", "remarks, comments"},
	FieldStatus: {"student status, enrollment status, حالة الطالب, حالة الطالبة, حالة القيد", "status, الحالة"},
}

// headerMatch is the field of a header. A lower rank has a higher priority.
type headerMatch struct {
	field Field
	rank  int
}

const (
	explicitRank = -1 // a header from Options.Columns
	studentRank  = 0  // a name header that says "student"
	fullNameRank = 1  // a name header that says "full"
)

var getHeaderMatches = sync.OnceValue(func() map[string]headerMatch {
	matches := map[string]headerMatch{}
	for field, groups := range knownHeaders {
		for rank, group := range groups {
			for header := range strings.SplitSeq(group, ",") {
				matches[textnorm.FoldKey(header)] = headerMatch{field, rank}
			}
		}
	}
	return matches
})

var headerHintPattern = regexp.MustCompile(`(ddmmyyyy|mmddyyyy|yyyymmdd|required|optional)$`)

func matchKnownHeader(header string) headerMatch {
	return getHeaderMatches()[headerHintPattern.ReplaceAllString(textnorm.FoldKey(header), "")]
}
