// Package snapshot copies, reverts and erases a closed outbox without the SDK's knowledge, as a disk
// snapshot or a lost volume does.
package snapshot

import (
	"context"
	"errors"
	"os"

	"github.com/jackc/pgx/v5"
)

// Store is the storage of an outbox that no client has open.
type Store interface {
	// Save replaces the snapshot with the current contents.
	Save() error
	// Revert replaces the contents with the snapshot.
	Revert() error
	// Erase removes the contents, and keeps the snapshot.
	Erase() error
}

// File is the path of an outbox file.
type File string

func (f File) Save() error   { return copyFile(string(f), string(f)+".snapshot") }
func (f File) Revert() error { return copyFile(string(f)+".snapshot", string(f)) }
func (f File) Erase() error  { return os.Remove(string(f)) }

func copyFile(source, destination string) error {
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(destination, data, 0o600)
}

// Postgres is the URL of a database. Its methods apply to every school in it.
type Postgres string

func (p Postgres) Save() error {
	return p.execSQL(`DROP TABLE IF EXISTS saved_writes, saved_schools;
		CREATE TABLE saved_writes AS TABLE waqar.writes; CREATE TABLE saved_schools AS TABLE waqar.schools`)
}

func (p Postgres) Revert() error {
	return p.execSQL(`DELETE FROM waqar.writes; INSERT INTO waqar.writes TABLE saved_writes;
		UPDATE waqar.schools s SET meta = (SELECT meta FROM saved_schools WHERE id = s.id)`)
}

func (p Postgres) Erase() error {
	return p.execSQL(`DELETE FROM waqar.writes; UPDATE waqar.schools SET meta = NULL`)
}

func (p Postgres) execSQL(statements string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, string(p))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}
