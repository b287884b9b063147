package openapi

import (
	"testing"

	"github.com/oapi-codegen/nullable"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/gen"
)

func TestCheckText_InvalidUTF8(t *testing.T) {
	const windows1256 = "\xe3\xd1\xed\xe3"
	for _, tc := range []struct {
		value    any
		expected string
	}{
		{nil, ""},
		{gen.NewStudent{FullName: "مريم"}, ""},
		{&gen.NewStudent{FullName: windows1256, Notes: new(windows1256)}, "full_name notes"},
		{gen.StudentPatch{Notes: nullable.NewNullableWithValue(windows1256), ExternalID: nullable.NewNullNullable[string]()}, "notes"},
		{gen.AttendanceBatch{Records: []gen.AttendanceRecord{{}, {StudentID: waqar.Ref(windows1256)}}}, "records[1].student_id"},
		{map[string]any{"a": []any{windows1256}, "\xe3": 1}, `\xe3 a[0]`},
		{windows1256, "body"},
	} {
		if got := joinFields(CheckText(tc.value)); got != tc.expected {
			t.Errorf("%+v: got %q, expected %q", tc.value, got, tc.expected)
		}
	}
}
