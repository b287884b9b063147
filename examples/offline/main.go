// Offline stores a whole lesson with no network, closes, and delivers it when it is next opened.
//
// It talks to the simulator, unless it is given -url and WAQAR_API_KEY. Then it stores the lesson,
// and a later run with -deliver sends the pending writes.
package main

import (
	"context"
	"errors"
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

// app is a teacher's app, which opens its outbox each time that it starts.
type app struct {
	out               io.Writer
	url, apiKey, path string
}

// enqueueLesson stores the lesson in one commit. No id exists yet, so the batch returns refs as placeholders.
func (a app) enqueueLesson(ctx context.Context, today client.Date) (err error) {
	c, err := client.Open(a.url, a.apiKey, a.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	b := c.Batch("evening-class:" + today.String())
	student := b.CreateStudent(client.NewStudent{FullName: "زينب محمود"}, client.Named("sis:5001"))
	session := b.CreateSession(client.NewSession{Date: today})
	b.PutAttendance(session, []client.AttendanceRecord{{StudentID: student, Status: client.Present}})
	b.CreateRecitation(session, client.NewRecitation{
		StudentID: student,
		Type:      client.Review,
		Range:     client.QuranRange{From: client.Verse{Surah: 114, Ayah: 1}, To: client.Verse{Surah: 112, Ayah: 4}},
	})
	b.FinalizeSession(session)
	receipts, err := b.Enqueue(ctx)
	for _, r := range receipts {
		fmt.Fprintf(a.out, "%-10s %s\n", r.State, r.Operation)
	}
	return err
}

// deliver flushes the outbox. After a timeout, pending writes resume when it is next opened.
func (a app) deliver(ctx context.Context) (err error) {
	c, err := client.Open(a.url, a.apiKey, a.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	flushCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	flushErr := c.Flush(flushCtx)
	for r, err := range c.Writes.List(ctx) {
		if err != nil {
			return err
		}
		fmt.Fprintf(a.out, "%-10s %-17s %s\n", r.State, r.Operation, r.ID)
	}
	return flushErr
}

func (a app) runOfflineScenario(ctx context.Context, srv *waqartest.Server, today client.Date) error {
	srv.Offline()
	fmt.Fprintln(a.out, "With no network:")
	if err := a.enqueueLesson(ctx, today); err != nil {
		return err
	}
	fmt.Fprintf(a.out, "The server has applied %d writes. Back online:\n", srv.Counts().Applied)
	if err := srv.Online(); err != nil {
		return err
	}
	err := a.deliver(ctx)
	fmt.Fprintf(a.out, "The server has applied %d writes.\n", srv.Counts().Applied)
	return err
}

func simulate(ctx context.Context, today client.Date) error {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer srv.Close()
	dir, err := os.MkdirTemp("", "offline")
	if err != nil {
		return err
	}
	err = app{os.Stdout, srv.URL, srv.APIKey, filepath.Join(dir, "waqar.db")}.runOfflineScenario(ctx, srv, today)
	return errors.Join(err, os.RemoveAll(dir))
}

func main() {
	a := app{out: os.Stdout, apiKey: os.Getenv("WAQAR_API_KEY")}
	flag.StringVar(&a.url, "url", "", "a server to write to, in place of the simulator")
	flag.StringVar(&a.path, "outbox", "offline.db", "the outbox file to keep, with -url")
	deliver := flag.Bool("deliver", false, "with -url, deliver what an earlier run stored")
	flag.Parse()

	var err error
	ctx, today := context.Background(), client.DateOf(time.Now())
	switch {
	case a.url == "":
		err = simulate(ctx, today)
	case *deliver:
		err = a.deliver(ctx)
	default:
		err = a.enqueueLesson(ctx, today)
	}
	if err != nil {
		log.Fatal(err)
	}
}
