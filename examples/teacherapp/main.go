// Teacherapp edits a lesson with no network, shows each item's delivery state, and then goes online.
//
// It talks to the simulator, and needs no set-up.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/quran"
	"github.com/waqargo/waqar-go/client/waqartest"
)

const lessonRef = "class-7:evening"

var students = map[string]client.NewStudent{"sis:1": {FullName: "Maryam"}, "sis:2": {FullName: "Yusuf"}}

// app holds the lesson as the teacher sees it, and syncs it after every edit.
type app struct {
	out    io.Writer
	client *client.Client
	lesson client.SessionState
}

// saveLesson stores the lesson and prints it. It works the same with and without a network.
func (a *app) saveLesson(ctx context.Context, action string) error {
	report, err := a.client.Sessions.Sync(ctx, lessonRef, a.lesson)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.out, "%s (writes stored: %d, withdrawn: %d)\n", action, len(report.Stored), len(report.Withdrawn))
	return a.printLesson(ctx)
}

func (a *app) printLesson(ctx context.Context) error {
	// The outbox names a student by ref until the server's id is known.
	names := map[client.ID]string{}
	for ref, student := range students {
		receipt, err := a.client.Writes.Get(ctx, ref)
		if err != nil {
			return err
		}
		names[client.Ref(ref)], names[client.IDOf(receipt.ID)] = student.FullName, student.FullName
	}
	local, err := a.client.Sessions.GetLocal(ctx, lessonRef)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.out, "  %-10s session on %s\n", local.Session.Write.State, local.Session.Value.Date)
	for _, row := range local.Attendance {
		fmt.Fprintf(a.out, "  %-10s %s is %s\n", row.Write.State, names[row.Value.StudentID], row.Value.Status)
	}
	for _, recitation := range local.Recitations {
		verses, err := quran.Format(recitation.Value.Range, quran.English)
		if err != nil {
			return err
		}
		fmt.Fprintf(a.out, "  %-10s %s recited %s\n", recitation.Write.State, names[recitation.Value.StudentID], verses)
	}
	if local.Finalize != nil {
		fmt.Fprintf(a.out, "  %-10s finalize\n", local.Finalize.State)
	}
	return nil
}

func (a *app) editLesson(ctx context.Context) error {
	verses, err := quran.Parse("Al-Baqarah 1-5")
	if err != nil {
		return err
	}
	maryam, yusuf := client.Ref("sis:1"), client.Ref("sis:2")
	for _, edit := range []struct {
		action string
		apply  func(*client.SessionState)
	}{
		{"Take attendance", func(lesson *client.SessionState) {
			lesson.Attendance = []client.AttendanceRecord{{StudentID: maryam, Status: client.Present}, {StudentID: yusuf, Status: client.Absent}}
		}},
		{"Yusuf arrives", func(lesson *client.SessionState) { lesson.Attendance[1].Status = client.Late }},
		{"Record a recitation for the wrong student", func(lesson *client.SessionState) {
			lesson.Recitations = map[string]client.NewRecitation{"first": {StudentID: yusuf, Type: client.Review, Range: verses}}
		}},
		{"Correct it, and close the lesson", func(lesson *client.SessionState) {
			lesson.Recitations["first"] = client.NewRecitation{StudentID: maryam, Type: client.Review, Range: verses}
			lesson.Finalize = true
		}},
	} {
		edit.apply(&a.lesson)
		if err := a.saveLesson(ctx, edit.action); err != nil {
			return err
		}
	}
	return nil
}

func runScenario(ctx context.Context, out io.Writer, server *waqartest.Server, path string) (err error) {
	server.Offline()
	c, err := client.Open(server.URL, server.APIKey, path, client.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if _, err := c.Roster.SyncAll(ctx, maps.All(students)); err != nil {
		return err
	}
	a := &app{out: out, client: c, lesson: client.SessionState{Session: client.NewSession{Date: client.DateOf(time.Now())}}}
	fmt.Fprintln(out, "The network is down.")
	if err := a.editLesson(ctx); err != nil {
		return err
	}

	fmt.Fprintln(out, "The network is back.")
	if err := server.Online(); err != nil {
		return err
	}
	if err := c.Flush(ctx); err != nil {
		return err
	}
	if err := a.saveLesson(ctx, "Save again with no change"); err != nil {
		return err
	}
	fmt.Fprintf(out, "The server applied %d writes: 2 students, and each item of the lesson once.\n", server.Counts().Applied)
	return nil
}

func simulate() error {
	server, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer server.Close()
	directory, err := os.MkdirTemp("", "teacherapp")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err = runScenario(ctx, os.Stdout, server, filepath.Join(directory, "waqar.db"))
	return errors.Join(err, os.RemoveAll(directory))
}

func main() {
	if err := simulate(); err != nil {
		log.Fatal(err)
	}
}
