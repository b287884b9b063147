// Schoolday enrols a class, holds one session and reads it all back. Running it again on the same
// day with the same outbox applies nothing new.
//
// It talks to the simulator over a faulty connection, unless it is given -url and WAQAR_API_KEY.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
)

var class = []struct {
	ref, name   string
	attendance  client.AttendanceStatus
	surah, ayah int // what they recite, from the surah's start
}{
	{"sis:4711", "مريم أحمد", client.Present, 1, 7},
	{"sis:4712", "يوسف علي", client.Late, 114, 6},
	{"sis:4713", "فاطمة حسن", client.Present, 112, 4},
	{"sis:4714", "عمر خالد", client.Absent, 0, 0},
}

func run(out io.Writer, url, apiKey, path string, today client.Date) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	c, err := client.Open(url, apiKey, path)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()

	session, err := recordLesson(ctx, c, today)
	if err != nil {
		return err
	}
	return printSession(ctx, out, c, session)
}

// recordLesson needs no retry loop. Each write has a ref, so after a crash it can simply run again.
func recordLesson(ctx context.Context, c *client.Client, today client.Date) (client.ID, error) {
	var records []client.AttendanceRecord
	for _, entry := range class {
		student, err := c.Students.Create(ctx, entry.ref, client.NewStudent{FullName: entry.name})
		if err != nil {
			return client.ID{}, err
		}
		records = append(records, client.AttendanceRecord{StudentID: student.ID, Status: entry.attendance})
	}

	sessionRef := "class-7:" + today.String()
	session, err := c.Sessions.Create(ctx, sessionRef, client.NewSession{Date: today, Title: new("حلقة الفجر")})
	if err != nil {
		return client.ID{}, err
	}
	if _, err := c.Attendance.Put(ctx, session.ID, records, client.Named(sessionRef+":attendance")); err != nil {
		return client.ID{}, err
	}
	for _, entry := range class {
		if entry.attendance == client.Absent {
			continue
		}
		_, err := c.Recitations.Create(ctx, sessionRef+":"+entry.ref, session.ID, client.NewRecitation{
			StudentID:  client.Ref(entry.ref),
			Type:       client.Memorization,
			Range:      client.QuranRange{From: client.Verse{Surah: entry.surah, Ayah: 1}, To: client.Verse{Surah: entry.surah, Ayah: entry.ayah}},
			Evaluation: new(client.VeryGood),
		})
		if err != nil {
			return client.ID{}, err
		}
	}
	_, err = c.Sessions.Finalize(ctx, session.ID, client.Named(sessionRef+":end"))
	return session.ID, err
}

func printSession(ctx context.Context, out io.Writer, c *client.Client, id client.ID) error {
	session, err := c.Sessions.Get(ctx, id)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "session of %s: %q\n", session.Date, session.Status)

	names := map[client.ID]string{}
	for record, err := range c.Attendance.All(ctx, id) {
		if err != nil {
			return err
		}
		student, err := c.Students.Get(ctx, record.StudentID)
		if err != nil {
			return err
		}
		names[student.ID] = student.FullName
		fmt.Fprintf(out, "  %-9q %q\n", record.Status, student.FullName)
	}
	for recitation, err := range c.Recitations.All(ctx, id) {
		if err != nil {
			return err
		}
		from, to := recitation.Range.From, recitation.Range.To
		fmt.Fprintf(out, "  recited %d:%d to %d:%d %q\n", from.Surah, from.Ayah, to.Surah, to.Ayah, names[recitation.StudentID])
	}
	return nil
}

func simulate(today client.Date) error {
	srv, err := waqartest.Listen("127.0.0.1:0", waqartest.SeededFaults(7, 0.4))
	if err != nil {
		return err
	}
	defer srv.Close()
	dir, err := os.MkdirTemp("", "schoolday")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	err = run(os.Stdout, srv.URL, srv.APIKey, filepath.Join(dir, "waqar.db"), today)
	counts := srv.Counts()
	fmt.Printf("simulator: %d faults injected, %d writes applied, %d duplicated\n", counts.Faulted, counts.Applied, counts.Duplicated)
	return err
}

func main() {
	url := flag.String("url", "", "a server to write to, in place of the simulator")
	path := flag.String("outbox", "schoolday.db", "the outbox file to keep, with -url")
	flag.Parse()

	var err error
	today := client.DateOf(time.Now())
	if *url == "" {
		err = simulate(today)
	} else {
		err = run(os.Stdout, *url, os.Getenv("WAQAR_API_KEY"), *path, today)
	}
	if err != nil {
		log.Fatal(err)
	}
}
