package main

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/waqargo/waqar-go/client"
)

const classSize = 1000

func newAttendance(students int, id func(i int) client.ID) []client.AttendanceRecord {
	records := make([]client.AttendanceRecord, students)
	for i := range records {
		records[i] = client.AttendanceRecord{StudentID: id(i), Status: client.Present, Note: new("حضر في الموعد")}
	}
	return records
}

func studentByID(i int) client.ID  { return client.IDOf(makeUUID(i + 1)) }
func studentByRef(i int) client.ID { return client.Ref(studentRef(i)) }

func benchmarkAttendance(b *bench) error {
	const (
		column      = "ms"
		baselineRow = "`json.Marshal` and one bbolt commit"
		byIDRow     = "`Attendance.EnqueuePut`, students by id"
		byRefRow    = "`Attendance.EnqueuePut`, students by ref"
	)
	calls, results := b.scaleSize(50), samples{}
	err := b.runTrials(b.rounds, results, []trial{
		{cellName(baselineRow, column), func() (float64, error) { return b.marshalAndCommit(calls) }},
		{cellName(byIDRow, column), func() (float64, error) { return b.storeAttendance(calls, studentByID) }},
		{cellName(byRefRow, column), func() (float64, error) { return b.storeAttendance(calls, studentByRef) }},
	})
	if err != nil {
		return err
	}
	b.printTable("Attendance for 1,000 students", fmt.Sprintf("Validating and storing one request with an Arabic note for each student, "+
		"without sending it. A round takes the median of %d calls.", calls), results.buildTable([]string{baselineRow, byIDRow, byRefRow}, []string{column}))
	b.recordTarget("Attendance by id, time against `json.Marshal` and one commit",
		results.median(cellName(byIDRow, column))/results.median(cellName(baselineRow, column)), atMost, 10, "×")
	return nil
}

func (b *bench) marshalAndCommit(calls int) (ms float64, err error) {
	// Plain strings, since an ID's own MarshalJSON would slow the baseline.
	type record struct {
		Note      string `json:"note"`
		Status    string `json:"status"`
		StudentID string `json:"student_id"`
	}
	var body struct {
		Records []record `json:"records"`
	}
	for _, r := range newAttendance(classSize, studentByID) {
		body.Records = append(body.Records, record{*r.Note, string(r.Status), r.StudentID.String()})
	}
	err = b.withBareStore(byUpdate, func(s bareStore) error {
		elapsed, err := medianTime(calls, func(i int) error {
			encoded, err := json.Marshal(body)
			if err != nil {
				return err
			}
			return s.put(i, encoded)
		})
		ms = milliseconds(elapsed)
		return err
	})
	return ms, err
}

func (b *bench) storeAttendance(calls int, id func(int) client.ID) (ms float64, err error) {
	records := newAttendance(classSize, id)
	err = b.withFile(func(path string) error {
		return b.withClient(b.boltStore(), path, func(c *client.Client) error {
			if err := b.enqueueStudents(c, 0, classSize); err != nil {
				return err
			}
			return b.runProfiled(func() error {
				elapsed, err := medianTime(calls, func(i int) error {
					session := client.IDOf(makeUUID(classSize + 1 + i))
					_, err := c.Attendance.EnqueuePut(b.ctx, session, records, client.Named("attendance:"+strconv.Itoa(i)))
					return err
				})
				ms = milliseconds(elapsed)
				return err
			})
		}, client.WithoutDelivery())
	})
	return ms, err
}
