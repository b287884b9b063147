package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

var (
	hourlyWriteCounts = []int{14, 22, 31, 18, 9, 4, 2, 0, 0, 0, 0, 3, 12, 38, 46, 27, 16, 21, 33, 25, 12, 19, 28}

	firstNames  = []string{"مريم", "يوسف", "فاطمة", "عمر", "خديجة", "إبراهيم", "عائشة"}
	familyNames = []string{"الحسن", "الخالد", "العلي", "السالم", "الأحمد"}
)

// roster enqueues students with consecutive numbers.
type roster struct {
	school *client.Client
	count  int
}

func (r *roster) enqueueStudents(ctx context.Context, count int, edit func(*client.NewStudent)) (refs []string, err error) {
	for range count {
		r.count++
		student := client.NewStudent{FullName: firstNames[r.count%len(firstNames)] + " " + familyNames[r.count%len(familyNames)], ExternalID: new(fmt.Sprint(4000 + r.count))}
		ref := "sis:" + *student.ExternalID
		if edit != nil {
			edit(&student)
		}
		if _, err := r.school.Students.EnqueueCreate(ctx, ref, student); err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// settleStudents enqueues students, and waits until each is delivered or stuck.
func (r *roster) settleStudents(ctx context.Context, count int, edit func(*client.NewStudent)) ([]string, error) {
	refs, err := r.enqueueStudents(ctx, count, edit)
	if err != nil {
		return nil, err
	}
	_, err = r.school.Writes.WaitAll(ctx, refs)
	return refs, err
}

func simulateDay(ctx context.Context, simulator *waqartest.Server, school *client.Client) error {
	const rejectionHour, rejectionCount = 18, 12
	students := &roster{school: school}
	for hour, count := range hourlyWriteCounts {
		// These succeed when they are retried.
		if hour == rejectionHour {
			simulator.Inject(waqartest.APIError(http.StatusBadRequest, "enrollment_closed").Times(rejectionCount))
		}
		if _, err := students.settleStudents(ctx, count, nil); err != nil {
			return err
		}
		simulator.Advance(time.Hour)
	}

	// The server applies this create and then fails. Without an external id, no read can prove that.
	simulator.Inject(waqartest.FailAfterCommit(http.StatusInternalServerError))
	_, err := students.settleStudents(ctx, 1, func(s *client.NewStudent) {
		s.FullName, s.ExternalID, s.GuardianName = "سلمى عبد الرحمن", nil, new("عبد الرحمن منصور")
	})
	if err != nil {
		return err
	}

	// These are rejected until their phone numbers are corrected, and an attendance waits for one of them.
	simulator.InjectFunc(func(request waqartest.Request) waqartest.Fault {
		if !strings.Contains(request.Body, `"guardian_phone":"05`) {
			return waqartest.Fault{}
		}
		return waqartest.APIError(http.StatusUnprocessableEntity, "validation_failed",
			waqartest.Detail{Field: "guardian_phone", Message: "must start with a country code, such as +966"})
	})
	refs, err := students.settleStudents(ctx, 3, func(s *client.NewStudent) { s.GuardianPhone = new("0550000000") })
	if err != nil {
		return err
	}
	session, err := school.Sessions.Create(ctx, "class-7:today", client.NewSession{Date: client.DateOf(simulator.Now())})
	if err != nil {
		return err
	}
	_, attendanceErr := school.Attendance.EnqueuePut(ctx, session.ID, []client.AttendanceRecord{{StudentID: client.Ref(refs[0]), Status: client.Present}},
		client.Named("class-7:today:attendance"))
	_, finalizeErr := school.Sessions.EnqueueFinalize(ctx, session.ID, client.Named("class-7:today:finalize"))
	return errors.Join(attendanceErr, finalizeErr)
}

// addOtherSchools leaves the first of them paused, and the rest up to date.
func addOtherSchools(ctx context.Context, manager *client.Manager) error {
	for i, label := range labels[1:] {
		school, err := manager.Client(ctx, label)
		if err != nil {
			return err
		}
		students := &roster{school: school}
		if _, err := students.settleStudents(ctx, 20+7*i, nil); err != nil {
			return err
		}
		if i > 0 {
			continue
		}
		pauseErr := school.Writes.Pause(ctx, client.Decision{Actor: "huda", Why: "Checking the new roster"})
		_, err = students.enqueueStudents(ctx, 6, nil)
		if err := errors.Join(pauseErr, err); err != nil {
			return err
		}
	}
	return nil
}
