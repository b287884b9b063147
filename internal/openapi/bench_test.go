package openapi

import (
	"fmt"
	"strings"
	"testing"
)

const studentBody = `{"full_name":"مريم أحمد","external_id":"sis:4711","gender":"female","date_of_birth":"2015-03-09"}`

func attendanceBody(rows int, idFormat string) string {
	records := make([]string, rows)
	for i := range records {
		records[i] = fmt.Sprintf(`{"student_id":`+idFormat+`,"status":"present","note":"حضر مبكرا"}`, i)
	}
	return `{"records":[` + strings.Join(records, ",") + `]}`
}

const (
	numberedUUID = `"0b9f1c1e-7a52-4c0e-9d55-%012d"`
	numberedRef  = `{"@ref":"sis:%d"}`
)

func BenchmarkBuild(b *testing.B) {
	for _, bench := range []struct {
		name, op string
		in       Input
	}{
		{"student", "createStudent", Input{Body: []byte(studentBody)}},
		{"1000 rows", "putAttendance", Input{Path: sessionPath, Body: []byte(attendanceBody(1000, numberedUUID))}},
		{"1000 refs", "putAttendance", Input{Path: sessionPath, Body: []byte(attendanceBody(1000, numberedRef))}},
	} {
		op := mustFind(b, Builtin(), bench.op)
		b.Run(bench.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := op.Build(bench.in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
